package snapshot

import (
	"context"
	"fmt"
	"reflect"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store"
)

// This file makes the snapshot that follows a save, without reading the whole configuration again.

// next returns the snapshot after changes that the transaction has written, and caches it once they are committed.
// It shares the unchanged items with the earlier snapshot.
func (c *Cache) next(ctx context.Context, tx *store.Tx, earlier *Snapshot, changes []Change) (*Snapshot, error) {
	row, err := tx.GetTenant(ctx, earlier.ID)
	if err != nil {
		return nil, fmt.Errorf("reading the tenant: %w", err)
	}
	tenant := &config.Tenant{ID: row.ID, Name: row.Name, Deleted: row.DeletedAt != 0}
	replaced := map[config.Item]bool{}
	for _, change := range changes {
		replaced[change.Before] = true
		if change.After == nil {
			continue
		}
		// The item is decoded from its stored form, so that it is exactly what another process would read.
		body, err := encodeRow(change.After)
		if err != nil {
			return nil, err
		}
		if err := decodeRow(body, kindNamed(change.Kind).add(tenant)); err != nil {
			return nil, fmt.Errorf("reading back the %s %q: %w", change.Kind, change.After.Key(), err)
		}
	}
	for _, k := range kinds {
		for _, item := range k.list(&earlier.Tenant) {
			if !replaced[item] {
				k.keep(tenant, item)
			}
		}
		k.list(tenant) // which sorts the items
	}

	s := build(tenant, row.ConfigVersion, earlier.secret)
	for name, server := range s.servers {
		if was := earlier.Server(name); was != nil && was.Server == server.Server {
			server.classified = was.classified
		}
	}
	s, err = s.withSignOns(ctx, tx.Queries, row.SignOnVersion)
	if err != nil {
		return nil, err
	}
	tx.AfterCommit(func() { c.keep(s) })
	return s, nil
}

// sameStoredForm reports whether two items have the same stored form, which leaves out their origins.
func sameStoredForm(a, b config.Item) (bool, error) {
	if reflect.DeepEqual(a, b) { // Nearly all of a draft's items are, and this is quicker than encoding.
		return true, nil
	}
	first, err := encode(a)
	if err != nil {
		return false, err
	}
	second, err := encode(b)
	return string(first) == string(second), err
}
