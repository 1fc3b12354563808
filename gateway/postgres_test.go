//go:build postgres

package gateway_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests cover what a call costs on PostgreSQL, and whom it waits for.

func TestTheRoundTripsOfCalls(t *testing.T) {
	roundTrips := storetest.CountRoundTrips(t)
	w := newWorld(t, stateless, stateless)
	client := w.connect(nil)
	// The first rounds prepare statements, and start the log.
	const warmUp = 2
	for round := range warmUp + 2 {
		w.Clock.Advance(time.Minute) // After a pause, a call also stores the time and its watermark.
		expect := func(what string, most int64, do func()) {
			before := roundTrips.Load()
			do()
			took := roundTrips.Load() - before
			if round >= warmUp && took > most {
				t.Errorf("%s took %d round trips, want at most %d", what, took, most)
			}
		}
		arguments := fmt.Sprintf(`{"amount":%d}`, round)
		call := func(tool string) (requestID string) {
			result := assert.Must(client.CallTool(t.Context(), callOf(tool, arguments)))
			assert.Equal(t, result.IsError, false)
			requestID, _ = result.Meta["approval_request_id"].(string)
			return requestID
		}
		var requestID string
		expect("a passed call", 4, func() { call("quote") })
		expect("a held call", 11, func() { requestID = call("pay") })
		expect("a decision", 11, func() { w.approve(requestID) })
		expect("an approved call", 20, func() { call("pay") })
	}
	assert.Equal(t, len(w.events(audit.ToolExecuted)), 2*(warmUp+2))
}

func TestOfferingATimeBoxTakesNoQueryForEachWaitingRequest(t *testing.T) {
	roundTrips := storetest.CountRoundTrips(t)
	w := newWorld(t, stateless, stateless)
	client := w.connect(nil)
	var counts []int64
	for waiting := range 3 {
		held := assert.Must(client.CallTool(t.Context(), callOf("pay", fmt.Sprintf(`{"amount":%d}`, waiting))))
		view := w.view(held.Meta["approval_request_id"].(string))
		before := roundTrips.Load()
		boxes := assert.Must(w.approvals.TimeBoxes(t.Context(), w.Actor(w.admin), view))
		counts = append(counts, roundTrips.Load()-before)
		assert.Equal(t, boxes.Offer.Waiting, waiting)
	}
	if counts[2] > counts[1] { // The first prepares its statements.
		t.Errorf("the round trips grow with the requests: %v", counts)
	}
}

func TestCallsGoOnWhileAnotherTenantsCommitIsStalled(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	slow := w.Neighbour("slow")
	client := w.connect(nil)
	replicas := map[string]*store.Store{"this": w.DB, "another": storetest.OpenAt(t, w.DB.Dir, w.Clock)}
	for name, db := range replicas {
		// The calls are made inside the other tenant's transaction, which cannot end before they have. If they waited for
		// it, the database would end it after 30 seconds, and it would fail.
		err := db.WriteTenant(t.Context(), slow.ID, func(tx *store.Tx) error {
			if _, err := tx.AdvanceConfigVersion(t.Context(), slow.ID); err != nil {
				return err
			}
			arguments := fmt.Sprintf(`{"note":%q,"amount":1}`, name)
			assert.Must(client.CallTool(t.Context(), callOf("quote", arguments)))
			held := assert.Must(client.CallTool(t.Context(), callOf("pay", arguments)))
			w.approve(held.Meta["approval_request_id"].(string))
			assert.Must(client.CallTool(t.Context(), callOf("pay", arguments)))
			return nil
		})
		assert.NoError(t, err)
	}
	assert.Equal(t, len(w.events(audit.ToolExecuted)), 2*len(replicas))
}
