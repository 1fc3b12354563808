package handlers_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/toolresult"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests check that every page, and the agent, is told truly how many people must approve a call, and who.

// newShopUnderOps is newShop without any policy, and with the admin, who is named Operations, as the only approver of
// the server payments.
func newShopUnderOps(t *testing.T) (*site, *visitor) {
	t.Helper()
	s, v := newShop(t)
	s.Edit(func(tenant *config.Tenant) {
		tenant.Policies = nil
		config.Find(tenant.Servers, "payments").Approvers = []config.Approver{admin}
	})
	return s, v
}

// refundPolicyForm fills in the form for a new policy that compares the amount of a refund with 1,000 and asks the
// group finance.
func refundPolicyForm(v *visitor, name, operator, confirmation string) filledForm {
	return v.form(v.get(newPolicy)).set("name", name).set("server", "payments").set("tools", "refund").
		row("1", "args.amount", operator, "1,000").set("confirmation", confirmation).set("approvers", "group:finance")
}

// toldToAgent returns the tool result that an agent gets for a held request.
func (s *site) toldToAgent(r *approval.Request) string {
	reader := toolresult.Reader{PublicURL: s.publicURL, People: s.Snapshot().Users}
	return string(toolresult.Of(approval.Answer{Request: r}, reader).Raw())
}

func TestTheRefundRuleWorksAsItIsWorded(t *testing.T) {
	s, v := newShopUnderOps(t)
	const two = "people must approve: any two from finance. Each must confirm who they are."
	preview := refundPolicyForm(v, "over 1,000", "above", "four_eyes_required").send()
	preview.shows(200, "two "+two).lacks("as well as")
	v.form(preview).send().leadsTo(policySaved)
	preview = refundPolicyForm(v, "at most 1,000", "at_most", "confirmation_required").send()
	preview.shows(200, "one person must approve: anybody in finance.")
	v.form(preview).send().leadsTo(policySaved)
	v.get("/policies").shows(200, two, "anybody in finance").lacks("as well as")

	controller := s.signedIn(approver)
	treasurer := s.signedIn(second)
	id := s.Bot.Refund(`{"amount":1000}`).ID
	controller.get("/requests/"+id).shows(200, "lets this one call run")
	controller.post("/requests/" + id + "/approve").leadsTo("/requests/" + id)
	s.hasState(id, approval.Approved)

	id = s.Bot.Refund(`{"amount":1001}`).ID
	page := "/requests/" + id
	controller.get(page).
		shows(200, "Two "+two, "one more person").
		lacks("lets this one call run")
	controller.post(page+"/approve", "totp", controller.code()).leadsTo(page)
	treasurer.get(page).shows(200, "lets this one call run")
	treasurer.post(page+"/approve", "totp", treasurer.code()).leadsTo(page)
	s.hasState(id, approval.Approved)
}

func TestDemandsThatStackAreToldEverywhere(t *testing.T) {
	s, v := newShopUnderOps(t)
	// The first letter is left out, because it is a capital on some pages and not on others.
	const three = "hree people must approve: any two from finance (with step-up), as well as Operations."
	preview := refundPolicyForm(v, "over 1,000", "above", "four_eyes_required").set("replaces_default").send()
	preview.shows(200, three)
	v.form(preview).send().leadsTo(policySaved)
	request := s.Bot.Refund(`{"amount":1001}`)

	v.get("/policies").shows(200, three)
	v.get("/insights/review").shows(200, three)
	v.get("/requests/"+request.ID).shows(200, three, "2 more people")
	v.get("/requests/batch?id="+request.ID).shows(200, "Needs 3 people", "waits for the others")
	v.post("/policies/_try", "agent", "support-bot", "tool", "payments__refund", "arguments", `{"amount":1001}`).
		shows(200, three)
	if told := s.toldToAgent(request); !strings.Contains(told, "Three different people must approve") {
		t.Errorf("the agent is told: %s", told)
	}

	// If the policy replaces the default, Operations no longer has to approve.
	v.form(v.get(s.policyPage("over 1,000"))).
		set("replaces_default", "true").
		send().
		shows(200, "Looser", "the server's approvers are no longer asked", "This revokes 1 open request")
}

