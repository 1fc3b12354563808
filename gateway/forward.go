package gateway

import (
	"context"
	"errors"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/listing"
	"github.com/countersign-mcp/countersign/gateway/toolresult"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file sends a request that needs no approval to its server, with a record before and a record after.

// A serverError is a request that the server did not answer. Its text is safe to show.
type serverError struct{ error }

func (e serverError) Unwrap() error { return e.error }

// forward records the request, sends it, and records how it ended. Nothing is
// sent, and no server is started, before the first record is durable.
func (x *exchange) forward(
	ctx context.Context,
	e audit.Event,
	request *wire.Message,
	guards responseGuards,
) (*wire.Message, error) {
	if !x.usage.TryCharge(forwardCost) {
		return nil, x.refuseForMemory()
	}
	e.Event = x.method.events.started
	e.Result = "running"
	e.Authority = audit.NoneNeeded
	started, err := x.inflight.Start(ctx, e, x.checkJudgement, x.captureArguments(ctx, request))
	if err != nil {
		return nil, err
	}
	began := x.opts.DB.Now()

	var response *wire.Message
	conn, err := x.opts.Pool.Connect(ctx, x.server.Server, x.caller())
	if err == nil {
		response, err = conn.Call(ctx, request, func(m *wire.Message) { x.passToClient(ctx, x.server, m) })
	}

	e.Event = x.method.events.executed
	e.DurationMS = x.opts.DB.Now().Sub(began).Milliseconds()
	e.Result, e.Reason = resultOf(response, err)
	if err == nil {
		if response.Result != nil {
			response.Result = listing.View{Principal: x.principal, Server: x.server}.Filter(request, response.Result)
		}
		response, e.Guardrails = guards.check(ctx, response)
	}
	// The call has run, so its caller gets the result even if this record fails.
	if err := x.inflight.Finish(ctx, started, e, x.captureResult(ctx, response)); err != nil {
		x.opts.Log.Error("cannot write to the audit log",
			"event", e.Event, "call", started.ID, "result", e.Result, "error", err)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		return nil, serverError{err}
	case response.Result != nil:
		response = x.result(toolresult.Clean(response.Result))
		cacheable := x.method.cacheable && !response.AwaitsInput()
		if x.client.Version.Stateless() && (cacheable || response.Result.Get("cacheScope") != nil) {
			response.Result = private(response.Result)
		}
	}
	return response, nil
}

// resultOf describes how a call ended, for the log. A server's error message may quote arguments, so only its code
// is kept.
func resultOf(response *wire.Message, err error) (result, reason string) {
	switch {
	case errors.Is(err, upstream.ErrNotSent):
		return approval.NotSent, err.Error()
	case errors.Is(err, context.Canceled):
		return "unknown", "the caller left"
	case err != nil:
		return "unknown", err.Error()
	case response.Error != nil:
		return "failed", fmt.Sprintf("the server answered with error %d", response.Error.Code)
	case response.Result.True("isError"):
		return "failed", "the tool reported an error"
	case response.AwaitsInput():
		return "awaiting_input", ""
	default:
		return "succeeded", ""
	}
}

// notSentResult adjusts a result that says "not run". If this attempt was a later round of a call, an earlier round
// did reach the server, and the agent must be told so.
func (x *exchange) notSentResult(result wire.Object) wire.Object {
	if x.message.Params.Get("requestState") == nil && x.message.Params.Get("inputResponses") == nil {
		return result
	}
	return toolresult.LaterRound(result)
}
