package lookup

import (
	"context"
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
func (a *Annotator) Annotate(ctx context.Context, e *audit.Event) error { return a.AnnotateAll(ctx, e) }

// AnnotateAll is Annotate for the events of a page. All their consents take one read.
func (a *Annotator) AnnotateAll(ctx context.Context, events ...*audit.Event) error {
	outcomes, err := a.outcomes(ctx, events)
	if err != nil {
		return err
	}
	for _, e := range events {
		if err := a.annotate(ctx, e, outcomes); err != nil {
			return err
		}
	}
	return nil
}

// outcomes reads how the requests of the consents among some events stand, by the id of each.
func (a *Annotator) outcomes(
	ctx context.Context, events []*audit.Event,
) (outcomes map[string]store.ListRequestOutcomesRow, err error) {
	var ids []string
	for _, e := range events {
		if e.Consent != nil {
			ids = append(ids, e.ConfirmationID)
		}
	}
	if len(ids) == 0 {
		return outcomes, nil
	}
	rows, err := a.index.db.Read.ListRequestOutcomes(ctx, a.tenantID, store.IDs(ids))
	if err != nil {
		return nil, fmt.Errorf("reading the outcomes of requests: %w", err)
	}
	outcomes = make(map[string]store.ListRequestOutcomesRow, len(rows))
	for _, row := range rows {
		outcomes[row.ID] = row
	}
	return outcomes, nil
}

func (a *Annotator) annotate(
	ctx context.Context, e *audit.Event, outcomes map[string]store.ListRequestOutcomesRow,
) (err error) {
	e.Notes.LocalTime = e.CreatedAt.In(a.zone)
	e.Notes.User, err = a.address(ctx, e.UserID)
	if err != nil || e.Consent == nil {
		return err
	}
	e.Notes.Requester, err = a.address(ctx, e.Consent.RequesterUserID)
	if err != nil {
		return err
	}
	outcome, isStored := outcomes[e.ConfirmationID]
	if !isStored {
		e.Notes.Run = audit.Run{Ran: audit.MayHaveRun, Reason: "its request is not stored"}
		return nil
	}
	e.Notes.Run, err = a.index.runOf(ctx, a.tenantID, outcome)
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
func (x *Index) runOf(ctx context.Context, tenantID string, row store.ListRequestOutcomesRow) (audit.Run, error) {
	r := approval.Request{
		State: approval.State(row.State), Reason: row.Reason,
		ClaimedAt: store.Time(row.ClaimedAt), ExpiresAt: store.Time(row.ExpiresAt),
	}
	state, reason := r.StateAt(x.db.Now())
	if state == approval.Unknown && !r.ClaimedAt.IsZero() {
		// An answer that came after the request was given up is only in the log.
		ended := audit.Filter{ConfirmationID: row.ID, Event: audit.ToolExecuted}
		last, err := x.first(ctx, tenantID, ended, audit.NewestFirst)
		if err != nil {
			return audit.Run{}, fmt.Errorf("reading the last outcome of %s: %w", row.ID, err)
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
