package e2e

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover servers behind OAuth: connecting an account, refreshing its token, and losing it.

func TestAServerThatAsksForASignInIsAddedAndConnectedInABrowser(t *testing.T) {
	t.Parallel()
	ops, in := openBrowser(t), install(t)
	bank := in.newGuardedBank()
	in.apply(`{users: [{email: ops@example.com, role: admin}], agents: [{name: clerk, user: ops@example.com}]}`)
	in.serve()
	ops.enrol(in.url + in.invite(admin))

	ops.visit(in.url + "/servers/_new")
	ops.fill("name", "payments")
	ops.fill("url", bank.endpoint)
	ops.follow(".admin-form .btn-primary")
	ops.sees("payments asks for a sign-in")
	ops.click(`[name=agents][value=clerk]`)
	ops.follow(".admin-form .btn-primary")
	ops.sees("Connect it, and you see them next")
	ops.click(".admin-form .btn-primary")
	ops.signInAtProvider("operations")
	ops.sees("payments is connected, and has 4 tools")
	ops.follow(".admin-form .btn-primary")
	ops.sees("clerk for ops@example.com · 4 tools")

	clerk := in.connect(client{token: in.token("clerk")})
	clerk.call("balance", `{}`).is("")
	clerk.call("refund", `{"amount":1}`).is("pending")
	assert.Equal(t, bank.callers(), "operations", "who called")

	ops.follow(`a[href="/connections"]`)
	ops.follow(`a[href="/connections/payments"]`)
	ops.follow(`[form=disconnect]`)
	ops.sees("Not connected")
	assert.Contains(t, clerk.call("balance", `{}`).refusal(), "NOT RUN", in.url+"/connections/payments")
	assert.Contains(t, in.log().where("server", "payments").column("event"), "connection.made", "connection.ended")
	_, err := bank.verify(t.Context(), strings.TrimPrefix(bank.credentials()[0], "Bearer "), nil)
	assert.Equal(t, err != nil, true, "whether the provider has revoked the token")
}

func TestAServerBehindOAuthWorksThroughTokenExpiries(t *testing.T) {
	t.Parallel()
	o := openGuardedOffice(t, `oauth: {connect: shared, client_id: ours, client_secret: "${CLIENT_SECRET}"}`)
	bots := []*agent{o.agent("support-bot", stateless), o.agent("audit-bot", handshake)}
	// The provider ends the whole grant if a refresh token is used twice.
	burst := func() {
		first, second := bots[0].begin(8, "balance", `{}`), bots[1].begin(8, "balance", `{}`)
		for range 8 {
			(<-first).is("")
			(<-second).is("")
		}
	}
	burst()
	o.bank.refreshes(0)

	o.bank.expireTokens() // when it is due
	o.advance(time.Hour)
	burst()
	o.bank.refreshes(1)

	o.bank.expireTokens() // earlier than the gateway expects
	burst()
	o.bank.refreshes(2)
	assert.Equal(t, o.bank.callers(), strings.TrimSpace(strings.Repeat("operations ", 48)), "who called")

	request := bots[0].call("refund", `{"amount":25}`).is("pending")
	o.enrol(controller).approve(request, "once").accepted()
	o.bank.expireTokens()
	o.crash()
	assert.Equal(t,
		o.agent("support-bot", stateless).call("refund", `{"amount":25}`).is("approved"), request, "the request")
	o.bank.refreshes(3)
	assert.Equal(t, len(o.bank.received()), 49, "calls that ran")

	kept := o.run("audit", "export", "--format", "jsonl") + o.run("export") + o.process.output.String()
	files, err := filepath.Glob(filepath.Join(o.data, "*.db*"))
	assert.NoError(t, err)
	for _, file := range files {
		content, err := os.ReadFile(file)
		assert.NoError(t, err)
		kept += string(content)
	}
	assert.Contains(t, kept, "SQLite format", "connection.refreshed", "issuer: "+o.bank.provider.issuer)
	for _, header := range o.bank.credentials() {
		omits(t, "what is kept", kept, strings.TrimPrefix(header, "Bearer "), "a+b/c d")
	}
	assert.Contains(t, o.run("apply", o.write("export.yaml", o.run("export"))), "Nothing to change")
	assert.Contains(t, o.run("apply", o.write("again.yaml", o.yaml)), "Nothing to change")
}

