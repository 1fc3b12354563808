package oauth

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store"
)

// This file has the background job that removes authorizations which have expired.

// Sweep removes the authorizations that can no longer be used, and the refresh records of those that are gone.
// A failure in one tenant does not stop it from sweeping the others.
func (s *Service) Sweep(ctx context.Context) error {
	tenants, err := s.cache.Readable(ctx)
	failures := []error{err}
	for _, tenant := range tenants {
		err := s.db.WriteTenant(ctx, tenant.ID, func(tx *store.Tx) error { return s.sweepTenant(ctx, tx, tenant.ID) })
		if err != nil {
			failures = append(failures, fmt.Errorf("sweeping the authorizations of tenant %s: %w", tenant.Name, err))
		}
	}
	return errors.Join(failures...)
}

func (s *Service) sweepTenant(ctx context.Context, tx *store.Tx, tenantID string) error {
	tenant, err := s.cache.In(ctx, tx, tenantID)
	if err != nil {
		return err
	}
	refreshed, err := lastRefreshes(ctx, tx.Queries, tenantID)
	if err != nil {
		return err
	}
	// Each ending rewrites the configuration while the tenant's calls wait, so a backlog is spread over several sweeps.
	const maxEndings = 20
	ended := 0
	for _, token := range tenant.Tokens {
		cause := expiryCause(token, refreshed[token.ID], s.db.TrustedNow())
		if cause == "" || ended >= maxEndings {
			delete(refreshed, token.ID)
			continue
		}
		ended++
		if err := s.admin.EndAuthorization(ctx, tx, tenantID, token.ID, cause); err != nil {
			return fmt.Errorf("ending an authorization: %w", err)
		}
	}
	// What is left in the map belongs to authorizations that are gone.
	for tokenID, at := range refreshed {
		if err := tx.DeleteRefreshGenerations(ctx, tenantID, tokenID, at.UnixMilli()); err != nil {
			return fmt.Errorf("deleting refresh generations: %w", err)
		}
	}
	return nil
}

// expiryCause returns why a token can no longer be used, or "".
func expiryCause(token *config.Token, refreshed, now time.Time) string {
	switch {
	case token.OAuth == nil:
		return ""
	case refreshed.IsZero() && now.Sub(token.CreatedAt) > codeLifetime:
		return "its code was never used"
	case !refreshed.IsZero() && now.Sub(refreshed) > idleLifetime:
		return idleCause
	default:
		return ""
	}
}

// lastRefreshes returns when each authorization's client last got tokens, by the id of its token.
func lastRefreshes(ctx context.Context, db *store.Queries, tenantID string) (map[string]time.Time, error) {
	rows, err := db.ListNewestRefreshGenerations(ctx, tenantID)
	if err != nil {
		return nil, fmt.Errorf("listing refresh generations: %w", err)
	}
	refreshed := map[string]time.Time{}
	for _, row := range rows {
		refreshed[row.TokenID] = store.Time(row.IssuedAt)
	}
	return refreshed, nil
}
