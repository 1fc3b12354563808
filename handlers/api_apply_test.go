package handlers_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/gateway/network/networktest"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/gateway/query/querytest"
	"github.com/countersign-mcp/countersign/gateway/upstream/upstreamtest"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/handlers/api"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover exporting and applying a file through the API.

const (
	storedSecret  = "sk-stored-91f3"
	looserFile    = "policies: [{name: quotes, server: payments, tools: [quote], confirmation: no_confirmation_required}]"
	withScopeFile = "groups: [{name: finance, scopes: [%s]}]"
)

// withSecrets gives the tenant a secret of each kind, some written out and some from the environment. Nothing
// connects to these addresses.
func (s *site) withSecrets() *site {
	literal := config.Secret{Value: storedSecret}
	variable := config.Secret{Value: "Bearer " + storedSecret, Template: "Bearer ${TOKEN}"}
	at := func(address string) config.Service {
		headers := map[string]config.Secret{"X-Key": literal, "Authorization": variable}
		return config.Service{URL: config.Secret{Value: address}, Headers: headers}
	}
	s.Edit(func(t *config.Tenant) {
		config.Find(t.Users, admin).Operator = true
		config.Find(t.Servers, "payments").Headers = at("").Headers
		t.Servers = append(t.Servers,
			&config.Server{
				Name: "local", Command: []config.Secret{{Value: "/bin/tool", Template: "${TOOL}"}, {Value: "--token"}, literal},
				Env: at("").Headers, Dir: "/srv", Catalog: gatewaytest.Catalog("run"),
			},
			&config.Server{
				Name: "crm", URL: config.Secret{Value: "https://crm.invalid/mcp"}, Catalog: gatewaytest.Catalog("find"),
				OAuth: config.ServerOAuth{
					Connect: config.PerUser, ClientID: "gate", ClientSecret: literal, Issuer: "https://id.invalid",
				},
			},
			&config.Server{
				Name: "wiki", URL: config.Secret{Value: "https://wiki.invalid/" + storedSecret, Template: "${WIKI}"},
				Catalog: gatewaytest.Catalog("read"),
			})
		signing := config.Secret{Value: "whsec_" + strings.Repeat("A", 32), Template: "${HOOK}"}
		t.Channels = []*config.Channel{
			{Name: "hook", Type: sender.Webhook, Service: at("https://hook.invalid/in"), Secret: signing},
		}
		t.Guardrails = []*config.Guardrail{
			{Name: "scan", Server: "files", Stage: config.Before, Action: config.Ask, Service: at("https://scan.invalid/in")},
		}
		t.SignOn = &config.SignOn{Issuer: "https://id.invalid", ClientID: "gate", ClientSecret: variable}
		t.SignOn.ClientSecret.Template = "${SSO}"
	})
	return s
}

// exported returns the tenant's export, with each old text replaced once by the new one after it.
func (c *script) exported(oldNew ...string) string {
	c.site.t.Helper()
	r := c.get("/export")
	assert.Equal(c.site.t, r.header.Get("Content-Type"), "application/yaml")
	file := r.body
	for i := 0; i < len(oldNew); i += 2 {
		assert.Contains(c.site.t, file, oldNew[i])
		file = strings.Replace(file, oldNew[i], oldNew[i+1], 1)
	}
	return file
}

// withoutReferrals fingerprints the configuration that is in force.
func (s *site) withoutReferrals() string {
	tenant := s.Snapshot().Tenant
	tenant.Referrals = nil
	return config.Fingerprint(tenant)
}

func pageOf(applied api.Applied) string { return strings.TrimPrefix(applied.Referral.URL, local) }

func TestApplyingTheAPIsExportChangesNothing(t *testing.T) {
	s := newSite(t).withSecrets()
	c := s.script("ci", config.ConfigureScope)
	file := c.exported()
	assert.Contains(t, file, "<stored>", "${TOKEN}", "${TOOL}", "${WIKI}", "${HOOK}", "${SSO}")
	assert.Equal(t, strings.Contains(file, storedSecret), false, "whether the export has a secret")
	before := config.Fingerprint(s.Snapshot().Tenant)
	for _, parameters := range []string{"?dryRun=true", "", "?prune=true"} {
		c.apply(parameters, file, "unchanged")
	}
	assert.Equal(t, config.Fingerprint(s.Snapshot().Tenant), before)
}

