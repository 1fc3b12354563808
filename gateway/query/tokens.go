package query

import (
	"context"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
)

// This file reads one agent's tokens, without the rest of its details.

// Tokens returns the tokens of an agent that the actor manages, the newest first, each with its last use.
func (s *Service) Tokens(ctx context.Context, actor access.Actor, agentID string) ([]Token, error) {
	if err := actor.Need(access.OwnAgents); err != nil {
		return nil, err
	}
	tenant, err := s.cache.Current(ctx, actor.TenantID)
	if err != nil {
		return nil, err
	}
	if !admin.Manages(actor, tenant.Agent(agentID)) {
		return nil, admin.ErrNoAgent
	}
	var tokens []Token
	for _, token := range admin.TokensOf(&tenant.Tenant, agentID) {
		tokens = append(tokens, TokenOf(token, s.db.Now()))
	}
	if _, _, err := s.readUsage(ctx, tenant.ID, agentID, tokens); err != nil {
		return nil, err
	}
	return tokens, nil
}
