package admin

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/store"
)

// This file makes a backup, and ends in a restored backup whatever may have been used since it was made.

// Backup copies every tenant's data to a new file, with the key or without it.
func (s *Service) Backup(ctx context.Context, actor access.Actor, path string, withKey bool) error {
	if err := actor.NeedFresh(access.Operate, s.db.Now()); err != nil {
		return err
	}
	write, danger := s.db.Backup, "a backup holds the key"
	if !withKey {
		write, danger = s.db.BackupWithoutKey, "a backup holds the log and the hashes of passwords"
	}
	if err := s.refuseExposedFolder(ctx, filepath.Dir(path), danger); err != nil {
		return err
	}
	if err := write(ctx, path); err != nil {
		return err
	}
	onlyRecord := func(*store.Tx, *snapshot.Snapshot) error { return nil }
	return s.inEachTenant(ctx, actor, "installation.copied", onlyRecord)
}

// PrepareArchiveFolder makes the folder for an archive's files, and refuses one where an agent could delete them.
func (s *Service) PrepareArchiveFolder(ctx context.Context, actor access.Actor, dir string) error {
	if err := actor.NeedFresh(access.Operate, s.db.Now()); err != nil {
		return err
	}
	if err := store.MakeFolder(dir); err != nil {
		return fmt.Errorf("the archive's folder: %w", err)
	}
	return s.refuseExposedFolder(ctx, dir, "an archive is the only copy of its records")
}

// refuseExposedFolder keeps a backup, a key or an archive out of the folders that any tenant's stdio servers are given.
// An agent that read the key from one could approve its own calls. The error starts with danger.
func (s *Service) refuseExposedFolder(ctx context.Context, dir, danger string) error {
	// A tenant that cannot be read runs no server, and must not prevent a copy of the others.
	tenants, err := s.cache.Readable(ctx)
	if err != nil && len(tenants) == 0 {
		return fmt.Errorf("checking which folders servers are given: %w", err)
	}
	for _, tenant := range tenants {
		for _, server := range tenant.Servers {
			if given := upstream.ExposingPath(server, dir, s.db.Dir); given != "" {
				return fault.New(fault.Invalid,
					"%s, and the server %s of tenant %s could read it in %s, "+
						"since that server is given %s: write it to another folder",
					danger, server.Name, tenant.Name, dir, given)
			}
		}
	}
	return nil
}

// Restored prepares a backup that is being restored. It ends all that works only once or for a while, such as
// sessions, requests and grants, because those may have been used or ended since the backup was made.
func (s *Service) Restored(ctx context.Context, actor access.Actor) error {
	return s.inEachTenant(ctx, actor, audit.Restored, func(tx *store.Tx, tenant *snapshot.Snapshot) error {
		draft, err := s.cache.Draft(ctx, tx, tenant.ID)
		if err != nil {
			return err
		}
		draft.Referrals = nil
		draft.Tokens = slices.DeleteFunc(draft.Tokens, func(t *config.Token) bool { return t.OAuth != nil })
		if err := s.commit(ctx, tx, audit.Event{TenantID: tenant.ID}, draft); err != nil {
			return err
		}
		if err := tx.DeleteSessionsAndOneTimeCredentials(ctx); err != nil {
			return fmt.Errorf("deleting sessions and one-time credentials: %w", err)
		}
		if err := identity.SpendCodes(ctx, tx, draft); err != nil {
			return fmt.Errorf("marking codes as used: %w", err)
		}
		const reason = "the gateway was restored from a backup, which cannot tell whether the call has run since"
		return approval.EndAll(ctx, s.db, tx, tenant, reason)
	})
}

// inEachTenant records an event in every tenant's log, and runs do in the same transaction.
// It stops at the first error.
func (s *Service) inEachTenant(
	ctx context.Context, actor access.Actor, event string, do func(*store.Tx, *snapshot.Snapshot) error,
) error {
	tenants, err := s.cache.All(ctx)
	if err != nil {
		return err
	}
	for _, tenant := range tenants {
		actor.TenantID = tenant.ID
		err := s.db.WriteTenant(ctx, tenant.ID, func(tx *store.Tx) error {
			if err := audit.Append(tx, audit.ByActor(event, actor)); err != nil {
				return fmt.Errorf("recording %s: %w", event, err)
			}
			return do(tx, tenant)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
