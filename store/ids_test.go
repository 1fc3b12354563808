package store

import (
	"strings"
	"testing"
	"time"
)

// A query for the rows of some ids must look each up, and not read through all of the tenant's rows.
func TestAQueryByIDsLooksEachUp(t *testing.T) {
	db, err := Open(t.Context(), Location{Dir: t.TempDir()}, time.Now)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = db.Close() }()
	for _, query := range []string{
		listRequestsByID, listDecisionsOfRequests, listOriginsOfGrants, listPayloadsOfRequests,
		listRequestsWithPayload, describeCaptures, listInvitationEnds, listRequestOutcomes,
	} {
		var id, parent, cost int
		var plan string
		parameters := make([]any, strings.Count(query, "$"))
		row := db.readers.QueryRowContext(t.Context(), "EXPLAIN QUERY PLAN "+query, parameters...)
		err := row.Scan(&id, &parent, &cost, &plan)
		if err != nil || !strings.Contains(plan, "tenant_id=? AND ") || strings.Count(plan, "id=?") != 2 {
			t.Errorf("%s\ngot %s, %v", query, plan, err)
		}
	}
}
