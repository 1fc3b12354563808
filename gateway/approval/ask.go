package approval

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store"
)

// This file has what an agent can do with a request: open or join it, resume it, poll it and withdraw it.

// A Caller is an agent that is asking now.
type Caller struct {
	Principal  access.Principal
	ClientName string
	SessionID  string
	// TraceID is from the caller's traceparent, if it sent one.
	TraceID string
	// Continues is the requestState that came with the call, if any. It is the ticket of a round.
	Continues string
	// Polls is whether it follows the request as a task, and so waits for no decision.
	Polls bool
	// RepeatWait is how long it waits for a decision, if its request exists already.
	RepeatWait time.Duration
	// OnProgress, if set, is called on the caller's goroutine at each step of its wait.
	OnProgress func(Progress)
	// Reason is why it wants the call, in its own words, if it says so when it resumes.
	Reason  string
	Connect Connect
}

// Connect reaches the tool's server. It is called only when the call is about to run.
type Connect func(context.Context, *snapshot.Tool) (Send, error)

// A Call is one that its snapshot judged as held.
type Call struct {
	Snapshot *snapshot.Snapshot
	Tool     *snapshot.Tool
	Verdict  policy.Verdict
	// Observed is the verdict with the observed policies, if that differs. It is only recorded.
	Observed policy.Verdict
	// Arguments are in canonical form, as they will run.
	Arguments []byte
	// Sent is what they were before the named Guardrails changed them, or nil if none did.
	Sent       []byte
	Guardrails string
	// Obstacle, if set, is why the call could not run. It is the error in place of a new request; one that exists is
	// still joined.
	Obstacle error
	// OnHeld, if set, is called once a new request has been stored that waits for people. It must not block.
	OnHeld func(requestID string)
}

// An Answer is what a caller learns of its request.
type Answer struct {
	*Request
	// Reply is the server's response, if the state is Succeeded, Failed or AwaitingInput and it is still kept.
	// Its id is that of the caller who ran the call.
	Reply *wire.Message
	// Replayed is whether the call ran for another caller.
	Replayed bool
	// Repeated is whether the caller waited on a request that an earlier call had opened.
	Repeated bool
	// RevokedGrant is set if the request is pending, and a person had revoked a grant that might have covered it.
	RevokedGrant *RevokedGrant

	// firstDelivery is whether this answer marked the outcome as delivered.
	firstDelivery bool
}

// Status is the approval_status that the caller is told.
func (a Answer) Status() string {
	switch a.State {
	case Approved: // and the gateway is shutting down
		return string(Pending)
	case Succeeded, Failed, AwaitingInput:
		return string(Approved)
	default:
		return string(a.State)
	}
}

// Ask opens a request for a held call, or joins the one that an identical call opened. It waits as long
// as the caller is to, and runs the call, on this goroutine, if it is approved meanwhile.
//
// It returns snapshot.ErrStale if the call must be judged again. It records every answer,
// but no error: a fault is a refusal for the caller to record.
func (s *Service) Ask(ctx context.Context, caller Caller, call Call) (Answer, error) {
	prepared := prepare(caller, call)
	w := &waiter{Service: s, caller: caller}
	err := s.write(ctx, call.Snapshot.ID, func(c change) (err error) {
		if err := call.Snapshot.Check(c.tx); err != nil {
			return err
		}
		w.request, w.joined, err = s.open(ctx, c.as(caller.Principal.User), prepared)
		if err != nil {
			return err
		}
		return w.startWaiting(ctx, c, call.Tool.Server.CallTimeout())
	})
	if errors.As(err, new(unapprovableError)) {
		s.reportUnapprovable(ctx, caller, call)
	}
	if err != nil {
		return Answer{}, err
	}
	if call.OnHeld != nil && !w.joined && w.request.Held {
		call.OnHeld(w.request.ID)
	}
	return w.waitAndAnswer(ctx)
}

