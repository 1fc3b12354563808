// Package inflight makes sure that a call that needs no request gets an outcome record, even if its process stops.
//
// It stores nothing for each call. Each replica stores one watermark for each tenant: a position in the log, such that
// all the calls that the replica started up to there have their outcome. The id of a call names its replica. So the
// calls that a replica left unfinished can be found by reading the log from its watermark.
package inflight

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/store"
)

// rewriteAfter is how long a stored watermark is trusted to exist. Other replicas delete it if this one is silent for
// 15 seconds, and this one may come back after that.
const rewriteAfter = 5 * time.Second

// A Tracker records the start and the outcome of this replica's calls.
type Tracker struct {
	db       *store.Store
	idPrefix string

	mu      sync.Mutex
	tenants map[string]*tenantCalls
}

// tenantCalls is what a Tracker knows of one tenant's calls. The Tracker's mutex guards it.
type tenantCalls struct {
	id string
	// groups holds the oldest first, and is never empty. New calls join the last. The first sets the watermark.
	groups []*group
	// storedSeq and storedAt describe the last write of the watermark.
	storedSeq int64
	storedAt  time.Time
	// unrecorded holds the calls that have ended, but whose outcome could not be written.
	unrecorded []unrecordedCall
}

// A group counts the calls without an outcome record that began between two sweeps.
type group struct {
	// after is a position in the log that comes before the first record of each of the calls.
	after int64
	calls int
}

// A Call is one whose start is on record. It must be finished exactly once.
type Call struct {
	// ID links the call's two records.
	ID     string
	tenant *tenantCalls
	group  *group
}

type unrecordedCall struct {
	call    Call
	outcome audit.Event
}

// New returns a Tracker. Call Sweep every few seconds for as long as it is in use.
func New(db *store.Store) *Tracker {
	return &Tracker{db: db, idPrefix: callIDPrefix(db.Replica), tenants: map[string]*tenantCalls{}}
}

// replicaLetters is how many of the 20 random letters in a call's id are those of its replica's id.
const replicaLetters = 8

// callIDPrefix returns what the id of each of the replica's calls starts with.
func callIDPrefix(replica string) string {
	return "call_" + replica[max(0, len(replica)-replicaLetters):]
}

func (t *Tracker) newCallID() string {
	return t.idPrefix + store.NewID("call")[len(t.idPrefix):]
}

// An Addition stores more about a call, in the transaction of one of its records.
type Addition func(tx *store.Tx, callID string) error

// Start makes the record of a call's start durable, with any additions, if check passes in the same transaction.
// An addition may be nil. After an error the call must not be sent.
func (t *Tracker) Start(
	ctx context.Context, started audit.Event, check func(*store.Tx) error, additions ...Addition,
) (Call, error) {
	call, err := t.join(ctx, started.TenantID)
	if err != nil {
		return Call{}, err
	}
	started.CallID = call.ID
	appendRecord := audit.Prepare(started)
	mayBeCommitted := false
	err = t.db.WriteTenant(ctx, started.TenantID, func(tx *store.Tx) error {
		if err := check(tx); err != nil {
			return err
		}
		if t.needsRewrite(call.tenant, tx.Now) {
			if err := t.storeWatermark(tx, call.tenant); err != nil {
				return err
			}
		}
		if err := addAll(tx, call.ID, additions); err != nil {
			return err
		}
		mayBeCommitted = true
		return appendRecord(tx)
	})
	switch {
	case err == nil:
		return call, nil
	case mayBeCommitted:
		// A commit that reports a failure may still have been made.
		const reason = "the gateway could not confirm the record of its start"
		t.retryLater(call, outcomeOf(started, approval.NotSent, reason))
	default:
		t.leave(call)
	}
	return Call{}, err
}

func addAll(tx *store.Tx, callID string, additions []Addition) error {
	for _, add := range additions {
		if add == nil {
			continue
		}
		if err := add(tx, callID); err != nil {
			return err
		}
	}
	return nil
}

// Finish records the outcome of a call, with any additions. If that fails, a later Sweep records the outcome alone.
func (t *Tracker) Finish(ctx context.Context, call Call, outcome audit.Event, additions ...Addition) error {
	outcome.CallID = call.ID
	appendRecord := audit.Prepare(outcome)
	err := t.db.WriteOutcome(ctx, call.tenant.id, func(tx *store.Tx) error {
		if err := addAll(tx, call.ID, additions); err != nil {
			return err
		}
		return appendRecord(tx)
	})
	if err != nil {
		t.retryLater(call, outcome)
		return err
	}
	t.leave(call)
	return nil
}

