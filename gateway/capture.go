package gateway

import (
	"context"

	"github.com/countersign-mcp/countersign/gateway/capture"
	"github.com/countersign-mcp/countersign/gateway/inflight"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store"
)

// This file captures the arguments and the result of a call that needs no request. For the others, see
// approval/capture.go. A refused call is never captured: a guardrail may have refused it for what it holds.

// captures reports whether the exchange's values are to be kept. Lists and other housekeeping have none worth keeping.
func (x *exchange) captures() bool {
	method := x.message.Method
	return x.server.Capture > 0 &&
		(method == wire.MethodCallTool || method == wire.MethodReadResource || method == wire.MethodGetPrompt)
}

// captureArguments returns what stores a request's arguments with the record of its start, or nil.
// For a resource or a prompt, those are all of its parameters.
func (x *exchange) captureArguments(ctx context.Context, request *wire.Message) inflight.Addition {
	if !x.captures() {
		return nil
	}
	return x.keep(ctx, capture.Arguments, func() []byte {
		if request.Method != wire.MethodCallTool {
			return request.Params.Only("uri", "name", "arguments").Raw()
		}
		arguments := request.Params.Get("arguments")
		if arguments.Kind() != '{' {
			return []byte("{}")
		}
		return arguments
	})
}

// captureResult returns what stores a response with the record of the call's outcome, or nil.
// The response is nil if the server gave none.
func (x *exchange) captureResult(ctx context.Context, response *wire.Message) inflight.Addition {
	if response == nil || !x.captures() {
		return nil
	}
	return x.keep(ctx, capture.Result, response.Encode)
}

// keep makes the value only in the transaction, so that calls which wait for their commit hold no copy of it.
func (x *exchange) keep(ctx context.Context, part capture.Part, value func() []byte) inflight.Addition {
	return func(tx *store.Tx, callID string) error {
		call := capture.Call{
			TenantID: x.snap.ID, AgentID: x.principal.Agent.ID, ID: callID, KeepFor: x.server.Capture,
			UserID: capture.UserOf(x.principal.Agent, x.principal.User.ID),
		}
		return capture.NewKeeper(x.opts.DB, x.opts.Limits).Keep(ctx, tx, call, part, value())
	}
}
