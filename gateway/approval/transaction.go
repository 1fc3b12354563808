package approval

import (
	"context"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/store"
)

// This file has the transaction in which requests change, and the changes of state that all other files use.

// A change is a transaction on one tenant's requests, under the configuration as it stands in that transaction.
type change struct {
	records
	tx  *store.Tx
	now time.Time
	// by is who causes the change; nil if time or configuration does.
	by *config.User
	// token is the API token with which they do, or nil.
	token *access.APIToken
}

// write runs do in a transaction on one tenant's requests.
func (s *Service) write(ctx context.Context, tenantID string, do func(change) error) error {
	return s.db.WriteTenant(ctx, tenantID, s.transaction(ctx, tenantID, do))
}

// transaction adapts do to the store's transactions. It reads the configuration inside the transaction.
func (s *Service) transaction(ctx context.Context, tenantID string, do func(change) error) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		snap, err := s.cache.In(ctx, tx, tenantID)
		if err != nil {
			return err
		}
		return do(change{records: records{Queries: tx.Queries, keys: s.db.Keys, snap: snap}, tx: tx, now: tx.Now})
	}
}

// as returns the same transaction, acting as somebody.
func (c change) as(user *config.User) change {
	c.by = user
	return c
}

// record appends an event to the audit log, under the person who causes the change, if there is one.
func (c change) record(e audit.Event) error {
	if c.by != nil {
		e.UserID = c.by.ID
		e.UserName = c.by.DisplayName()
		e.SetAPIToken(c.token)
	}
	return audit.Append(c.tx, e)
}

// move stores the request in a new state, with any other fields that were set on it. It compares and swaps the
// state, so if two transactions act on the same state, only the first succeeds.
func (c change) move(ctx context.Context, r *Request, to State) error {
	if to.Ended() {
		r.EndedAt = c.now
	}
	moved, err := c.MoveRequest(ctx, store.MoveRequestParams{
		TenantID: r.TenantID, ID: r.ID, FromState: string(r.State), State: string(to), GrantID: r.GrantID, Reason: r.Reason,
		ExpiresAt: store.Millis(r.ExpiresAt), DecidedAt: store.Millis(r.DecidedAt),
		ClaimedAt: store.Millis(r.ClaimedAt), EndedAt: store.Millis(r.EndedAt), Replica: c.tx.Replica(),
	})
	if err != nil {
		return fmt.Errorf("storing %s as %s: %w", r.ID, to, err)
	}
	if moved != 1 {
		return fmt.Errorf("%s is no longer %s", r.ID, r.State)
	}
	awaitedPeople := r.State == Pending && r.Held
	r.State = to
	c.signalChange(r)
	if awaitedPeople {
		return notify.CloseRequest(ctx, c.tx, c.snap, r.ID)
	}
	return nil
}

// signalChange wakes the request's waiting callers and the inbox, once the transaction commits.
func (c change) signalChange(r *Request) {
	c.tx.Signal(store.RequestTopic(r.ID))
	c.tx.Signal(store.InboxTopic(r.TenantID))
}

// endEvents names the event for each state that end can give a request.
var endEvents = map[State]string{
	Denied:    audit.Denied,
	Expired:   audit.Expired,
	Revoked:   audit.Revoked,
	Withdrawn: audit.Withdrawn,
	Unknown:   audit.ToolExecuted,
}

// end closes a request that will get no answer from its server, and records that. Once any
// part of a call has been sent, "not run" would be untrue, so it ends as Unknown.
func (c change) end(ctx context.Context, r *Request, state State, reason string) error {
	return c.endAs(ctx, r, state, state, reason)
}

// endAs is like end, but records the event of a different state.
func (c change) endAs(ctx context.Context, r *Request, state, recorded State, reason string) error {
	if r.State == Running || r.State == AwaitingInput {
		state = Unknown
		recorded = Unknown
	}
	r.Reason = reason
	waited := c.waitedMillis(r)
	if err := c.move(ctx, r, state); err != nil {
		return err
	}
	e := c.event(endEvents[recorded], r)
	e.WaitedMS = waited
	if recorded == Unknown {
		e.Authority = r.authority()
	}
	return c.record(e)
}

// waitedMillis returns how long a request has been waiting for a person, or nil if it is not waiting for one.
func (c change) waitedMillis(r *Request) *int64 {
	if r.State != Pending || !r.Held {
		return nil
	}
	return new(max(0, c.now.Sub(r.CreatedAt).Milliseconds()))
}

// expiryReasons says why a request expired, by the state that it was in.
var expiryReasons = map[State]string{
	Pending:       "nobody decided in time",
	Approved:      "it was approved, but the agent did not come back for it in time",
	Running:       "the server did not answer in time",
	AwaitingInput: "the server asked for more input, and none came in time",
}

// settle brings a request up to date with the clock and the configuration. It ends an open request that is past its
// deadline, or that the configuration no longer allows. A running request is left to finish until its deadline. A
// pending one gains the approvers and backups that were added since it opened.
func (c change) settle(ctx context.Context, r *Request) error {
	if r.Due(c.now) {
		return c.as(nil).end(ctx, r, Expired, expiryReasons[r.State])
	}
	if r.State.Ended() || r.State == Running {
		return nil
	}
	verdict, reason, err := c.recheck(ctx, r)
	switch {
	case err != nil:
		return err
	case reason != "":
		return c.as(nil).end(ctx, r, Revoked, reason)
	case r.State == Pending && !verdict.Same(r.Verdict):
		return c.as(nil).extend(ctx, r, verdict)
	default:
		return nil
	}
}

// loadAndSettle returns a request that is up to date, so that its state can be acted on.
func (c change) loadAndSettle(ctx context.Context, id string) (*Request, error) {
	r, err := c.request(ctx, id)
	if err != nil {
		return nil, err
	}
	return r, c.settle(ctx, r)
}

// authority says, for the log, whether a grant or a decision let the call run.
func (r *Request) authority() audit.Authority {
	if r.GrantID != "" {
		return audit.ByGrant
	}
	return audit.Once
}

// writeDetached makes a write even if the caller has left. It logs a failure, since there is nobody to return it to.
func (s *Service) writeDetached(ctx context.Context, tenantID string, do func(context.Context, change) error) {
	ctx = context.WithoutCancel(ctx)
	if err := s.write(ctx, tenantID, func(c change) error { return do(ctx, c) }); err != nil {
		s.log.ErrorContext(ctx, "could not update a request", "error", err)
	}
}
