package handlers_test

import (
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/descope/virtualwebauthn"
	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/handlers"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/web"
)

// These tests visit every route in the route table as every kind of person, and check who gets in.

// areas lists the permissions that routes may need, by the first part of their path. It repeats the route table on
// purpose, so that a mistake there fails a test. An area that is not listed must be for admins alone.
var areas = map[string][]access.Permission{
	"insights":          {access.ReadAudit, access.Administer},
	"":                  {access.SignedIn},
	"events":            {access.SignedIn},
	"account":           {access.SignedIn},
	"step-up":           {access.SignedIn},
	"requests":          {access.SignedIn, access.Decide},
	"grants":            {access.SignedIn, access.Decide},
	"connections":       {access.SignedIn},
	"oauth-client.json": {handlers.Public},
	"agents":            {access.OwnAgents},
	"clients":           {access.OwnAgents, access.Administer},
	"oauth":             {access.SignedIn},
	"audit":             {access.ReadAudit},
	"ledger":            {access.ReadAudit},
	"tenants":           {access.Operate},
	"login":             {handlers.Public},
	"sign-on":           {handlers.Public},
	"signed-on":         {handlers.Public},
	"logout":            {handlers.Public},
	"recover":           {handlers.Public},
	"setup":             {handlers.Public},
	"invite":            {handlers.Public},

	"transcripts": {access.SignedIn, access.OwnAgents},

	"audit.jsonl":    {access.ReadAudit},
	"ledger.jsonl":   {access.ReadAudit},
	"receipts":       {access.SignedIn},
	"public-key.txt": {access.SignedIn},

	"manifest.webmanifest": {handlers.Public},
	"service-worker.js":    {handlers.Public},
}

// parameters has a function for each parameter of a path, which returns the id of something that exists. The key is
// the parameter with the part of the path before it.
var parameters = map[string]func(*walk) string{
	"_callback/*":       func(*walk) string { return "login.example.com" },
	"requests/:id":      func(w *walk) string { return w.Bot.Call("payments", "payout", `{"to":"home-secret"}`).ID },
	"grants/:id":        func(w *walk) string { return w.owner.get("/grants").find(`/grants/(\w+)/revoke`) },
	"audit/:seq":        func(w *walk) string { return w.owner.get("/audit").find(`href="/audit/(\d+)`) },
	"ledger/:seq":       func(w *walk) string { return w.owner.get("/ledger").find(`href="/ledger/(\d+)`) },
	"receipts/:seq":     func(w *walk) string { return w.owner.get("/ledger").find(`href="/receipts/(\d+)`) },
	"servers/:name":     func(*walk) string { return "payments" },
	"connections/:name": (*walk).serverBehindOAuth,
	"agents/:id":        func(w *walk) string { return w.agent("support-bot").ID },
	"tokens/:token":     func(w *walk) string { return w.Principal(w.Bot.Bearer).ClientID },
	"clients/:id":       func(w *walk) string { return w.Snapshot().Clients[0].ID },
	"people/:id":        func(w *walk) string { return w.As(bystander).User.ID },
	"tenants/:id":       func(w *walk) string { return w.ID },
	"policies/:id":      func(w *walk) string { return w.Snapshot().Policies[0].ID },
	"guardrails/:id":    func(w *walk) string { return w.Snapshot().Guardrails[0].ID },
	"channels/:id":      func(w *walk) string { return w.Snapshot().Channels[0].ID },
	"referrals/:id":     func(w *walk) string { return w.Snapshot().Referrals[0].ID },
	"passkeys/:id":      func(w *walk) string { return w.passkeyOf(bystander) },
	"devices/:id":       func(w *walk) string { return w.owner.notifyMe(sender.Subscription{}).find(`"id":"(\w+)"`) },
	"api-tokens/:id":    func(w *walk) string { return w.addAPIToken(config.NewAPIBearer()) },
	"browsers/:id": func(w *walk) string {
		return assert.Must(w.Identity.Account(w.t.Context(), w.sessionOf(second))).Browsers[0].ID
	},
	"transcripts/:agent": func(w *walk) string { return w.agent("support-bot").ID },
	"calls/:call":        func(w *walk) string { return w.Bot.Call("payments", "payout", `{"to":"home-secret"}`).ID },
	"setup/:token":       func(*walk) string { return "unknown" },
	"sign-on/:tenant":    func(*walk) string { return "unknown" },
	"signed-on/:tenant":  func(*walk) string { return "unknown" },
	"invite/:token":      func(*walk) string { return "unknown" },
}

