package store_test

import (
	"errors"
	"testing"

	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// createTenants adds tenants whose names are their ids.
func createTenants(t *testing.T, db *store.Store, ids ...string) {
	t.Helper()
	for _, id := range ids {
		assert.NoError(t, db.Write(t.Context(), func(tx *store.Tx) error { return addTenant(t, db, tx, id) }))
	}
}

// appendTo returns a transaction that adds one record to a tenant's log.
func appendTo(tenantID string) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		tx.Append(store.Entry{TenantID: tenantID, Fields: []byte(`{"event":"test"}`)})
		return nil
	}
}

func TestATransactionCannotUseATenantOutsideItsScope(t *testing.T) {
	db, _ := storetest.Open(t)
	createTenants(t, db, "a", "b")
	uses := map[string]func(*store.Tx) error{
		"its log": appendTo("b"),
		"reading its version": func(tx *store.Tx) error {
			_, err := tx.ConfigVersion("b")
			return err
		},
		"advancing its version": func(tx *store.Tx) error {
			_, err := tx.AdvanceConfigVersion(t.Context(), "b")
			return err
		},
	}
	for name, use := range uses {
		for _, scope := range []store.Scope{store.TenantScope("a"), store.SharedScope} {
			if err := db.WriteIn(t.Context(), scope, use); !errors.Is(err, store.ErrOutOfScope) {
				t.Errorf("%s in %v: got %v", name, scope, err)
			}
		}
	}
	err := db.WriteTenant(t.Context(), "a", func(tx *store.Tx) error { return tx.RecordSignOn(t.Context(), "b", "id") })
	if !errors.Is(err, store.ErrOutOfScope) {
		t.Errorf("a sign-on: got %v", err)
	}
	assert.Equal(t, len(assert.Must(db.Read.ListEvents(t.Context(), "b", 1, 10))), 0)
	for _, use := range uses {
		assert.NoError(t, db.WriteTenant(t.Context(), "b", use))
		assert.NoError(t, db.Write(t.Context(), use))
	}
	if db.WriteTenant(t.Context(), "", appendTo("")) == nil {
		t.Error("a write without a tenant was made")
	}
}
