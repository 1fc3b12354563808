package approval

import (
	"context"
	"errors"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file runs an approved request exactly once. A caller claims the request in a transaction, sends the call, and
// then stores the outcome.

// Send sends a stored call once, and returns the server's response. Its context outlives the caller.
// A fault.Unavailable error means that the call certainly was not sent; after any other, its outcome is unknown.
// Either error's text goes into the log and to the agent.
type Send func(context.Context, Dispatch) (Response, error)

// A Response is what a server answered, as the agent may see it.
type Response struct {
	*wire.Message
	// Failed is whether the server reported an error. A guardrail that withholds a success does not make it one.
	Failed bool
	// Guardrails names those that changed or withheld it.
	Guardrails string
}

// A Dispatch is what to send.
type Dispatch struct {
	RequestID string
	Arguments []byte
	// Continued is whether this is a later round. Only then may the caller's inputResponses go with it,
	// and State, if set, as its requestState.
	Continued bool
	State     wire.Raw
}

// claimGrace is added to a running request's deadline, so that the call's own timeout comes before the sweep ends
// it.
const claimGrace = 30 * time.Second

// run connects to the server, claims the request and sends the call. It reports false if this caller did not get the
// claim.
func (w *waiter) run(ctx context.Context, db records) (Answer, bool, error) {
	release, err := throttle.UsageOf(ctx).ReserveArguments(ctx, w.request.serverID, w.request.InputSize)
	if err != nil {
		return Answer{}, false, err
	}
	defer release()

	// Connecting comes first, so that a dead server does not spend the approval.
	var send Send
	tool := db.snap.Server(w.request.Server).Tool(w.request.Tool)
	reason, err := db.revocationReasonInTurn(ctx, w.request, tool)
	if err != nil {
		return Answer{}, false, err
	}
	if reason == "" && !w.request.Due(w.db.Now()) {
		send, err = w.caller.Connect(ctx, tool)
		if err != nil {
			return Answer{}, false, err
		}
	}

	var dispatch Dispatch
	var before Request
	var claimed bool
	err = w.write(ctx, w.request.TenantID, func(c change) (err error) {
		w.request, err = c.loadAndSettle(ctx, w.request.ID)
		if err != nil || send == nil {
			return err
		}
		dispatch, claimed, err = c.nextRound(ctx, w.request, w.caller.Continues)
		if err != nil || !claimed {
			return err
		}
		before = *w.request
		return w.claim(ctx, c, &dispatch, tool.Server.CallTimeout())
	})
	if err != nil || !claimed {
		return Answer{}, false, err
	}

	if w.hasWaited {
		w.report()
	}
	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), tool.Server.CallTimeout())
	defer cancel()
	reply, err := send(detached, dispatch)
	if fault.CodeOf(err) == fault.Unavailable {
		w.writeOutcome(ctx, before.TenantID, func(ctx context.Context, c change) error {
			return w.unclaim(ctx, c, before, err)
		})
		return Answer{}, true, err
	}
	return w.finish(ctx, reply, err), true, nil
}

// checkCredential fails if the caller's credential has been revoked or has expired, or its agent or user has been
// disabled, since the call came in.
func (c change) checkCredential(p access.Principal) error {
	current, ok := c.snap.Principal(p.TokenID)
	if !ok || current.Agent.Disabled || current.User.Disabled {
		return fault.New(fault.Unauthenticated, "the bearer token has been revoked, or its agent disabled")
	}
	return current.CheckExpiry(c.now)
}

