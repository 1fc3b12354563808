package approval

import (
	"context"
	"fmt"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// DecisionsBehind returns the decisions that a request's state rests on: its own or, if a grant approved it, the
// approvals that made that grant. The caller must have checked that the person who asks may know of the request.
func (s *Service) DecisionsBehind(ctx context.Context, snap *snapshot.Snapshot, r *Request) ([]Decision, error) {
	db := records{Queries: s.db.Read, keys: s.db.Keys, snap: snap}
	if r.GrantID == "" {
		return db.decisions(ctx, r)
	}
	grant, err := db.GetGrant(ctx, r.TenantID, r.GrantID)
	if err != nil {
		return nil, fmt.Errorf("reading the grant %s: %w", r.GrantID, err)
	}
	decisions, err := db.decisions(ctx, &Request{TenantID: r.TenantID, ID: grant.RequestID})
	return slices.DeleteFunc(decisions, func(d Decision) bool { return !d.Approved }), err
}
