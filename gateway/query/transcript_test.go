package query_test

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/capture"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/gateway/query/querytest"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover how a transcript finds calls in the log. handlers/transcript_test.go covers who may read it.

// A transcriptFixture records calls of support-bot.
type transcriptFixture struct {
	*querytest.Office
	t     testing.TB
	event audit.Event
}

func newTranscriptFixture(t testing.TB) transcriptFixture {
	o := querytest.New(t, assert.Must(url.Parse("http://localhost")))
	return transcriptFixture{Office: o, t: t, event: audit.ByAgent("", o.Principal(o.Bot.Bearer))}
}

// started returns the first record of a call. Its number is also the name of its tool.
func (f transcriptFixture) started(number int) audit.Event {
	e := f.event
	e.Event = audit.ToolStarted
	e.Server = "payments"
	e.Tool = strconv.Itoa(number)
	e.CallID = fmt.Sprintf("call_%020d", number)
	e.Result = "running"
	return e
}

func (f transcriptFixture) executed(number int, result string) audit.Event {
	e := f.started(number)
	e.Event = audit.ToolExecuted
	e.Result = result
	return e
}

// all follows a transcript's pages to the end, and returns each call as its tool and its outcome.
func (f transcriptFixture) all(search query.TranscriptQuery) (calls []string) {
	search.AgentID = f.event.AgentID
	for {
		page := assert.Must(f.Query.Transcript(f.t.Context(), f.As(querytest.Requester), search))
		for _, row := range page.Calls {
			calls = append(calls, row.Tool+" "+row.Outcome)
		}
		if page.Next == 0 {
			return calls
		}
		search.Past = page.Next
	}
}

func (f transcriptFixture) wantInBothOrders(oldestFirst []string) {
	f.t.Helper()
	assert.Items(f.t, "oldest first", f.all(query.TranscriptQuery{Order: audit.OldestFirst}), oldestFirst...)
	newestFirst := f.all(query.TranscriptQuery{Order: audit.NewestFirst})
	slices.Reverse(newestFirst)
	assert.Items(f.t, "newest first, reversed", newestFirst, oldestFirst...)
}

func TestOverlappingCallsAreEachOnOnePageWithTheirOutcome(t *testing.T) {
	f := newTranscriptFixture(t)
	const calls, overlap = 130, 7
	var events []audit.Event
	var want []string
	for i := range calls {
		events = append(events, f.started(i))
		if i >= overlap {
			events = append(events, f.executed(i-overlap, "failed"))
		}
		if i < calls-overlap {
			want = append(want, fmt.Sprint(i, " failed"))
		} else {
			want = append(want, fmt.Sprint(i, " running"))
		}
	}
	f.Record(events...)
	f.wantInBothOrders(want)
}

func TestThousandsOfRepeatsHideNoCall(t *testing.T) {
	f := newTranscriptFixture(t)
	held := f.Bot.Refund(`{"amount":5}`)
	repeat := f.event
	repeat.Event = audit.ToolHeld
	repeat.ConfirmationID = held.ID
	repeat.Reason = approval.Repeat
	want := []string{"refund pending"}
	f.Record(f.started(0))
	want = append(want, "0 ") // Its outcome is too far away for a page.
	for i := 1; i <= 8; i++ {
		f.Record(append(slices.Repeat([]audit.Event{repeat}, 1021), f.started(i), f.executed(i, "succeeded"))...)
		want = append(want, fmt.Sprint(i, " succeeded"))
	}
	f.Record(f.executed(0, "failed"))
	oldestFirst := f.all(query.TranscriptQuery{Order: audit.OldestFirst})
	assert.Items(t, "oldest first", oldestFirst, want...)
	assert.Equal(t, len(f.all(query.TranscriptQuery{Order: audit.NewestFirst})), len(want))

	// The call's own page does find it, from either record.
	for _, record := range f.Events(audit.Filter{Tool: "0"}) {
		ref := query.CallRef{AgentID: f.event.AgentID, Call: strconv.FormatInt(record.Seq, 10)}
		call := assert.Must(f.Query.TranscriptCall(t.Context(), f.As(querytest.Requester), ref, query.Mask))
		assert.Equal(t, call.Outcome, "failed")
	}
}

func TestAPeriodSelectsCallsByTheirStart(t *testing.T) {
	f := newTranscriptFixture(t)
	f.Record(f.started(0))
	f.Clock.Advance(time.Hour)
	from := f.DB.Now()
	f.Record(f.started(1), f.executed(0, "succeeded"))
	f.Clock.Advance(time.Hour)
	f.Record(f.started(2), f.executed(1, "failed"))
	period := query.TranscriptQuery{From: from.Format(time.RFC3339), To: from.Add(time.Minute).Format(time.RFC3339)}
	assert.Items(t, "the calls", f.all(period), "1 failed")
}

func TestTheRealOutcomeReplacesOneThatAnotherReplicaGuessed(t *testing.T) {
	f := newTranscriptFixture(t)
	f.Record(f.started(0), f.executed(0, "unknown"), f.executed(0, "succeeded"))
	f.wantInBothOrders([]string{"0 succeeded"})
	for _, record := range f.Events(audit.Filter{Tool: "0"}) {
		ref := query.CallRef{AgentID: f.event.AgentID, Call: strconv.FormatInt(record.Seq, 10)}
		call := assert.Must(f.Query.TranscriptCall(t.Context(), f.As(querytest.Admin), ref, query.Mask))
		assert.Equal(t, call.Outcome, "succeeded")
	}
}

