package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/countersign-mcp/countersign/store/assert"
)

// This test types a rule with two amounts into the policy form, and checks who must then approve.

// tickByKey ticks a box of the policy form with the space bar. A click could miss it while the page still scrolls.
func (b *browser) tickByKey(name, value string) {
	b.t.Helper()
	b.catchUp()
	b.do("tick "+value, chromedp.SendKeys(chromedp.CSS(fmt.Sprintf("[name=%q][value=%q]", name, value)), " "))
}

// addRefundRule types a rule for finance into the policy form, and leaves everything else as the form offers it.
// The test and the confirmation are the starts of their labels. It returns the preview's text.
func (b *browser) addRefundRule(name, test, confirmation string) (preview string) {
	b.t.Helper()
	b.follow(`a[href="/policies/_new"]`)
	b.fill("name", name)
	b.pick("server", "p")
	b.tickByKey("tools", "refund")
	b.pick("subject_1", "am")
	b.pick("operator_1", test)
	b.catchUp()
	b.fill("value_1", "1,000")
	b.pick("confirmation", confirmation)
	b.tickByKey("approvers", "group:finance")
	b.catchUp()
	preview = b.eval(`document.getElementById("preview").innerText`)
	b.save()
	assert.Equal(b.t, b.eval("location.pathname"), "/policies", "the page after saving")
	return preview
}

// The rule is "over 1,000: two from finance" and "at most 1,000: one from finance". The refund is of high risk,
// and its server is decided by somebody outside finance, whom the rule must leave out.
func TestTheRefundRuleTypedIntoTheFormNeedsOnlyFinance(t *testing.T) {
	t.Parallel()
	ops := openBrowser(t)
	o := &office{install(t), newBank(t)}
	o.env = append(o.env, "BANK_SECRET="+bankSecret)
	withoutPolicies, _, _ := strings.Cut(o.yaml(
		`approvers: ["group:finance"]`, "approvers: [ops@example.com]", "trust_annotations: true", "trust_annotations: false",
	), "policies:")
	o.apply(withoutPolicies)
	o.serve()
	first, second, bot := o.enrol(controller), o.enrol(treasurer), o.agent("support-bot")
	ops.enrol(o.url + o.invite(admin))

	const two = "two people must approve: any two from finance. Each must confirm who they are."
	const one = "one person must approve: anybody in finance."
	ops.visit(o.url + "/policies")
	assert.Contains(t, ops.addRefundRule("over 1,000", "is m", "T"), two)
	assert.Contains(t, ops.addRefundRule("at most 1,000", "is at m", "O"), one)
	assert.Contains(t, ops.text(), two+" Replaces the default.", one)
	omits(t, "the policies", ops.text(), "as well as")

	const within, over = `{"amount":1000}`, `{"amount":1001}`
	first.post("/requests/"+bot.call("refund", within).is("pending")+"/approve", nil).accepted()
	bot.call("refund", within).is("approved")

	held := bot.call("refund", over)
	assert.Contains(t, held.text(), "Two different people must approve.")
	first.approve(held.is("pending"), "once").accepted()
	second.approve(bot.call("refund", over).is("pending"), "once").accepted()
	bot.call("refund", over).is("approved")
	o.bank.ran("refund "+within, "refund "+over)
}
