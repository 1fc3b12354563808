package handlers_test

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/oauth"
	"github.com/countersign-mcp/countersign/handlers/api"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests visit every route in the API's route table with every scope, tenant and kind of token.

// plantedValue is in the arguments of every call of an apiWalk, in a grant's bounds and in an agent's reason.
const plantedValue = "planted-7c41"

// apiParameters has a function for each parameter of a path, which returns the id of something that exists and that
// the route can act on. The key is the path up to the parameter.
var apiParameters = map[string]func(*apiWalk) string{
	"requests/{id}": func(w *apiWalk) string {
		request := w.Bot.Call("payments", "quote", `{"to":"`+plantedValue+`"}`)
		w.Approve(approver, request.ID, 0)
		return request.ID
	},
	"grants/{id}": func(w *apiWalk) string {
		return assert.Must(w.Query.Grants(w.t.Context(), w.As(admin)))[0].ID
	},
	"audit/{seq}": func(w *apiWalk) string {
		return strconv.FormatInt(w.Events(audit.Filter{Event: audit.Approved})[0].Seq, 10)
	},
	"people/{id}": func(w *apiWalk) string { return w.As(bystander).User.ID },
	"agents/{id}": func(w *apiWalk) string { return w.Principal(w.PartnerBot.Bearer).Agent.ID },
	"tokens/{id}": func(w *apiWalk) string { return w.Principal(w.PartnerBot.Bearer).TokenID },
	"api-tokens/{id}": func(w *apiWalk) string {
		w.apiToken("home-secret", admin)
		return config.Find(w.Snapshot().APITokens, "home-secret").ID
	},
}

// apiBodies has a body that would take effect for each route that needs one.
var apiBodies = map[string]string{
	"/pause": `{"reason":"a drill"}`,
	"/apply": "policies: [{name: drill, server: files, confirmation: not_allowed_for_ai}]",
}

// scopeOfAPIRoute repeats the route table on purpose, so that a mistake there fails a test.
func scopeOfAPIRoute(r api.Route) config.APIScope {
	switch {
	case r.Path == api.Prefix+"/export" || r.Path == api.Prefix+"/apply":
		return config.ConfigureScope
	case r.Method == http.MethodGet:
		return config.ReadScope
	default:
		return config.StopScope
	}
}

// An apiWalk visits every route of the API in a tenant that has one of everything.
type apiWalk struct {
	*site
	routes []filledAPIRoute
}

// A filledAPIRoute has its parameter filled. The id is empty if it has none.
type filledAPIRoute struct {
	api.Route
	url, id string
}

var apiParameter = regexp.MustCompile(`([^/]*)/\{\w+\}`)

func newAPIWalk(t *testing.T) *apiWalk {
	w := &apiWalk{site: newSite(t)}
	w.AddUser(secondAdmin, config.Admin)
	arguments := `{"amount":5,"to":"` + plantedValue + `"}`
	choice := approval.Choice{Requests: []string{w.Bot.Refund(arguments).ID}, Validity: config.Validity(time.Hour)}
	choice.Like = true
	assert.NoError(t, w.Approvals.Approve(t.Context(), w.As(approver), choice, identity.Proof{}))
	w.Bot.Refund(arguments)
	w.Bot.Call("payments", "payout", arguments)
	w.Deny(admin, w.Bot.Call("files", "write_file", `{"`+plantedValue+`":1}`).ID, "no")
	assert.NoError(t, w.Insights.CatchUp(t.Context()))

	ids := map[string]string{}
	for _, r := range api.Routes() {
		filled := filledAPIRoute{Route: r}
		filled.url = apiParameter.ReplaceAllStringFunc(r.Path, func(key string) string {
			if apiParameters[key] == nil {
				t.Fatalf("%s %s: add %q to apiParameters", r.Method, r.Path, key)
			}
			if ids[key] == "" {
				ids[key] = apiParameters[key](w)
			}
			filled.id = ids[key]
			before, _, _ := strings.Cut(key, "/")
			return before + "/" + filled.id
		})
		w.routes = append(w.routes, filled)
	}
	return w
}

