//go:build postgres

package handlers_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/gateway/query/querytest"
)

// These tests cover how many round trips a page takes on PostgreSQL, with those of its session and its menu.

func TestTheRoundTripsOfPages(t *testing.T) {
	roundTrips := gatewaytest.CountRoundTrips(t)
	s := serve(t, local, querytest.New)
	visitors := map[string]*visitor{admin: s.signedIn(admin), approver: s.signedIn(approver)}

	// Each list gets so many rows that a query for each would pass its limit.
	var pending, denied string
	for i := range 20 {
		agent := s.NewAgent(fmt.Sprint("agent-", i), requester)
		s.Approve(approver, agent.Call("payments", "quote", `{"amount":1}`).ID, 15*time.Minute)
		denied = s.Bot.Refund(fmt.Sprintf(`{"amount":%d}`, 100+i)).ID
		s.Deny(approver, denied, "")
		pending = s.Bot.Refund(fmt.Sprintf(`{"amount":%d}`, i)).ID
	}
	for _, page := range []struct {
		who, path string
		most      int64
	}{
		{approver, "/requests/" + pending, 30},
		{approver, "/requests/" + pending + "/status", 17},
		{approver, "/requests/" + denied, 25},
		{admin, "/requests/" + pending, 28},
		{approver, "/", 10},
		{approver, "/?tab=history", 13},
		{approver, "/grants", 9},
		{admin, "/audit", 27},
		{admin, "/ledger", 28},
		{admin, "/transcripts/" + s.Principal(s.Bot.Bearer).Agent.ID, 14},
		{admin, "/people", 9},
		{admin, "/policies", 5},
	} {
		visitors[page.who].get(page.path) // This prepares the statements.
		before := roundTrips.Load()
		visitors[page.who].get(page.path).shows(http.StatusOK)
		if took := roundTrips.Load() - before; took > page.most {
			t.Errorf("%s for %s took %d round trips, want at most %d", page.path, page.who, took, page.most)
		}
	}
}