// peopleWith lists who has each permission. It does not use package access, so that a mistake there fails a test.
var peopleWith = map[access.Permission][]string{
	access.SignedIn:   {admin, secondAdmin, manager, requester, viewer, client},
	access.Decide:     {admin, secondAdmin, manager, requester},
	access.OwnAgents:  {admin, secondAdmin, manager, requester},
	access.ReadAudit:  {admin, secondAdmin, manager, viewer},
	access.Administer: {admin, secondAdmin},
	access.Operate:    {admin},
}

// A walk visits every route of a tenant that has one of everything.
type walk struct {
	*site
	// owner is its operator.
	owner  *visitor
	ids    map[string]string
	routes []filledRoute
}

// A filledRoute is a route that needs a session, with its parameters filled.
type filledRoute struct {
	handlers.Route
	url string
}

// parameter matches a parameter of a route's path, with the part before it.
var parameter = regexp.MustCompile(`([^/]*)/[:*][^/]*`)

// newWalk sets up the tenant, and fills in the parameters of every route that needs a session.
func newWalk(t *testing.T) *walk {
	w := &walk{site: newSite(t), ids: map[string]string{}}
	w.owner = w.operator()
	w.AddUser(secondAdmin, config.Admin)
	w.Approve(approver, w.Bot.Refund(`{"amount":5,"to":"home-secret"}`).ID, time.Hour)
	w.Edit(func(t *config.Tenant) {
		guardrail := &config.Guardrail{Name: "home-secret", Stage: config.After, Action: config.Mask, Pattern: "x"}
		t.Guardrails = append(t.Guardrails, guardrail)
		// The channel has no URL, so its test message is sent nowhere.
		t.Channels = append(t.Channels, &config.Channel{Name: "home-secret", Type: sender.Webhook})
		app := &config.Client{ClientID: "app", Name: "home-secret", RedirectURIs: []string{"https://app.example.com/"}}
		t.Clients = append(t.Clients, app)
		t.Referrals = append(t.Referrals, &config.Referral{
			Meta: config.Meta{ID: "ref_1"}, AuthorID: t.Users[0].ID, CreatedAt: w.DB.Now(),
			Reasons: []string{"home-secret"}, Shown: []config.Shown{{Title: "home-secret"}},
		})
	})
	for _, r := range handlers.Routes() {
		filled := parameter.ReplaceAllStringFunc(r.Path, func(key string) string {
			if parameters[key] == nil {
				t.Fatalf("%s %s: add %q to parameters", r.Method, r.Path, key)
			}
			if w.ids[key] == "" {
				w.ids[key] = parameters[key](w)
			}
			before, _, _ := strings.Cut(key, "/")
			return before + "/" + w.ids[key]
		})
		if r.Need != handlers.Public {
			w.routes = append(w.routes, filledRoute{r, filled + w.queryOf(r.Path)})
		}
	}
	return w
}

// serverBehindOAuth adds a server that uses OAuth, at the console's own address, and returns its name.
func (w *walk) serverBehindOAuth() string {
	w.Edit(func(t *config.Tenant) {
		t.Servers = append(t.Servers, &config.Server{
			Name:         "crm",
			URL:          config.Secret{Value: w.listener.URL + "/crm"},
			AllowPrivate: true,
			OAuth:        config.ServerOAuth{Connect: config.PerUser},
		})
	})
	return "crm"
}

