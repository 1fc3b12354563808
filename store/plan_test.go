package store

import (
	"strings"
	"testing"
	"time"
)

// A query that every held call runs must use its index, and not read through the requests that have ended.
func TestTheCallPathReadsNoHistory(t *testing.T) {
	db, err := Open(t.Context(), Location{Dir: t.TempDir()}, time.Now)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = db.Close() }()
	for query, index := range map[string]string{
		pendingLoad:               "requests_open",
		listOpenRequests:          "requests_open",
		listOpenSiblings:          "requests_open",
		countOpenRequestsOn:       "requests_open",
		listDueRequests:           "requests_due",
		listOrphanedRequests:      "requests_running",
		listRequestsToRemind:      "requests_to_chase",
		listDueChannels:           "notices_open",
		nextNotice:                "notices_open",
		deleteUntriedNotices:      "notices_by_request",
		closeRequestNotices:       "notices_by_request",
		listChannelsTold:          "notices_by_request",
		listPendingKinds:          "requests_open",
		listDecidedOpenRequests:   "requests_open",
		deniedBytes:               "requests_denied",
		unsentBytes:               "requests_open",
		listUndecidedPayloads:     "large_payloads_by_agent",
		listUndeliveredTwins:      "requests_unheard",
		listSiblingsWithTwins:     "requests_open",
		listSmallSiblingArguments: "requests_open",
		expireDueGrants:           "grants_due",
		lastReviewedTwinState:     "requests_reviewed",
	} {
		var id, parent, cost int
		var plan string
		parameters := make([]any, strings.Count(query, "$"))
		row := db.readers.QueryRowContext(t.Context(), "EXPLAIN QUERY PLAN "+query, parameters...)
		if err := row.Scan(&id, &parent, &cost, &plan); err != nil || !strings.Contains(plan, index) {
			t.Errorf("%s\nwant %s, got %s, %v", query, index, plan, err)
		}
	}
}