// outcomeOf returns the second record of the call that has the given first record.
func outcomeOf(started audit.Event, result, reason string) audit.Event {
	outcome := started
	outcome.Seq = 0
	outcome.PrevHash = ""
	outcome.Event = strings.TrimSuffix(started.Event, audit.StartedSuffix) + audit.ExecutedSuffix
	outcome.Result = result
	outcome.Reason = reason
	return outcome
}

// join counts a new call. Only the first call of a tenant reads from the database.
func (t *Tracker) join(ctx context.Context, tenantID string) (Call, error) {
	t.mu.Lock()
	known := t.tenants[tenantID] != nil
	t.mu.Unlock()
	var end int64
	if !known {
		var err error
		end, err = t.endOfLog(ctx, tenantID)
		if err != nil {
			return Call{}, err
		}
	}

	call := Call{ID: t.newCallID()}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tenants[tenantID] == nil {
		t.tenants[tenantID] = &tenantCalls{id: tenantID, groups: []*group{{after: end}}}
	}
	call.tenant = t.tenants[tenantID]
	call.group = call.tenant.groups[len(call.tenant.groups)-1]
	call.group.calls++
	return call, nil
}

// leave stops counting a call, which needs no further record.
func (t *Tracker) leave(call Call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	call.group.calls--
}

// retryLater keeps an outcome for the next Sweep to write. The call stays counted until then.
func (t *Tracker) retryLater(call Call, outcome audit.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	call.tenant.unrecorded = append(call.tenant.unrecorded, unrecordedCall{call, outcome})
}

func (t *Tracker) endOfLog(ctx context.Context, tenantID string) (int64, error) {
	last, err := t.db.Read.LastEvent(ctx, tenantID)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return 0, fmt.Errorf("finding the end of the log: %w", err)
	}
	return last.Seq, nil
}

// needsRewrite reports whether the tenant's stored watermark may have been deleted.
func (t *Tracker) needsRewrite(calls *tenantCalls, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return now.Sub(calls.storedAt).Abs() > rewriteAfter
}

// storeWatermark stores the position before the tenant's oldest call that has no outcome yet.
func (t *Tracker) storeWatermark(tx *store.Tx, calls *tenantCalls) error {
	t.mu.Lock()
	seq := calls.groups[0].after
	t.mu.Unlock()
	if err := tx.PutCallWatermark(calls.id, seq); err != nil {
		return fmt.Errorf("storing the watermark of calls: %w", err)
	}
	tx.AfterCommit(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		calls.storedSeq = seq
		calls.storedAt = tx.Now
	})
	return nil
}

// Sweep writes the outcomes that could not be written before, moves this replica's watermarks on, and records as
// unknown the calls of replicas that have stopped. Only one Sweep may run at a time.
// A failure for one tenant does not stop the work for the others.
func (t *Tracker) Sweep(ctx context.Context) error {
	t.mu.Lock()
	tenants := maps.Clone(t.tenants)
	t.mu.Unlock()
	var failures []error
	for _, calls := range tenants {
		failures = append(failures, t.retryOutcomes(ctx, calls), t.advanceWatermark(ctx, calls))
	}
	return errors.Join(append(failures, t.recoverOrphans(ctx))...)
}

// advanceWatermark drops the groups whose calls all have an outcome, starts a new group, and stores the watermark if
// it has moved.
func (t *Tracker) advanceWatermark(ctx context.Context, calls *tenantCalls) error {
	end, err := t.endOfLog(ctx, calls.id)
	if err != nil {
		return err
	}
	t.mu.Lock()
	var groups []*group
	for _, g := range calls.groups {
		if g.calls > 0 {
			groups = append(groups, g)
		}
	}
	groups = append(groups, &group{after: end})
	calls.groups = groups
	moved := groups[0].after != calls.storedSeq
	t.mu.Unlock()
	if !moved {
		return nil
	}
	return t.db.WriteTenant(ctx, calls.id, func(tx *store.Tx) error { return t.storeWatermark(tx, calls) })
}