// passkeyOf gives a person a passkey, and returns its id.
func (w *walk) passkeyOf(email string) string {
	ctx := w.t.Context()
	session := w.sessionOf(email)
	challenge := assert.Must(w.Identity.AddPasskeyChallenge(ctx, session))
	options := assert.Must(virtualwebauthn.ParseAttestationOptions(string(assert.Must(json.Marshal(challenge.Options)))))
	attestation := virtualwebauthn.CreateAttestationResponse(virtualwebauthn.RelyingParty{ID: "localhost", Origin: local},
		virtualwebauthn.NewAuthenticator(), virtualwebauthn.NewCredential(virtualwebauthn.KeyTypeRSA), *options)
	passkey := identity.NewPasskey{ChallengeID: challenge.ID, Attestation: []byte(attestation)}
	if err := w.Identity.AddPasskey(ctx, session, passkey, ""); err != nil {
		w.t.Fatal(err)
	}
	return assert.Must(w.Identity.Account(ctx, session)).Passkeys[0].ID
}

// sessionOf signs a person in, and returns their session.
func (w *walk) sessionOf(email string) identity.Session {
	r := &http.Request{Header: http.Header{}}
	for _, cookie := range w.signedIn(email).jar.Cookies(w.publicURL) {
		r.AddCookie(cookie)
	}
	token := web.NewCookies(w.DB.Keys.Derive("cookie"), w.publicURL).Token(r)
	return assert.Must(w.Identity.Authenticate(w.t.Context(), token))
}

// queryOf returns the query string for a route that takes its subject from there, and not from its path.
func (w *walk) queryOf(path string) string {
	switch path {
	case "/servers/:name/tool":
		return "?name=refund"
	case "/people/groups/edit", "/people/groups/remove":
		return "?name=finance"
	case "/oauth/authorize":
		return "?client_id=app&response_type=code&code_challenge_method=S256&code_challenge=" + strings.Repeat("a", 43)
	case "/requests/batch":
		return "?id=" + w.ids["requests/:id"]
	default:
		return ""
	}
}

// visit requests a route. A post carries fields that would decide the pending request, or rename something.
func (w *walk) visit(v *visitor, s filledRoute) reply {
	var form io.Reader
	if s.Method != http.MethodGet {
		fields := url.Values{"id": {w.ids["requests/:id"]}, "validity": {"once"}, "name": {"changed"}}
		form = strings.NewReader(fields.Encode())
	}
	response := v.open(s.Method, s.url, form)
	defer response.Body.Close()
	r := reply{t: w.t, status: response.StatusCode, header: response.Header}
	if !strings.HasPrefix(r.header.Get("Content-Type"), "text/event-stream") {
		r.body = string(assert.Must(io.ReadAll(response.Body)))
	}
	return r
}

// state returns a text that changes whenever the configuration does, or anything is written to the log.
func (w *walk) state() string {
	return config.Fingerprint(w.Snapshot().Tenant) + strconv.Itoa(len(w.Events(audit.Filter{})))
}

// privateTexts belong to the tenant, and must not be in any reply that refuses a visitor.
var privateTexts = []string{
	"home-secret", ">support-bot", "partner-bot", "large refunds", "payments.invalid", "Controller", approver,
	bystander,
}

// refused visits each route that is picked. It checks that the reply is as wanted and has no private text, and that
// nothing has changed.
func (w *walk) refused(who string, v *visitor, picked func(filledRoute) bool, wanted func(filledRoute, reply) bool) {
	before := w.state()
	for _, s := range w.routes {
		if !picked(s) {
			continue
		}
		r := w.visit(v, s)
		if !wanted(s, r) {
			location := r.header.Get("Location")
			w.t.Errorf("%s %s answers %s with %d %s %.300s", s.Method, s.Path, who, r.status, location, r.text())
		}
		for _, secret := range privateTexts {
			if strings.Contains(r.body, secret) {
				w.t.Errorf("%s %s tells %s of %q", s.Method, s.Path, who, secret)
			}
		}
		if w.state() != before {
			w.t.Fatalf("%s %s by %s changed something: %+v", s.Method, s.Path, who, w.lastEvent())
		}
	}
}

func everyRoute(filledRoute) bool { return true }

