package admin

import (
	"context"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
)

// This file creates and revokes the tokens of agents.

// ErrNoToken is the answer both for a token that does not exist and for one of somebody else's agent.
var ErrNoToken = fault.New(fault.NotFound, "There is no such token. It may have been revoked already.")

// TokensOf returns an agent's tokens, the newest first.
func TokensOf(t *config.Tenant, agentID string) (tokens []*config.Token) {
	for _, token := range t.Tokens {
		if token.AgentID == agentID {
			tokens = append(tokens, token)
		}
	}
	slices.SortStableFunc(tokens, func(a, b *config.Token) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return tokens
}

// CreateToken gives an agent another bearer token that does not expire, and returns it. It cannot be shown again.
func (s *Service) CreateToken(ctx context.Context, actor access.Actor, agentName string) (string, error) {
	return s.CreateExpiringToken(ctx, actor, agentName, 0)
}

// CreateExpiringToken is CreateToken for a token that works only for so long. A lifetime of zero has no end.
func (s *Service) CreateExpiringToken(
	ctx context.Context, actor access.Actor, agentName string, lifetime config.Duration,
) (string, error) {
	token, bearer := config.NewToken("", s.db.Now())
	token.SetLifetime(lifetime)
	_, err := s.Apply(ctx, actor, &Proposal{Edit: func(d *Draft) {
		agent := Find(d.Agents, agentName)
		if agent == nil {
			suggestion := config.Suggest(agentName, config.Names(d.Agents))
			d.Refuse(config.Path{"agent"}, "there is no agent named %q%s", agentName, suggestion)
			return
		}
		token.AgentID = agent.ID
		d.Tokens = append(d.Tokens, token)
	}})
	if err != nil {
		return "", err
	}
	return bearer, nil
}

// A RevokedToken says which token RevokeToken has ended.
type RevokedToken struct {
	ID string `json:"id"`
	// Agent is the name of the agent that it was for.
	Agent string `json:"agent"`
	// Client is the id of the OAuth client that held it. It is empty for a bearer token.
	Client string `json:"client,omitzero"`
}

// RevokeToken ends a bearer token or an OAuth authorization. It needs no step-up, since it only takes away.
// The agent's open requests and grants stay, because they belong to the agent and not to one of its tokens.
func (s *Service) RevokeToken(ctx context.Context, actor access.Actor, tokenID string) (RevokedToken, error) {
	var revoked RevokedToken
	_, err := s.Apply(ctx, actor, &Proposal{Own: true, urgent: true, Edit: func(d *Draft) {
		revoked = RevokedToken{}
		token := config.ByID(d.Tokens, tokenID)
		if token == nil || !Manages(d.Actor, d.Stored.Agent(token.AgentID)) {
			return
		}
		revoked = RevokedToken{ID: token.ID, Agent: d.Stored.Agent(token.AgentID).Name}
		if token.OAuth != nil {
			revoked.Client = token.OAuth.ClientID
		}
		d.Tokens = slices.DeleteFunc(d.Tokens, func(other *config.Token) bool { return other == token })
	}})
	if err != nil {
		return RevokedToken{}, err
	}
	if revoked.ID == "" {
		return RevokedToken{}, ErrNoToken
	}
	return revoked, nil
}
