package admin

import (
	"context"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file restores a backup over existing data without bringing back access that was taken away since the backup.

// A RestoredTenant says what a restore has kept stopped in one tenant.
type RestoredTenant struct {
	Name string
	// KeptStopped has a line for each thing that the backup would have brought back.
	KeptStopped []string
	// Unchecked is why the replaced data could not show all that was stopped since the backup, or "".
	Unchecked string
}

// RestoreOver prepares a backup for replacing other data. Besides what Restored ends, it keeps stopped what that data
// had stopped. If the data could not be opened, replaced is nil and openErr says why.
func (s *Service) RestoreOver(
	ctx context.Context, actor access.Actor, replaced *store.Store, openErr error,
) ([]RestoredTenant, error) {
	tenants, err := s.cache.All(ctx)
	if err != nil {
		return nil, err
	}
	// The logs are compared before the restore adds to the backup's.
	report := make([]RestoredTenant, len(tenants))
	found := make([]*replacedTenant, len(tenants))
	for i, tenant := range tenants {
		report[i].Name = tenant.Name
		err := openErr
		if err == nil {
			found[i], err = readReplaced(ctx, s.db, replaced, tenant.ID)
		}
		switch {
		case tenant.Deleted:
			found[i] = nil // It has nothing that could come back.
		case err != nil:
			report[i].Unchecked = err.Error()
		case !found[i].continuesBackup():
			report[i].Unchecked = "the replaced data does not continue the backup: their logs differ after " +
				found[i].partedAt.Format("2006-01-02 15:04 UTC")
		}
	}
	// Open requests end first. Stopping their agents would revoke them, which would tell those agents that nothing ran.
	if err := s.Restored(ctx, actor); err != nil {
		return nil, err
	}
	for i, tenant := range tenants {
		actor.TenantID = tenant.ID
		err := s.db.WriteTenant(ctx, tenant.ID, func(tx *store.Tx) error {
			return s.keepStopped(ctx, tx, actor, found[i], &report[i])
		})
		if err != nil {
			return nil, fmt.Errorf("keeping stopped what tenant %s had stopped: %w", tenant.Name, err)
		}
	}
	// The backup's key may have been replaced because it leaked, so it does not come back either.
	if replaced != nil && replaced.Keys.Replaces(s.db.Keys) {
		const reason = "the restored backup had a key that has been replaced since"
		rotation := store.Rotation{To: replaced.Keys, KeepUnreadable: true}
		if _, err := s.rotateKey(ctx, actor, rotation, reason); err != nil {
			return nil, fmt.Errorf("giving the backup the present key: %w", err)
		}
	}
	return report, nil
}

// keepStopped changes one tenant of the backup, fills in its report and records that. Replaced may be nil.
func (s *Service) keepStopped(
	ctx context.Context, tx *store.Tx, actor access.Actor, replaced *replacedTenant, report *RestoredTenant,
) error {
	if report.Unchecked != "" {
		event := audit.ByActor("installation.stops_unchecked", actor)
		event.Reason = report.Unchecked
		if err := audit.Append(tx, event); err != nil {
			return err
		}
	}
	if replaced == nil {
		return nil
	}
	draft, err := s.cache.Draft(ctx, tx, actor.TenantID)
	if err != nil {
		return err
	}
	c := &stopCarrier{draft: draft, replaced: replaced}
	c.carryPeople()
	c.carryAgents()
	c.carryTokens()
	c.carryAPITokens()
	c.carryClients()
	c.carryProviderAccounts()
	c.carryPauses()
	c.carryFeeds()
	if err := c.carryFactors(ctx, tx, s.db.Keys); err != nil {
		return err
	}
	report.KeptStopped = c.lines
	for _, line := range c.lines {
		event := audit.ByActor("installation.kept_stopped", actor)
		event.Subject = line
		if err := audit.Append(tx, event); err != nil {
			return err
		}
	}
	author := audit.ByActor("", actor)
	author.Reason = "it was stopped in the data that the restore replaced"
	return s.commit(ctx, tx, author, draft)
}

// readReplaced reads all that is needed of one tenant, so that damage shows before anything is changed.
func readReplaced(ctx context.Context, backup, replaced *store.Store, tenantID string) (*replacedTenant, error) {
	current, err := snapshot.ReadPrevious(ctx, replaced, tenantID)
	if err != nil {
		return nil, fmt.Errorf("reading the replaced configuration: %w", err)
	}
	t := &replacedTenant{Snapshot: current}
	t.factors, err = readFactors(ctx, replaced.Read, replaced.Keys, tenantID)
	if err != nil {
		return nil, fmt.Errorf("reading the replaced accounts: %w", err)
	}
	t.partedAt, err = whenLogsParted(ctx, backup, replaced, tenantID)
	if err != nil {
		return nil, fmt.Errorf("comparing the logs: %w", err)
	}
	return t, nil
}
