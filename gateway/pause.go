package gateway

import (
	"context"
	"errors"
	"net/http"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/toolresult"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file refuses what would reach a server that an admin has paused. A pause is part of the snapshot, so the
// transaction that records a call finds out about a new one, and the call is judged again.
//
// These checks follow the access rules, so only a caller who may use a server learns that it is paused.

// serverPause returns the pause that holds for the exchange's server, or nil.
func (x *exchange) serverPause() *config.Pause {
	if x.server == nil {
		return nil
	}
	return x.snap.PauseFor(x.server.Name)
}

// refuseNewCallIfPaused refuses a call to a paused server before any guardrail sees it. It lets a repeat of a held call
// go on to its request, since "not run" may be untrue of that one. Package approval stops it there.
func (x *exchange) refuseNewCallIfPaused(ctx context.Context, c *call) error {
	pause := x.serverPause()
	if pause == nil {
		return nil
	}
	repeats, err := x.opts.Approvals.MayJoin(ctx, x.snap, x.principal, c.tool, c.canonical)
	if err != nil || repeats {
		return err
	}
	return x.refuseForPause(c, approval.PausedError{Pause: pause})
}

// refuseForPause tells the agent the reason for a pause. The call is nil unless the message names a server's tool.
func (x *exchange) refuseForPause(c *call, paused approval.PausedError) error {
	refused := &refusal{event: x.method.events.refused, cause: paused.Error(), call: c, status: http.StatusOK}
	if x.message.Method != wire.MethodCallTool {
		refused.rpc = wire.Errorf(wire.CodeInvalidRequest, "%s", toolresult.PauseText(paused))
		return refused
	}
	refused.result = toolresult.ServerPaused(paused, x.resultReader())
	if paused.Request != nil && paused.Request.State == approval.AwaitingInput {
		refused.result = toolresult.LaterRound(refused.result)
	}
	return refused
}

// refuseRelayIfPaused refuses a request other than a tool call, unless it only ends a subscription. Clients ask for
// lists and set the log level as they connect, and some give up at an error. Those get an empty result.
func (x *exchange) refuseRelayIfPaused() error {
	pause := x.serverPause()
	if pause == nil || x.message.Method == wire.MethodUnsubscribe {
		return nil
	}
	paused := approval.PausedError{Pause: pause}
	switch {
	case x.method.lists != "":
		empty := x.privateResult(wire.Object{{Name: x.method.lists, Value: wire.Array()}})
		return &refusal{event: x.method.events.refused, cause: paused.Error(), result: empty.Result}
	case x.message.Method == wire.MethodSetLevel:
		return &refusal{event: x.method.events.refused, cause: paused.Error(), result: wire.Object{}}
	default:
		return x.refuseForPause(nil, paused)
	}
}

// pausedTask returns the response to a poll if err is that of a pause, and otherwise nil.
func (x *exchange) pausedTask(answer approval.Answer, err error) *wire.Message {
	paused, ok := errors.AsType[approval.PausedError](err)
	if !ok {
		return nil
	}
	return x.result(toolresult.PausedTask(answer, x.resultReader(), paused))
}
