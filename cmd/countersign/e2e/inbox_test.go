package e2e

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests use the inbox as an approver does who is interrupted: on a phone, and between other pages.

// rowText returns what one row of the inbox shows.
func (b *browser) rowText(request string) string {
	b.t.Helper()
	return b.eval(fmt.Sprintf("document.getElementById(%q).innerText", request))
}

func TestOnAPhoneNewRowsAreAnnouncedAndEndedOnesSayHow(t *testing.T) {
	t.Parallel()
	approver, o := openBrowser(t), openOffice(t)
	approver.resizePhone(390, 844)
	approver.plugInMouse() // Some phones claim to have one.
	approver.enrol(o.url + o.invite(controller))
	colleague, bot := o.enrol(treasurer), o.agent("support-bot")
	var newestFirst []string
	for amount := range 8 {
		request := bot.call("refund", fmt.Sprintf(`{"amount":%d}`, amount+1)).is("pending")
		newestFirst = append([]string{request}, newestFirst...)
	}
	approver.visit(o.url)
	approver.lists(newestFirst...)

	colleague.deny(newestFirst[0], "").accepted()
	colleague.approve(newestFirst[1], "once").accepted()
	approver.sees("Denied")
	approver.sees("Approved, not yet run")
	assert.Contains(t, approver.rowText(newestFirst[0]), "Denied", "by Treasurer")
	bot.call("refund", `{"amount":7}`).is("approved")
	approver.sees("approved by Treasurer")
	assert.Contains(t, approver.rowText(newestFirst[1]), "Succeeded")

	// The new row goes last, below the screen, so that no other moves. The button brings it to the top.
	late := o.agent("night-bot").call("refund", small).is("pending")
	approver.lists(append(newestFirst, late)...)
	approver.click("#arrivals button")
	approver.lists(append([]string{late}, newestFirst[2:]...)...)
	assert.Equal(t, approver.eval(`[...document.querySelectorAll(".new")].map(row => row.id).join()`), late,
		"the new rows")
	assert.Equal(t, approver.eval(`arrivals.innerText.trim() + ", " + arrivals.querySelector("button").hidden`),
		"1 new request, true", "what a screen reader was told, and whether the button is gone")
}

func TestSelectionAndFiltersOutlastEnterBackAndSigningIn(t *testing.T) {
	t.Parallel()
	approver, o := openBrowser(t), openOffice(t)
	approver.enrol(o.url + o.invite(controller))
	bot := o.agent("support-bot")
	first, second := bot.call("refund", small).is("pending"), bot.call("refund", other).is("pending")
	o.agent("night-bot").call("refund", small).is("pending")
	isAsLeft := func(when, ticked string) {
		t.Helper()
		const state = `[location.search, document.querySelector("[name=q]").value,
			...[...document.querySelectorAll("[name=id]:checked")].map(box => box.value)].join(" ")`
		eventually(t, "the filter and the selection "+when, func() bool {
			return approver.eval(state) == "?tab=waiting&q=support-bot support-bot "+ticked
		})
	}

	approver.visit(o.url)
	approver.click(fmt.Sprintf("[value=%s]", first))
	approver.click(fmt.Sprintf("[value=%s]", second))
	approver.fill("q", "support-bot\r")
	approver.lists(second, first)
	isAsLeft("after Enter", second+" "+first)

	approver.follow(fmt.Sprintf(`a[href="/requests/%s"]`, first))
	approver.do("go back", chromedp.NavigateBack())
	approver.sees("2 selected")
	isAsLeft("after Back", second+" "+first)

	filtered := approver.eval("location.href")
	approver.follow(`form[action="/logout"] button`)
	approver.visit(filtered)
	approver.follow("[data-passkey=get]")
	isAsLeft("after signing in again", second+" "+first)

	// A request that was decided while the person was on another page is no longer selected.
	approver.follow(fmt.Sprintf(`a[href="/requests/%s"]`, first))
	o.enrol(treasurer).deny(first, "").accepted()
	approver.follow(".menu a[data-inbox]")
	approver.sees("1 selected")
	isAsLeft("after the menu's link", second)
}
