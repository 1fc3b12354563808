package gateway

import (
	"context"
	"errors"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/guard"
	"github.com/countersign-mcp/countersign/gateway/preview"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store"
)

// This file runs a request's preview. That is a call which the gateway makes as the requester, and whose answer goes to
// the approvers and never to the agent. It takes the path of a passed call:
//
//	access → guardrails → policy → record → server → guardrails → record

const (
	// previewsAtOnce is how many previews one agent may have under way at one server.
	previewsAtOnce = 32
	// maxPreviewArguments bounds the memory that a preview holds while it waits for its server.
	maxPreviewArguments = 64 << 10
)

var errPreviewTimeout = fmt.Errorf("no answer came within %s", approval.PreviewTimeout)

// A previewRun is one preview on its way. It outlives the HTTP request that started it.
type previewRun struct {
	// exchange has only what says who is calling. It has no HTTP request, so nothing can be written to the agent.
	*exchange
	caller    upstream.Caller
	requestID string
	// heldTraceID is the trace id of the held call.
	heldTraceID string
	// heldTool and setting are the tool of the request, and its preview when the request opened.
	heldTool string
	setting  config.Preview
}

// startPreview starts the preview of a request that has just been held, if its tool has one. It waits for nothing.
func (x *exchange) startPreview(ctx context.Context, held *call, requestID string) {
	if held.tool.Preview.IsZero() {
		return
	}
	p := &previewRun{
		exchange: &exchange{
			Gateway: x.Gateway, snap: x.snap, principal: x.principal, server: held.tool.Server, client: x.client,
			usage: x.memory.Open(x.limitKey()),
		},
		caller:      x.caller(),
		requestID:   requestID,
		heldTraceID: x.traceID(),
		heldTool:    held.tool.Name,
		setting:     held.tool.Preview,
	}
	// The held call's memory stays counted until the preview has taken what it needs from it.
	heldUsage := x.usage
	heldUsage.Retain()
	x.tasks.Go(func() {
		defer p.usage.Close()
		done := heldUsage.Decode(held.valueCount)
		arguments, err := preview.Arguments(p.setting, held.canonical)
		done()
		heldUsage.Close()

		ctx := throttle.WithUsage(context.WithoutCancel(ctx), p.usage)
		var ended previewOutcome
		if err == nil {
			ended, err = p.run(ctx, arguments)
		} else {
			err = p.refuse(err.Error())
		}
		if err != nil {
			ended = p.outcomeOfError(ctx, err)
		}
		ended.Tool = p.setting.Tool
		p.opts.Approvals.KeepPreview(ctx, p.principal.TenantID, requestID, ended.Preview, ended.answer)
	})
}

// A previewOutcome is how a preview ended. Its answer is nil if it is missing.
type previewOutcome struct {
	approval.Preview
	answer *approval.PreviewAnswer
}

func missingPreview(cause string) previewOutcome {
	return previewOutcome{Preview: approval.Preview{State: approval.PreviewMissing, Cause: cause}}
}

// run applies the limits, and then judges and sends the call. After an error, nothing has been sent.
func (p *previewRun) run(ctx context.Context, arguments wire.Raw) (previewOutcome, error) {
	if len(arguments) > maxPreviewArguments {
		return previewOutcome{}, p.refuse(fmt.Sprintf("its arguments are over the limit of %d KiB", maxPreviewArguments>>10))
	}
	slot, ok := p.previewSlots.Take(p.limitKey())
	if !ok {
		return previewOutcome{}, p.refuse(fmt.Sprintf("this agent had %d previews under way already", previewsAtOnce))
	}
	defer slot.Release()
	if !p.usage.TryCharge(forwardCost + bodyCopies*int64(len(arguments))) {
		return previewOutcome{}, p.refuse(throttle.ErrNoMemory.Error())
	}
	ctx, cancel := p.withDeadline(ctx)
	defer cancel()
	for {
		c, err := p.judge(ctx, arguments)
		if err != nil {
			return previewOutcome{}, err
		}
		ended, err := p.send(ctx, c)
		if !errors.Is(err, snapshot.ErrStale) {
			return ended, err
		}
	}
}