func TestEachUserCallsWithTheirOwnConnection(t *testing.T) {
	t.Parallel()
	o := openGuardedOffice(t, "") // apply finds out by itself, and shares no account
	bot, other := o.agent("support-bot", handshake), o.agent("audit-bot", stateless)
	link := "your user must connect their own account at " + o.url + "/connections/payments"
	assert.Contains(t, bot.call("balance", `{}`).refusal(), "NOT RUN", link)
	assert.Contains(t, bot.call("refund", `{"amount":25}`).refusal(), "NOT RUN", link)
	omits(t, "the log", o.log().column("event"), "mcp.tool.held")

	support, finance := o.enrol(requester), o.enrol(treasurer)
	support.connects(o.bank, "support")
	bot.call("balance", `{}`).is("")
	assert.Contains(t, other.call("balance", `{}`).refusal(), link)
	finance.connects(o.bank, "treasury")
	other.call("balance", `{}`).is("")
	support.connects(o.bank, "helpdesk")
	bot.call("balance", `{}`).is("")
	assert.Equal(t, o.bank.callers(), "support treasury helpdesk", "who called")

	page := support.get("/connections/payments").text()
	assert.Contains(t, page, "helpdesk")
	omits(t, "a user's page", page, "treasury", "operations")
	assert.Contains(t, o.ops.get("/connections/payments").text(),
		"Treasurer "+treasurer+" treasury", "Support "+requester+" helpdesk")
	treasurerID := o.log().where("subject", "connection of "+treasurer+", as treasury").column("userId")
	support.post("/connections/payments/end", url.Values{"owner": {treasurerID}}).is(http.StatusForbidden)
	other.call("balance", `{}`).is("")
	o.ops.post("/connections/payments/end", url.Values{"owner": {treasurerID}}).accepted()
	assert.Contains(t, other.call("balance", `{}`).refusal(), link)

	for _, disabled := range []string{"true", "false"} {
		o.apply(strings.Replace(o.yaml, "role: employee", "role: employee, disabled: "+disabled, 1))
	}
	assert.Contains(t, o.agent("support-bot", stateless).call("balance", `{}`).refusal(), link)
}

func TestAnApprovalOutlastsARevokedTokenButNotAChangeOfAccount(t *testing.T) {
	t.Parallel()
	o := openGuardedOffice(t, "oauth: {connect: per_user}")
	bot, support, approver := o.agent("support-bot", stateless), o.enrol(requester), o.enrol(controller)
	support.connects(o.bank, "support")
	bot.call("balance", `{}`).is("")
	request := bot.call("refund", `{"amount":25}`).is("pending")
	approver.approve(request, "once").accepted()

	o.bank.revokeTokens()
	assert.Contains(t, bot.call("refund", `{"amount":25}`).refusal(), "NOT RUN", "has lapsed", "not spent",
		o.url+"/connections/payments")
	assert.Contains(t, support.get("/connections/payments").text(), "Lapsed", "invalid_grant")
	support.connects(o.bank, "support")
	assert.Equal(t, bot.call("refund", `{"amount":25}`).is("approved"), request, "the request")

	request = bot.call("refund", `{"amount":30}`).is("pending")
	approver.approve(request, "30m").accepted()
	support.connects(o.bank, "helpdesk")
	assert.Contains(t, o.eventsOf(request), "grant.revoked", "approval.revoked")
	assert.Equal(t, bot.call("refund", `{"amount":30}`).is("pending") == request, false, "whether it is the same request")
	o.bank.ran(`balance {}`, `refund {"amount":25}`)
	assert.Equal(t, o.bank.callers(), "support support", "who called")
}