// visit requests a route, and checks that the answer has no argument's value and no credential.
func (w *apiWalk) visit(c *script, r filledAPIRoute) reply {
	got := c.send(r.Method, r.url, apiBodies[strings.TrimPrefix(r.Path, api.Prefix)])
	secrets := []string{plantedValue, w.Bot.Bearer, config.HashToken(w.Bot.Bearer), config.APITokenPrefix}
	for _, token := range w.Snapshot().APITokens {
		secrets = append(secrets, token.Hash)
	}
	for _, secret := range secrets {
		if strings.Contains(got.body, secret) {
			w.t.Errorf("%s %s has %q in its answer", r.Method, r.Path, secret)
		}
	}
	assert.Equal(w.t, got.header.Get("Set-Cookie")+got.header.Get("Access-Control-Allow-Origin"), "")
	assert.Equal(w.t, got.header.Get("Cache-Control"), "no-store")
	return got
}

// state changes whenever the configuration does, or the log gets a record other than that of a token's use or refusal.
func (w *apiWalk) state() string {
	events := slices.DeleteFunc(w.Events(audit.Filter{}), func(e audit.Event) bool {
		return e.Event == identity.APITokenUsed || e.Event == identity.APITokenRefused
	})
	return config.Fingerprint(w.Snapshot().Tenant) + strconv.Itoa(len(events))
}

// tellsNothing fails if a reply has a text that belongs to the walk's tenant.
func (w *apiWalk) tellsNothing(who string, r filledAPIRoute, got reply) {
	for _, private := range append([]string{"support-bot", "payments", admin}, privateTexts...) {
		if strings.Contains(got.body, private) {
			w.t.Errorf("%s %s tells %s of %q", r.Method, r.Path, who, private)
		}
	}
}

// refuses checks that each picked route answers a script with an error, tells it nothing, and changes nothing.
func (w *apiWalk) refuses(who string, c *script, status int, picked func(filledAPIRoute) bool) {
	before := w.state()
	for _, r := range w.routes {
		if !picked(r) {
			continue
		}
		got := w.visit(c, r)
		if got.status != status {
			w.t.Fatalf("%s %s answers %s with %d %.300s", r.Method, r.Path, who, got.status, got.body)
		}
		got.isProblem(status)
		assert.Equal(w.t, got.header.Get("WWW-Authenticate") != "", status == http.StatusUnauthorized, who)
		w.tellsNothing(who, r, got)
	}
	assert.Equal(w.t, w.state(), before, "the state after "+who)
}

// oauthToken returns an access token that an admin has given to an OAuth client.
func (w *apiWalk) oauthToken(v *visitor) string {
	w.Edit(func(t *config.Tenant) {
		t.Clients = []*config.Client{{ClientID: "app", RedirectURIs: []string{"https://app.example.com/cb"}}}
	})
	verifier := strings.Repeat("v", 43)
	challenge := sha256.Sum256([]byte(verifier))
	consented := v.form(v.get("/oauth/authorize?" + url.Values{
		"client_id": {"app"}, "response_type": {"code"}, "code_challenge_method": {"S256"},
		"code_challenge": {base64.RawURLEncoding.EncodeToString(challenge[:])},
	}.Encode())).send()
	code := assert.Must(url.Parse(consented.header.Get("Location"))).Query().Get("code")
	redeem := httptest.NewRequest(http.MethodPost, "/oauth/token", strings.NewReader(url.Values{
		"grant_type": {"authorization_code"}, "client_id": {"app"}, "code": {code}, "code_verifier": {verifier},
	}.Encode()))
	redeem.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	granted := httptest.NewRecorder()
	oauth.New(w.DB, w.Cache, w.Admin, w.publicURL, slog.New(slog.DiscardHandler)).Endpoints().ServeHTTP(granted, redeem)
	return reply{w.t, granted.Code, granted.Header(), granted.Body.String()}.find(`"access_token":"([^"]+)"`)
}

func TestEveryAPIRouteIsDescribedWithItsScope(t *testing.T) {
	served := newSite(t).scriptWith("").get("/openapi.json")
	document := bodyOf[struct {
		Paths map[string]map[string]struct {
			Security  []map[string][]config.APIScope `json:"security"`
			Responses map[string]any                 `json:"responses"`
		} `json:"paths"`
	}](served, http.StatusOK)
	described := 0
	for _, operations := range document.Paths {
		described += len(operations)
	}
	assert.Equal(t, described, len(api.Routes()), "the operations in the document")
	for _, r := range api.Routes() {
		assert.Equal(t, r.Scope, scopeOfAPIRoute(r), r.Path)
		operation := document.Paths[strings.TrimPrefix(r.Path, api.Prefix)][strings.ToLower(r.Method)]
		assert.Items(t, r.Path, operation.Security[0]["apiToken"], r.Scope)
		assert.Equal(t, operation.Responses["default"] != nil, true, "whether "+r.Path+" describes its errors")
		if regexp.MustCompile(`approve|arguments|link|unpause|enable|agree`).MatchString(r.Path) {
			t.Errorf("%s is for people alone", r.Path)
		}
	}
	assert.Contains(t, served.body, `"url":"http://localhost:8080/api/v1"`)
}