// withDeadline returns a context that ends when the preview's time is over, or the gateway begins to shut down.
func (p *previewRun) withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	timeout := p.after(approval.PreviewTimeout)
	go func() {
		select {
		case <-timeout:
			cancel(errPreviewTimeout)
		case <-p.draining:
			cancel(approval.ErrPreviewInterrupted)
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// judge runs the checks of any call under the latest configuration, and returns the call if it passes them. It asks
// for no grant, and observe mode lets nothing through: a call that would be held is refused.
func (p *previewRun) judge(ctx context.Context, arguments wire.Raw) (*call, error) {
	if err := p.refreshConfiguration(ctx); err != nil {
		return nil, err
	}
	canonical, err := p.canonical(arguments)
	if err != nil {
		return nil, fmt.Errorf("reading the arguments of a preview: %w", err)
	}
	c := &call{name: p.setting.Tool, tool: p.server.Tool(p.setting.Tool), arguments: arguments, canonical: canonical}
	if err := checkAccess(p.principal, c); err != nil {
		return nil, err
	}
	if c.tool.Risk != config.Low {
		return nil, refuseCall(c, "its risk is "+string(c.tool.Risk)+", and a preview must be low", nil)
	}
	k := checker{
		guardCall:  p.inputCall(p.principal, p.server.Name, c.tool.Name),
		guardrails: c.tool.Before(),
		schema:     p.schemaOf(c.tool),
		usage:      p.usage,
	}
	if err := k.checkAll(ctx, c); err != nil {
		return nil, err
	}
	if c.Observed() == config.WouldRefuse {
		return nil, refuseCall(c, c.IfEnforced().Refusal.Reason, nil)
	}
	if c.Gated() || c.IfEnforced().Outcome != snapshot.Passed {
		return nil, refuseCall(c, "that call would itself need approval", nil)
	}
	return c, nil
}

// refreshConfiguration moves to the latest configuration. It refuses the preview if that no longer asks for it, or
// has paused the server.
func (p *previewRun) refreshConfiguration(ctx context.Context) error {
	snap, err := p.opts.Cache.Current(ctx, p.snap.ID)
	if err != nil {
		return fmt.Errorf("reading the configuration for a preview: %w", err)
	}
	principal, ok := snap.Principal(p.principal.TokenID)
	if !ok {
		return p.refuse("the agent's token has been revoked")
	}
	held := snap.Server(p.server.Name).Tool(p.heldTool)
	if held == nil || held.Server.ID != p.server.ID || !held.Preview.Equal(p.setting) {
		return p.refuse("the tool's settings changed before it could run")
	}
	p.snap = snap
	p.principal = principal
	p.server = held.Server
	if pause := p.serverPause(); pause != nil {
		return p.refuse(approval.PausedError{Pause: pause}.Error())
	}
	return nil
}

// send records the call, sends it, and records how it ended. After an error, nothing has been sent.
func (p *previewRun) send(ctx context.Context, c *call) (previewOutcome, error) {
	e := p.previewEvent(audit.PreviewStarted, c)
	e.Result = "running"
	e.Authority = audit.NoneNeeded
	started, err := p.inflight.Start(ctx, e, func(tx *store.Tx) error { return p.checkStillWanted(ctx, tx) })
	if err != nil {
		return previewOutcome{}, err
	}
	began := p.opts.DB.Now()

	var response *wire.Message
	conn, err := p.opts.Pool.Connect(ctx, p.server.Server, p.caller)
	if err == nil {
		params := wire.Object{{Name: "name", Value: wire.String(c.tool.Name)}, {Name: "arguments", Value: c.arguments}}
		// With no sink, the server's progress and log messages are dropped, and its questions are declined.
		response, err = conn.Call(ctx, &wire.Message{ID: wire.Int(1), Method: wire.MethodCallTool, Params: params}, nil)
	}
	if err != nil && ctx.Err() != nil && !errors.Is(err, upstream.ErrNotSent) {
		err = context.Cause(ctx)
	}

	e.Event = audit.PreviewExecuted
	e.DurationMS = p.opts.DB.Now().Sub(began).Milliseconds()
	e.Result, e.Reason = resultOf(response, err)
	var ended previewOutcome
	if err != nil {
		ended = missingPreview(err.Error())
	} else {
		ended = p.outcomeOfResponse(ctx, c, response)
	}
	e.Guardrails = ended.Guardrails
	if err := p.inflight.Finish(context.WithoutCancel(ctx), started, e); err != nil {
		p.opts.Log.Error("cannot write to the audit log",
			"event", e.Event, "call", started.ID, "result", e.Result, "error", err)
	}
	ended.Guardrails = guard.JoinNames(c.guardrails, ended.Guardrails)
	return ended, nil
}

// checkStillWanted fails if the configuration has changed, the sign-on has lapsed, or the request is no longer
// pending.
func (p *previewRun) checkStillWanted(ctx context.Context, tx *store.Tx) error {
	if err := p.snap.Check(tx); err != nil {
		return err
	}
	if p.principal.Lapse.Begun(tx.Now) {
		return p.refuse(access.ErrLapsed.Error())
	}
	return p.opts.Approvals.CheckPending(ctx, tx, p.snap.ID, p.requestID)
}

// outcomeOfResponse runs the guardrails on the server's response, and takes its text.
func (p *previewRun) outcomeOfResponse(ctx context.Context, c *call, response *wire.Message) previewOutcome {
	if response.AwaitsInput() {
		return missingPreview("it asked for more input, which only the agent could give")
	}
	guards := p.responseGuardsOf(guard.Call{Principal: p.principal, Arguments: c.arguments}, c.tool)
	checked, report := guards.Response(ctx, guards.Call, response)
	var ended previewOutcome
	if report.Stop != nil {
		ended = missingPreview(report.Stop.Reason())
	} else {
		ended = outcomeOfAnswer(checked)
	}
	ended.Guardrails = report.Acted()
	return ended
}

// outcomeOfAnswer returns the outcome for a response that has passed the guardrails. An answer that is too large is not
// kept in part, because a part could be taken for the whole.
func outcomeOfAnswer(response *wire.Message) previewOutcome {
	answer := &approval.PreviewAnswer{}
	answer.Texts, answer.NotText = preview.Texts(response)
	switch {
	case answer.Size() > preview.MaxBytes:
		return missingPreview("its answer is over the limit of " + config.Size(preview.MaxBytes))
	case len(answer.Texts) > preview.MaxTexts:
		return missingPreview(fmt.Sprintf("its answer is over the limit of %d parts", preview.MaxTexts))
	case response.Error != nil || response.Result.True("isError"):
		return previewOutcome{approval.Preview{State: approval.PreviewFailed}, answer}
	default:
		return previewOutcome{approval.Preview{State: approval.PreviewAnswered}, answer}
	}
}

// refuse refuses the preview for a cause that has nothing to do with its arguments.
func (p *previewRun) refuse(cause string) error { return refuseCall(nil, cause, nil) }

// outcomeOfError returns the outcome of a preview that was not sent. It records a refusal, and logs any other error.
func (p *previewRun) outcomeOfError(ctx context.Context, err error) previewOutcome {
	refused, isRefusal := errors.AsType[*refusal](err)
	switch {
	case errors.Is(err, approval.ErrNotPending):
		return missingPreview(err.Error())
	case errors.Is(err, context.Canceled): // Its time was over, or the gateway began to shut down.
		return missingPreview("the gateway was stopping, or too busy to send it")
	case !isRefusal:
		p.opts.Log.ErrorContext(ctx, "cannot run a preview", "request", p.requestID, "error", err)
		return missingPreview("the gateway could not read or write its records")
	}
	e := p.previewEvent(audit.PreviewRefused, refused.call)
	e.Result = "refused"
	e.Reason = refused.cause
	p.recordPastEvent(ctx, e)

	ended := missingPreview(refused.cause)
	if refused.call != nil && refused.call.tool != nil && refused.call.Outcome == snapshot.Hidden {
		ended.Cause = "the agent may not use that tool"
		ended.AdminCause = refused.cause
	}
	return ended
}

// previewEvent starts an event about the preview. The call is nil if it was refused before its arguments were read.
func (p *previewRun) previewEvent(name string, c *call) audit.Event {
	e := p.event()
	if c != nil {
		e = p.callEvent(c)
	}
	e.Event = name
	e.Tool = p.setting.Tool
	e.ConfirmationID = p.requestID
	e.TraceID = p.heldTraceID
	return e
}
