package store

import (
	"context"
	"fmt"
)

// This file stores when people last signed in through single sign-on.

// RecordSignOn stores that the owner of a provider account has signed on now. It tells every replica, because a
// sign-on ends or postpones that person's lapse.
func (tx *Tx) RecordSignOn(ctx context.Context, tenantID, accountID string) error {
	if err := tx.scope.check(tenantID); err != nil {
		return err
	}
	if err := tx.putSignOn(ctx, tenantID, accountID, Millis(tx.Now)); err != nil {
		return fmt.Errorf("storing the time of a sign-on: %w", err)
	}
	delete(tx.writer.versions, tenantID)
	tx.Signal(ConfigTopic)
	if err := tx.advanceSignOnVersion(ctx, tenantID); err != nil {
		return fmt.Errorf("counting a sign-on: %w", err)
	}
	return nil
}

// SignOnVersion returns a number that goes up with each of a tenant's sign-ons.
// It shares one query with ConfigVersion.
func (tx *Tx) SignOnVersion(tenantID string) (int64, error) {
	versions, err := tx.tenantVersions(tenantID)
	return versions.SignOnVersion, err
}