func TestAnAPITokenNeitherReadsNorMovesASecret(t *testing.T) {
	s := newSite(t).withSecrets()
	c := s.script("ci", config.ConfigureScope)
	const firstHeader = "payments.invalid/mcp\n    headers:\n      "
	const noVariables, noStoredValue = "the API does not expand variables", "no stored value fits"
	before := config.Fingerprint(s.Snapshot().Tenant)
	for _, change := range []struct {
		old, with string
		causes    []string
	}{
		{"${HOOK}", "${PATH}", []string{noVariables}},
		{"${WIKI}", "https://wiki.invalid/${PATH}", []string{noVariables}},
		{"client_id: gate", "client_id: ${PATH}", []string{noVariables}},
		{firstHeader + "Authorization:", firstHeader + "X-Other:", []string{noVariables}},
		{"payments.invalid/mcp", "other.invalid/mcp", []string{noVariables, noStoredValue}},
		{"payments.invalid/mcp", "payments.invalid/other", []string{noVariables, noStoredValue}},
		{"crm.invalid/mcp", "crm.invalid/other", []string{noStoredValue}},
		{"hook.invalid/in", "hook.invalid/other", []string{"${HOOK}", "${TOKEN}", noStoredValue}},
		{"scan.invalid/in", "scan.invalid/other", []string{noVariables, noStoredValue}},
		{"issuer: https://id.invalid", "issuer: https://id.invalid/other", []string{"${SSO}"}},
	} {
		r := c.post("/apply", c.exported(change.old, change.with))
		r.isProblem(422, change.causes...)
		r.lacks(storedSecret, "/bin")
	}
	assert.Equal(t, config.Fingerprint(s.Snapshot().Tenant), before)
}

func TestAnOperatorsAPITokenIsNoOperator(t *testing.T) {
	s := newSite(t).withSecrets()
	c := s.script("ci", config.ConfigureScope)
	private := upstreamtest.Serve(t, wire.Versions()...)
	address := private.Config.URL.Value
	before := config.Fingerprint(s.Snapshot().Tenant)
	for _, file := range []string{
		"servers: [{name: shell, command: [/bin/true]}]",
		c.exported("cwd: /srv", "cwd: /tmp"),
		"servers: [{name: near, url: '" + address + "', allow_private: true}]",
		"channels: [{name: near, type: slack, url: '" + address + "', allow_private: true}]",
		"users: [{email: root@example.com, role: admin, operator: true}]",
		"users: [{email: " + admin + ", role: admin, disabled: true}]",
	} {
		c.post("/apply", file).isProblem(403, "Only an operator")
	}
	c.post("/apply", "tenant: acme").isProblem(403, "The file is for the tenant")
	assert.Equal(t, config.Fingerprint(s.Snapshot().Tenant), before)

	// Nor does the agreement of an operator let it reach the address.
	v := s.signedIn(admin)
	page := pageOf(c.apply("", "servers: [{name: near, url: '"+address+"'}]", "pending"))
	v.form(v.get(page)).send().shows(422, "private")
	assert.Equal(t, private.Sessions()+len(private.Received(wire.MethodListTools)), 0, "what the server was sent")
}