func TestNoAPIRouteAnswersWithoutAWorkingAPIToken(t *testing.T) {
	w := newAPIWalk(t)
	owner := w.signedIn(admin)
	scripts := map[string]*script{
		"no token":           w.scriptWith(""),
		"a made-up token":    w.scriptWith(config.NewAPIBearer()),
		"an agent's token":   w.scriptWith(w.Bot.Bearer),
		"an admin's agent":   w.scriptWith(w.AddAgent("helper", w.As(admin).User)),
		"an OAuth token":     w.scriptWith(w.oauthToken(owner)),
		"a session's cookie": w.scriptWith(""),
		"a token as cookie":  w.scriptWith(""),
		"two tokens":         w.script("twice"),
		"a revoked token":    w.script("revoked"),
	}
	for _, cookie := range owner.jar.Cookies(w.publicURL) {
		scripts["a session's cookie"].header.Add("Cookie", cookie.String())
		scripts["the cookie "+cookie.Name+" as token"] = w.scriptWith(cookie.Value)
		scripts["a token as cookie"].header.Add("Cookie", cookie.Name+"="+w.apiToken(cookie.Name, admin))
	}
	scripts["two tokens"].header.Add("Authorization", "Bearer other")
	assert.NoError(t, w.Admin.RevokeAPIToken(t.Context(), w.As(admin), "revoked"))

	// Each of these admins loses their place, and the first two get it back.
	losses := map[string][]func(*config.User){
		"demoted":  {func(u *config.User) { u.Role = config.Manager }, func(u *config.User) { u.Role = config.Admin }},
		"disabled": {func(u *config.User) { u.Disabled = true }, func(u *config.User) { u.Disabled = false }},
		"removed":  {nil},
	}
	for how, edits := range losses {
		email := w.AddUser(how+"@example.com", config.Admin).Email
		c := w.scriptWith(w.apiToken(how, email))
		bodyOf[api.Pauses](c.get("/pauses"), http.StatusOK)
		for _, edit := range edits {
			w.editPerson(email, edit)
		}
		scripts["the token of a "+how+" admin"] = c
	}
	everyAPIRoute := func(filledAPIRoute) bool { return true }
	for who, c := range scripts {
		w.refuses(who, c, http.StatusUnauthorized, everyAPIRoute)
	}

	old := w.script("old")
	w.Clock.Advance(24 * time.Hour)
	w.refuses("an expired token", old, http.StatusUnauthorized, everyAPIRoute)
	old.get("/pauses").isProblem(http.StatusUnauthorized, "The API token old expired at")
}

func TestEachScopeReachesItsAPIRoutesAndNoOthers(t *testing.T) {
	w := newAPIWalk(t)
	for _, scope := range config.APIScopes {
		others := slices.DeleteFunc(slices.Clone(config.APIScopes), func(s config.APIScope) bool { return s == scope })
		needsIt := func(r filledAPIRoute) bool { return r.Scope == scope }
		w.refuses("a token without "+string(scope), w.script("not-"+string(scope), others...), 403, needsIt)
	}
	scripts := map[config.APIScope]*script{}
	for _, scope := range config.APIScopes {
		scripts[scope] = w.script(string(scope), scope)
	}
	// The reads come before and after the posts, so that they also see what those have written.
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodGet} {
		for _, r := range w.routes {
			if r.Method != method {
				continue
			}
			before := w.state()
			got := w.visit(scripts[r.Scope], r)
			if got.status != http.StatusOK && got.status != http.StatusNoContent {
				t.Errorf("%s %s answers its own scope with %d %.300s", r.Method, r.Path, got.status, got.body)
			}
			assert.Equal(t, w.state() != before, method == http.MethodPost, "whether "+r.Path+" changed something")
			if method == http.MethodPost {
				assert.Equal(t, w.lastEvent().APIToken, string(r.Scope), "the token in the record of "+r.Path)
				assert.Equal(t, w.lastEvent().UserName, "Operations", "the admin in the record of "+r.Path)
			}
			if strings.Contains(got.body, "null") {
				t.Errorf("%s answers with a null: %.300s", r.Path, got.body)
			}
		}
	}
}

