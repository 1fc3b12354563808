package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/connection"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file saves a draft, records its changes in the log, and ends what the new configuration no longer allows.

// commit saves a draft, records each change in the log, and ends the sessions, requests and grants that the new
// configuration no longer allows. Author is a template for the events, and says who made the change.
func (s *Service) commit(ctx context.Context, tx *store.Tx, author audit.Event, draft *config.Tenant) error {
	result, err := s.save(ctx, tx, author, draft)
	if err != nil {
		return err
	}
	return s.reconcile(ctx, tx, result)
}

// reconcile ends the requests and grants that a saved draft no longer allows.
func (s *Service) reconcile(ctx context.Context, tx *store.Tx, result *Result) error {
	if !slices.ContainsFunc(result.saved, affectsRequests) {
		return nil
	}
	return approval.Reconcile(ctx, s.db, tx, result.before, result.Snapshot)
}

// affectsRequests reports whether a change could end a request or a grant. A new agent, for example, cannot.
func affectsRequests(change snapshot.Change) bool {
	switch cmp.Or(change.Before, change.After).(type) {
	case *config.Token, *config.APIToken, *config.Client, *config.Channel, *config.Referral, *config.Pause:
		return false
	case *config.Agent:
		return change.Before != nil
	default:
		return true
	}
}

// save is commit, except that it leaves requests and grants alone.
func (s *Service) save(ctx context.Context, tx *store.Tx, author audit.Event, draft *config.Tenant) (*Result, error) {
	before, err := s.cache.In(ctx, tx, draft.ID)
	if err != nil {
		return nil, err
	}
	removeInvalidAuthorizations(draft)
	removeInvalidAPITokens(draft)
	after, saved, err := s.cache.Save(ctx, tx, draft)
	if err != nil {
		return nil, err
	}
	result := &Result{Snapshot: after, before: before, saved: saved}
	if len(saved) == 0 {
		return result, nil
	}
	for _, item := range saved {
		result.Changes = append(result.Changes, describe(item, before, after)...)
		if err := reconcileItem(ctx, tx, item.Before, after); err != nil {
			return nil, fmt.Errorf("ending what depended on a changed %s: %w", item.Kind, err)
		}
		oldChannel, _ := item.Before.(*config.Channel)
		channel, _ := item.After.(*config.Channel)
		if err := notify.ReconcileFeed(ctx, tx, after.ID, oldChannel, channel); err != nil {
			return nil, fmt.Errorf("placing a feed's cursor: %w", err)
		}
	}
	for _, change := range result.Changes {
		if err := audit.Append(tx, change.event(author)); err != nil {
			return nil, fmt.Errorf("recording a change: %w", err)
		}
		if err := change.alert(ctx, tx, after, author.UserName); err != nil {
			return nil, fmt.Errorf("alerting admins to a change: %w", err)
		}
	}
	return result, connection.Reconcile(ctx, tx, author, before, after)
}

// reconcileItem ends the sessions and notifications that depended on an item as it was before a change.
// The item is nil if it is new.
func reconcileItem(ctx context.Context, tx *store.Tx, item config.Item, after *snapshot.Snapshot) error {
	switch old := item.(type) {
	case *config.User:
		return identity.Reconcile(ctx, tx, after.ID, old, after.User(old.ID))
	case *config.ProviderAccount:
		if after.ProviderAccount(after.User(old.UserID)) == nil {
			return identity.EndProviderAccess(ctx, tx, after.ID, old.UserID)
		}
	case *config.SignOn:
		if after.SignOn == nil || after.SignOn.Issuer == old.Issuer {
			return nil
		}
		for _, account := range after.ProviderAccounts {
			if err := identity.EndProviderAccess(ctx, tx, after.ID, account.UserID); err != nil {
				return err
			}
		}
	case *config.Channel:
		return notify.Reconcile(ctx, tx, after, old)
	}
	return nil
}