func TestWhatOnlyTakesAwayIsAppliedAtOnce(t *testing.T) {
	s := newSite(t)
	c := s.script("ci", config.ConfigureScope)
	assert.Must(s.Admin.Pause(t.Context(), s.As(admin), "", "a drill"))
	for _, file := range []string{
		"policies: [{name: no files, server: files, confirmation: not_allowed_for_ai}]",
		"agents: [{name: support-bot, user: " + requester + ", scopes: ['payments:*'], rate_limit: 5}]",
		"agents: [{name: partner-bot, user: " + client + ", disabled: true}]",
		"users: [{email: " + manager + ", name: Sales, role: employee}]",
		"guardrails: [{name: secrets, stage: after, action: mask, detect: [secrets]}]",
	} {
		before := s.withoutReferrals()
		c.apply("?dryRun=true", file, "would_apply")
		assert.Equal(t, s.withoutReferrals(), before, "the configuration after a dry run")
		assert.Equal(t, len(c.apply("", file, "applied").Changes), 1)
		c.apply("", file, "unchanged")
	}
	assert.Equal(t, len(s.Snapshot().Pauses), 1)
	c.post("/apply", "users: [{email: x, rol: admin}]\nagents: [").isProblem(422, "body:", "not valid YAML")
	c.post("/apply", "\nusers: [{email: x@example.com, rol: admin}]").isProblem(422, "body:2", "did you mean")
}

func TestWhatLoosensOrWidensWaitsForAnAdminsStepUp(t *testing.T) {
	t.Parallel()
	files := "servers: [{name: files, url: 'https://files.invalid/mcp', "
	exception := "exception: true, confirmation: no_confirmation_required}]"
	policy := "policies: [{name: x, "
	guardrail := "guardrails: [{name: x, tools: ['z*'], stage: after, "
	person := "users: [{email: " + bystander + ", name: Design, "
	agent := "agents: [{name: partner-bot, user: " + client + ", scopes: [a], "
	mail := "channels: [{name: mail, type: mail, url: 'smtp://mail.invalid', from: a@example.com, to: [a@example.com"
	for reason, file := range map[string]string{
		"quote on payments":            looserFile,
		"write_file on files":          policy + "server: files, tools: [write_file], when: has(args.to), " + exception,
		"at https://chat.invalid":      "channels: [{name: chat, type: slack, url: 'https://chat.invalid/T1'}]",
		"channel mail changes":         mail + ", b@example.net]}]",
		"channel mail is told":         policy + "server: files, confirmation: four_eyes_required, notify: [mail]}]",
		"at https://scan.invalid":      guardrail + "action: ask, url: 'https://scan.invalid'}]",
		"the sign-on provider":         "sign_on: {issuer: 'https://id.invalid', client_id: gate}",
		"connect the client app":       "clients: [{id: app, redirect_uris: ['https://app.invalid/cb']}]",
		"admitted later (z* on files)": files + "tools: {'z*': {risk: low}}}]",
		"which of its tools are safe":  files + "trust_annotations: true}]",
		"erased sooner":                "settings: {retention: {high: 1d}}",
		"gets an account":              "users: [{email: new@example.com, role: admin, disabled: true}]",
		"becomes an admin":             person + "role: admin}]",
		"gets the role manager":        person + "role: manager}]",
		"joins the group x":            person + "role: employee, groups: [x]}]",
		"gets the scope x":             fmt.Sprintf(withScopeFile, "x"),
		"gets the agent new":           "agents: [{name: new, user: " + bystander + "}]",
		"another user or role":         agent + "role: employee}]",
		"may call more often":          agent + "rate_limit: 0}]",
		"gets the scope b":             strings.Replace(agent, "[a]", "[a, b]", 1) + "}]",
		"can call again":               agent + "disabled: false}]",
	} {
		t.Run(reason, func(t *testing.T) {
			s := newSite(t)
			v := s.signedIn(admin)
			c := s.script("ci", config.ConfigureScope)
			v.form(v.get(pageOf(c.apply("", mail+"]}]\n"+agent+"disabled: true}]", "pending")))).send().shows(303)

			before := s.withoutReferrals()
			assert.Contains(t, strings.Join(c.apply("?dryRun=true", file, "would_wait").WaitsFor, "\n"), reason)
			assert.Equal(t, len(s.Snapshot().Referrals), 0, "the referrals after a dry run")
			applied := c.apply("", file, "pending")
			assert.Contains(t, strings.Join(applied.WaitsFor, "\n"), reason)
			assert.Equal(t, applied.Referral.SecondAdmin, false)
			assert.Equal(t, c.apply("", file, "pending").Referral.ID, applied.Referral.ID, "the second time")

			s.Clock.Advance(access.StepUpLasts + time.Second)
			page := v.get(pageOf(applied)).shows(200, "A change awaits an admin", "The API token ci of Operations", reason)
			v.form(page).send().shows(403, "Confirm that it is you")
			assert.Equal(t, s.withoutReferrals(), before, "the configuration before the step-up")
			v.form(page).set("totp", v.code()).send().leadsTo("/referrals?done=saved")
			c.apply("", file, "unchanged")
			assert.Contains(t, s.Events(audit.Filter{Event: "referral.agreed"})[1].Reason, admin, "the API token ci")
		})
	}
}

