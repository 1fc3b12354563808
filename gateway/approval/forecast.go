package approval

import (
	"context"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file predicts what a change of configuration would revoke, so that an admin sees it before saving.

// Revocations are the open requests and live grants that a change of configuration ends.
type Revocations struct {
	Requests, Grants int
	// Tools names their tools, each once and in order, as "tool on server".
	Tools []string
	// Unjudged is how many pending requests a quick forecast has left out. The change may revoke any of them.
	Unjudged int
}

// A ConfigChange is the change of configuration that a forecast is about.
type ConfigChange struct {
	Before, After *snapshot.Snapshot
	At            time.Time
	// Quick leaves out the pending requests that must be judged one by one, if there are more than QuickLimit.
	Quick bool
	// Open may be nil. It is the result of Service.Open, and spares the database from going through those requests.
	Open []*Request
}

// QuickLimit is how many pending requests a quick forecast judges one by one.
const QuickLimit = 500

// A forecast counts what a configuration no longer allows.
type forecast struct {
	Revocations
	now time.Time
}

// Forecast returns what Reconcile would revoke, and changes nothing.
func Forecast(
	ctx context.Context, queries *store.Queries, keys *store.Keys, proposed ConfigChange,
) (Revocations, error) {
	db := records{Queries: queries, keys: keys, snap: proposed.After}
	f := forecast{now: proposed.At}
	if err := f.addGrants(ctx, db); err != nil {
		return Revocations{}, err
	}
	decided, err := FromRows(db.ListDecidedOpenRequests(ctx, db.snap.ID))
	if err != nil {
		return Revocations{}, err
	}
	if err := f.addRequests(ctx, db, decided); err != nil {
		return Revocations{}, err
	}
	if err := f.addPending(ctx, db, proposed); err != nil {
		return Revocations{}, err
	}
	slices.Sort(f.Tools)
	f.Tools = slices.Compact(f.Tools)
	return f.Revocations, nil
}

// addGrants counts the live grants that would be revoked.
func (f *forecast) addGrants(ctx context.Context, db records) error {
	grants, origins, err := db.liveGrants(ctx, f.now)
	if err != nil {
		return err
	}
	for _, grant := range grants {
		origin, err := origins.request(ctx, grant.RequestID)
		if err != nil {
			return err
		}
		if err := f.addIfRevoked(ctx, origins, origin, &f.Grants); err != nil {
			return err
		}
	}
	return nil
}

// addPending counts the pending requests that would be revoked.
func (f *forecast) addPending(ctx context.Context, db records, proposed ConfigChange) error {
	kinds, err := db.kindsFor(ctx, proposed)
	if err != nil {
		return err
	}
	groups, err := db.affectedGroups(ctx, proposed.Before, kinds)
	if err != nil {
		return err
	}
	var mixed []*siblingGroup
	toJudge := 0
	for _, group := range groups {
		switch {
		case group.mixed:
			mixed = append(mixed, group)
			toJudge += group.count
		case group.revoked > 0:
			f.Requests += group.revoked
			f.addTool(group.sample)
		}
	}
	if proposed.Quick && toJudge > QuickLimit {
		f.Unjudged = toJudge
		return nil
	}
	for _, group := range mixed {
		pending, withArguments, err := db.pendingIn(ctx, group)
		if err != nil {
			return err
		}
		if err := f.addRequests(ctx, withArguments, pending); err != nil {
			return err
		}
	}
	return nil
}

// kindsFor returns the kinds of pending request: from memory if the change comes with the open requests.
func (db records) kindsFor(ctx context.Context, proposed ConfigChange) ([]*pendingKind, error) {
	if proposed.Open != nil {
		return kindsAmong(proposed.Open, proposed.At), nil
	}
	return db.storedKinds(ctx, proposed.At)
}

// addRequests judges each of some open requests, and counts those that would be revoked.
func (f *forecast) addRequests(ctx context.Context, db records, requests []*Request) error {
	for _, r := range requests {
		if r.State == Running || r.Due(f.now) {
			continue
		}
		if err := f.addIfRevoked(ctx, db, r, &f.Requests); err != nil {
			return err
		}
	}
	return nil
}

// addIfRevoked adds one to the total if the configuration no longer allows a request, or the grant that came of it.
func (f *forecast) addIfRevoked(ctx context.Context, db records, r *Request, total *int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	reason, err := db.revocationReason(ctx, r)
	if err == nil && reason != "" {
		*total++
		f.addTool(r)
	}
	return err
}

func (f *forecast) addTool(r *Request) { f.Tools = append(f.Tools, r.Tool+" on "+r.Server) }
