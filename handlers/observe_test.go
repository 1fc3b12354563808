package handlers_test

import (
	"html"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover what the pages say of observe mode, and the way from Insights to enforcing.

// observe puts the server "payments" and the policy "large refunds" in observe mode.
func (s *site) observe() (policyID string) {
	s.Edit(func(t *config.Tenant) {
		config.Find(t.Servers, "payments").Mode = config.Observe
		config.Find(t.Policies, "large refunds").Mode = config.Observe
	})
	return config.Find(s.Snapshot().Policies, "large refunds").ID
}

func TestObserveModeShowsWhereverAGateIsDescribed(t *testing.T) {
	s := newSite(t)
	open := s.Bot.Refund(`{"amount":5}`)
	id := s.observe()
	v := s.signedIn(admin)
	const waived = "Observed, so nobody is asked. Once enforced: one person must approve"
	const unenforced = "The policy “large refunds” is only observed"

	v.get("/servers").shows(200, "Observed", "3 tools: 1 held, 2 observed")
	v.get("/servers/payments").shows(200, "This server is observed.", waived, unenforced)
	v.get("/servers/payments/tool?name=refund").shows(200, waived, unenforced)
	v.get("/servers/payments/tool?name=payout").shows(200).lacks(waived)
	v.get("/servers/files").shows(200).lacks("bserved")
	v.get("/agents/"+s.Principal(s.Bot.Bearer).Agent.ID).shows(200, waived)
	for _, path := range []string{"/policies", "/policies/" + id} {
		v.get(path).shows(200, "two people must approve", "It is observed, so it changes no call until it is enforced.",
			"Nobody is asked on payments while that server is observed.")
	}
	v.get("/insights/review").shows(200, "Its server is observed, so nobody is asked.", unenforced)
	v.get("/insights").shows(200, "See what enforcing would cost")
	v.get("/requests/"+open.ID).shows(200, "Its server is observed")

	v.post("/policies/_try", "agent", "support-bot", "tool", "payments__refund", "arguments", `{"amount":5000}`).
		shows(200, "It runs. Its server is observed, so nobody is asked.",
			"With everything enforced: two people must approve", "Once it is enforced, it applies").
		lacks("Holds it")
	v.post("/policies/_try", "agent", "support-bot", "tool", "payments__payout", "arguments", `{}`).
		shows(200, "Held for approval").lacks("is observed", "With everything enforced")
}

func TestInsightsLeadFromObservedCallsToEnforcing(t *testing.T) {
	s := newSite(t)
	v := s.signedIn(admin)
	v.get("/insights/observed").shows(200, "Nothing here is observed")
	id := s.observe()
	call := audit.ByAgent(audit.ToolStarted, s.Principal(s.Bot.Bearer))
	call.Server, call.Tool = "payments", "refund"
	call.Observed, call.ObservedConfirmation = config.WouldHold, config.FourEyes
	call.ObservedPolicies, call.ObservedApprovers = []string{"large refunds"}, []config.Approver{"group:finance"}
	s.Record(call, call, audit.Event{Event: audit.ToolStarted, Server: "payments", Tool: "quote"})

	s.signedIn(viewer).get("/insights/observed").
		shows(200, "2 calls would have been held", "The group finance · 2 can decide", "calls, not requests").
		lacks("Enforce…")
	v.get("/insights/observed?server=payments&policy=quotes").shows(422, "not both")
	page := v.get("/insights/observed?period=7d")
	log := v.get(html.UnescapeString(page.find(`href="(/audit\?[^"]+tool=refund)"`))).shows(200, "Would be held")
	rows := log.all(`href="(/audit/\d+)"`)
	assert.Equal(t, len(rows), 2, "the records behind the figure")
	v.get(rows[0]).shows(200, "Would be held", "“large refunds” applies, and the call needs two approvers")
	assert.Items(t, "the column", v.get("/audit.csv?observed=HELD").column("observed"), "held", "held")
	v.get("/audit?observed=yes").shows(422, "held or refused")

	links := page.all(`href="([^"]+/enforce[^"]*)"`)
	assert.Items(t, "the links", links, "/servers/payments/enforce?period=7d", "/policies/"+id+"/enforce?period=7d")
	for i, change := range []string{"now wait for it", "two approvers instead of one approver"} {
		confirm := v.get(links[i]).shows(200, "In the last 7 days", "2 calls would have been held", "Stricter", change)
		v.form(confirm).send().shows(303)
		v.get(links[i]).shows(200, "It is enforced already.")
	}
	assert.Equal(t, s.Snapshot().Observes(), false, "whether anything is observed")
	v.get("/insights/observed").shows(200, "2 calls that passed").lacks("Observed now")
}

func TestOnlyWhatWeakensEnforcementWaitsForASecondAdmin(t *testing.T) {
	s := newSite(t)
	s.AddUser("deputy@example.com", config.Admin)
	s.signedIn("deputy@example.com")
	v := s.signedIn(admin)
	s.Edit(func(t *config.Tenant) { t.Settings.SecondAdmin = true })
	open := s.Bot.Refund(`{"amount":5}`)

	const exception = "/policies/_new?name=small&mode=observe&server=payments&tools=refund&when=args.amount+<+10" +
		"&exception=true&confirmation=no_confirmation_required"
	v.form(v.get(exception).shows(200, "No tool becomes stricter or looser.")).send().shows(303)
	small := config.Find(s.Snapshot().Policies, "small")
	assert.Equal(t, small.Mode, config.Observe, "the mode of the new policy")
	assert.Equal(t, s.Bot.Refund(`{"amount":5}`).ID, open.ID, "the request that a repeat joins")

	enforce := v.get("/policies/"+small.ID+"/enforce").shows(200, "Looser", "This revokes 1 open request", "second admin")
	v.form(enforce).send()
	assert.Equal(t, len(s.Snapshot().Referrals), 1, "the pending changes")
	assert.Equal(t, config.Find(s.Snapshot().Policies, "small").Mode, config.Observe, "its mode meanwhile")
}
