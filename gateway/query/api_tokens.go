package query

import (
	"context"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file lists API tokens.

// An APIToken describes an API token. It has neither the token's value nor its hash.
type APIToken struct {
	ID, Name string
	// Admin is the person for whom it acts.
	Admin  *config.User
	Scopes []config.APIScope
	// Hint is the last characters of its value.
	Hint                 string
	CreatedAt, ExpiresAt time.Time
	Expired              bool
	// Works is false if it has expired, and while its admin must sign on again.
	Works bool
}

// APITokens returns the tenant's API tokens, sorted by name. The actor must be an admin.
func (s *Service) APITokens(ctx context.Context, actor access.Actor) ([]APIToken, error) {
	rd, err := s.open(ctx, actor, access.Administer)
	if err != nil {
		return nil, err
	}
	tokens := make([]APIToken, len(rd.snap.APITokens))
	for i, token := range rd.snap.APITokens {
		tokens[i] = APIToken{
			ID:        token.ID,
			Name:      token.Name,
			Admin:     rd.snap.User(token.UserID),
			Scopes:    token.Scopes,
			Hint:      token.Hint,
			CreatedAt: token.CreatedAt,
			ExpiresAt: token.ExpiresAt,
			Expired:   token.Expired(rd.now),
			Works:     rd.snap.CheckAPIToken(token.ID, rd.now) == nil,
		}
	}
	return tokens, nil
}