func TestEveryRouteStatesWhatItNeeds(t *testing.T) {
	s := newSite(t)
	stated := map[string]bool{}
	probes := []string{"/healthz", "/readyz", "/static/*"}
	for _, r := range handlers.Routes() {
		area, _, _ := strings.Cut(strings.ReplaceAll(r.Path[1:], ".csv", ""), "/")
		allowed, listed := areas[area]
		if !listed {
			allowed = []access.Permission{access.Administer, access.Operate}
		}
		if !slices.Contains(allowed, r.Need) {
			t.Errorf("%s %s needs %q, and areas[%q] allows %q", r.Method, r.Path, r.Need, area, allowed)
		}
		stated[r.Method+" "+r.Path] = true
	}
	for _, r := range s.web.Console.Routes() {
		if key := r.Method + " " + r.Path; !stated[key] && !slices.Contains(probes, r.Path) {
			t.Errorf("%s is mounted outside the route table", key)
		}
	}
}

func TestNoRouteAnswersWithoutASession(t *testing.T) {
	w := newWalk(t)
	w.refused("nobody", w.visitor(), everyRoute, func(_ filledRoute, r reply) bool {
		return r.status == http.StatusSeeOther && strings.HasPrefix(r.header.Get("Location"), "/login")
	})
	bot := w.visitor()
	bot.header.Set("Authorization", "Bearer "+w.Bot.Bearer)
	for _, cookie := range w.owner.jar.Cookies(w.publicURL) {
		tokenAsCookie := &http.Cookie{Name: cookie.Name, Value: w.Bot.Bearer} //nolint:gosec // a client's cookie
		bot.jar.SetCookies(w.publicURL, []*http.Cookie{tokenAsCookie})
	}
	w.refused("an agent", bot, everyRoute, func(_ filledRoute, r reply) bool {
		return r.status == http.StatusUnauthorized
	})
}

func TestEachRoleReachesItsRoutesAndNoOthers(t *testing.T) {
	w := newWalk(t)
	const forbidden = "Your role does not allow this."
	visitors := map[string]*visitor{admin: w.owner}
	for _, who := range peopleWith[access.SignedIn][1:] {
		visitors[who] = w.signedIn(who)
		notTheirs := func(s filledRoute) bool { return !slices.Contains(peopleWith[s.Need], who) }
		w.refused(who, visitors[who], notTheirs, func(_ filledRoute, r reply) bool {
			return r.status == http.StatusForbidden && strings.Contains(r.body, forbidden)
		})
	}
	// The posts come last, since they may take effect.
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		for _, s := range w.routes {
			for _, who := range peopleWith[s.Need] {
				if s.Method != method {
					continue
				}
				before := config.Fingerprint(w.Snapshot().Tenant)
				r := w.visit(visitors[who], s)
				sentToSignIn := strings.HasPrefix(r.header.Get("Location"), "/login")
				switch {
				case r.status >= 500, strings.Contains(r.body, forbidden), sentToSignIn:
					t.Errorf("%s %s answers %s with %d %.300s", s.Method, s.Path, who, r.status, r.text())
				case method == http.MethodGet && who == admin && r.status == http.StatusNotFound:
					t.Errorf("GET %s finds nothing at %s, so nothing is known of other tenants", s.Path, s.url)
				case method == http.MethodGet && before != config.Fingerprint(w.Snapshot().Tenant):
					t.Errorf("GET %s changed the configuration", s.Path)
				}
			}
		}
	}
}

func TestAnotherTenantsIDsLeadNowhere(t *testing.T) {
	w := newWalk(t)
	const them = "ops@example.org"
	other := w.neighbour()
	other.AddUser(them, config.Admin)
	outsider := other.signedIn(them)
	w.refused("another tenant's admin", outsider, everyRoute, func(s filledRoute, r reply) bool {
		if !parameter.MatchString(s.Path) || strings.Contains(s.Path, ":seq") { // each tenant counts its own records
			return r.status < 500
		}
		// The answer must be the one for an id that nobody has.
		absent := s
		replacements := []string{}
		for key, id := range w.ids {
			if strings.Contains(s.Path, key) {
				none := strings.Repeat("a", len(id))
				absent.url = strings.Replace(absent.url, id, none, 1)
				replacements = append(replacements, id, none)
			}
		}
		usual := w.visit(outsider, absent)
		return r.status != http.StatusOK && r.status < 500 && r.status == usual.status &&
			strings.NewReplacer(replacements...).Replace(r.text()) == usual.text()
	})
}
