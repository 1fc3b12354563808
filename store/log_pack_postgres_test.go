//go:build postgres

package store_test

import (
	"fmt"
	"testing"

	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

func TestLookingForBlocksToPackTakesOneRoundTripForAllTenants(t *testing.T) {
	trips := storetest.CountRoundTrips(t)
	db, _ := storetest.Open(t)
	for i := range 20 {
		createTenants(t, db, fmt.Sprint(i))
	}
	assert.NoError(t, db.PackLogs(t.Context())) // This prepares the query.
	before := trips.Load()
	assert.NoError(t, db.PackLogs(t.Context()))
	// The driver pings a connection that has been idle for a second.
	if took := trips.Load() - before; took > 2 {
		t.Errorf("it took %d round trips", took)
	}
}
