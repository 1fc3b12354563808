package insight_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/insight"
	"github.com/countersign-mcp/countersign/gateway/query/querytest"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests check the figures and the metrics against histories whose right answers are known.

// playHistory makes three days of calls and decisions. historyCounts has their totals.
func (f *fixture) playHistory() {
	// 1 December: three refunds run, one is denied, and one approval is never fetched.
	// Two writes go to the admins, who are silent.
	f.ran("refund", 10*time.Second, 0)
	f.ran("refund", 30*time.Second, 0)
	f.ran("refund", 31*time.Second, 0)
	f.denied("refund", 5*time.Minute)
	f.approved("refund", 44*time.Minute+time.Second, 0)
	f.Bot.Call("files", "write_file", `{"a":1}`)
	f.Bot.Call("files", "write_file", `{"a":1}`)
	f.Bot.Call("files", "write_file", `{"a":2}`)

	// 2 December: those three expire. The agent learns that of one write, and asks again.
	f.advanceAndSweep(25 * time.Hour)
	f.Bot.Call("files", "write_file", `{"a":1}`)
	f.Deny(admin, f.after(time.Minute, f.Bot.Call("files", "write_file", `{"a":1}`)), "")

	// 3 December: a time box covers a waiting quote and two later ones. A refund is withdrawn, and another waits.
	f.advanceAndSweep(day)
	sibling := f.newArguments()
	f.Bot.Call("payments", "quote", sibling)
	f.ran("quote", 2*time.Second, time.Hour)
	for _, arguments := range []string{sibling, f.newArguments(), f.newArguments()} {
		f.Bot.Call("payments", "quote", arguments)
	}
	assert.Must(
		f.Approvals.Withdraw(
			f.t.Context(),
			approval.Caller{Principal: f.Principal(f.Bot.Bearer)},
			f.Bot.Refund(f.newArguments()).ID,
		),
	)
	f.Bot.Refund(f.newArguments())
}

// after moves the clock on, and returns the request's id.
func (f *fixture) after(wait time.Duration, r *approval.Request) string {
	f.Clock.Advance(wait)
	return r.ID
}

var historyCounts = insight.Tally{Counts: [...]int64{
	insight.Held: 12, insight.Fallback: 3, insight.Repeated: 1,
	insight.Approved: 5, insight.Denied: 2, insight.Expired: 2, insight.Covered: 1, insight.Dropped: 1,
	insight.Instant: 3, insight.Collected: 5, insight.Abandoned: 1, insight.Grants: 1, insight.OpenGrants: 1,
	insight.RanOnce: 4, insight.RanByGrant: 3, insight.Succeeded: 7, insight.NotSent: 0,
}}.Counts

// summary puts the held requests and the calls of each row on one line.
func summary(rows []*insight.Row) string {
	var lines []string
	for _, r := range rows {
		lines = append(lines, fmt.Sprintf("%s/%s held %d ran %d", r.Tool, r.Policy, r.Counts[insight.Held], r.Calls()))
	}
	return strings.Join(lines, "; ")
}

func TestEveryFigureOfAScriptedHistory(t *testing.T) {
	f := newFixture(t)
	f.playHistory()
	week := f.overview(insight.Series{}, "7d")
	total := &week.Total
	assert.Equal(t, total.Counts, historyCounts, "counts")
	assert.Equal(t, total.Rate(insight.Approved), insight.Share{Part: 5, Whole: 9}, "approval rate")
	assert.Equal(t, total.Rate(insight.Denied), insight.Share{Part: 2, Whole: 9}, "denial rate")
	assert.Equal(t, total.Rate(insight.Expired), insight.Share{Part: 2, Whole: 9}, "expiry rate")
	assert.Equal(t, total.FallbackShare(), insight.Share{Part: 3, Whole: 12}, "fallback")
	assert.Equal(t, total.GrantShare(), insight.Share{Part: 3, Whole: 7}, "time-boxed")
	// The waits are 2, 10, 30, 31, 60, 300 and 2641 seconds.
	assert.Equal(t, total.Waits.Percentile(50), 31*time.Second, "median")
	assert.Equal(t, total.Waits.Percentile(95), 45*time.Minute, "95th percentile")

	var days []string
	for _, s := range week.Steps[3:] {
		days = append(
			days,
			fmt.Sprint(s.Start.Day(), s.Counts[insight.Held], s.Counts[insight.Expired], s.Waits.Percentile(50)),
		)
	}
	assert.Equal(t, strings.Join(days, "; "), "30 0 0 0s; 1 7 0 31s; 2 1 2 1m0s; 3 4 0 2s", "days")
	assert.Equal(t, summary(week.Policies), "/ held 10 ran 3; /quotes held 2 ran 4", "policies")
	assert.Equal(t, summary(week.Gated()), "refund/ held 7 ran 3; write_file/ held 3 ran 0; quote/ held 2 ran 4", "tools")
	assert.Equal(t, summary(f.overview(insight.Series{Kind: insight.ByPolicy}, "7d").Tools),
		"refund/ held 7 ran 3; write_file/ held 3 ran 0", "a policy's tools")
	quotes := f.overview(insight.Series{Kind: insight.ByTool, Server: "payments", Tool: "quote"}, "7d")
	assert.Equal(t, summary(quotes.Policies), "quote/quotes held 2 ran 4", "a tool's policies")
	assert.Equal(t, quotes.Total.GrantShare(), insight.Share{Part: 3, Whole: 4}, "a tool's share")

	assert.Equal(t, f.overview(insight.Series{}, "24h").Total.Counts[insight.Held], 4, "held in 24 hours")
	f.advanceAndSweep(5 * day) // to 8 December, and the last refund expires
	assert.Equal(t, summary(f.overview(insight.Series{}, "7d").Policies), "/ held 3 ran 0; /quotes held 2 ran 4", "later")
	assert.Equal(t, f.overview(insight.Series{}, "52w").Total.Counts[insight.Held], 12, "held in 52 weeks")
}