// For random policies, the number of approvals that a request really needs must be the number that the pages and the
// agent were told. Each approval is given by somebody who reduces that number by one.
func TestAsManyPeopleApproveAsEverySentenceSays(t *testing.T) {
	s, v := newShopUnderOps(t)
	visitors := map[string]*visitor{admin: v}
	emails := []string{admin, approver, second, manager, bystander}
	for _, email := range emails[1:] {
		visitors[email] = s.signedIn(email)
	}
	random := rand.New(rand.NewPCG(12, 1))
	confirmations := []config.Confirmation{config.Confirm, config.StepUp, config.FourEyes}
	for round := range 25 {
		var policies []*config.Policy
		for i := range 1 + random.IntN(3) {
			p := &config.Policy{
				Name:            fmt.Sprint("rule ", i),
				Server:          "payments",
				Tools:           []string{"refund"},
				When:            fmt.Sprint("args.amount > ", i),
				Confirmation:    confirmations[random.IntN(3)],
				ReplacesDefault: random.IntN(2) == 0,
			}
			for _, n := range random.Perm(len(emails))[:2+random.IntN(2)] {
				p.Approvers = append(p.Approvers, config.Approver(emails[n]))
			}
			policies = append(policies, p)
		}
		s.Edit(func(tenant *config.Tenant) { tenant.Policies = policies })
		arguments := fmt.Sprintf(`{"amount":%d}`, 10+round)
		request := s.Bot.Refund(arguments)
		page := "/requests/" + request.ID
		said := v.get(page).find(`(\w+) (?:person|people) must approve`)
		v.post("/policies/_try", "agent", "support-bot", "tool", "payments__refund", "arguments", arguments).
			shows(200, "Held for approval. "+said)
		stated := slices.Index([]string{"", "One", "Two", "Three", "Four", "Five"}, said)
		if told := s.toldToAgent(request); strings.Contains(told, said+" different people") != (stated > 1) {
			t.Fatalf("round %d: the page says %s, and the agent is told: %s", round, said, told)
		}

		for left := stated; left > 0; left-- {
			s.hasState(request.ID, approval.Pending)
			next := slices.IndexFunc(emails, func(email string) bool {
				shown, err := s.Query.Request(t.Context(), s.As(email), request.ID)
				return err == nil && len(shown.Methods) > 0 && shown.OthersNeeded == left-1
			})
			if next < 0 {
				t.Fatalf("round %d: nobody's approval would leave %d more to give", round, left-1)
			}
			who := visitors[emails[next]]
			who.post(page+"/approve", "totp", who.code()).leadsTo(page)
		}
		s.hasState(request.ID, approval.Approved)
	}
}

func TestAConditionOnAnArgumentThatSomeToolsLackIsExplained(t *testing.T) {
	s, v := newShopUnderOps(t)
	page := v.form(v.get(newPolicy)).set("name", "large").set("server", "payments").
		row("1", "args.amount", "above", "1000").
		set("confirmation", "four_eyes_required").set("approvers", "group:finance").send()
	page.shows(200, "no argument of payout, quote", "every call without it")
	page.shows(200, "quote, for lack of amount: two people", "Select only refund")
	page.shows(200, "a call has no amount", "two approvers instead of no approval")
	page = v.form(page).set("do", "narrow").send().shows(200, "Matches 1 tool").lacks("for lack of", "Select only")
	v.form(page).send().leadsTo(policySaved)
	assert.Items(t, "the tools", s.policy("large").Tools, "refund")
}

func TestTheGateReviewCountsOnlyThoseWhoCanApprove(t *testing.T) {
	s, v := newShopUnderOps(t)
	s.signedIn(approver)
	s.signedIn(requester)
	s.Edit(func(tenant *config.Tenant) {
		tenant.Policies = []*config.Policy{{
			Name: "two", Tools: []string{"refund"}, Confirmation: config.FourEyes,
			Approvers: []config.Approver{"group:finance", requester, admin},
		}, {
			Name: "one", Tools: []string{"quote"}, Confirmation: config.Confirm, Approvers: []config.Approver{approver},
			Backups: []config.Approver{config.Requester}, EscalateAfter: config.Duration(time.Hour),
		}}
	})
	review := v.get("/insights/review")
	review.shows(200, "not counted: Treasurer.", "own agents' calls: Support.", "No backup", "One absence")
	review.shows(200, "today: Controller.", "After 1 hour", "own user can stand in")
}

func TestAnAgentsPageCountsThePeopleOfAllDemands(t *testing.T) {
	s, v := newShopUnderOps(t)
	s.Edit(func(tenant *config.Tenant) {
		for _, email := range []string{approver, second, admin} {
			tenant.Policies = append(tenant.Policies, &config.Policy{
				Name: email, Server: "payments", Tools: []string{"refund"},
				Confirmation: config.Confirm, Approvers: []config.Approver{config.Approver(email)},
			})
		}
	})
	page := "/agents/" + config.Find(s.Snapshot().Agents, "support-bot").ID
	v.get(page).shows(200, "Three people must approve.").lacks("Treasurer")
}

func TestAnAgentsPageSaysWhatDisablingItRevokes(t *testing.T) {
	s, v := newShopUnderOps(t)
	page := "/agents/" + config.Find(s.Snapshot().Agents, "support-bot").ID
	v.get(page).shows(200).lacks("Disabling it revokes")

	pending := s.Bot.Refund(`{"amount":1}`).ID
	v.get(page).shows(200, "revokes 1 open request", "refund on payments")
	approved := s.Bot.Refund(`{"amount":2}`).ID
	s.Approve(admin, approved, time.Hour)
	v.get(page).shows(200, "revokes 2 open requests and 1 grant", "refund on payments")

	v.post(page + "/disable")
	s.hasState(pending, approval.Revoked)
	s.hasState(approved, approval.Revoked)
	v.get(page).shows(200).lacks("Disabling it revokes")
}
