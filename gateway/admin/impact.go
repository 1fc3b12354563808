package admin

import (
	"context"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/store"
)

// This file connects Apply with package impact, so that the author of a change sees what it revokes before it is made.

// An ImpactError is what Apply returns for a change that it has not made, since its author has yet to see its impact.
type ImpactError struct{ impact.Impact }

func (ImpactError) Error() string { return "the change's impact has not been confirmed" }

// forecast works out the impact of a saved draft, before its requests and grants have been reconciled.
func (s *Service) forecast(
	ctx context.Context, queries *store.Queries, p *Proposal, result *Result, now time.Time,
) (impact.Impact, error) {
	if !slices.ContainsFunc(result.saved, affectsRequests) {
		return impact.Impact{}, nil
	}
	change := approval.ConfigChange{Before: result.before, After: result.Snapshot, At: now}
	if p.DryRun {
		change.Quick = p.Quick
		change.Open = p.Open
	}
	return impact.Forecast(ctx, queries, s.db.Keys, change)
}
