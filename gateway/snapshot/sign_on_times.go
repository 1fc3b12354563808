package snapshot

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file adds the times of people's last sign-ons to a snapshot. They are state and not configuration, but a
// snapshot carries them so that a lapse can be found without reading the database.

// withSignOns returns a copy of the snapshot that has the stored times of sign-ons, whose version is given.
func (s *Snapshot) withSignOns(ctx context.Context, db *store.Queries, version int64) (*Snapshot, error) {
	next := *s
	next.SignOnVersion = version
	if len(s.ProviderAccounts) == 0 {
		return &next, nil
	}
	rows, err := db.ListSignOns(ctx, s.ID)
	if err != nil {
		return nil, fmt.Errorf("reading the times of sign-ons: %w", err)
	}
	next.signedOnAt = make(map[string]time.Time, len(rows))
	for _, row := range rows {
		next.signedOnAt[row.AccountID] = store.Time(row.SignedOnAt)
	}
	next.principals = make(map[string]access.Principal, len(s.principals))
	for tokenID, principal := range s.principals {
		principal.Lapse = next.Lapse(principal.User)
		next.principals[tokenID] = principal
	}
	return &next, nil
}

// olderThan reports whether the snapshot is behind either of these versions.
func (s *Snapshot) olderThan(configVersion, signOnVersion int64) bool {
	return s.Version < configVersion || s.SignOnVersion < signOnVersion
}

// ReadPrevious returns a tenant's configuration from a store that OpenPrevious returned. It leaves out the times
// of sign-ons, because that data may be older than their table.
func ReadPrevious(ctx context.Context, previous *store.Store, tenantID string) (*Snapshot, error) {
	row, err := previous.Read.GetPreviousTenant(ctx, tenantID)
	if errors.Is(err, store.ErrNotFound) {
		return nil, fault.New(fault.NotFound, "there is no such tenant")
	}
	if err != nil {
		return nil, err
	}
	return NewCache(previous).loadConfig(ctx, previous.Read, store.Tenant{
		ID:            row.ID,
		Name:          row.Name,
		SealedSecret:  row.SealedSecret,
		ConfigVersion: row.ConfigVersion,
		DeletedAt:     row.DeletedAt,
	})
}
