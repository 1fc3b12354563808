package handlers_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	configure "github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/handlers/api"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/views"
)

// These tests cover how API tokens are made in the console, and how they end.

func apiTokenNamed(name string) configure.NewAPIToken {
	return configure.NewAPIToken{Name: name, Scopes: config.APIScopes, Life: config.DefaultAPITokenLife}
}

// editPerson changes a person as a command would. If edit is nil, it removes them.
func (s *site) editPerson(email string, edit func(*config.User)) {
	s.t.Helper()
	_, err := s.Admin.Apply(s.t.Context(), access.Command(s.ID, "root"), &configure.Proposal{
		Edit: func(d *configure.Draft) {
			if edit == nil {
				d.Users = slices.DeleteFunc(d.Users, func(u *config.User) bool { return u.Email == email })
			} else {
				edit(config.Find(d.Users, email))
			}
		},
	})
	assert.NoError(s.t, err)
}

const shownAPIToken = `(csk_[a-z0-9]{52})`

func TestAnAdminCreatesAndRevokesAnAPIToken(t *testing.T) {
	s := newSite(t)
	v := s.signedIn(admin)
	v.get("/settings").shows(200, "API tokens")
	v.get(views.APITokensPath).shows(200, "No API token yet")
	blank := v.get(views.APITokensPath + "/_new")
	v.form(blank).set("name", "my ci").set("can").set("expires", "2y").send().marks("name", "can", "expires")
	v.form(blank).set("name", "ci").set("expires", "367d").send().shows(422, "366d").marks("expires")

	s.Clock.Advance(access.StepUpLasts + time.Second)
	filled := v.form(v.get(views.APITokensPath+"/_new")).set("name", "CI").set("can", "stop", "read")
	filled.send().shows(403, "Confirm that it is you").lacks(config.APITokenPrefix)
	bearer := filled.set("totp", v.code()).send().shows(200, local+"/api/v1/openapi.json").find(shownAPIToken)
	v.form(v.get(views.APITokensPath+"/_new")).set("name", "ci").send().shows(422, "is taken").marks("name")

	stored := s.Snapshot().APITokens[0]
	assert.Equal(t, stored.ExpiresAt.Sub(stored.CreatedAt), 90*24*time.Hour)
	assert.Equal(t, stored.Hash, config.HashToken(bearer))
	created := s.Events(audit.Filter{Event: "api_token.created"})[0]
	assert.Contains(t, string(created.After), `"can":["read","stop"]`, admin)
	assert.Equal(t, strings.Contains(string(created.After), stored.Hash), false, "whether the log has the hash")

	c := s.scriptWith(bearer)
	bodyOf[api.Pauses](c.get("/pauses"), http.StatusOK)
	list := v.get(views.APITokensPath).shows(200, "Can read, stop · for Operations", stored.Hint).lacks(bearer)
	v.get(list.find(`href="(/audit\?[^"]+)"`)).shows(200, "api_token ci")
	v.form(v.get(list.find(`href="([^"]+/revoke)"`))).send().leadsTo(views.APITokensPath + "?done=removed")
	c.get("/pauses").isProblem(401, "revoked")
}

func TestAnAdminGetsNoAPITokenOfAnotherAdmin(t *testing.T) {
	s, _ := twoAdmins(t)
	v := s.operator()
	v.form(v.get(views.APITokensPath+"/_new")).set("name", "ci").set("user", secondAdmin).send().shows(200)
	assert.Equal(t, s.Snapshot().APITokens[0].UserID, s.As(admin).User.ID)

	wanted := apiTokenNamed("theirs")
	wanted.Admin = secondAdmin
	_, err := s.Admin.CreateAPIToken(t.Context(), s.As(admin), wanted)
	assert.Contains(t, err.Error(), "only for themselves")
}

func TestAnExpiredAPITokensNameCanBeUsedAgain(t *testing.T) {
	s := newSite(t)
	old := s.script("ci")
	s.Clock.Advance(24 * time.Hour)
	s.signedIn(admin).get(views.APITokensPath).shows(200, "Expired")
	bodyOf[api.Pauses](s.script("ci").get("/pauses"), http.StatusOK)
	old.get("/pauses").isProblem(401, "unknown")
}

func TestAnAPITokenEndsWhenItsAdminsAccountIsRecovered(t *testing.T) {
	s := newSite(t)
	c := s.script("ci")
	s.signedIn(admin)
	c.apply("", "groups: [{name: finance, scopes: [x]}]", "pending")
	s.signedIn(admin) // A second link recovers the account.
	c.get("/pauses").isProblem(401, "revoked")
	assert.Equal(t, len(s.Snapshot().Referrals), 0)
}

func TestAnAPITokenStopsWhileItsAdminsSignOnHasLapsed(t *testing.T) {
	s := newSite(t)
	c := s.script("ci")
	signOn := func(t *config.Tenant) {
		t.SignOn = &config.SignOn{Issuer: "https://id.invalid", ClientID: "x", PauseAfter: config.Duration(time.Hour)}
		t.ProviderAccounts = []*config.ProviderAccount{
			{UserID: config.Find(t.Users, admin).ID, Issuer: t.SignOn.Issuer, Subject: "1", AdmittedAt: s.DB.Now()},
		}
	}
	s.Edit(signOn)
	bodyOf[api.Pauses](c.get("/pauses"), http.StatusOK)
	s.Clock.Advance(time.Hour)
	c.get("/pauses").isProblem(401, "single sign-on")
	s.Edit(signOn)
	bodyOf[api.Pauses](c.get("/pauses"), http.StatusOK)
}