func TestAnotherTenantsAPITokenFindsNothing(t *testing.T) {
	w := newAPIWalk(t)
	other := w.neighbour()
	// Not even an operator's token reaches beyond its tenant.
	other.AddUser("root@example.org", config.Admin)
	other.Edit(func(t *config.Tenant) { t.Users[0].Operator = true })
	outsider := other.scriptWith(other.apiToken("outsider", ""))
	before := w.state()
	for _, r := range w.routes {
		got := w.visit(outsider, r)
		w.tellsNothing("another tenant", r, got)
		switch {
		case strings.HasSuffix(r.Path, "/apply"):
			got.isProblem(http.StatusForbidden, "The file is for the tenant")
		case r.id == "" || strings.Contains(r.Path, "{seq}"): // Each tenant counts its own records.
			assert.Equal(t, got.status < http.StatusInternalServerError, true, r.Path)
		default:
			absent := r
			absent.url = strings.Replace(r.url, r.id, strings.Repeat("a", len(r.id)), 1)
			got.isProblem(http.StatusNotFound)
			assert.Equal(t, got.body, w.visit(outsider, absent).body, "the answer for an id that nobody has")
		}
	}
	outsider.post("/people/"+bystander+"/disable", "").isProblem(http.StatusNotFound)
	outsider.get("/requests?cursor="+w.routes[1].id).isProblem(http.StatusUnprocessableEntity, "cursor")
	assert.Equal(t, w.state(), before)
}

// addAPIToken stores a token directly, since a walk's configuration would not pass validation. It returns the id.
func (w *walk) addAPIToken(bearer string) string {
	token := &config.APIToken{
		Name: "home-secret-" + bearer[len(bearer)-8:], UserID: w.As(admin).User.ID, Scopes: config.APIScopes,
		Hash: config.HashToken(bearer), ExpiresAt: w.DB.Now().Add(time.Hour),
	}
	w.Edit(func(t *config.Tenant) { t.APITokens = append(t.APITokens, token) })
	return token.ID
}

func TestAnAPITokenIsNoUseInTheConsole(t *testing.T) {
	w := newWalk(t)
	bearer := config.NewAPIBearer()
	w.addAPIToken(bearer)
	bodyOf[api.Pauses](w.scriptWith(bearer).get("/pauses"), http.StatusOK)
	v := w.visitor()
	v.header.Set("Authorization", "Bearer "+bearer)
	for _, cookie := range w.owner.jar.Cookies(w.publicURL) {
		tokenAsCookie := &http.Cookie{Name: cookie.Name, Value: bearer} //nolint:gosec // a client's cookie
		v.jar.SetCookies(w.publicURL, []*http.Cookie{tokenAsCookie})
	}
	w.refused("an API token", v, everyRoute, func(_ filledRoute, r reply) bool {
		return r.status == http.StatusUnauthorized
	})
}

// The API has no route for these. The actions refuse a token as well, so that a new route cannot open them by mistake.
func TestTheActionsOfPeopleRefuseAnAPIToken(t *testing.T) {
	s := newSite(t)
	s.operator()
	ctx := t.Context()
	actor := assert.Must(s.Identity.AuthenticateAPIToken(ctx, s.apiToken("ci", admin), config.ConfigureScope))
	request := s.Bot.Call("files", "write_file", `{"to":"`+plantedValue+`"}`)
	assert.Must(s.Admin.Pause(ctx, actor, "", "a drill"))
	choice := approval.Choice{Requests: []string{request.ID}}
	errorOf := func(_ any, err error) error { return err }
	for action, err := range map[string]error{
		"approve":          s.Approvals.Approve(ctx, actor, choice, identity.Proof{}),
		"read arguments":   errorOf(s.Approvals.Arguments(ctx, actor, request)),
		"search arguments": errorOf(s.Approvals.Mentions(ctx, actor, request, []string{plantedValue})),
		"read a summary":   errorOf(s.Approvals.Summary(ctx, actor, s.Snapshot(), request, approval.SealedArguments{})),
		"make a link":      errorOf(s.Identity.Invite(ctx, actor, bystander)),
		"make a token":     errorOf(s.Admin.CreateToken(ctx, actor, "support-bot")),
		"make an API one":  errorOf(s.Admin.CreateAPIToken(ctx, actor, apiTokenNamed("second"))),
		"end a pause":      errorOf(s.Admin.Unpause(ctx, actor, "", "")),
	} {
		if !errors.Is(err, access.ErrNeedsPerson) {
			t.Errorf("a token that tries to %s gets %v", action, err)
		}
	}
	assert.Equal(t, actor.User.Operator && !actor.IsOperator(), true, "whether an operator's token is no operator")
}
