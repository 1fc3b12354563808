package approval

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// DecisionsBehind returns, by the id of each request, the decisions that its state rests on: its own or, if a grant
// approved it, the approvals that made that grant. The caller must have checked that the person who asks may know of
// the requests.
func (s *Service) DecisionsBehind(
	ctx context.Context, snap *snapshot.Snapshot, requests []*Request,
) (map[string][]Decision, error) {
	db := records{Queries: s.db.Read, keys: s.db.Keys, snap: snap}
	origins, err := db.originsOfGrants(ctx, requests)
	if err != nil {
		return nil, err
	}
	ids := slices.Collect(maps.Values(origins))
	for _, r := range requests {
		ids = append(ids, r.ID)
	}
	db, err = db.withDecisionsOf(ctx, ids)
	if err != nil {
		return nil, err
	}
	behind := make(map[string][]Decision, len(requests))
	for _, r := range requests {
		decided := r
		if r.GrantID != "" {
			decided = &Request{TenantID: r.TenantID, ID: origins[r.GrantID]}
		}
		decisions, err := db.decisions(ctx, decided)
		if err != nil {
			return nil, err
		}
		behind[r.ID] = slices.DeleteFunc(decisions, func(d Decision) bool { return r.GrantID != "" && !d.Approved })
	}
	return behind, nil
}

// originsOfGrants returns, by the id of each grant that approved one of the requests, the request that it came from.
func (db records) originsOfGrants(ctx context.Context, requests []*Request) (map[string]string, error) {
	var ids []string
	for _, r := range requests {
		if r.GrantID != "" {
			ids = append(ids, r.GrantID)
		}
	}
	origins := map[string]string{}
	if len(ids) == 0 {
		return origins, nil
	}
	grants, err := db.ListOriginsOfGrants(ctx, db.snap.ID, store.IDs(ids))
	if err != nil {
		return nil, fmt.Errorf("reading the grants that approved some requests: %w", err)
	}
	for _, grant := range grants {
		origins[grant.ID] = grant.RequestID
	}
	return origins, nil
}
