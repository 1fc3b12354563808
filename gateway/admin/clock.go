package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store"
)

// This file adjusts every tenant's requests and configuration after the system clock has been set back.

// FollowClock calls the store's FollowClock and, if the clock has been set back, adjusts each tenant in the same
// transaction. It returns the step back that it has dealt with, or nil.
func (s *Service) FollowClock(ctx context.Context) (*store.SetBack, error) {
	var taken *store.SetBack
	err := s.db.FollowClock(ctx, func(tx *store.Tx, step store.SetBack) error {
		tx.AfterCommit(func() { taken = &step })
		tenants, err := tx.ListTenants(ctx)
		if err != nil {
			return fmt.Errorf("listing tenants: %w", err)
		}
		for _, tenant := range tenants {
			if err := s.afterSetBack(ctx, tx, tenant.ID, step); err != nil {
				return fmt.Errorf("tenant %s: %w", tenant.Name, err)
			}
		}
		return nil
	})
	return taken, err
}

// afterSetBack records the step in one tenant's log, and moves that tenant's times back.
func (s *Service) afterSetBack(ctx context.Context, tx *store.Tx, tenantID string, step store.SetBack) error {
	err := audit.Append(tx, audit.Event{
		Event: "installation.clock_set_back", TenantID: tenantID,
		Subject: fmt.Sprintf("from %s to %s", step.From.Format(time.RFC3339), step.To.Format(time.RFC3339)),
	})
	if err != nil {
		return fmt.Errorf("recording that the clock was set back: %w", err)
	}
	before, err := s.cache.In(ctx, tx, tenantID)
	if err != nil {
		// Nothing is served for a tenant that cannot be read, and time must not stand still for the others.
		// If it was the database that failed, the transaction fails anyway.
		return nil //nolint:nilerr // see above
	}
	if err := approval.AfterSetBack(ctx, s.db, tx, before, step); err != nil {
		return err
	}
	draft, err := s.cache.Draft(ctx, tx, tenantID)
	if err != nil {
		return err
	}
	moveTimesBack(draft, step)
	_, _, err = s.cache.Save(ctx, tx, draft)
	return err
}

// moveTimesBack does for the times in the configuration what the store has done for those in its tables.
func moveTimesBack(t *config.Tenant, step store.SetBack) {
	for _, user := range t.Users {
		// An account that is newer than a request cannot be its second approver, so none may date from the future.
		if user.Since.After(step.To) {
			user.Since = step.To
		}
	}
	for _, account := range t.ProviderAccounts {
		if !account.AdmittedAt.IsZero() {
			account.AdmittedAt = account.AdmittedAt.Add(-step.By())
		}
	}
	for _, token := range t.Tokens {
		if !token.ExpiresAt.IsZero() {
			token.ExpiresAt = token.ExpiresAt.Add(-step.By())
		}
	}
	for _, token := range t.APITokens {
		token.ExpiresAt = token.ExpiresAt.Add(-step.By())
	}
	for _, referral := range t.Referrals {
		referral.CreatedAt = referral.CreatedAt.Add(-step.By())
	}
}