// Resume is Ask for a request that the caller's agent has already opened. It never opens one.
func (s *Service) Resume(ctx context.Context, caller Caller, requestID string) (Answer, error) {
	w := &waiter{Service: s, caller: caller, joined: true}
	reason := clipReason(caller.Reason)
	err := s.write(ctx, caller.Principal.TenantID, func(c change) (err error) {
		w.request, err = c.ownRequest(ctx, caller.Principal, requestID)
		if err != nil {
			return err
		}
		if err := c.keepReason(ctx, w.request, reason); err != nil {
			return err
		}
		return w.startWaiting(ctx, c, 0)
	})
	if err != nil {
		return Answer{}, err
	}
	return w.waitAndAnswer(ctx)
}

// Poll tells a requester the status of its request. It runs nothing, and it records an event only if the request has
// ended.
func (s *Service) Poll(ctx context.Context, caller Caller, requestID string) (a Answer, err error) {
	w := &waiter{Service: s, caller: caller, joined: true}
	var db records
	err = s.write(ctx, caller.Principal.TenantID, func(c change) (err error) {
		db = records{Queries: s.db.Read, keys: c.keys, snap: c.snap}
		w.request, err = c.ownRequest(ctx, caller.Principal, requestID)
		if err != nil {
			return err
		}
		// To save writes, the time is extended only once half of it has passed.
		if w.request.State != Pending || w.request.WaitingUntil.After(c.now.Add(countsAsWaiting/2)) {
			return nil
		}
		return c.setWaiting(ctx, w.request, c.now.Add(countsAsWaiting))
	})
	switch {
	case err != nil:
		return Answer{}, err
	case w.request.State.Ended():
		return w.answer(ctx, db)
	case w.request.State == AwaitingInput:
		a.Reply, err = db.reply(ctx, w.request)
	case w.request.State == Pending:
		a.RevokedGrant, err = db.revokedGrant(ctx, w.request)
	}
	a.Request = w.request
	return a, err
}

// Withdraw ends a request at its requester's wish, unless it is running or has ended. It answers with the request's
// status afterwards.
func (s *Service) Withdraw(ctx context.Context, caller Caller, requestID string) (Answer, error) {
	var a Answer
	err := s.write(ctx, caller.Principal.TenantID, func(c change) (err error) {
		a.Request, err = c.ownRequest(ctx, caller.Principal, requestID)
		if err != nil || a.State.Ended() || a.State == Running {
			return err
		}
		a.TraceID = cmp.Or(caller.TraceID, a.TraceID) // for the record of the withdrawal; the row keeps its own
		if err := c.as(caller.Principal.User).end(ctx, a.Request, Withdrawn, "its agent withdrew it"); err != nil {
			return err
		}
		a.firstDelivery, err = c.markDelivered(ctx, a.Request)
		return err
	})
	if err != nil || a.firstDelivery {
		return a, err
	}
	return s.Poll(ctx, caller, requestID)
}

// ownRequest loads and settles a request of the principal's. Any other request does not exist for it.
func (c change) ownRequest(ctx context.Context, p access.Principal, requestID string) (*Request, error) {
	if err := c.checkCredential(p); err != nil {
		return nil, err
	}
	r, err := c.loadAndSettle(ctx, requestID)
	if err != nil {
		return nil, err
	}
	otherServer := p.OnlyServer != "" && r.Server != p.OnlyServer
	if r.AgentID != p.Agent.ID || r.UserID != p.User.ID || otherServer {
		return nil, errNoRequest
	}
	return r, nil
}

// MarkUndelivered notes that an answer could not be written to its caller, so that a repeated call gets the outcome.
func (s *Service) MarkUndelivered(ctx context.Context, a Answer) {
	if !a.firstDelivery {
		return
	}
	s.writeDetached(ctx, a.TenantID, func(ctx context.Context, c change) error {
		return c.SetRequestDelivered(ctx, a.TenantID, a.ID, 0)
	})
}

// HasOpen reports whether an agent has a request on a server that has not ended.
func (s *Service) HasOpen(ctx context.Context, tenantID, agentID, serverID string) (bool, error) {
	open, err := s.db.Read.CountOpenRequestsOn(ctx, tenantID, agentID, serverID)
	return open > 0, err
}

// setWaiting stores until when the agent waits for the request, which the inbox shows.
func (c change) setWaiting(ctx context.Context, r *Request, until time.Time) error {
	r.WaitingUntil = until
	c.tx.Signal(store.InboxTopic(r.TenantID))
	return c.SetRequestWaiting(ctx, r.TenantID, r.ID, store.Millis(until))
}
