package e2e

import (
	"testing"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests pause a running gateway, by command and from a phone.

func TestAPauseByCommandOutlastsACrashAndApply(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	bot := o.agent("support-bot")
	request := bot.call("refund", `{"amount":25}`).is("pending")
	o.enrol(controller).approve(request, "once").accepted()

	assert.Contains(t, o.run("pause", "--server", "Payments", "--reason", "A key has leaked"),
		"Paused calls to the server payments.")
	assert.Contains(t, bot.call("balance", `{}`).text(), "NOT RUN", "A key has leaked")
	assert.Contains(t, o.run("pause", "--reason", "Maintenance"), "paused: all servers", "paused: the server payments")
	assert.Contains(t, o.run("pause", "--reason", "Maintenance"), "were paused already")
	assert.Contains(t, o.try("unpause", "--server", "").stderr, "--server needs a server's name")
	assert.Contains(t, o.try("pause").stderr, "--reason")

	o.crash()
	assert.Contains(t, o.run("apply", "--prune", o.write("again.yaml", o.yaml())), "all servers stay paused")
	assert.Contains(t, o.run("unpause"), "Ended the pause of all servers", "still holds", "A key has leaked")
	assert.Contains(t, o.run("unpause"), "Nothing to change", "A key has leaked")
	bot = o.agent("support-bot")
	assert.Contains(t, bot.call("refund", `{"amount":25}`).text(), "A key has leaked", "approval is kept")
	o.bank.ran()

	o.run("unpause", "--server", "payments")
	assert.Equal(t, bot.call("refund", `{"amount":25}`).is("approved"), request)
	o.bank.ran(`refund {"amount":25}`)
	o.run("audit", "verify")
}

func TestAnAdminPausesFromAPhoneInTwoTaps(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	bot := o.agent("support-bot")
	request := bot.call("refund", `{"amount":25}`).is("pending")
	phone := openPhone(t)
	phone.enrol(o.url + o.invite(admin))
	phone.visit(o.url + "/")
	phone.reads("main", "Pause…")
	phone.screenshot("pause-inbox")
	phone.follow(`a[href="/pause"]`)
	phone.reads("main", "Security incident")
	phone.screenshot("pause-form")
	phone.follow(`button[value="Security incident"]`)
	assert.Contains(t, bot.call("balance", `{}`).text(), "NOT RUN", "Security incident")
	phone.screenshot("pause-done")

	phone.visit(o.url + "/requests/" + request)
	phone.reads("main", "Security incident", "By Operations", "It will not run until the pause ends")
	phone.screenshot("pause-request")

	// A page that is open learns of a change, and nothing on it moves.
	phone.visit(o.url + "/servers")
	const position = `String(document.querySelector("h1").getBoundingClientRect().top)`
	before := phone.eval(position)
	o.run("pause", "--server", "payments", "--reason", "A key has leaked")
	phone.sees("A key has leaked")
	assert.Equal(t, phone.eval(position), before)
	phone.screenshot("pause-news")
	phone.click("#pause-news > button")
	phone.reads("#pauses", "Security incident", "A key has leaked")
	phone.resize(1280, 800)
	phone.screenshot("pause-servers-wide")

	phone.follow(`a[href="/unpause"]`)
	phone.screenshot("pause-end-wide")
	phone.follow(".admin-form button")
	phone.sees("Unpaused")
	o.run("unpause", "--server", "payments")
	phone.sees("The pause has ended.")
	assert.Contains(t, bot.call("balance", `{}`).text(), "ran balance")
}
