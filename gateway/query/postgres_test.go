//go:build postgres

package query_test

import (
	"net/url"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/query/querytest"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests cover how many round trips the reads for a page take on PostgreSQL.

func TestTheRoundTripsOfARequestsPage(t *testing.T) {
	roundTrips := storetest.CountRoundTrips(t)
	o := querytest.New(t, &url.URL{Scheme: "http", Host: "localhost"})
	approver := o.As(querytest.Approver)
	id := o.Bot.Refund(small).ID
	expect := func(state string, most int64) {
		assert.Must(o.Query.Request(t.Context(), approver, id)) // This prepares the statements.
		before := roundTrips.Load()
		assert.Must(o.Query.Request(t.Context(), approver, id))
		if took := roundTrips.Load() - before; took > most {
			t.Errorf("%s request took %d round trips, want at most %d", state, took, most)
		}
	}
	expect("a pending", 19)
	o.Approve(querytest.Approver, id, 0)
	o.Bot.Refund(small)
	expect("a finished", 14)
}
