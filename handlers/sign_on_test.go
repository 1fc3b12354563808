package handlers_test

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests check the settings for single sign-on, and signing on against a fake provider.

const signOnForm, signOnSaved = "/settings/sign-on", "/settings/sign-on?done=saved"

// signOnForm opens the provider's form, and fills in the fields that it requires.
func (v *visitor) signOnForm() filledForm {
	return v.form(v.get(signOnForm)).
		set("issuer", "https://localhost:1/realm/").
		set("client_id", "countersign").
		set("client_secret", "s3cret-value")
}

func TestTheSignOnFormKeepsItsSecretToItsIssuer(t *testing.T) {
	s := newSite(t)
	v := s.signedIn(admin)
	v.signOnForm().
		set("issuer", "http://login.example.com").
		set("roles", "operator: Admins").
		set("groups", "finance").
		set("pause_after", "5m").
		send().
		marks("issuer", "roles", "groups", "pause_after")
	v.signOnForm().set("groups", "Audit: a:b, c\r\n\r\naudit: d").set("allow_private", "true").send().leadsTo(signOnSaved)
	stored := s.Snapshot().SignOn
	assert.Items(t, "the group's values", stored.Groups["audit"], "a:b, c", "d")
	if stored.AllowPrivate {
		t.Error("an admin who is no operator allowed a private address")
	}

	v.form(v.get(signOnForm).lacks("s3cret-value")).set("name", "Example ID").send().leadsTo(signOnSaved)
	assert.Equal(t, s.Snapshot().SignOn.ClientSecret.Value, "s3cret-value", "the secret")
	v.form(v.get(signOnForm)).set("issuer", "https://localhost:1/other").send().marks("client_secret")
	v.form(v.get("/people/groups/remove?name=audit")).send().shows(422, "sign-on fills this group")

	v.form(v.get(signOnForm + "/remove")).send().leadsTo("/settings?done=removed")
	s.visitor().get("/login").lacks("Example ID")
	s.visitor().get("/sign-on").shows(404, "has single sign-on here")
}

func TestTheProviderAndItsMappingsTakeASecondAdmin(t *testing.T) {
	s, first := twoAdmins(t)
	page := s.referred(first.signOnForm().send())
	if s.Snapshot().SignOn != nil {
		t.Fatal("one admin set the provider")
	}
	other := s.signedIn(secondAdmin)
	other.form(other.get(page).shows(200, "the sign-on provider", "localhost:1/realm").lacks("s3cret-value")).
		send().
		leadsTo("/referrals?done=saved")

	first.form(first.get(signOnForm)).set("name", "Example ID").send().leadsTo(signOnSaved)
	for field, value := range map[string]string{
		"roles":       "employee: Staff",
		"groups":      "audit: Staff",
		"claim":       "name",
		"domains":     "example.com",
		"client_id":   "other",
		"pause_after": "90d",
	} {
		s.referred(first.form(first.get(signOnForm)).set(field, value).send())
	}
	s.referred(first.form(first.get(signOnForm + "/remove")).send())

	id := s.As(bystander).User.ID
	s.Edit(func(t *config.Tenant) { t.ProviderAccounts = []*config.ProviderAccount{{UserID: id, Subject: "u1"}} })
	first.get(signOnForm+"/remove").shows(200, "gives access back to "+bystander)
	page = s.referred(first.form(first.get("/people/" + id + "/unlink")).send())
	other.form(other.get(page)).send().leadsTo("/referrals?done=saved")
	assert.Items(t, "the linked accounts", s.Snapshot().ProviderAccounts)
}

type claims = map[string]any

var providerKey = sync.OnceValue(func() *rsa.PrivateKey { return assert.Must(rsa.GenerateKey(rand.Reader, 2048)) })

// A scriptedProvider is a fake OpenID provider with which a test can send any ID token, even an invalid one. It
// answers with the authorization code itself as the ID token.
type scriptedProvider struct {
	*site
	issuer   string
	requests atomic.Int64
	// subject is whom its user information is about.
	subject atomic.Value
}

