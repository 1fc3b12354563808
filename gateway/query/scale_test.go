package query_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/gateway/query/querytest"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests read with a second replica, long logs, many or large requests, and agents that poll for hours.

// The second service stands for another replica: it shares the database, and gets no signal about changes.
func TestTheInboxFollowsChangesMadeElsewhere(t *testing.T) {
	o := newOffice(t)
	elsewhere := query.New(o.DB, o.Cache, approval.New(o.DB, o.Cache, nil, config.Limits{}, nil), o.Pool, o.Signer)
	expect := func(email string, list query.List, want ...string) {
		t.Helper()
		inbox := assert.Must(elsewhere.Inbox(t.Context(), o.As(email), query.InboxQuery{List: list}))
		var got []string
		for _, row := range inbox.Rows {
			got = append(got, row.ID)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s of %s: got %q, want %q", list, email, got, want)
		}
		if count := assert.Must(elsewhere.Waiting(t.Context(), o.As(email))); count != inbox.Counts[query.Waiting] {
			t.Errorf("the badge of %s has %d, and the list %d", email, count, inbox.Counts[query.Waiting])
		}
	}
	o.AddPolicy(&config.Policy{
		Name:         "odd",
		Tools:        []string{"refund"},
		When:         "args.amount == 13",
		Confirmation: config.Confirm,
		Approvers:    []config.Approver{querytest.Manager},
	})
	first := o.Bot.Refund(small).ID
	expect(querytest.Approver, query.Waiting, first)
	odd := o.Bot.Refund(`{"amount":13}`).ID
	last := o.Bot.Refund(`{"amount":41}`).ID
	expect(querytest.Approver, query.Waiting, last, odd, first)

	o.Approve(querytest.Approver, odd, 0)
	expect(querytest.Approver, query.Waiting, last, first)
	expect(querytest.Approver, query.InProgress, odd)
	expect(querytest.Second, query.Waiting, last, odd, first)

	o.Deny(querytest.Second, odd, "")
	o.Approve(querytest.Second, last, 0)
	expect(querytest.Approver, query.Waiting, first)
	expect(querytest.Approver, query.InProgress, last)
}

func TestALongLogIsVerifiedBehindThePage(t *testing.T) {
	o := newOffice(t)
	const length = 7000
	auditor := o.As(querytest.Viewer)
	o.Record(slices.Repeat([]audit.Event{audit.ByActor(query.Exported, auditor)}, length)...)
	chain := func() proof.ChainStatus {
		return assert.Must(o.Query.Log(t.Context(), auditor, query.LogQuery{After: "6999"}, 0)).Chain
	}
	await := func(what string, done func(proof.ChainStatus) bool) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); !done(chain()); runtime.Gosched() {
			if time.Now().After(deadline) {
				t.Fatalf("the chain never %s: %+v", what, chain())
			}
		}
	}
	if got := chain(); got.Broken != nil || got.Verified == 0 || got.Verified >= length || got.Length != length {
		t.Fatalf("one page should verify only a part: %+v", got)
	}
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		o.Query.Run(ctx)
		close(stopped)
	}()
	defer func() {
		stop()
		<-stopped
	}()
	await("verified", func(c proof.ChainStatus) bool { return c.Verified == length && c.Broken == nil })

	// No page goes back over what is verified, so only a fresh pass can find this.
	storetest.Unguard(t, o.DB.Dir)
	const tamper = `UPDATE events SET record = replace(record, 'exported', 'imported') WHERE seq = 5000`
	if err := storetest.Tamper(t, o.DB.Dir, tamper); err != nil {
		t.Fatal(err)
	}
	o.Clock.Advance(2 * time.Minute)
	await("broke", func(c proof.ChainStatus) bool { return c.Broken != nil && c.Broken.Seq == 5000 })
}

