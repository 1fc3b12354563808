package gateway

import (
	"context"
	"errors"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/listing"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/gateway/toolresult"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file hands calls that need approval to package approval, and turns its answers into tool results.

// hold opens or joins the request for a call that needs approval. Package approval records it, and runs it through
// connect once it is approved.
func (x *exchange) hold(ctx context.Context, c *call) (*wire.Message, error) {
	caller := x.approvalCaller()
	caller.Polls = x.takesTasks()
	answer, err := x.opts.Approvals.Ask(ctx, caller, approval.Call{
		Snapshot: x.snap, Tool: c.tool, Verdict: c.Verdict, Arguments: c.canonical, Sent: c.sent, Guardrails: c.guardrails,
		Observed: c.observedVerdict(),
		Obstacle: x.opts.Pool.Unconnected(ctx, c.tool.Server.Server, x.caller()),
		OnHeld:   func(requestID string) { x.startPreview(ctx, c, requestID) },
	})
	if err == nil && x.getsTask(caller, answer) {
		return x.result(toolresult.NewTask(answer, x.resultReader())), nil
	}
	return x.respondWith(ctx, c, answer, err)
}

// resume serves the gateway's own tool, with which an agent continues or withdraws a request by its id.
func (x *exchange) resume(ctx context.Context) (*wire.Message, error) {
	asked, err := listing.ResumeArguments(x.message.Params.Get("arguments"))
	if err != nil {
		return nil, refuseArguments(nil, causeSchemaMismatch, err)
	}
	if asked.Cancel {
		answer, err := x.opts.Approvals.Withdraw(ctx, x.approvalCaller(), asked.RequestID)
		return x.respondWith(ctx, nil, answer, err)
	}
	slot, err := x.takeSlot()
	if err != nil {
		return nil, err
	}
	defer slot.Release()
	caller := x.approvalCaller()
	caller.Reason = asked.Reason
	caller.Polls = x.takesTasks() && x.hidesTaskStatus()
	answer, err := x.opts.Approvals.Resume(ctx, caller, asked.RequestID)
	if err == nil && x.getsTask(caller, answer) {
		return x.result(toolresult.NewTask(answer, x.resultReader())), nil
	}
	return x.respondWith(ctx, nil, answer, err)
}

// getsTask reports whether a caller is handed its request as a task. A client that would hide the task's link is
// first answered "pending", and gets the task when it calls again.
func (x *exchange) getsTask(caller approval.Caller, answer approval.Answer) bool {
	open := !answer.State.Ended() && answer.Reply == nil
	needsLink := x.hidesTaskStatus() && answer.State == approval.Pending && !answer.Repeated
	return caller.Polls && open && !needsLink
}

// approvalCaller describes this caller to package approval. It is sent progress while it waits, and then what the
// server sends during the call.
func (x *exchange) approvalCaller() approval.Caller {
	progress := &waitProgress{exchange: x}
	return approval.Caller{
		Principal: x.principal, ClientName: x.client.Name, SessionID: x.caller().Session, TraceID: x.traceID(),
		Continues: x.message.Params.Text("requestState"), Connect: x.connect(x.message, progress.passOn),
		RepeatWait: x.repeatWait(), OnProgress: progress.report,
	}
}

// resultReader describes this caller to package toolresult.
func (x *exchange) resultReader() toolresult.Reader {
	return toolresult.Reader{
		Version: x.client.Version, PendingAsError: x.principal.Agent.PendingAsError,
		RepeatWaits: x.repeatWait() > 0 || x.takesTasks() && x.hidesTaskStatus(),
		PublicURL:   x.opts.PublicURL, People: x.snap.Users,
	}
}

// respondWith turns approval's answer or error into a response. The call is nil if the caller named a request
// instead of a tool.
func (x *exchange) respondWith(ctx context.Context, c *call, answer approval.Answer, err error) (*wire.Message, error) {
	if err == nil {
		x.redeliverOnWriteFailure(answer)
	}
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		return nil, x.refuseHeld(c, err)
	case answer.Reply != nil && answer.Reply.Error != nil:
		return x.failure(answer.Reply.Error), nil //nolint:nilerr // the server's error is the answer
	}
	return x.result(toolresult.Of(answer, x.resultReader())), nil
}

// redeliverOnWriteFailure arranges that the agent's next identical call gets this outcome, if this response cannot
// be written.
func (x *exchange) redeliverOnWriteFailure(answer approval.Answer) {
	x.onUndelivered = func(ctx context.Context) { x.opts.Approvals.MarkUndelivered(ctx, answer) }
}

// refuseHeld turns an error of package approval into a refusal. It returns the gateway's own failures unchanged.
func (x *exchange) refuseHeld(c *call, err error) error {
	if errors.Is(err, throttle.ErrNoMemory) {
		return x.refuseForMemory()
	}
	if paused, ok := errors.AsType[approval.PausedError](err); ok {
		return x.refuseForPause(c, paused)
	}
	if stopped, ok := errors.AsType[stoppedInputError](err); ok {
		return refuseByGuardrail(c, stopped.Stop)
	}
	if errors.Is(err, upstream.ErrUnconnected) {
		return refuseCall(c, upstream.ErrUnconnected.Error(), toolresult.Unconnected(err.Error()))
	}
	cause := err.Error()
	switch fault.CodeOf(err) {
	case fault.Internal:
		return err
	case fault.Unauthenticated:
		return x.unauthenticated(cause)
	case fault.NotFound:
		return refuseCall(c, "the agent has no such request", toolresult.NoRequest())
	case fault.Unavailable:
		return refuseCall(c, "the server cannot be reached", toolresult.ApprovedButUnreachable(cause))
	case fault.Throttled:
		return refuseCall(c, cause, toolresult.TooManyRequests(cause))
	default:
		return refuseCall(c, cause, toolresult.Forbidden(cause))
	}
}