func TestARequestThatTakesTwoIsApprovedOnce(t *testing.T) {
	f := newFixture(t)
	for _, email := range []string{approver, querytest.Second} {
		f.AddPolicy(
			&config.Policy{
				Name:         email,
				Tools:        []string{"write_file"},
				Confirmation: config.Confirm,
				Approvers:    []config.Approver{config.Approver(email)},
			},
		)
	}
	both, split := f.Bot.Call("files", "write_file", f.newArguments()), f.Bot.Call("files", "write_file", f.newArguments())
	f.Approve(approver, both.ID, 0)
	f.Approve(approver, split.ID, 0)
	f.Deny(querytest.Second, f.after(50*time.Second, split), "")
	f.Approve(querytest.Second, both.ID, 0)
	total := f.overview(insight.Series{}, "24h").Total
	assert.Equal(t, total.Rate(insight.Approved), insight.Share{Part: 1, Whole: 2}, "approved")
	assert.Equal(t, total.Waits.Percentile(1), 50*time.Second, "the shorter wait")
}

func TestCallsLatencyAndFailures(t *testing.T) {
	f := newFixture(t)
	bot := f.newReader()
	for millis := 1; millis <= 18; millis++ {
		bot.call("read", toolInput{Millis: millis})
	}
	bot.call("read", toolInput{Millis: 1234, Fail: true})
	bot.call("read", toolInput{Millis: 9000})
	bot.call("made-up-by-the-agent", toolInput{})
	bot.docs.Close()
	bot.call("search", toolInput{})

	all := f.overview(insight.Series{}, "24h")
	assert.Equal(t, summary(all.Tools), "read/ held 0 ran 20; search/ held 0 ran 1", "tools")
	assert.Equal(t, summary(all.Policies), "", "policies")
	read := all.Tools[0]
	assert.Equal(t, read.FailureShare(), insight.Share{Part: 1, Whole: 20}, "failures")
	assert.Equal(t, read.Latencies.Percentile(50), 10*time.Millisecond, "median")
	assert.Equal(t, read.Latencies.Percentile(95), 1300*time.Millisecond, "95th percentile")
	assert.Equal(t, all.Tools[1].Sum(insight.NotSent, insight.Unknown), 1, "unanswered")
	assert.Equal(t, all.Tools[1].Latencies.Len(), 0, "latencies of those")

	page := f.scrape(
		`countersign_calls_total{result="failed",server="docs",tenant="default",tool="read"} 1`,
		`countersign_call_seconds_bucket{server="docs",tenant="default",tool="read",le="0.005"} 5`,
		`countersign_call_seconds_sum{server="docs",tenant="default",tool="read"} 10.405`,
	)
	assert.Equal(t, strings.Contains(page, "by-the-agent"), false, "the agent's text is in the metrics")
}

// scrape returns the page of metrics, and checks that it has each of the lines.
func (f *fixture) scrape(lines ...string) string {
	f.t.Helper()
	response := httptest.NewRecorder()
	f.Insights.Metrics().
		ServeHTTP(response, httptest.NewRequestWithContext(f.t.Context(), http.MethodGet, "/metrics", nil))
	for _, line := range lines {
		if !strings.Contains(response.Body.String(), line+"\n") {
			f.t.Errorf("the metrics lack %s", line)
		}
	}
	return response.Body.String()
}

