package snapshot

import (
	"context"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
)

// This file finds an API token, and says whether it works.

// ErrUnknownAPIToken is the answer both for an API token that never existed and for one that is revoked.
var ErrUnknownAPIToken = fault.New(fault.Unauthenticated, "The API token is unknown or has been revoked.")

// FindAPIToken returns the API token that has a bearer value, and its tenant as last committed by any process.
// The token may not work: see CheckAPIToken.
func (c *Cache) FindAPIToken(ctx context.Context, bearer string) (*Snapshot, *config.APIToken, error) {
	hash := config.HashToken(bearer)
	tenants, err := c.Readable(ctx)
	for _, tenant := range tenants {
		i := slices.IndexFunc(tenant.APITokens, func(t *config.APIToken) bool { return t.Hash == hash })
		if i >= 0 {
			return tenant, tenant.APITokens[i], nil
		}
	}
	if err != nil {
		return nil, nil, err
	}
	return nil, nil, ErrUnknownAPIToken
}

// CheckAPIToken returns an Unauthenticated fault unless the API token with this id works now.
func (s *Snapshot) CheckAPIToken(id string, now time.Time) error {
	token := config.ByID(s.APITokens, id)
	if token == nil || !access.Can(s.User(token.UserID), access.Administer) {
		return ErrUnknownAPIToken
	}
	if token.Expired(now) {
		return fault.New(fault.Unauthenticated,
			"The API token %s expired at %s.", token.Name, token.ExpiresAt.UTC().Format(time.RFC3339))
	}
	if s.Lapse(s.User(token.UserID)).Begun(now) {
		return fault.New(fault.Unauthenticated,
			"The API token %s does not work until its admin signs in through single sign-on.", token.Name)
	}
	return nil
}