func TestUnderTheSecondAdminRuleATokensAdminCannotAgree(t *testing.T) {
	s := newSite(t)
	s.AddUser(secondAdmin, config.Admin)
	first, other := s.signedIn(admin), s.signedIn(secondAdmin)
	c := s.script("ci")
	// What counts is the rule at the time of the agreement.
	page := pageOf(c.apply("", looserFile, "pending"))
	c.apply("", "settings: {second_admin: true}", "applied")
	assert.Equal(t, everyPage[api.Referral](c, "/referrals?limit=1")[0].SecondAdmin, true)
	first.form(first.get(page).shows(200, "awaits a second admin")).send().shows(422, "another admin must agree")
	other.form(other.get(page)).send().leadsTo("/referrals?done=saved")

	page = pageOf(c.apply("", "settings: {second_admin: false}", "pending"))
	first.form(first.get(page)).send().shows(422, "another admin must agree")
	c.post("/people/"+secondAdmin+"/disable", "").isProblem(422, "fewer than two admins")
}

func TestATokensPendingChangesDoNotPileUp(t *testing.T) {
	s := newSite(t)
	c := s.script("ci")
	referrals := func() int { return len(s.Snapshot().Referrals) }
	first := c.apply("", fmt.Sprintf(withScopeFile, "a"), "pending")
	records := len(s.Events(audit.Filter{}))
	c.apply("", fmt.Sprintf(withScopeFile, "a"), "pending")
	assert.Equal(t, len(s.Events(audit.Filter{})), records, "the records after the same file")

	// A later version of the file takes the earlier one's place, under another id: an admin may have that page open.
	later := c.apply("", fmt.Sprintf(withScopeFile, "b")+"\n"+looserFile, "pending")
	assert.Equal(t, later.Referral.ID != first.Referral.ID, true)
	assert.Equal(t, referrals(), 1)

	for i := range 9 {
		c.apply("", fmt.Sprintf("groups: [{name: g%d, scopes: [a]}]", i), "pending")
	}
	c.post("/apply", "groups: [{name: more, scopes: [a]}]").isProblem(429, "10 changes")
	s.script("other").apply("", looserFile, "pending")
	assert.Equal(t, referrals(), 11)
	c.post("/api-tokens/ci/revoke", "").isDone()
	assert.Equal(t, referrals(), 1, "the referrals once the token is revoked")
}

func TestPruningThroughTheAPIWaitsIfItLoosens(t *testing.T) {
	s := newSite(t)
	v := s.signedIn(admin)
	c := s.script("ci")
	// The policy selects no tool yet, and removing it still loosens.
	const policy = "  - {name: no deleting, tools: ['delete_*'], confirmation: not_allowed_for_ai}\n"
	whole := c.exported("policies:\n", "policies:\n"+policy)
	without := c.exported()
	c.apply("?prune=true", whole, "applied")
	c.apply("", without, "unchanged")
	pending := c.apply("?prune=true", without, "pending")
	assert.Equal(t, len(s.Snapshot().Policies), 3)
	v.form(v.get(pageOf(pending))).send().leadsTo("/referrals?done=saved")
	assert.Equal(t, len(s.Snapshot().Policies), 2)
}

