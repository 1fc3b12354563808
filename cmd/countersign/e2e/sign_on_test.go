package e2e

import (
	"html"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/pquerna/otp"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover single sign-on against a real OpenID provider.

const (
	providerSecret = "provider-secret-5c1e9a77"
	newcomer       = "payables@example.com"
	week           = 7 * 24 * time.Hour
)

// signOnYAML gives a role to staff, and fills the office's approving group.
const signOnYAML = `
sign_on:
  name: Example ID
  issuer: ISSUER
  client_id: countersign
  client_secret: ` + providerSecret + `
  roles: {admin: [Gateway Admins], manager: [Leads], employee: [Staff]}
  groups: {finance: [Accounts Payable]}
`

// withProvider starts a provider that knows the office's gateway, and that of the tenant acme.
func (o *office) withProvider() *provider {
	o.t.Helper()
	return o.startProvider(providerSettings{Clients: []claims{
		{
			"client_id":     "countersign",
			"client_secret": providerSecret,
			"redirect_uris": []string{o.url + "/signed-on", o.url + "/signed-on/acme"},
		},
	}})
}

// openSignOnOffice returns an office with single sign-on, and its provider.
func openSignOnOffice(t *testing.T) (*office, *provider) {
	t.Helper()
	o := openOffice(t, "--listen", ownAddress(t))
	p := o.withProvider()
	o.apply(p.yaml())
	return o, p
}

// yaml returns signOnYAML for this provider, with each old text replaced by the new one after it.
func (p *provider) yaml(oldNew ...string) string {
	return strings.NewReplacer(append(oldNew, "ISSUER", p.issuer)...).Replace(signOnYAML)
}

// verified returns the claims of a person whose address the provider has verified.
func verified(email string, groups ...string) claims {
	return claims{"email": email, "email_verified": true, "groups": append([]string{}, groups...)}
}

// leaveFor goes from a page that starts a sign-on through the provider, and returns the path that it is sent back to.
func (p *person) leaveFor(at *provider, start, subject string) string {
	p.in.t.Helper()
	left := p.get(start)
	left.is(http.StatusSeeOther)
	return strings.TrimPrefix(at.authorize(p.client, left.location, subject), p.in.url)
}

// signOn returns a new visitor, and the gateway's answer when the provider sends them back.
func (p *provider) signOn(subject string) (*person, reply) {
	p.t.Helper()
	visitor := p.in.visitor()
	return visitor, visitor.get(visitor.leaveFor(p, "/sign-on", subject))
}

// enrol signs somebody on for the first time, with an authenticator app and no password.
func (p *provider) enrol(subject string, said claims) *person {
	p.t.Helper()
	p.says(subject, said)
	visitor, back := p.signOn(subject)
	back.accepted()
	assert.Contains(p.t, back.location, "/invite/")
	page := visitor.post(back.location, nil).is(http.StatusOK)
	key, err := otp.NewKeyFromURL(html.UnescapeString(otpauthLink.FindString(page)))
	assert.NoError(p.t, err)
	visitor.secret = key.Secret()
	visitor.post(back.location, url.Values{"totp": {visitor.code()}}).accepted()
	return visitor
}

// says asserts the status, and that the page has some words.
func (r reply) says(status int, wanted ...string) {
	r.t.Helper()
	r.is(status)
	assert.Contains(r.t, r.text(), wanted...)
}

// isSignedOut asserts that the person's browser has no session.
func (p *person) isSignedOut() {
	p.in.t.Helper()
	assert.Contains(p.in.t, p.get("/account").location, "/login")
}

// exported returns a person's entry in the exported file, on one line.
func (in *installation) exported(email string) string {
	in.t.Helper()
	_, entry, _ := strings.Cut(in.run("export"), "- email: "+email)
	entry, _, _ = strings.Cut(entry, "  - ")
	return strings.Join(strings.Fields(entry), " ")
}

func TestSignOnIsSetUpInTheFormAndLeadsANewcomerToTheRequest(t *testing.T) {
	t.Parallel()
	operator, approver := openBrowser(t), openBrowser(t)
	o := openOffice(t)
	p := o.withProvider()
	operator.enrol(o.url + o.invite(admin))
	operator.visit(o.url + "/settings")
	operator.follow(`a[href="/settings/sign-on"]`)
	operator.sees(o.url + "/signed-on")
	for field, typed := range map[string]string{
		"name":          "Example ID",
		"issuer":        " " + p.issuer + "/.well-known/openid-configuration",
		"client_id":     "countersign",
		"client_secret": providerSecret + " ",
		"roles":         "Employee: Staff",
		"groups":        "finance: CN=Accounts Payable, DC=example",
	} {
		operator.fill(field, typed)
	}
	operator.follow(".admin-form .btn-primary")
	operator.sees("The provider answers")
	omits(t, "the form", operator.eval("document.documentElement.outerHTML"), providerSecret)

	bot := o.agent("support-bot")
	request := bot.call("refund", `{"amount":25}`).is("pending")
	p.says("u1", verified("Payables@Example.com", "Staff", "CN=Accounts Payable, DC=example"))
	approver.visit(o.url + "/requests/" + request + "?from=mail")
	approver.follow("#sign-on")
	approver.signInAtProvider("u1")
	approver.sees("You are " + newcomer)
	approver.follow("[data-passkey=create]")
	assert.Equal(t, approver.eval("location.href"), o.url+"/requests/"+request+"?from=mail", "the page after enrolment")
	approver.follow("[data-passkey=get]")
	bot.call("refund", `{"amount":25}`).is("approved")
	o.bank.ran(`refund {"amount":25}`)

	approver.follow(`form[action="/logout"] button`)
	approver.visit(o.url + "/account")
	approver.follow("#sign-on")
	assert.Equal(t, approver.eval("location.pathname"), "/account", "the page after a second sign-on")
	approver.sees("first confirm that it is you")

	assert.Contains(t, o.exported(newcomer), "role: employee groups: [finance]")
	assert.Equal(t, o.log().where("userId", "sign-on").column("event"), "user.created provider_account.created",
		"changes made by sign-on")
	omits(t, "the export and the log", o.run("export")+o.run("audit", "export", "--format", "jsonl"), providerSecret)
}

func TestADeclaredDomainLinksAnAccountWithItsPasskeyInABrowser(t *testing.T) {
	t.Parallel()
	approver := openBrowser(t)
	o, p := openSignOnOffice(t)
	approver.enrol(o.url + o.invite(controller))
	approver.follow(`form[action="/logout"] button`)
	p.says("u1", claims{"email": controller, "email_verified": false, "groups": []string{"Leads"}})
	_, refusal := p.signOn("u1")
	refusal.says(http.StatusForbidden, "its claim email_verified is not true")

	o.apply(p.yaml("  roles:", "  domains: ['@Example.com']\n  roles:"))
	approver.visit(o.url + "/account")
	approver.follow("#sign-on")
	approver.signInAtProvider("u1")
	approver.sees("Confirm your account")
	assert.Equal(t, o.log().where("userId", "sign-on").column("event"), "", "changes before the proof")
	approver.screenshot("link-account")
	approver.follow("[data-passkey=get]")
	assert.Equal(t, approver.eval("location.pathname"), "/account", "the page after the proof")
	_, again := p.signOn("u1")
	again.accepted()
}

func TestSignOnLetsInOnlyThoseItShould(t *testing.T) {
	t.Parallel()
	o, p := openSignOnOffice(t)
	o.apply("tenant: acme\nusers: [{email: owner@acme.example, role: admin}]" + p.yaml())
	o.apply("users: [{email: left@example.com, role: employee, disabled: true}]")
	p.enrol("first", verified(controller))
	assert.Contains(t, o.exported(controller), "role: manager")
	before := o.run("export")

	for subject, c := range map[string]struct {
		said   claims
		status int
		why    string
	}{
		"unknown":    {verified("anybody@example.net"), http.StatusForbidden, "You have no account here"},
		"other-case": {verified("anybody@example.net", "STAFF"), http.StatusForbidden, "You have no account here"},
		"unverified": {
			claims{"email": treasurer, "email_verified": false, "groups": []string{"Staff"}},
			http.StatusForbidden, "no email address that it has verified",
		},
		"unsaid": {
			claims{"email": treasurer, "groups": []string{"Staff"}},
			http.StatusForbidden, "no email address that it has verified",
		},
		"operator": {verified(admin, "Gateway Admins"), http.StatusForbidden, "No provider can speak for one"},
		"other-tenant": {
			verified("owner@acme.example", "Gateway Admins"), http.StatusConflict, "cannot be used in this tenant",
		},
		"disabled":     {verified("left@example.com", "Staff"), http.StatusForbidden, "This account is disabled"},
		"same-address": {verified(controller, "Staff"), http.StatusForbidden, "linked to somebody else"},
		"":             {nil, http.StatusForbidden, "It answered access_denied"},
	} {
		p.says(subject, c.said)
		visitor, back := p.signOn(subject)
		back.says(c.status, c.why)
		visitor.isSignedOut()
	}
	assert.Equal(t, o.run("export"), before, "the configuration after refusals")
	assert.Contains(t, o.log().where("event", "account.sign_in_failed").column("reason"), "no account here", "An operator")

	// The link is by subject: another address at the provider leads to the same account, and not to that address's.
	p.says("first", verified(treasurer))
	visitor, _ := p.signOn("first")
	visitor.get("/account").says(http.StatusOK, controller)

	// Another tenant's provider reaches its own people, and nobody else's.
	visitor = o.visitor()
	omits(t, "the sign-in page", visitor.get("/login").is(http.StatusOK), "acme")
	assert.Contains(t, visitor.get("/login?tenant=+Acme").is(http.StatusOK), "/sign-on/acme")
	visitor.get("/login?tenant=nobody").says(http.StatusOK, "No organisation of that name")
	visitor.get(visitor.leaveFor(p, "/sign-on/acme", "operator")).
		says(http.StatusConflict, "cannot be used in this tenant")
	visitor = o.visitor()
	back := visitor.get(visitor.leaveFor(p, "/sign-on/acme", "other-tenant"))
	visitor.get(back.location).says(http.StatusOK, "You are owner@acme.example")
}

func TestASignOnWorksOnceInItsOwnBrowser(t *testing.T) {
	t.Parallel()
	o, p := openSignOnOffice(t)
	o.apply("tenant: acme\nusers: [{email: owner@acme.example, role: admin}]" + p.yaml())
	p.enrol("u1", verified(newcomer, "Staff"))
	stale := func(r reply) {
		t.Helper()
		r.says(http.StatusUnprocessableEntity, "Start again")
	}

	mine, other := o.visitor(), o.visitor()
	back := mine.leaveFor(p, "/sign-on?next=%2Fgrants", "u1")
	secondTab := mine.leaveFor(p, "/sign-on?next=%2F%2Fexample.net", "u1")
	stale(other.get(back))
	_, othersState, _ := strings.Cut(other.leaveFor(p, "/sign-on", "u1"), "state=")
	stale(other.get(back))
	stale(mine.get(strings.Replace(back, "/signed-on", "/signed-on/acme", 1)))
	mine.get(strings.Replace(back, "iss=http", "iss=x", 1)).says(http.StatusForbidden, "another provider")

	// A code is worthless under another flow's verifier.
	stolen, err := url.Parse(mine.leaveFor(p, "/sign-on", "u1"))
	assert.NoError(t, err)
	other.get("/signed-on?code="+stolen.Query().Get("code")+"&state="+othersState).
		says(http.StatusServiceUnavailable, "invalid_grant")
	other.isSignedOut()

	// Nothing of a flow is in memory.
	o.process.kill()
	o.serve("--listen", strings.Replace(o.url, "http://localhost", "127.0.0.1", 1))
	assert.Equal(t, mine.get(back).location, "/grants", "where the first tab ends")
	assert.Equal(t, mine.get(secondTab).location, "/", "where a foreign page leads instead")
	stale(mine.get(back))

	// The consent page's address is long, and has addresses inside it.
	consent := "/oauth/authorize?" + url.Values{
		"redirect_uri": {"http://localhost:1/back?a=b&c=%2F"},
		"state":        {strings.Repeat("x", 1000)},
	}.Encode()
	assert.Equal(t, mine.get(mine.leaveFor(p, "/sign-on?next="+url.QueryEscape(consent), "u1")).location, consent,
		"the way back to a consent page")

	late := mine.leaveFor(p, "/sign-on", "u1")
	o.advance(16 * time.Minute)
	stale(mine.get(late))

	o.apply(p.yaml(providerSecret, "an-expired-secret"))
	_, refused := p.signOn("u1")
	refused.says(http.StatusServiceUnavailable, "the client id or secret is wrong")
}

func TestSignOnIsNoStepUp(t *testing.T) {
	t.Parallel()
	o, p := openSignOnOffice(t)
	enrolled := p.enrol("u1", verified(newcomer, "Gateway Admins", "Accounts Payable"))
	assert.Contains(t, o.exported(newcomer), "role: admin groups")
	request := o.agent("support-bot").call("refund", `{"amount":25}`).is("pending")

	visitor, back := p.signOn("u1")
	assert.Equal(t, back.location, "/", "where somebody with a factor is led")
	for _, path := range []string{"/account/passkeys/challenge", "/account/recovery-codes", "/account/password"} {
		assert.Contains(t, visitor.post(path, url.Values{"password": {password}}).location, "/step-up")
	}
	assert.Contains(t, visitor.get(visitor.get("/account/app").location).location, "/step-up")
	visitor.post("/people/_new", url.Values{"email": {"friend@example.com"}, "role": {"admin"}}).
		says(http.StatusForbidden, "Confirm that it is you")
	visitor.post("/requests/"+request+"/approve", url.Values{"validity": {"once"}})
	assert.Equal(t, o.eventsOf(request), "mcp.tool.held", "the request's story")
	enrolled.approve(request, "once").accepted()
	enrolled.post("/account/app/remove", nil).says(http.StatusUnprocessableEntity, "no way to confirm")

	// A session that only the provider confirmed must not become an operator's session.
	o.apply("users: [{email: " + newcomer + ", role: admin, operator: true}]")
	visitor.isSignedOut()
	enrolled.get("/account").is(http.StatusOK)
}

func TestClaimsAreMappedAtEachSignOn(t *testing.T) {
	t.Parallel()
	o, p := openSignOnOffice(t)
	approver := p.enrol("u1", verified(newcomer, "Staff", "Leads", "Accounts Payable"))
	assert.Contains(t, o.exported(newcomer), "role: manager groups: [finance]")
	o.apply("users: [{email: " + newcomer + ", role: manager, groups: [finance, on-call]}]")
	bot := o.agent("support-bot")
	request := bot.call("refund", `{"amount":25}`).is("pending")
	approver.approve(request, "once").accepted()

	p.says("u1", verified(newcomer, "Staff"))
	p.signOn("u1")
	assert.Contains(t, o.exported(newcomer), "role: employee groups: [on-call]")
	assert.Contains(t, o.eventsOf(request), "approval.revoked")

	p.says("u1", verified(newcomer))
	_, back := p.signOn("u1")
	back.says(http.StatusForbidden, "no longer gives you a role")
	approver.isSignedOut()
	assert.Contains(t, o.exported(newcomer), "role: external_client")

	// The operator has not enrolled, so this is the only admin who can get in.
	p.enrol("u2", verified("it@example.com", "Gateway Admins"))
	for _, groups := range [][]string{{"Staff"}, nil} {
		p.says("u2", verified("it@example.com", groups...))
		last, _ := p.signOn("u2")
		last.get("/people").is(http.StatusOK)
	}
	o.enrol(admin)
	p.says("u2", verified("it@example.com", "Staff"))
	demoted, _ := p.signOn("u2")
	demoted.get("/people").is(http.StatusForbidden)
}

func TestAgentsStopUntilTheirUserSignsOn(t *testing.T) {
	t.Parallel()
	o, p := openSignOnOffice(t)
	user := o.enrol(requester)
	p.says("u1", verified(requester))
	p.signOn("u1")
	bot, patient := o.agent("support-bot"), o.agent("patient-bot")
	o.advance(week - time.Hour)
	approver := o.enrol(controller)
	user.signIn(requester)
	request := patient.call("refund", `{"amount":25}`).is("pending")

	// This call came in before the lapse, and is approved after it has begun.
	waiting := patient.begin(1, "refund", `{"amount":25}`)
	eventually(t, "the agent to wait", func() bool {
		return strings.Contains(approver.get("/requests/"+request).text(), "Agent is waiting")
	})
	o.advance(time.Hour)
	approver.approve(request, "once").accepted()
	night := o.agent("night-bot")
	for _, refused := range []answer{<-waiting, bot.call("balance", `{}`), night.call("refund", `{"amount":1}`)} {
		assert.Contains(t, refused.text(), "NOT RUN", "lapsed", requester, o.url+"/sign-on ")
	}
	o.bank.ran()

	// Signing in with a password does not end the lapse: only the provider can.
	user.isSignedOut()
	user.post("/login", url.Values{"email": {requester}, "password": {password}, "totp": {user.code()}}).
		says(http.StatusUnprocessableEntity, "Sign in with Example ID first")
	operator := o.enrol(admin)
	operator.get("/people").says(http.StatusOK, "Support Sign-on lapsed")
	operator.get("/agents").says(http.StatusOK, "support-bot Sign-on lapsed")

	p.signOn("u1")
	patient.call("refund", `{"amount":25}`).is("approved")
	o.bank.ran(`refund {"amount":25}`)
}

func TestDisablingAPersonEndsAllAndEnablingRevivesNothing(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	user, approver, token := o.enrol(requester), o.enrol(controller), o.token("support-bot")
	bot := o.connect(client{token: token})
	granted := bot.call("refund", `{"amount":25}`).is("pending")
	approver.approve(granted, "30m").accepted()
	waiting := o.agent("night-bot").call("refund", `{"amount":26}`).is("pending")

	for _, disabled := range []string{"true", "false"} {
		o.apply(o.yaml("name: Support,", "name: Support, disabled: "+disabled+","))
		user.isSignedOut()
		assert.Contains(t,
			o.postCall(token, "refund", callBody("refund", `{"amount":25}`)).is(http.StatusUnauthorized), "revoked")
	}
	assert.Contains(t, o.eventsOf(granted), "approval.revoked", "grant.revoked")
	assert.Contains(t, o.eventsOf(waiting), "approval.revoked")
	o.agent("support-bot").call("refund", `{"amount":25}`).is("pending")
	o.bank.ran()
}
