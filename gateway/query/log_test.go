package query_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/gateway/query/querytest"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests search and export a log that has been altered, or that has more values than the filters offer.

func TestAnAlteredRecordIsNamedWhereverItIsMet(t *testing.T) {
	o := newOffice(t)
	ctx := t.Context()
	for range 4 {
		o.Bot.Refund(small)
	}
	viewer := o.As(querytest.Viewer)
	if broken := assert.Must(o.Query.Record(ctx, viewer, 3)).Broken; broken != nil {
		t.Fatal(broken)
	}
	storetest.Unguard(t, o.DB.Dir)
	if err := storetest.Tamper(t, o.DB.Dir, `UPDATE events SET record = 'junk' WHERE seq = 2;
		UPDATE events SET record = replace(record, 'refund', 'payout') WHERE seq = 3`); err != nil {
		t.Fatal(err)
	}

	for seq, want := range map[int64]int64{3: 3, 4: 2} {
		if broken := assert.Must(o.Query.Record(ctx, viewer, seq)).Broken; broken == nil || broken.Seq != want {
			t.Errorf("the page of record %d has %v, want it to name record %d", seq, broken, want)
		}
	}
	page := assert.Must(o.Query.Log(ctx, viewer, query.LogQuery{}, 0))
	if len(page.Records) != 2 || !page.Unfinished || page.Unreadable == nil || page.Unreadable.Seq != 2 {
		t.Fatalf("the page up to the unreadable record: %+v", page)
	}
	page = assert.Must(o.Query.Log(ctx, viewer, query.LogQuery{}, page.Older))
	if len(page.Records) != 1 || page.Unfinished {
		t.Errorf("the page past it: %+v", page)
	}

	_, err := o.Query.Record(ctx, viewer, 2)
	failures := []error{err}
	for _, format := range []proof.Format{proof.CSV, proof.JSONLines} {
		failures = append(failures, o.Query.Export(ctx, viewer, query.LogQuery{After: "1"}, format, io.Discard))
	}
	for i, err := range failures {
		if fault.CodeOf(err) != fault.Conflict || !strings.Contains(err.Error(), "record 2 has been altered") {
			t.Errorf("case %d: got %v", i, err)
		}
	}
}

func TestAValueThatTheFiltersDoNotOfferIsStillFound(t *testing.T) {
	o := newOffice(t)
	events := []audit.Event{
		{Event: audit.ToolHeld, Tool: "refund", AgentID: "agt_gone", AgentName: "old-bot", UserID: "cli:root"},
	}
	for i := range 250 {
		events = append(events, audit.Event{Event: audit.ToolRefused, Tool: fmt.Sprint("a", i)})
	}
	o.Record(events...)
	for _, search := range []query.LogQuery{
		{Tool: "Refund"},
		{Agent: "agt_gone"},
		{Columns: map[string]string{"agentName": "Old-Bot"}},
		{Person: "cli:root"},
	} {
		page, err := o.Query.Log(t.Context(), o.As(querytest.Viewer), search, 0)
		if err != nil || len(page.Records) != 1 {
			t.Errorf("%+v found %d records, with %v", search, len(page.Records), err)
		}
	}
}

func TestAnUnknownColumnIsRefused(t *testing.T) {
	o := newOffice(t)
	search := query.LogQuery{Columns: map[string]string{"colour": "red"}}
	_, err := o.Query.Log(t.Context(), o.As(querytest.Viewer), search, 0)
	if fault.CodeOf(err) != fault.Invalid {
		t.Errorf("got %v, want an Invalid fault", err)
	}
}

func TestTheStartOfATimeMayHaveAnOffset(t *testing.T) {
	o := newOffice(t) // It is 1 Dec 2026, 09:00 UTC.
	o.Record(audit.Event{Event: audit.ToolRefused, Tool: "t"})
	find := func(column, typed string) (query.LogPage, error) {
		search := query.LogQuery{Tool: "t", Zone: "Asia/Tokyo", Columns: map[string]string{column: typed}}
		return o.Query.Log(t.Context(), o.As(querytest.Viewer), search, 0)
	}
	for typed, want := range map[string]int{
		"2026":                          1,
		"2026-12-01 18":                 1,
		"2026-12-01T09":                 0,
		"2026-12-01T09:00Z":             1,
		"2026-12-01T09:00:00.000Z":      1,
		"2026-12-01T01:00-08:00":        1,
		"2026-12-01T01:00:00.000-08:00": 1,
		"2026-12-01T10:00 01:00":        1, // A URL has turned the plus sign into a space.
		"2026-12-01T09:00-08:00":        0,
	} {
		for _, column := range []string{"createdAt", "localTime"} {
			assert.Equal(t, len(assert.Must(find(column, typed)).Records), want, column+"="+typed)
		}
	}
	for _, typed := range []string{"202", "2026-1-5", "2026-12-01T9:00", "2026-12-01T09:00-8", "1 Dec"} {
		_, err := find("createdAt", typed)
		assert.Equal(t, fault.CodeOf(err), fault.Invalid, typed)
	}
}
