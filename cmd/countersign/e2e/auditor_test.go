package e2e

import (
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/countersign-mcp/countersign/store/assert"
)

func TestAnAuditorReadsTheLedgerInTheirBrowsersZone(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	o.addSIEM().down.Store(true)
	bot, approver := o.agent("support-bot"), o.enrol(controller)
	approver.approve(bot.call("refund", `{"amount":25}`).is("pending"), "once").accepted()
	bot.call("refund", `{"amount":25}`).is("approved")
	o.enrol(treasurer).approve(bot.call("refund", `{"amount":26}`).is("pending"), "once").accepted()
	ledger := o.log("--ledger", "--tz", "Asia/Kolkata")
	assert.Equal(t, ledger.column("ran"), "yes not_yet")
	assert.Equal(t, ledger.column("userEmail"), controller+" "+treasurer)
	assert.Contains(t, ledger.column("localTime"), "+05:30")

	b := openBrowser(t)
	zone := emulation.SetTimezoneOverrideParams{TimezoneID: "America/Los_Angeles"}
	assert.Must(chromedp.Call(b.tab, emulation.SetTimezoneOverride, zone))
	b.enrol(o.url + o.invite(admin))
	look := func(name string) {
		b.resize(390, 844)
		b.screenshot(name + "-narrow")
		b.resize(1280, 900)
		b.screenshot(name + "-wide")
	}

	b.visit(o.url + "/ledger")
	b.sees("Days and times are in America/Los_Angeles")
	b.follow(`a[href*="period=last_7_days"]`)
	b.sees("Not run yet")
	look("ledger")
	b.click(`[role="search"] summary`)
	b.fill("ran", "Ran")
	look("ledger-filters")
	b.follow(`[role="search"] .btn-primary`)
	b.sees("ran yes")
	b.follow("[data-row]")
	b.sees("Ran and succeeded")
	look("consent")

	// A URL with a day and no zone is in UTC, and the page offers the browser's zone.
	b.visit(o.url + "/audit?from=2020-01-01")
	b.sees("Days and times are in UTC")
	look("audit")
	b.follow("[data-own-zone]")
	b.sees("Days and times are in America/Los_Angeles")

	b.visit(o.url + "/channels")
	b.sees("records behind")
	look("channels")
	b.follow(`.channel a[href^="/channels/chn"]`)
	look("feed-form")
}
