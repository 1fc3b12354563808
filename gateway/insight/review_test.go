package insight_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/gateway/insight"
	"github.com/countersign-mcp/countersign/gateway/search"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests check the findings and the gate review.

// findings lists each finding's tool, and whether people always deny it.
func (f *fixture) findings() (text string) {
	for _, finding := range f.overview(insight.Series{}, "24h").Findings {
		text += fmt.Sprint(finding.Tool, " ", finding.AlwaysNo, ";")
	}
	return text
}

func TestOnlyAGateWithAPredictableAnswerIsAFinding(t *testing.T) {
	f := newFixture(t)
	for range 19 {
		f.approved("quote", insight.InstantYes, 0)
	}
	for range 9 {
		f.denied("refund", time.Minute)
	}
	assert.Equal(t, f.findings(), "", "with too few")
	f.approved("quote", time.Second, 0)
	f.denied("refund", time.Minute)
	assert.Equal(t, f.findings(), "quote false;refund true;", "with enough")

	f.approved("refund", time.Second, 0)
	f.approved("quote", time.Minute, 0)
	f.approved("quote", time.Minute, 0)
	assert.Equal(t, f.findings(), "quote false;", "after one yes, and two that took thought")
	f.approved("quote", time.Minute, 0)
	assert.Equal(t, f.findings(), "", "after a third")
}

// weaknesses returns which answers of the review are weak for a tool.
func (f *fixture) weaknesses(tool string) insight.Weaknesses {
	for _, g := range assert.Must(f.Insights.Review(f.t.Context(), f.As(viewer), search.Query{})).Tools {
		if g.Name == tool {
			return g.Weak()
		}
	}
	panic(tool + " is not in the review")
}

func TestTheReviewFlagsEachWeakAnswer(t *testing.T) {
	f := newFixture(t)
	f.EnrolEverybody()
	// Both members of finance must approve a large refund, so one absence would stop it.
	assert.Equal(t, f.weaknesses("refund"), insight.Weaknesses{Validity: true, Approvers: true},
		"an irreversible tool with time boxes")
	f.Edit(func(t *config.Tenant) {
		large := config.Find(t.Policies, "large refunds")
		large.Backups = []config.Approver{admin}
		large.EscalateAfter = config.Duration(time.Hour)
	})
	assert.Equal(t, f.weaknesses("refund"), insight.Weaknesses{Validity: true}, "with a backup")
	assert.Equal(t, f.weaknesses("write_file"), insight.Weaknesses{Why: true, Approvers: true},
		"a tool that falls to the admins")
	assert.Equal(t, f.weaknesses("quote"), insight.Weaknesses{Why: true}, "a tool with no stated stakes")
	f.denied("quote", time.Minute)
	assert.Equal(t, f.weaknesses("quote"), insight.Weaknesses{}, "once people have denied it")
	f.ran("quote", time.Minute, time.Minute)
	assert.Equal(t, f.weaknesses("quote"), insight.Weaknesses{Arguments: true}, "after an open grant")
	f.advanceAndSweep(time.Hour)
	f.approved("quote", time.Minute, 0)
	f.advanceAndSweep(2 * day)
	f.Edit(func(t *config.Tenant) {
		config.Find(t.Agents, "support-bot").Role = config.Employee
		config.Find(t.Servers, "files").TrustAnnotations = true
	})
	assert.Equal(t, f.weaknesses("quote"), insight.Weaknesses{Arguments: true, Identity: true, Return: true},
		"with a service agent that did not return")
	assert.Equal(t, f.weaknesses("payout"), insight.Weaknesses{Why: true}, "a tool that is always once")
	assert.Equal(t, f.weaknesses("write_file").Class, true, "on a trusted server")
}

func TestTheReviewComesInPages(t *testing.T) {
	f := newFixture(t)
	var names []string
	for i := range insight.ReviewPage {
		names = append(names, fmt.Sprint("tool", i))
	}
	f.AddServer(&config.Server{Name: "many", Catalog: gatewaytest.Catalog(names...)})
	for query, want := range map[search.Query]int{
		{Page: 1}: insight.ReviewPage, {Page: 2}: 4, {Page: 1 << 62}: 4, {Text: "many tool1"}: 11,
	} {
		assert.Equal(t, len(assert.Must(f.Insights.Review(t.Context(), f.As(viewer), query)).Tools), want, fmt.Sprint(query))
	}
}
