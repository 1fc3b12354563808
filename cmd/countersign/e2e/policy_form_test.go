package e2e

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
)

// pick chooses an option by typing the start of its label, once the form has caught up with what came before.
func (b *browser) pick(name, label string) {
	b.t.Helper()
	b.do("wait for the form", chromedp.WaitReady(chromedp.CSS("#policy:not([aria-busy])")))
	b.fill(name, label)
}

func TestThePolicyFormFollowsWhatIsTyped(t *testing.T) {
	t.Parallel()
	o, b := openOffice(t), openBrowser(t)
	b.enrol(o.url + o.invite(admin))
	b.follow(`a[href="/policies"]`)
	b.follow(`a[href="/policies/_new"]`)
	b.fill("name", "small refunds")
	b.pick("server", "p")
	b.click(`[name=tools][value=refund]`)
	b.sees("Matches 1 tool\n")
	b.pick("subject_1", "am")
	b.pick("operator_1", "is l")
	b.fill("value_1", "1,00")
	b.sees("is not a number")
	b.fill("value_1", "0")
	b.click(`[name=exception]`)
	b.pick("confirmation", "N")
	b.sees("When amount is less than 1,000, a call needs no approval instead of one approver with step-up.")
	b.follow(".admin-form .btn-primary")
	b.sees("For refund on payments, when amount is less than 1,000: nobody needs to approve.")

	bot := o.agent("support-bot")
	for amount, status := range map[int]string{999: "", 1000: "pending"} {
		bot.call("refund", fmt.Sprintf(`{"amount":%d}`, amount)).is(status)
	}
	o.bank.ran(`refund {"amount":999}`)
}