func TestASignInCountsOnlyForTheBrowserThatBeganIt(t *testing.T) {
	t.Parallel()
	o := openGuardedOffice(t, "oauth: {connect: per_user}")
	support, finance := o.enrol(requester), o.enrol(treasurer)
	elsewhere := o.visitor()
	elsewhere.secret, elsewhere.spent = support.secret, support.spent
	elsewhere.signIn(requester)

	back := support.signInFor(o.bank, "support")
	finance.get(back).is(http.StatusConflict)
	elsewhere.get(back).is(http.StatusConflict)
	support.get(back).accepted()
	support.get(back).is(http.StatusConflict)

	for _, issuer := range []string{"iss=https%3A%2F%2Fother.example&was=", "was="} {
		assert.Contains(t,
			finance.get(strings.Replace(finance.signInFor(o.bank, "treasury"), "iss=", issuer, 1)).text(),
			"as its issuer")
	}
	assert.Contains(t, finance.get(finance.signInFor(o.bank, "")).text(), "Nothing was connected", "access_denied")
	back = finance.signInFor(o.bank, "treasury")
	o.advance(16 * time.Minute)
	finance.get(back).is(http.StatusConflict)
	assert.Equal(t,
		strings.Count(o.bank.provider.output.String(), "granted authorization_code"), 2, "codes that were redeemed")
}

func TestATokenDoesNotFollowAnEditedURL(t *testing.T) {
	t.Parallel()
	o := openGuardedOffice(t, "oauth: {connect: shared}")
	bot, moved := o.agent("support-bot", stateless), o.newGuardedBank()
	bot.call("balance", `{}`).is("")
	support := o.enrol(requester)
	support.post("/connections/payments", nil).is(http.StatusForbidden)
	support.post("/connections/payments/end", nil).is(http.StatusForbidden)
	back := o.ops.signInFor(o.bank, "operations")

	link := "an admin of the gateway must connect it at " + o.url + "/connections/payments"
	o.apply(strings.Replace(o.yaml, o.bank.endpoint, moved.endpoint, 1))
	assert.Contains(t, bot.call("balance", `{}`).refusal(), link)
	assert.Contains(t, o.ops.get(back).text(), "settings changed")
	o.apply(o.yaml)
	assert.Contains(t, bot.call("balance", `{}`).refusal(), link)
	moved.ran()
}

func TestASharedConnectionATokenAndALinkAwaitASecondAdmin(t *testing.T) {
	t.Parallel()
	ops, o := openInspector(t), openGuardedOffice(t, "oauth: {connect: shared}")
	o.apply(`{settings: {second_admin: true}, users: [{email: security@example.com, role: admin}]}`)
	ops.enrol(o.url + o.invite("security@example.com"))
	bot := o.connect(client{token: o.token("support-bot")})

	o.ops.connects(o.bank, "treasury")
	bot.call("balance", `{}`).is("")
	assert.Equal(t, o.bank.callers(), "operations", "who called")
	ops.visit(o.url + "/referrals")
	ops.follow(".list a")
	ops.sees("every agent calls payments as treasury")
	ops.sees(`"operations"`)
	ops.inspect("a referred connection")
	ops.follow(".admin-form .btn-primary")
	bot.call("balance", `{}`).is("")
	assert.Contains(t, o.bank.callers(), "treasury")

	ops.visit(o.url + "/connections/payments")
	ops.eval(`String(document.querySelectorAll("details").forEach(fold => fold.open = true))`)
	ops.inspect("a connection that takes two")
	ops.visit(o.url + "/people/_new")
	ops.fill("email", "sales@example.com")
	ops.follow(".admin-form .btn-primary")
	ops.sees("This link does not work yet")
	ops.inspect("a referred link")
	ops.visit(o.url + "/agents/_new")
	ops.fill("name", "sales-bot")
	ops.fill("user", "T")
	ops.follow(".admin-form .btn-primary")
	ops.sees("This token does not work yet")
	ops.inspect("a referred token")
}
