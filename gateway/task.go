package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/listing"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/gateway/toolresult"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file serves a request as a task of MCP's Tasks extension. A poll counts as repeating the call, so it runs the
// call once that is approved.

// pollWaitForRun is how long a poll waits for the call that it started. A slower call keeps running, and a later
// poll collects its result.
const pollWaitForRun = 5 * time.Second

// takesTasks reports whether this message declares the Tasks extension. Earlier messages do not count.
func (x *exchange) takesTasks() bool {
	return x.client.Version.Stateless() &&
		x.message.Meta.Object(wire.MetaCapabilities).Object("extensions").Get(wire.TasksExtension) != nil
}

// tasksUndeclared refuses a message that uses tasks without declaring the extension.
func tasksUndeclared() error {
	bad := wire.Errorf(wire.CodeMissingCapability, "the request must declare the extension %s", wire.TasksExtension)
	bad.Data = wire.Object{{Name: "requiredCapabilities", Value: wire.Object{listing.Tasks}.Raw()}}.Raw()
	return malformed(bad)
}

// getTask answers a poll. It runs the call if that is approved, or its next round if that needs no input.
func (x *exchange) getTask(ctx context.Context) (*wire.Message, error) {
	answer, err := x.findTask(ctx, x.opts.Approvals.Poll)
	if err != nil {
		return nil, err
	}
	if paused := x.pausedTask(answer, answer.Paused(x.snap)); paused != nil {
		return paused, nil
	}
	round := toolresult.RoundOf(answer)
	_, unanswered := round.Responses(nil)
	nextRoundReady := round.Ticket != "" && unanswered == nil
	if answer.State == approval.Approved || nextRoundReady {
		ran, err := x.runTask(ctx, answer, round.Ticket, nil)
		if paused := x.pausedTask(answer, err); paused != nil {
			return paused, nil
		}
		if fault.CodeOf(err) == fault.Unavailable {
			return x.result(toolresult.Stalled(answer, x.resultReader(), err)), nil
		}
		if err != nil {
			return nil, x.refuseTask(err)
		}
		answer = ran
	}
	x.redeliverOnWriteFailure(answer)
	return x.result(toolresult.Task(answer, x.resultReader())), context.Cause(ctx)
}

// updateTask gives a call the input that its server asked for, and runs the next round.
func (x *exchange) updateTask(ctx context.Context) (*wire.Message, error) {
	answer, err := x.findTask(ctx, x.opts.Approvals.Poll)
	if err != nil {
		return nil, err
	}
	round := toolresult.RoundOf(answer)
	responses, unanswered := round.Responses(x.message.Params.Object("inputResponses"))
	switch {
	case len(responses) == 0:
		// Responses to an earlier round are ignored.
	case unanswered != nil:
		return nil, malformed(wire.Errorf(wire.CodeInvalidParams, "%v", unanswered)).withStatus(http.StatusOK)
	default:
		answer, err = x.runTask(ctx, answer, round.Ticket, responses)
		if err != nil {
			return nil, x.refuseTask(err)
		}
	}
	x.opts.Approvals.MarkUndelivered(ctx, answer) // an acknowledgment tells no outcome
	return x.result(nil), nil
}

// cancelTask withdraws the task's request. If that has ended already, its outcome is kept for a later poll.
func (x *exchange) cancelTask(ctx context.Context) (*wire.Message, error) {
	answer, err := x.findTask(ctx, x.opts.Approvals.Withdraw)
	if err == nil && answer.State != approval.Withdrawn {
		x.opts.Approvals.MarkUndelivered(ctx, answer)
	}
	return x.result(nil), err
}

// findTask applies act, which polls or withdraws, to the request that the message names.
func (x *exchange) findTask(
	ctx context.Context,
	act func(context.Context, approval.Caller, string) (approval.Answer, error),
) (approval.Answer, error) {
	if !x.takesTasks() {
		return approval.Answer{}, tasksUndeclared()
	}
	if err := x.recordLocalAction(ctx, eventTaskPolled); err != nil {
		return approval.Answer{}, err
	}
	caller := x.approvalCaller()
	caller.Polls = true
	answer, err := act(ctx, caller, x.message.Params.Text("taskId"))
	if err != nil {
		return answer, x.refuseTask(err)
	}
	return answer, nil
}

