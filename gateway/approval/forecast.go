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
}

// Forecast returns what Reconcile would revoke, and changes nothing.
func Forecast(
	ctx context.Context, queries *store.Queries, keys *store.Keys, before, after *snapshot.Snapshot, now time.Time,
) (Revocations, error) {
	db := records{Queries: queries, keys: keys, snap: after}
	var found Revocations
	// count adds a request, or the grant that came of it, if the configuration no longer allows it.
	count := func(from records, r *Request, total *int) error {
		reason, err := from.revocationReason(ctx, r)
		if err == nil && reason != "" {
			*total++
			found.Tools = append(found.Tools, r.Tool+" on "+r.Server)
		}
		return err
	}

	grants, origins, err := db.liveGrants(ctx, now)
	if err != nil {
		return Revocations{}, err
	}
	for _, grant := range grants {
		if err := ctx.Err(); err != nil {
			return Revocations{}, err
		}
		origin, err := origins.request(ctx, grant.RequestID)
		if err != nil {
			return Revocations{}, err
		}
		if err := count(origins, origin, &found.Grants); err != nil {
			return Revocations{}, err
		}
	}
	requests, err := db.affectedRequests(ctx, before)
	if err != nil {
		return Revocations{}, err
	}
	for _, r := range requests {
		if r.State == Running || r.Due(now) {
			continue
		}
		if err := count(db, r, &found.Requests); err != nil {
			return Revocations{}, err
		}
	}
	slices.Sort(found.Tools)
	found.Tools = slices.Compact(found.Tools)
	return found, nil
}