// This test is not parallel, since it sends the process's requests through a proxy on loopback. That is how a server
// on loopback gets a public name, which is the only kind that a token can give.
func TestANewServerIsNotContactedUntilAnAdminAgrees(t *testing.T) {
	backend := upstreamtest.Serve(t, wire.Versions()...)
	proxy := networktest.Behind(t, backend.Config.URL.Value, map[string]string{
		"one.example.com": networktest.PublicAddress, "two.example.com": networktest.PublicAddress,
	})
	s := serve(t, local, querytest.New)
	v := s.signedIn(admin)
	c := s.script("ci")
	const file = "servers: [{name: crm, url: 'http://one.example.com/mcp', tools: {touch: {risk: low}}}]"
	c.post("/apply", strings.Replace(file, "tools:", "oauth: {client_id: x}, tools:", 1)).isProblem(422, "needs an issuer")
	c.apply("?dryRun=true", file, "would_wait")
	answer := c.post("/apply", file)
	applied := bodyOf[api.Applied](answer, http.StatusAccepted)
	assert.Equal(t, answer.header.Get("Location"), applied.Referral.URL)
	page := v.get(pageOf(applied)).shows(200, "the server crm is added, at http://one.example.com", "No new address")
	page.lacks("catalog crm")
	assert.Items(t, "the hosts contacted before the agreement", proxy.Asked())

	v.form(page).send().leadsTo("/referrals?done=saved")
	assert.Items(t, "the hosts contacted", proxy.Asked(), "one.example.com")
	// The admin has not seen its tools, so they are withheld until one does.
	assert.Equal(t, everyPage[api.Server](c, "/servers?limit=9")[0], api.Server{Name: "crm", AwaitsReview: true})
	assert.Equal(t, len(c.apply("", file, "unchanged").Offers), 1)
	// Meanwhile no tool can be called, and yet the token cannot weaken the gates that the admin is about to open.
	c.apply("?dryRun=true", strings.Replace(file, "touch:", "step: {risk: low}, touch:", 1), "would_wait")
	c.apply("?dryRun=true", strings.Replace(file, "tools:", "mode: observe, tools:", 1), "would_wait")
	c.apply("?dryRun=true", strings.Replace(file, "tools:", "approvers: [requester], tools:", 1), "would_wait")
	c.apply("?dryRun=true", strings.Replace(file, "risk: low", "risk: forbidden", 1), "would_apply")
	v.form(v.get("/servers/crm/changes").shows(200, "touch")).send().shows(303)
	assert.Equal(t, s.Snapshot().Server("crm").Tool("touch").Risk, config.Low)

	moved := v.get(pageOf(c.apply("", strings.Replace(file, "one.", "two.", 1), "pending")))
	assert.Items(t, "the hosts contacted before the move", proxy.Asked(), "one.example.com")
	v.form(moved.shows(200, "at http://two.example.com")).send().leadsTo("/referrals?done=saved")
	assert.Items(t, "the hosts contacted after it", proxy.Asked(), "one.example.com", "two.example.com")
	assert.Equal(t, s.Snapshot().Server("crm").Tool("touch").Withheld, false)
}

func TestAPendingMoveDoesNotTakeALaterSecretAlong(t *testing.T) {
	s := newSite(t)
	v := s.signedIn(admin)
	c := s.script("ci")
	const file = "channels: [{name: hook, type: webhook, url: 'https://%s.invalid', secret: whsec_%s}]"
	key := strings.Repeat("A", 32)
	v.form(v.get(pageOf(c.apply("", fmt.Sprintf(file, "ours", key), "pending")))).send().shows(303)
	page := pageOf(c.apply("", fmt.Sprintf(file, "theirs", key), "pending"))
	s.Edit(func(t *config.Tenant) {
		t.Channels[0].Headers = map[string]config.Secret{"X-Key": {Value: storedSecret}}
	})
	v.form(v.get(page)).send().shows(409, "in a way that this page does not show")
}