// refuseTask turns an error of package approval into a JSON-RPC error. It returns the gateway's own failures
// unchanged.
func (x *exchange) refuseTask(err error) error {
	if errors.Is(err, throttle.ErrNoMemory) {
		return x.refuseForMemory()
	}
	if paused, ok := errors.AsType[approval.PausedError](err); ok {
		return x.refuseForPause(nil, paused)
	}
	refused := &refusal{event: x.method.events.refused, status: http.StatusOK}
	if stopped, ok := errors.AsType[stoppedInputError](err); ok {
		refused.cause = stopped.Reason()
		refused.rpc = wire.Errorf(wire.CodeInvalidParams, "%s", stopped.Explain())
		return refused
	}
	switch fault.CodeOf(err) {
	case fault.Unauthenticated:
		return x.unauthenticated(err.Error())
	case fault.NotFound:
		refused.cause = "the agent has no such task"
		refused.rpc = wire.Errorf(wire.CodeInvalidParams, "there is no such task")
	case fault.Unavailable:
		refused.cause = "the server cannot be reached"
		refused.rpc = wire.Errorf(wire.CodeInternal, "%v", err)
	default:
		return err
	}
	return refused
}

// runTask runs a task's call, or its next round, and returns the outcome, or the current status if the call is slow.
// The call has a goroutine of its own, because clients give up on a poll long before a slow tool is done.
func (x *exchange) runTask(
	ctx context.Context,
	before approval.Answer,
	ticket string,
	responses wire.Object,
) (approval.Answer, error) {
	slot, err := x.takeSlot()
	if err != nil {
		return before, err
	}
	// Progress and log messages have nobody to go to.
	asked := wire.FromClient{
		Message: wire.Message{ID: x.message.ID},
		Meta:    x.message.Meta.Without(wire.MetaProgressToken, wire.MetaLogLevel),
	}
	if responses != nil {
		asked.Params = wire.Object{{Name: "inputResponses", Value: responses.Raw()}}
	}
	caller := x.approvalCaller()
	var sent atomic.Bool
	caller.Polls = true
	caller.Continues = ticket
	caller.Connect = withSentFlag(&sent, x.connect(asked, func(context.Context, *snapshot.Server, *wire.Message) {}))

	type ending struct {
		approval.Answer
		err error
	}
	ended := make(chan ending)
	approvals := x.opts.Approvals
	waiting, leave := context.WithCancel(ctx)
	defer leave()
	x.usage.Retain()
	x.tasks.Go(func() {
		defer x.usage.Close()
		ctx := context.WithoutCancel(ctx)
		answer, err := approvals.Resume(ctx, caller, before.ID)
		slot.Release()
		select {
		case ended <- ending{answer, err}:
		case <-waiting.Done():
			approvals.MarkUndelivered(ctx, answer)
		}
	})
	select {
	case e := <-ended:
		return e.Answer, e.err
	case <-ctx.Done():
		return before, nil
	case <-x.after(pollWaitForRun):
		if !sent.Load() {
			return before, nil
		}
		running := *before.Request
		running.State = approval.Running
		running.ClaimedAt = x.opts.DB.Now()
		return approval.Answer{Request: &running}, nil
	}
}

// withSentFlag wraps connect, so that sent is set once the call has been claimed and is being sent.
func withSentFlag(sent *atomic.Bool, connect approval.Connect) approval.Connect {
	return func(ctx context.Context, tool *snapshot.Tool) (approval.Send, error) {
		send, err := connect(ctx, tool)
		return func(ctx context.Context, d approval.Dispatch) (approval.Response, error) {
			sent.Store(true)
			return send(ctx, d)
		}, err
	}
}