func TestMetricsShowPauses(t *testing.T) {
	f := newFixture(t)
	f.Edit(func(t *config.Tenant) { t.Pauses = []*config.Pause{{Server: "files"}} })
	f.scrape(
		`countersign_paused{server="files",tenant="default"} 1`,
		`countersign_paused{server="payments",tenant="default"} 0`,
		`countersign_tenant_paused{tenant="default"} 0`,
	)
	f.Edit(func(t *config.Tenant) { t.Pauses = []*config.Pause{{}} })
	f.scrape(`countersign_paused{server="payments",tenant="default"} 1`, `countersign_tenant_paused{tenant="default"} 1`)
}

func TestMetricsHaveTheSameFigures(t *testing.T) {
	f := newFixture(t)
	f.playHistory()
	const (
		refund = `policy="",server="payments",tenant="default",tool="refund"`
		write  = `policy="",server="files",tenant="default",tool="write_file"`
		quote  = `policy="quotes",server="payments",tenant="default",tool="quote"`
	)
	f.scrape(
		`countersign_requests_held_total{`+refund+`} 7`,
		`countersign_requests_pending{`+refund+`} 1`,
		`countersign_request_outcomes_total{outcome="approved",`+refund+`} 4`,
		`countersign_request_outcomes_total{outcome="denied",`+refund+`} 1`,
		`countersign_request_outcomes_total{outcome="expired",`+write+`} 2`,
		`countersign_requests_repeated_total{`+write+`} 1`,
		`countersign_requests_admin_fallback_total{`+write+`} 3`,
		`countersign_approvals_abandoned_total{`+refund+`} 1`,
		`countersign_executions_total{authority="once",`+quote+`} 1`,
		`countersign_executions_total{authority="grant",`+quote+`} 3`,
		`countersign_decision_seconds_bucket{`+refund+`,le="30"} 2`,
		`countersign_decision_seconds_sum{`+refund+`} 3012`,
		`countersign_decision_24h_seconds{percentile="95",`+quote+`} 2`,
		`countersign_insights_behind_records{tenant="default"} 0`,
	)
	f.Edit(func(t *config.Tenant) {
		t.Servers = slices.DeleteFunc(t.Servers, func(s *config.Server) bool { return s.Name == "files" })
	})
	assert.Equal(t, strings.Contains(f.scrape(), "write_file"), false, "a removed server has series")
}

func TestReplicasCountEachRecordOnce(t *testing.T) {
	f := newFixture(t)
	done := make(chan struct{})
	var replicas sync.WaitGroup
	for range 3 {
		db := storetest.OpenAt(t, f.DB.Dir, f.Clock)
		replica := insight.New(db, snapshot.NewCache(db), discardLog)
		replicas.Go(func() {
			for {
				select {
				case <-done:
					return
				default:
					if err := replica.CatchUp(t.Context()); err != nil {
						t.Error(err)
						return
					}
				}
			}
		})
	}
	f.playHistory()
	close(done)
	replicas.Wait()
	assert.Equal(t, f.overview(insight.Series{}, "7d").Total.Counts, historyCounts, "counts")
}

func TestAClockSetBackLosesNothing(t *testing.T) {
	f := newFixture(t)
	f.ran("refund", time.Second, 0)
	f.Clock.Advance(-3 * time.Hour)
	f.ran("refund", time.Second, 0)
	f.Clock.Advance(4 * time.Hour)
	assert.Equal(t, f.overview(insight.Series{}, "24h").Total.Calls(), 2, "calls")
}

func TestFiguresAreForTheirOwnTenantsReaders(t *testing.T) {
	f := newFixture(t)
	f.ran("refund", time.Second, 0)
	month := assert.Must(insight.PeriodNamed(""))
	_, err := f.Insights.Overview(t.Context(), f.As(querytest.Requester), insight.Series{}, month)
	assert.Equal(t, fault.CodeOf(err), fault.Forbidden, "an employee")
	assert.Equal(t,
		assert.Must(f.Insights.Overview(t.Context(), f.As(viewer), insight.Series{}, month)).Total.Calls(), 1,
		"with no worker, a viewer sees")
	other := f.Neighbour("other")
	otherAdmin := other.Actor(other.AddUser("other@example.com", config.Admin))
	assert.Equal(t, assert.Must(f.Insights.Overview(t.Context(), otherAdmin, insight.Series{}, month)).Total.Calls(),
		0, "another tenant sees")
}