// BenchmarkTranscript reads pages from a log of two million records. Of 200 agents that take turns, one is captured.
func BenchmarkTranscript(b *testing.B) {
	f := newTranscriptFixture(b)
	keeper := capture.NewKeeper(f.DB, config.DefaultLimits())
	const calls, agents, perCommit = 1_000_000, 200, 2000
	for first := 0; first < calls; first += perCommit {
		f.Clock.Advance(time.Hour)
		f.Write(func(tx *store.Tx) error {
			for i := first; i < first+perCommit; i++ {
				f.recordCall(tx, keeper, i, i%agents)
			}
			return nil
		})
	}
	middle := f.DB.Now().Add(-250 * time.Hour).Format(time.DateOnly)
	for name, search := range map[string]query.TranscriptQuery{
		"newest":      {Order: audit.NewestFirst},
		"with values": {Order: audit.NewestFirst, Values: true},
		"one day":     {Order: audit.OldestFirst, From: middle, To: middle},
	} {
		search.AgentID = f.event.AgentID
		b.Run(name, func(b *testing.B) {
			var page query.Transcript
			for b.Loop() {
				page = assert.Must(f.Query.Transcript(b.Context(), f.As(querytest.Admin), search))
			}
			b.ReportMetric(float64(len(page.Calls)), "rows")
		})
	}
}

// recordCall appends a call by one of many agents. Agent 0 is support-bot, whose values are captured.
func (f transcriptFixture) recordCall(tx *store.Tx, keeper capture.Keeper, number, agent int) {
	for _, e := range []audit.Event{f.started(number), f.executed(number, "succeeded")} {
		e.Tool = "quote"
		e.InputHash = fmt.Sprintf("sha256:%064d", number)
		if agent > 0 {
			e.AgentID = fmt.Sprintf("agt_%020d", agent)
		}
		assert.NoError(f.t, audit.Append(tx, e))
	}
	if agent > 0 {
		return
	}
	call := capture.Call{
		TenantID: f.ID, AgentID: f.event.AgentID, ID: f.started(number).CallID, KeepFor: config.Duration(1000 * time.Hour),
	}
	arguments := fmt.Appendf(nil, `{"sql":"SELECT * FROM orders WHERE id = %d"}`, number)
	result := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":%q}]}}`,
		fmt.Sprint(slices.Repeat([]string{"order 1138, paid on 3 May;"}, 300)))
	assert.NoError(f.t, keeper.Keep(f.t.Context(), tx, call, capture.Arguments, arguments))
	assert.NoError(f.t, keeper.Keep(f.t.Context(), tx, call, capture.Result, result))
}

func TestAnEmployeeCannotTellAHiddenToolFromAnUnknownOne(t *testing.T) {
	f := newTranscriptFixture(t)
	f.AddPolicy(&config.Policy{Name: "never", Tools: []string{"refund"}, Confirmation: config.NotAllowed})
	refused := func(server, tool string) audit.Event {
		e := f.event
		e.Event = audit.ToolRefused
		e.Server = server
		e.Tool = tool
		e.Result = query.Refused
		e.Reason = "a reason"
		return e
	}
	flood := func(server, tool string) audit.Event {
		e := refused(server, tool)
		e.Count = 300
		return e
	}
	// A hidden tool and its flood, an unknown one on both endpoints and its flood, and a tool that the agent can list.
	f.Record(refused("payments", "refund"), flood("payments", "refund"),
		refused("", "payments__nothing"), refused("payments", "nothing"), flood("", ""),
		refused("", "payments__payout"))
	rows := func(person string) []query.TranscriptRow {
		search := query.TranscriptQuery{AgentID: f.event.AgentID, Order: audit.OldestFirst}
		return assert.Must(f.Query.Transcript(t.Context(), f.As(person), search)).Calls
	}
	own, all := rows(querytest.Requester), rows(querytest.Admin)
	assert.Equal(t, len(own), 1, "the employee's rows")
	assert.Equal(t, own[0].Tool+"/"+own[0].Reason, "payments__payout/a reason")
	assert.Equal(t, len(all), 6, "the admin's rows")
	for _, row := range all[:5] {
		ref := query.CallRef{AgentID: f.event.AgentID, Call: fmt.Sprint(row.Seq)}
		_, err := f.Query.TranscriptCall(t.Context(), f.As(querytest.Requester), ref, query.Mask)
		assert.Equal(t, fault.CodeOf(err), fault.NotFound, "the page of the call")
	}

	f.Edit(func(t *config.Tenant) { config.Find(t.Policies, "never").Tools = []string{"quote"} })
	f.Record(refused("payments", "quote"))
	held := f.Bot.Refund(`{"amount":1}`).ID
	recent := assert.Must(f.Query.WholeRequest(t.Context(), f.As(querytest.Requester), held, query.Mask)).Context.Calls
	isHidden := func(call query.Call) bool { return call.Tool == "quote" || call.Tool == "nothing" }
	assert.Equal(t, len(recent) > 0 && !slices.ContainsFunc(recent, isHidden), true, "a request's recent calls")
}

func TestAFloodOfRefusedReadsHasARow(t *testing.T) {
	f := newTranscriptFixture(t)
	for _, event := range []string{"mcp.resource.refused", "mcp.prompt.refused", "mcp.completion.refused"} {
		flood := f.event
		flood.Event = event
		flood.Server = "payments"
		flood.Result = query.Refused
		flood.Count = 300
		f.Record(flood)
	}
	search := query.TranscriptQuery{AgentID: f.event.AgentID, Order: audit.OldestFirst}
	var got []string
	for _, row := range assert.Must(f.Query.Transcript(t.Context(), f.As(querytest.Admin), search)).Calls {
		got = append(got, fmt.Sprint(row.Subject, " ", row.Outcome, " ", row.Count))
	}
	assert.Items(t, "the rows", got, "resources refused 300", "prompts refused 300")
}
