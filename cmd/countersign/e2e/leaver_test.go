package e2e

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests check the commands for somebody who leaves, and for a token that leaks or expires.

func TestDisablingALeaverEndsAllThatTheyHave(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	leaver, approver := o.enrol(requester), o.enrol(controller)
	token := o.token("support-bot")
	bot := o.connect(client{token: token})
	editor := o.registeredApp("Editor")
	authorized := editor.connect(leaver, "editor")
	pending := o.agent("night-bot").call("refund", small).is("pending")
	approver.approve(bot.call("refund", small).is("pending"), "15m").accepted()
	bot.call("refund", small).is("approved")
	link := o.invite(requester)

	assert.Contains(t, o.run("user", "disable", " Support@Example.com"), "Disabled support@example.com.",
		"ended 1 browser session", "ended 1 unused link", "ended 2 tokens", "ended 1 OAuth authorization",
		"ended 1 open request", "ended 1 grant", "editor, night-bot, patient-bot, support-bot")
	assert.Contains(t, o.eventsOf(pending), "revoked")
	o.apply(o.yaml())
	assert.Contains(t, o.run("user", "disable", requester), "was disabled already")

	// Enabling them again brings nothing back.
	o.apply(o.yaml("name: Support,", "name: Support, disabled: false,"))
	o.balance(token).is(http.StatusUnauthorized)
	o.balance(authorized.Access).is(http.StatusUnauthorized)
	editor.refresh(authorized.Refresh).refused("invalid_grant", "revoked")
	leaver.get("/account").is(http.StatusSeeOther)
	o.visitor().get(link).is(http.StatusNotFound)
	o.agent("support-bot").call("refund", small).is("pending")

	assert.Contains(t, o.run("user", "disable", treasurer), `warning: policy "large refunds": nobody could approve`)
}

func TestALeakedOAuthTokenEndsItsAuthorization(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	editor := o.registeredApp("Editor")
	authorized := editor.connect(o.enrol(requester), "editor")
	assert.Contains(t, o.run("token", "list", "editor"), `OAuth client "Editor"`)
	assert.Contains(t, o.run("token", "revoke", authorized.Refresh), "Revoked the authorization")
	o.balance(authorized.Access).is(http.StatusUnauthorized)
}

func TestAnExpiredTokenIsRefusedAndStaysExpired(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	o.apply(o.yaml("{name: night-bot,", "{name: night-bot, role: employee,"))
	short, long := o.token("night-bot", "--expires", "10m"), o.token("night-bot", "--expires", "2h")
	exchange := func() oauthReply {
		form := url.Values{"grant_type": {"client_credentials"}, "client_secret": {short}}
		return o.app("night-bot").post("/oauth/token", form)
	}
	access := exchange().granted().Access
	o.balance(short).is(http.StatusOK)

	o.advance(11 * time.Minute)
	assert.Contains(t, o.balance(short).is(http.StatusUnauthorized), "token expired at", "create a new one")
	assert.Contains(t, o.balance(access).is(http.StatusUnauthorized), "token expired at")
	exchange().refused("invalid_client", "expired")
	assert.Equal(t, strings.Count(o.run("token", "list", "night-bot"), "expired"), 1)

	o.advance(-24 * time.Hour)
	eventually(t, "the step back to be noticed", func() bool {
		return len(o.log().where("event", "installation.clock_set_back")) == 1
	})
	o.balance(short).is(http.StatusUnauthorized)
	o.balance(long).is(http.StatusOK)
	o.advance(2 * time.Hour)
	o.balance(long).is(http.StatusUnauthorized)
}

func TestATokenThatExpiresWhileItsCallWaitsRunsNothing(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	approver := o.enrol(controller)
	bot := o.connect(client{token: o.token("patient-bot", "--expires", "10m")})
	request := bot.call("refund", small).is("pending")
	waiting := bot.begin(1, "refund", small)
	eventually(t, "the call to wait", func() bool {
		return strings.Contains(approver.get("/requests/"+request).is(http.StatusOK), "Agent is waiting")
	})
	o.advance(11 * time.Minute)
	approver.approve(request, "once").accepted()
	assert.Contains(t, (<-waiting).refusal(), "expired")
	o.bank.ran()
	o.agent("patient-bot").call("refund", small).is("approved")
}
