package query

import (
	"context"
	"fmt"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
)

// This file works out what disabling an agent would revoke.

// revocable returns the agent's live grants, and its open requests that are not running.
func (s *Service) revocable(ctx context.Context, actor access.Actor, agentID string) (approval.Revocations, error) {
	var found approval.Revocations
	requests, err := s.approvals.Open(ctx, actor.TenantID)
	if err != nil {
		return found, fmt.Errorf("reading the open requests: %w", err)
	}
	for _, request := range requests {
		if request.AgentID == agentID && request.State != approval.Running && !request.Due(s.db.Now()) {
			found.Requests++
			found.Tools = append(found.Tools, request.Tool+" on "+request.Server)
		}
	}
	grants, err := s.approvals.GrantsOfAgent(ctx, actor, agentID)
	if err != nil {
		return found, fmt.Errorf("reading the live grants: %w", err)
	}
	for _, grant := range grants {
		found.Grants++
		found.Tools = append(found.Tools, grant.Origin.Tool+" on "+grant.Origin.Server)
	}
	slices.Sort(found.Tools)
	found.Tools = slices.Compact(found.Tools)
	return found, nil
}
