package handlers_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/approval"
)

// These tests check that a form shows what its change revokes before it makes the change.

func TestAFormSaysWhatItRevokesBeforeItDoes(t *testing.T) {
	s := newSite(t)
	v := s.signedIn(admin)
	s.Approve(approver, s.Bot.Refund(small).ID, time.Hour)
	pending := s.Bot.Refund(large).ID

	page := v.form(v.get(s.personPath(approver))).set("disabled", "true").send()
	page.shows(409, "2 open requests and 1 grant", "refund on payments", "Nobody could approve", "Nothing is saved")
	s.hasState(pending, approval.Pending)

	later := s.Bot.Refund(`{"amount":7777}`).ID // one more of the same kind does not ask again
	v.form(page).has("disabled", "true").send().leadsTo("/people?done=saved")
	s.hasState(pending, approval.Revoked)
	s.hasState(later, approval.Revoked)
}

func TestAFormAsksAgainIfItsImpactHasGrown(t *testing.T) {
	s := newSite(t)
	v := s.signedIn(admin)
	s.Bot.Refund(small)
	page := v.get("/servers/payments/remove").shows(200, "1 open request", "refund on payments")
	payout := s.Bot.Call("payments", "payout", `{}`).ID
	page = v.form(page).send().shows(409, "2 open requests", "payout on payments, refund on payments")
	v.form(page).send().leadsTo("/servers?done=removed")
	s.hasState(payout, approval.Revoked)
}

func TestAPreviewLeavesTooManyRequestsToBeCheckedOnSaving(t *testing.T) {
	s, v := newShopUnderOps(t)
	const agents = 6
	for i := range agents {
		bot := s.NewAgent(fmt.Sprint("bot-", i), requester)
		for amount := range approval.QuickLimit/agents + 1 {
			bot.Refund(fmt.Sprintf(`{"amount":%d}`, amount))
		}
	}
	above := s.Bot.Refund(`{"amount":1001}`).ID
	v.get("/servers/payments/remove").shows(200, "This revokes 505 open requests")

	page := refundPolicyForm(v, "over 1,000", "above", "four_eyes_required").set("do", "update").send()
	page.shows(200, "may revoke up to 505 waiting requests").lacks("This revokes")
	page = v.form(page).send().shows(200, "This revokes 1 open request", "Nothing is saved")

	// Having seen that does not confirm what another condition revokes.
	page = v.form(page).row("1", "args.amount", "above", "80").set("do", "update").send()
	page.shows(200, "may revoke up to 505 waiting requests")
	page = v.form(page).send().shows(200, "This revokes 19 open requests", "Nothing is saved").lacks("may revoke")
	s.hasState(above, approval.Pending)
	v.form(page).send().leadsTo(policySaved)
	s.hasState(above, approval.Revoked)
}

func TestAddingABackupInTheFormKeepsTheRequest(t *testing.T) {
	s, v := newShop(t)
	id := s.Bot.Refund(large).ID
	page := v.form(v.get(s.policyPage("large refunds"))).set("backups", manager).set("escalate_after", "1h").send()
	v.form(page.shows(200, "can now stand in").lacks("This revokes")).send().leadsTo(policySaved)
	v.get("/requests/"+id).shows(200, "Awaiting a decision", "Sales, if", "after 1 hour")
}

// confirm sends a form whose change has an impact, and then sends the form that asks to confirm it.
func (f filledForm) confirm() reply {
	return f.v.form(f.send().shows(409, "Nothing is saved yet")).send()
}