func newScriptedProvider(t *testing.T, settings config.SignOn) *scriptedProvider {
	p := &scriptedProvider{site: newSite(t)}
	p.subject.Store("u1")
	mux := http.NewServeMux()
	keys := &oidctest.Server{
		PublicKeys: []oidctest.PublicKey{{PublicKey: providerKey().Public(), KeyID: "k", Algorithm: oidc.RS256}},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.requests.Add(1)
		w.Header().Set("Content-Type", "application/json")
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	p.issuer = server.URL + "/" // as some providers spell theirs
	answer := func(path string, body func(*http.Request) claims) {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) { _ = json.NewEncoder(w).Encode(body(r)) })
	}
	mux.Handle("/keys", keys)
	answer("/.well-known/openid-configuration", func(*http.Request) claims {
		return claims{
			"issuer":                 p.issuer,
			"authorization_endpoint": p.issuer,
			"token_endpoint":         p.issuer + "token",
			"jwks_uri":               p.issuer + "keys",
			"userinfo_endpoint":      p.issuer + "me",
		}
	})
	answer("/token", func(r *http.Request) claims { return claims{"access_token": "a", "id_token": r.FormValue("code")} })
	answer("/me", func(*http.Request) claims { return claims{"sub": p.subject.Load()} })
	settings.Issuer, settings.ClientID = server.URL, "countersign"
	p.Edit(func(t *config.Tenant) { t.SignOn = &settings })
	return p
}

// signOn signs on in a new browser, with an ID token that is valid except for the changed claims. A nil value removes
// a claim.
func (p *scriptedProvider) signOn(key *rsa.PrivateKey, changed claims) reply {
	return p.signOnIn(p.visitor(), key, changed)
}

// signOnIn is signOn in a given browser.
func (p *scriptedProvider) signOnIn(v *visitor, key *rsa.PrivateKey, changed claims) reply {
	asked := assert.Must(url.Parse(v.get("/sign-on").header.Get("Location"))).Query()
	said := claims{
		"iss":            p.issuer,
		"aud":            "countersign",
		"sub":            "u1",
		"nonce":          asked.Get("nonce"),
		"exp":            p.DB.Now().Add(time.Minute).Unix(),
		"email":          "kim@example.com",
		"email_verified": true,
		"groups":         []string{"Staff"},
	}
	maps.Copy(said, changed)
	maps.DeleteFunc(said, func(_ string, value any) bool { return value == nil })
	token := oidctest.SignIDToken(key, "k", oidc.RS256, string(assert.Must(json.Marshal(said))))
	return v.get("/signed-on?" + url.Values{"state": {asked.Get("state")}, "code": {token}}.Encode())
}

var staff = map[string][]string{"employee": {"Staff"}}

func TestAnIDTokenMustBeValid(t *testing.T) {
	p := newScriptedProvider(t, config.SignOn{AllowPrivate: true, Roles: staff})
	for why, changes := range map[string][]claims{
		"is not valid": {
			{"aud": "other"},
			{"iss": "https://login.example.com"},
			{"exp": p.DB.Now().Add(-time.Second).Unix()},
		},
		"not made for this sign-in": {
			{"nonce": "other"},
			{"nonce": nil},
			{"sub": nil},
			{"aud": []string{"countersign", "other"}, "azp": "other"},
		},
		"about somebody else": {{"sub": "u2", "groups": nil}},
		"address that it has verified": {
			{"email_verified": false, "xms_edov": true},
			{"email": "\u212Aim@example.com"},
			{"email": "Kim <kim@example.com>"},
		},
		"too many groups": {
			{"groups": nil, "_claim_names": claims{"groups": "a"}, "_claim_sources": claims{"a": claims{}}},
			{"groups": 7},
		},
	} {
		for _, changed := range changes {
			if page := p.signOn(providerKey(), changed).text(); !strings.Contains(page, why) {
				t.Errorf("%v: want %q, got %s", changed, why, page)
			}
		}
	}
	p.signOn(assert.Must(rsa.GenerateKey(rand.Reader, 2048)), nil).shows(503, "is not valid")
	if p.Snapshot().UserByEmail("kim@example.com") != nil {
		t.Fatal("a refused sign-on made an account")
	}
	p.signOn(providerKey(), claims{"email_verified": nil, "xms_edov": true, "groups": "Staff", "name": "Kim\u202E"}).
		shows(303)
	if user := p.Snapshot().UserByEmail("kim@example.com"); user.Role != config.Employee || user.Name != "" {
		t.Errorf("got %+v", user)
	}
}

