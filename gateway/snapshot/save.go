package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file reads a configuration from the store and writes changes back. Each item is one row of encrypted JSON.

// A Change is one item that Save created (no Before), updated, or deleted (no After). Before is the item of a
// snapshot, and must not be changed.
type Change struct {
	Kind          string
	Before, After config.Item
}

// CreateTenant adds a tenant with nothing in it, and returns its id.
func (c *Cache) CreateTenant(ctx context.Context, tx *store.Tx, name string) (string, error) {
	id := store.NewID("ten")
	if err := tx.CreateTenant(ctx, id, name, c.db.Keys.NewTenantSecret(id), tx.Now.UnixMilli()); err != nil {
		return "", fmt.Errorf("creating the tenant: %w", err)
	}
	settings := &config.Settings{Meta: config.Meta{ID: store.NewID("set"), Version: 1}}
	keepOrigin(settings, nil)
	return id, c.put(ctx, tx, id, "settings", settings)
}

// Draft returns a copy of a tenant's configuration, to change and Save in the same transaction.
func (c *Cache) Draft(ctx context.Context, tx *store.Tx, tenantID string) (*config.Tenant, error) {
	stored, err := c.In(ctx, tx, tenantID)
	if err != nil {
		return nil, err
	}
	return stored.Clone(), nil
}

// Save stores what differs in a draft, and returns the new snapshot. It gives new items their ids,
// unless they have one, and new users their Since. The caller validates the draft and records the changes.
func (c *Cache) Save(ctx context.Context, tx *store.Tx, draft *config.Tenant) (*Snapshot, []Change, error) {
	stored, err := c.In(ctx, tx, draft.ID)
	if err != nil {
		return nil, nil, err
	}
	for _, user := range draft.Users {
		if user.Since.IsZero() {
			user.Since = tx.Now
		}
	}
	var changes, originChanges []Change
	for _, k := range kinds {
		changed, originOnly, err := k.compare(&stored.Tenant, draft)
		if err != nil {
			return nil, nil, err
		}
		changes = append(changes, changed...)
		originChanges = append(originChanges, originOnly...)
	}
	writes := slices.Concat(changes, originChanges)
	for _, change := range writes {
		if err := c.write(ctx, tx, draft.ID, change); err != nil {
			return nil, nil, err
		}
	}
	if len(writes) == 0 {
		return stored, nil, nil
	}
	if _, err := tx.AdvanceConfigVersion(ctx, draft.ID); err != nil {
		return nil, nil, fmt.Errorf("advancing the configuration's version: %w", err)
	}
	s, err := c.next(ctx, tx, stored, writes)
	return s, changes, err
}

// compare returns the changes to the items of one kind, and sets the id and version of each item in the draft.
// Deletions come first, so that a name can pass from one item to another. The items that differ only in their origin
// are returned apart, and keep their version.
func (k kind) compare(stored, draft *config.Tenant) (changes, originOnly []Change, err error) {
	before := map[string]config.Item{}
	for _, item := range k.list(stored) {
		before[item.Stored().ID] = item
	}
	var deleted, written []Change
	for _, item := range k.list(draft) {
		meta := item.Stored()
		old := before[meta.ID]
		delete(before, meta.ID)
		if meta.ID == "" {
			meta.ID = store.NewID(k.idPrefix)
		}
		keepOrigin(item, old)
		meta.Version = 0
		if old != nil {
			meta.Version = old.Stored().Version
			same, err := sameStoredForm(old, item)
			if err != nil {
				return nil, nil, err
			}
			if same {
				if meta.Origin != old.Stored().Origin {
					originOnly = append(originOnly, Change{Kind: k.name, Before: old, After: item})
				}
				continue
			}
		}
		meta.Version++
		written = append(written, Change{Kind: k.name, Before: old, After: item})
	}
	for _, item := range k.list(stored) {
		if before[item.Stored().ID] != nil {
			deleted = append(deleted, Change{Kind: k.name, Before: item})
		}
	}
	return append(deleted, written...), originOnly, nil
}

// write stores one change.
func (c *Cache) write(ctx context.Context, tx *store.Tx, tenantID string, change Change) error {
	if change.After == nil {
		return tx.DeleteConfigItem(ctx, tenantID, change.Kind, change.Before.Stored().ID)
	}
	return c.put(ctx, tx, tenantID, change.Kind, change.After)
}

// put encrypts an item and stores it. It refuses an email address that a user of another tenant has.
func (c *Cache) put(ctx context.Context, tx *store.Tx, tenantID, kind string, item config.Item) error {
	body, err := encodeRow(item)
	if err != nil {
		return err
	}
	id := item.Stored().ID
	row := store.PutConfigItemParams{
		TenantID: tenantID, Kind: kind, ID: id, Name: item.Key(), Sealed: c.db.Keys.Seal(body, tenantID, kind, id),
	}
	user, isUser := item.(*config.User)
	if !isUser {
		return tx.PutConfigItem(ctx, row)
	}
	err = tx.PutUserItem(ctx, row)
	if errors.Is(err, store.ErrAddressTaken) {
		const format = "the address %s cannot be used in this tenant: it is taken"
		return fault.New(fault.Conflict, format, user.Email).On("email")
	}
	return err
}

// encodeRow returns what decodeRow reads.
func encodeRow(item config.Item) ([]byte, error) {
	body, err := encode(item)
	if err != nil {
		return nil, err
	}
	return withOrigin(body, item.Stored().Origin)
}

// encode returns an item's stored form. Equal items have equal bytes.
func encode(item config.Item) ([]byte, error) {
	body, err := json.Marshal(item, json.Deterministic(true), jsontext.PreserveRawStrings(true))
	if err != nil {
		return nil, fault.New(fault.Invalid, "%q cannot be stored: it holds text that is not valid UTF-8", item.Key())
	}
	return body, nil
}

// read decrypts all of a tenant's items into a new configuration.
func (c *Cache) read(ctx context.Context, db *store.Queries, row store.Tenant) (*config.Tenant, error) {
	items, err := db.ListConfigItems(ctx, row.ID)
	if err != nil {
		return nil, fmt.Errorf("listing the configuration's items: %w", err)
	}
	tenant := &config.Tenant{ID: row.ID, Name: row.Name, Deleted: row.DeletedAt != 0}
	for _, item := range items {
		i := slices.IndexFunc(kinds, func(k kind) bool { return k.name == item.Kind })
		if i < 0 {
			return nil, fmt.Errorf("the configuration holds an item of the unknown kind %q", item.Kind)
		}
		body, err := c.db.Keys.Open(item.Sealed, row.ID, item.Kind, item.ID)
		if err != nil {
			return nil, err
		}
		if err := decodeRow(body, kinds[i].add(tenant)); err != nil {
			return nil, fmt.Errorf("reading the %s %q: %w", item.Kind, item.Name, err)
		}
	}
	for _, k := range kinds {
		k.list(tenant) // which sorts the items
	}
	return tenant, nil
}
