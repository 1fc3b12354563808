package insight_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/insight"
	"github.com/countersign-mcp/countersign/gateway/query/querytest"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover what Insights says enforcing would cost.

// passes records both events of a call that observe mode lets pass.
func (f *fixture) passes(agent querytest.Agent, server, tool, arguments string) {
	principal := f.Principal(agent.Bearer)
	judgement := snapshot.Judge(principal, f.Snapshot().Server(server).Tool(tool), []byte(arguments))
	assert.Equal(f.t, judgement.Outcome, snapshot.Passed, "the outcome of "+tool)
	started := audit.ByAgent(audit.ToolStarted, principal)
	started.Server = server
	started.Tool = tool
	started.Observed = judgement.Observed()
	started.SetObservedVerdict(judgement.IfEnforced().Verdict, principal.User)
	ended := started
	ended.Event = audit.ToolExecuted
	ended.Result = "succeeded"
	f.Record(started, ended)
}

func (f *fixture) observed(scope insight.Scope, period string) *insight.Observed {
	return assert.Must(f.Insights.Observed(f.t.Context(), f.As(viewer), scope, assert.Must(insight.PeriodNamed(period))))
}

func costs(rows []insight.CostRow) string {
	var words []string
	for _, row := range rows {
		words = append(words, fmt.Sprint(row.Name, " ", row.Cost))
	}
	return strings.Join(words, ", ")
}

func TestWhatEnforcingWouldCost(t *testing.T) {
	f := newFixture(t)
	f.Edit(func(t *config.Tenant) {
		for _, server := range t.Servers {
			server.Mode = config.Observe
		}
		config.Find(t.Policies, "large refunds").Mode = config.Observe
	})
	f.AddPolicy(&config.Policy{
		Name: "no quotes", Mode: config.Observe, Tools: []string{"quote"}, When: "true", Confirmation: config.NotAllowed,
	})
	sales := f.NewAgent("sales-bot", querytest.Manager)
	f.passes(f.Bot, "files", "write_file", `{}`)
	f.Clock.Advance(10 * day)
	f.passes(f.Bot, "payments", "refund", `{"amount":5}`)
	f.passes(f.Bot, "payments", "refund", `{"amount":5000}`)
	f.passes(sales, "payments", "refund", `{"amount":5000}`)
	f.passes(sales, "payments", "quote", `{}`)
	f.Record(audit.Event{
		Event: audit.ToolHeld, Server: "payments", Tool: "payout", UserID: "gone",
		ObservedConfirmation: config.NotAllowed, ObservedPolicies: []string{"no quotes"},
	})

	all := f.observed(insight.Scope{}, "30d")
	assert.Equal(t, all.Total, insight.Cost{Held: 4, Refused: 1, Different: 1}, "the total")
	assert.Equal(t, costs(all.Tools), "refund {3 0 0}, payout {0 0 1}, quote {0 1 0}, write_file {1 0 0}", "by tool")
	assert.Equal(t, costs(all.People), "Support {3 0 0}, Sales {1 1 0}, A person who has been removed {0 0 1}", "people")
	assert.Equal(t, costs(all.Approvers), "The group finance {3 0 0}, The admins {1 0 0}", "by approver")
	assert.Equal(t, all.Approvers[0].Deciders, 2, "the people in finance")
	var each []int64
	for _, item := range all.Observing {
		each = append(each, item.Sum())
		assert.Equal(t, f.observed(item.Scope, "30d").Total, item.Cost, "the total of its own page")
	}
	assert.Items(t, "files, payments, large refunds and no quotes", each, 1, 5, 2, 2)

	assert.Equal(t, f.observed(insight.Scope{}, "7d").Total.Held, 3, "the calls of a week")
	assert.Equal(t, costs(f.observed(insight.Scope{Policy: "large refunds"}, "24h").People),
		"Sales {1 0 0}, Support {1 0 0}", "by person, under one policy")
	assert.Equal(t, costs(f.observed(insight.Scope{Server: "files"}, "30d").Approvers),
		"The admins {1 0 0}", "by approver, on one server")

	total := f.overview(insight.Series{}, "30d").Total
	assert.Equal(t, total.Calls(), 5, "the calls")
	assert.Equal(t, total.Sum(insight.Held, insight.Denied, insight.Repeated, insight.Fallback), 1, "the one request")
	f.scrape(
		`countersign_calls_observed_total{observed="held",server="payments",tenant="default",tool="refund"} 3`,
		`countersign_calls_observed_total{observed="refused",server="payments",tenant="default",tool="quote"} 1`,
		`countersign_observing{kind="policy",name="no quotes",tenant="default"} 1`,
	)

	_, err := f.Insights.Observed(t.Context(), f.As(querytest.Requester), insight.Scope{}, insight.Periods[0])
	assert.Equal(t, fault.CodeOf(err), fault.Forbidden, "the answer to an employee")
}

func TestACallUnderAGrantCountsAsJudgedDifferently(t *testing.T) {
	f := newFixture(t)
	f.Record(audit.Event{
		Event: audit.Covered, Server: "payments", Tool: "refund", UserID: "gone",
		ObservedConfirmation: config.NotAllowed, ObservedPolicies: []string{"huge"},
	})
	assert.Equal(t, f.observed(insight.Scope{Policy: "huge"}, "30d").Total, insight.Cost{Different: 1}, "the total")
}
