//go:build postgres

package audit_test

import (
	"fmt"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests cover how many round trips reading the log takes on PostgreSQL.

func TestVerifyingTheIndexTakesNoQueryForEachTermOfEachBlock(t *testing.T) {
	roundTrips := storetest.CountRoundTrips(t)
	tenant := gatewaytest.New(t)
	const blocks, tools = store.SpanBlocks + 7, 30
	events := make([]audit.Event, blocks*store.BlockSize)
	for i := range events {
		events[i] = audit.Event{Event: audit.ToolStarted, Tool: fmt.Sprint("tool", i%tools)}
	}
	tenant.Record(events...)
	before := roundTrips.Load()
	assert.NoError(t, audit.VerifyIndex(t.Context(), tenant.DB, tenant.ID))
	if took := roundTrips.Load() - before; took > 4*blocks {
		t.Errorf("%d blocks took %d round trips", blocks, took)
	}
}