func TestASearchOfManyRequestsMissesNone(t *testing.T) {
	o := newOffice(t)
	wanted := o.Bot.Refund(`{"amount":1,"note":"needle"}`).ID
	for i := range 6 {
		agent := o.NewAgent(fmt.Sprint("bot-", i), querytest.Requester)
		for amount := range 90 {
			agent.Refund(fmt.Sprintf(`{"amount":%d}`, amount))
		}
	}
	search := func(service *query.Service, list query.List) (pages int) {
		t.Helper()
		var found []query.Row
		needle := query.InboxQuery{List: list, Search: "Needle"}
		for pages == 0 || needle.Before != "" {
			inbox := assert.Must(service.Inbox(t.Context(), o.As(querytest.Approver), needle))
			found = append(found, inbox.Rows...)
			needle.Before = inbox.Older
			pages++
		}
		if len(found) != 1 || found[0].ID != wanted {
			t.Fatalf("%s: found %+v, want %s", list, found, wanted)
		}
		return pages
	}
	// A page ends early when it has decrypted too many requests. Those that are summarized already do not count.
	got := []int{search(o.Query, query.History), search(o.Query, query.Waiting), search(o.Query, query.Waiting)}
	if !slices.Equal(got, []int{2, 2, 1}) {
		t.Errorf("the searches took %v pages, want 2, 2 and 1", got)
	}

	approvals := approval.New(o.DB, o.Cache, nil, config.Limits{}, slog.New(slog.DiscardHandler))
	for range 3 { // each summarizes only so much
		if err := approvals.Sweep(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if pages := search(query.New(o.DB, o.Cache, approvals, o.Pool, o.Signer), query.Waiting); pages != 1 {
		t.Errorf("the first search took %d pages", pages)
	}
}

func TestASearchOfLargeRequestsMissesNone(t *testing.T) {
	o := newOffice(t)
	write := func(path string) string {
		arguments := fmt.Sprintf(`{"path":%q,"content":%q}`, path, strings.Repeat("x ", 450<<10))
		return o.Bot.Call("files", "write_file", arguments).ID
	}
	wanted := write("needle")
	for i := range 9 { // which is all that one page may decrypt
		write(fmt.Sprint(i))
	}
	for _, list := range []query.List{query.History, query.Waiting} {
		needle := query.InboxQuery{List: list, Search: "needle"}
		needle.Before = assert.Must(o.Query.Inbox(t.Context(), o.As(querytest.Admin), needle)).Older
		if needle.Before == "" {
			t.Fatalf("%s: the search ended without reading the oldest request", list)
		}
		found := assert.Must(o.Query.Inbox(t.Context(), o.As(querytest.Admin), needle)).Rows
		if len(found) != 1 || found[0].ID != wanted {
			t.Errorf("%s: found %+v, want %s", list, found, wanted)
		}
	}
}

func TestAKeptSummaryIsNeitherShownToOthersNorKeptPastErasure(t *testing.T) {
	o := newOffice(t)
	o.Bot.Refund(`{"amount":1,"note":"needle"}`)
	expect := func(email string, list query.List, search string, rows int, summary bool) {
		t.Helper()
		got := assert.Must(o.Query.Inbox(t.Context(), o.As(email), query.InboxQuery{List: list, Search: search})).Rows
		if len(got) != rows || rows > 0 && (got[0].Summary != nil) != summary {
			t.Errorf("%s searches %s for %q, and gets %+v", email, list, search, got)
		}
	}
	expect(querytest.Approver, query.Waiting, "needle", 1, true)
	expect(querytest.Viewer, query.InProgress, "", 1, false)
	expect(querytest.Viewer, query.InProgress, "needle", 0, false)
	open := assert.Must(o.Approvals.Open(t.Context(), o.ID))
	var none approval.SealedArguments
	summary, err := o.Approvals.Summary(t.Context(), o.As(querytest.Viewer), o.Snapshot(), open[0], none)
	if summary != nil || err == nil {
		t.Errorf("a viewer got %v, %v", summary, err)
	}

	o.Clock.Advance(500 * 24 * time.Hour)
	if err := o.Approvals.Sweep(t.Context()); err != nil {
		t.Fatal(err)
	}
	expect(querytest.Approver, query.History, "", 1, false)
	expect(querytest.Approver, query.History, "needle", 0, false)
	if open := assert.Must(o.Approvals.Open(t.Context(), o.ID)); len(open) > 0 {
		t.Errorf("%s is still in memory", open[0].ID)
	}
}

func TestTheBadgeFollowsTheClockAndThePerson(t *testing.T) {
	o := newOffice(t)
	expect := func(when string, want int) {
		t.Helper()
		if got := assert.Must(o.Query.Waiting(t.Context(), o.As(querytest.Approver))); got != want {
			t.Errorf("%s, %d wait, want %d", when, got, want)
		}
	}
	expect("at first", 0)
	o.Bot.Refund(small)
	o.Clock.Advance(time.Hour)
	o.Bot.Refund(`{"amount":41}`)
	expect("after two calls", 2)
	o.Clock.Advance(23 * time.Hour)
	expect("past the first deadline", 1)
	o.Clock.Advance(-time.Minute)
	expect("with the clock set back", 1)
	o.Clock.Advance(time.Minute)
	expect("past that deadline again", 1)
	if err := o.Approvals.Sweep(t.Context()); err != nil {
		t.Fatal(err)
	}
	expect("after the sweep", 1)
	o.Edit(func(t *config.Tenant) { config.Find(t.Users, querytest.Approver).Groups = nil })
	expect("outside the group", 0)
}

// pollForHours opens a request, and has its agent repeat the call every 20 seconds. After each repeat it records so
// many events of other calls. At the end the request is approved and runs, and its id is returned.
func pollForHours(tb testing.TB, o *querytest.Office, hours, others int) string {
	tb.Helper()
	id := o.Bot.Refund(small).ID
	otherEvents := []string{audit.ToolStarted, audit.ToolExecuted, audit.Covered}
	for range hours * 180 {
		o.Clock.Advance(20 * time.Second)
		o.Bot.Refund(small)
		events := make([]audit.Event, others)
		for i := range events {
			events[i].Event = otherEvents[i%len(otherEvents)]
		}
		o.Record(events...)
	}
	o.Approve(querytest.Approver, id, 0)
	o.Bot.Refund(small)
	return id
}

func TestHoursOfRepeatsHideNeitherTheTimelineNorEarlierCalls(t *testing.T) {
	o := newOffice(t)
	earlier := o.Bot.Refund(`{"amount":1}`).ID
	approver := o.As(querytest.Approver)
	id := pollForHours(t, o, 2, 3)
	var events []string
	for _, step := range assert.Must(o.Query.Request(t.Context(), approver, id)).Timeline {
		events = append(events, step.Event)
	}
	want := []string{audit.ToolHeld, audit.Approved, audit.ToolStarted, audit.ToolExecuted}
	if !slices.Equal(events, want) {
		t.Errorf("the timeline has %q, want %q", events, want)
	}
	calls := assert.Must(o.Query.WholeRequest(t.Context(), approver, id, query.Mask)).Context.Calls
	if len(calls) != 1 || calls[0].RequestID != earlier {
		t.Errorf("the other calls are %+v, want %s", calls, earlier)
	}
}

func BenchmarkARequestThatWasPolledForHours(b *testing.B) {
	o := querytest.New(b, &url.URL{Scheme: "http", Host: "localhost"})
	id := pollForHours(b, o, 8, store.BlockSize)
	for b.Loop() {
		assert.Must(o.Query.Request(b.Context(), o.As(querytest.Approver), id))
	}
}