// claim marks the request as running, and puts its arguments into the dispatch. It is the only step that lets a call
// be sent, and the record of the start commits with it.
func (w *waiter) claim(ctx context.Context, c change, dispatch *Dispatch, timeout time.Duration) (err error) {
	if err := c.checkCredential(w.caller.Principal); err != nil {
		return err
	}
	r := w.request
	if c.snap.Lapse(c.snap.User(r.UserID)).Begun(c.now) {
		return access.ErrLapsed
	}
	if err := r.Paused(c.snap); err != nil {
		return err
	}
	dispatch.Arguments, err = c.arguments(ctx, r)
	if err != nil {
		return err
	}
	if dispatch.Arguments == nil {
		return errors.New(argumentsErased)
	}
	r.ClaimedAt = c.now
	r.ExpiresAt = c.now.Add(timeout + claimGrace)
	if err := c.move(ctx, r, Running); err != nil {
		return err
	}
	e := w.event(c, audit.ToolStarted)
	e.Authority = r.authority()
	return audit.Append(c.tx, e)
}

// writeOutcome stores what became of a claimed call. It is like writeDetached, but also waits if the database is
// unavailable.
func (s *Service) writeOutcome(ctx context.Context, tenantID string, do func(context.Context, change) error) {
	ctx = context.WithoutCancel(ctx)
	transaction := s.transaction(ctx, tenantID, func(c change) error { return do(ctx, c) })
	if err := s.db.WriteOutcome(ctx, tenantID, transaction); err != nil {
		s.log.ErrorContext(ctx, "could not record how a call ended", "error", err)
	}
}

// NotSent is the result on the mcp.tool.executed event of a call that never left the gateway.
const NotSent = "not_sent"

// unclaim gives back an approval whose call never left the gateway.
func (w *waiter) unclaim(ctx context.Context, c change, before Request, cause error) error {
	r := w.request
	r.ClaimedAt = before.ClaimedAt
	r.ExpiresAt = before.ExpiresAt
	if err := c.move(ctx, r, before.State); err != nil {
		return err
	}
	e := w.event(c, audit.ToolExecuted)
	e.Authority = r.authority()
	e.Result = NotSent
	e.Reason = cause.Error()
	return audit.Append(c.tx, e)
}

// finish records how the call ended and keeps its reply. The caller gets the outcome even if that fails,
// since the call has run; the request then becomes unknown at its deadline.
func (w *waiter) finish(caller context.Context, response Response, sendErr error) Answer {
	r, reply := w.request, response.Message
	outcome := Succeeded
	var next *round
	switch {
	case sendErr != nil:
		outcome = Unknown
		r.Reason = sendErr.Error()
	case response.Failed:
		outcome = Failed
	case reply.AwaitsInput():
		outcome = AwaitingInput
		next, reply = newRound(r, reply)
	}
	a := Answer{Request: r, Reply: reply}
	w.writeOutcome(caller, r.TenantID, func(ctx context.Context, c change) error {
		stored, err := c.request(ctx, r.ID)
		if err != nil {
			return err
		}
		// If the sweep has ended the request meanwhile, it stays unknown. The log still gets the real outcome.
		if stored.State == Running {
			if err := c.storeOutcome(ctx, r, outcome, reply, next); err != nil {
				return err
			}
		}
		if err := w.captureResult(ctx, c, r, outcome, reply); err != nil {
			return err
		}
		if caller.Err() == nil {
			a.firstDelivery, err = c.markDelivered(ctx, r)
			if err != nil {
				return err
			}
		}
		e := w.event(c, audit.ToolExecuted)
		e.Authority = r.authority()
		e.Result = string(outcome)
		e.DurationMS = c.now.Sub(r.ClaimedAt).Milliseconds()
		e.Guardrails = response.Guardrails
		return audit.Append(c.tx, e)
	})
	r.State = outcome
	return a
}

// storeOutcome stores the reply and the next round, where there are any, and moves the request out of Running.
func (c change) storeOutcome(ctx context.Context, r *Request, outcome State, reply *wire.Message, next *round) error {
	if reply != nil {
		if err := c.storePayload(ctx, r, replyPayload, reply.Encode(), c.now.Add(ReplyKept)); err != nil {
			return err
		}
	}
	if outcome == Failed {
		if err := c.keepServerError(ctx, r, reply); err != nil {
			return err
		}
	}
	if next != nil {
		if err := c.storeRound(ctx, r, next); err != nil {
			return err
		}
	}
	return c.move(ctx, r, outcome)
}
