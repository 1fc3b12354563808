package lookup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file fills in the Notes of records as they are read.

// An Annotator serves one reading of one tenant's log. It is not safe for concurrent use.
type Annotator struct {
	index    *Index
	cache    *snapshot.Cache
	tenantID string
	zone     *time.Location
	// addresses has the people who have been looked up, by their id.
	addresses map[string]audit.Address
}

// Annotator returns one that gives local times in a zone.
func (x *Index) Annotator(cache *snapshot.Cache, tenantID string, zone *time.Location) *Annotator {
	return &Annotator{index: x, cache: cache, tenantID: tenantID, zone: zone, addresses: map[string]audit.Address{}}
}

// Annotate sets an event's Notes. A consent takes one read by key, and any other event usually none.
func (a *Annotator) Annotate(ctx context.Context, e *audit.Event) (err error) {
	e.Notes.LocalTime = e.CreatedAt.In(a.zone)
	e.Notes.User, err = a.address(ctx, e.UserID)
	if err != nil || e.Consent == nil {
		return err
	}
	e.Notes.Requester, err = a.address(ctx, e.Consent.RequesterUserID)
	if err != nil {
		return err
	}
	e.Notes.Run, err = a.index.runOf(ctx, a.tenantID, e.ConfirmationID)
	return err
}

// address finds a person in the configuration, or else among those who have been removed.
func (a *Annotator) address(ctx context.Context, userID string) (audit.Address, error) {
	address, known := a.addresses[userID]
	if known || !isPerson(userID) {
		return address, nil
	}
	tenant, err := a.cache.Current(ctx, a.tenantID)
	if err != nil {
		return address, fmt.Errorf("loading the configuration: %w", err)
	}
	for _, user := range tenant.Users {
		a.addresses[user.ID] = audit.Address{Email: user.Email}
	}
	if tenant.User(userID) != nil {
		return a.addresses[userID], nil
	}
	removed, err := a.index.RemovedPeople(ctx, a.tenantID)
	if err != nil {
		return address, err
	}
	a.addresses[userID] = audit.Address{Removed: true}
	for _, p := range removed {
		if p.ID != "" {
			a.addresses[p.ID] = audit.Address{Email: p.Email, Removed: true}
		}
	}
	return a.addresses[userID], nil
}

// runOf says what has become of a request's own call.
func (x *Index) runOf(ctx context.Context, tenantID, requestID string) (audit.Run, error) {
	row, err := x.db.Read.GetRequestOutcome(ctx, tenantID, requestID)
	if errors.Is(err, store.ErrNotFound) {
		return audit.Run{Ran: audit.MayHaveRun, Reason: "its request is not stored"}, nil
	}
	if err != nil {
		return audit.Run{}, fmt.Errorf("reading the outcome of %s: %w", requestID, err)
	}
	r := approval.Request{
		State: approval.State(row.State), Reason: row.Reason,
		ClaimedAt: store.Time(row.ClaimedAt), ExpiresAt: store.Time(row.ExpiresAt),
	}
	state, reason := r.StateAt(x.db.Now())
	if state == approval.Unknown && !r.ClaimedAt.IsZero() {
		// An answer that came after the request was given up is only in the log.
		ended := audit.Filter{ConfirmationID: requestID, Event: audit.ToolExecuted}
		last, err := x.first(ctx, tenantID, ended, audit.NewestFirst)
		if err != nil {
			return audit.Run{}, fmt.Errorf("reading the last outcome of %s: %w", requestID, err)
		}
		if last != nil && (last.Result == string(approval.Succeeded) || last.Result == string(approval.Failed)) {
			state = approval.State(last.Result)
			reason = ""
		}
	}

	run := audit.Run{Outcome: string(state), At: r.ClaimedAt, Reason: reason}
	switch {
	case state == approval.Unknown:
		run.Ran = audit.MayHaveRun
	case !r.ClaimedAt.IsZero():
		run.Ran = audit.HasRun
	case state.Ended():
		run.Ran = audit.NeverRun
	default:
		run.Ran = audit.NotYetRun
	}
	return run, nil
}
