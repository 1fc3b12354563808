package admin

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store"
)

// This file replaces the installation's encryption key, and records that in each tenant's log.

// KeyRotated is the event of a rotation.
const KeyRotated = "installation.key_rotated"

// RotateKey replaces the key of a store that was opened with store.OpenAlone. It fills in the rotation's Record.
// If the new key was read from a file, keyPath is that file, and otherwise "".
func (s *Service) RotateKey(
	ctx context.Context, actor access.Actor, rotation store.Rotation, keyPath string,
) (store.Rotated, error) {
	if err := actor.NeedFresh(access.Operate, s.db.Now()); err != nil {
		return store.Rotated{}, err
	}
	if keyPath != "" {
		if err := s.refuseExposedFolder(ctx, filepath.Dir(keyPath), keyPath+" holds the new key"); err != nil {
			return store.Rotated{}, err
		}
	}
	return s.rotateKey(ctx, actor, rotation, "")
}

func (s *Service) rotateKey(
	ctx context.Context, actor access.Actor, rotation store.Rotation, reason string,
) (store.Rotated, error) {
	old := s.db.Keys.Fingerprint()
	rotation.Record = func(tx *store.Tx) error {
		tenants, err := tx.ListTenants(ctx)
		if err != nil {
			return fmt.Errorf("listing the tenants: %w", err)
		}
		for _, tenant := range tenants {
			actor.TenantID = tenant.ID
			event := audit.ByActor(KeyRotated, actor)
			event.Subject = fmt.Sprintf("key %s, in place of %s", s.db.Keys.Fingerprint(), old)
			event.Reason = reason
			if err := audit.Append(tx, event); err != nil {
				return err
			}
			if err := s.endAuthorizations(ctx, tx, actor, rotation.KeepUnreadable); err != nil {
				return fmt.Errorf("ending the OAuth authorizations of tenant %s: %w", tenant.Name, err)
			}
		}
		return nil
	}
	return s.db.RotateKey(ctx, rotation)
}

// endAuthorizations removes the OAuth authorizations of the actor's tenant. Their tokens were sealed under the old key,
// and so no longer work.
func (s *Service) endAuthorizations(ctx context.Context, tx *store.Tx, actor access.Actor, skipUnreadable bool) error {
	draft, err := s.cache.Draft(ctx, tx, actor.TenantID)
	if err != nil && skipUnreadable {
		return nil // Nobody can use a tenant whose configuration cannot be read.
	}
	if err != nil {
		return err
	}
	isAuthorization := func(t *config.Token) bool { return t.OAuth != nil }
	if !slices.ContainsFunc(draft.Tokens, isAuthorization) {
		return nil
	}
	draft.Tokens = slices.DeleteFunc(draft.Tokens, isAuthorization)
	author := audit.ByActor("", actor)
	author.Reason = "the key was rotated"
	return s.commit(ctx, tx, author, draft)
}
