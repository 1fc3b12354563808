package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
)

// This file stores users. An email address is unique among all tenants, so one tenant's lock does not protect it.

// ErrAddressTaken means that a user of another tenant has the email address.
var ErrAddressTaken = errors.New("a user of another tenant has the address")

// PutUserItem is PutConfigItem for a user, whose Name is their email address. It can return ErrAddressTaken.
func (tx *Tx) PutUserItem(ctx context.Context, item PutConfigItemParams) error {
	owner, err := tx.FindUserTenant(ctx, item.Name)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	if err == nil && owner != item.TenantID {
		return ErrAddressTaken
	}
	err = tx.PutConfigItem(ctx, item)
	if err != nil || tx.pipeline == nil {
		return err
	}
	// Another tenant may be taking the address in a commit of its own. Only the unique index can tell.
	err = tx.pipeline.flush()
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if ok && refusal.ConstraintName == "config_items_email" {
		return ErrAddressTaken
	}
	return err
}
