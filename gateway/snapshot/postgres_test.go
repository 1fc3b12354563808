//go:build postgres

package snapshot_test

import (
	"testing"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests cover saves that run at the same time, as those of two tenants do on PostgreSQL.

func TestTheSecondOfTwoTenantsThatAddOneAddressAtOnceIsToldItIsTaken(t *testing.T) {
	first := gatewaytest.New(t)
	second := first.Neighbour("second")
	addUser := func(tx *store.Tx, tenantID string) error {
		draft, err := first.Cache.Draft(t.Context(), tx, tenantID)
		if err != nil {
			return err
		}
		draft.Users = append(draft.Users, &config.User{Email: "both@example.com", Role: config.Admin})
		_, _, err = first.Cache.Save(t.Context(), tx, draft)
		return err
	}
	const untilACommitWaits = `SET statement_timeout = '20s'; DO $$ BEGIN
		WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pid IN (SELECT pid FROM pg_locks
			WHERE locktype = 'advisory' AND objid = hashtext(current_schema())::oid))
		LOOP END LOOP; END $$`
	result := make(chan error, 1)
	assert.NoError(t, first.DB.WriteTenant(t.Context(), first.ID, func(tx *store.Tx) error {
		if err := addUser(tx, first.ID); err != nil {
			return err
		}
		go func() {
			result <- first.DB.WriteTenant(t.Context(), second.ID, func(tx *store.Tx) error { return addUser(tx, second.ID) })
		}()
		return storetest.Tamper(t, first.DB.Dir, untilACommitWaits)
	}))
	if err := <-result; fault.CodeOf(err) != fault.Conflict {
		t.Errorf("got %v, want a conflict", err)
	}
}