func TestAClaimIsFoundByItsNameOrItsPath(t *testing.T) {
	p := newScriptedProvider(t, config.SignOn{AllowPrivate: true, Roles: staff})
	for name, said := range map[string]claims{
		"realm_access.roles":         {"realm_access": claims{"roles": []string{"Staff"}}},
		"https://example.com/groups": {"https://example.com/groups": []string{"Staff"}},
	} {
		p.Edit(func(t *config.Tenant) { t.SignOn.Claim = name })
		p.signOn(providerKey(), nil).shows(403)
		p.signOn(providerKey(), said).shows(303)
	}
}

func TestAProviderAtAPrivateAddressIsNotAsked(t *testing.T) {
	p := newScriptedProvider(t, config.SignOn{})
	p.visitor().get("/sign-on").shows(503, "only an operator can allow")
	assert.Equal(t, p.requests.Load(), 0, "requests to the provider")
}

func TestAnotherIssuersSubjectIsAnotherPerson(t *testing.T) {
	p := newScriptedProvider(t, config.SignOn{AllowPrivate: true})
	id := p.As(manager).User.ID
	p.Edit(func(t *config.Tenant) {
		t.ProviderAccounts = []*config.ProviderAccount{{UserID: id, Issuer: "https://earlier.example.com", Subject: "u1"}}
	})
	p.signOn(providerKey(), nil).shows(403, "no account here")
	p.signOn(providerKey(), claims{"sub": "u2", "email": manager}).shows(303)
	accounts := p.Snapshot().ProviderAccounts
	relinked := func(a *config.ProviderAccount) bool { return a.UserID == id && a.Subject == "u2" }
	if !slices.ContainsFunc(accounts, relinked) {
		t.Errorf("got %+v", accounts)
	}
}

func TestAProvidersSessionsEndWithTheTrustInIt(t *testing.T) {
	for name, withdraw := range map[string]func(*visitor, string){
		"unlinked": func(v *visitor, id string) { v.form(v.get("/people/" + id + "/unlink")).send().shows(303) },
		"removed":  func(v *visitor, _ string) { v.form(v.get(signOnForm + "/remove")).send().shows(303) },
		"replaced": func(v *visitor, _ string) { v.signOnForm().send().shows(303) },
	} {
		t.Run(name, func(t *testing.T) {
			p := newScriptedProvider(t, config.SignOn{AllowPrivate: true, Roles: staff})
			operator, byFactor, byProvider := p.signedIn(admin), p.signedIn(manager), p.visitor()
			p.Edit(func(t *config.Tenant) { config.Find(t.Users, admin).Operator = true })
			p.signOnIn(byProvider, providerKey(), claims{"email": manager}).shows(303)
			byProvider.get("/account").shows(200)
			withdraw(operator, p.As(manager).User.ID)
			byProvider.get("/account").shows(303)
			byFactor.get("/account").shows(200)
		})
	}
}

func TestAFirstSignOnMakesNoAdminOfAnAccountThatOneAdminCouldHaveEnrolled(t *testing.T) {
	p := newScriptedProvider(t, config.SignOn{AllowPrivate: true, Roles: map[string][]string{"admin": {"Staff"}}})
	p.signedIn(manager)
	p.Edit(func(t *config.Tenant) { t.Settings.SecondAdmin = true })
	p.signOn(providerKey(), claims{"email": manager}).shows(403, "ask two admins")
	assert.Equal(t, p.Snapshot().UserByEmail(manager).Role, config.Manager, "the role")
	p.signOn(providerKey(), nil).shows(303)
	assert.Equal(t, p.Snapshot().UserByEmail("kim@example.com").Role, config.Admin, "a newcomer's role")
}

func TestAClientsPopUpKeepsItsOpenerThroughSignOn(t *testing.T) {
	p := newScriptedProvider(t, config.SignOn{AllowPrivate: true, Roles: staff})
	var policies []string
	for _, step := range []reply{
		p.visitor().get("/sign-on"),
		p.visitor().get("/sign-on?next=" + url.QueryEscape("/oauth/authorize?client_id=app")),
		p.signOn(providerKey(), nil),
	} {
		policies = append(policies, step.header.Get("Cross-Origin-Opener-Policy"))
	}
	assert.Items(t, "the policies", policies, "same-origin", "unsafe-none", "unsafe-none")
}
