package handlers_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	gate "github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests check the operators' pages for tenants.

func TestASingleTenantIsNeverNamed(t *testing.T) {
	s := newSite(t)
	v := s.operator()
	for _, path := range []string{
		"/", "/account", "/agents", "/agents/_new", s.agentPath("support-bot"),
		"/people", "/people/_new", s.personPath(admin), "/people/groups",
	} {
		v.get(path).shows(200).lacks("enant")
	}
	v.get("/settings").shows(200, "Create a tenant").lacks("Tenants")
	s.editUser(admin, func(u *config.User) { u.Operator = false })
	v.get("/settings").lacks("enant")
	v.get("/tenants").shows(403).lacks("enant")
	v.post("/tenants/_new", "tenant", "acme", "email", "ops@example.org").shows(403)
}

func TestATenantIsCreatedRenamedAndDeleted(t *testing.T) {
	s := newSite(t)
	v := s.operator()
	create := func(name, email string) reply {
		return v.form(v.get("/tenants/_new")).set("tenant", name).set("email", email).send()
	}
	const first = "ops@example.org"
	for _, name := range []string{"", "two words", "Default"} {
		create(name, first).shows(422).marks("tenant")
	}
	create("acme", manager).shows(409).marks("email")
	lost := create(" Acme ", first).find(shownLink)
	id := assert.Must(s.Cache.Named(t.Context(), "acme")).ID
	path := "/tenants/" + id

	v.get(path).shows(200, "has enrolled yet", "Tenants")
	them := s.enrolled(v.form(v.get(path + "/link")).send().find(shownLink))
	s.visitor().get(lost).shows(404)
	v.form(v.get(path + "/link")).send().shows(404) // from now on, its accounts are its own
	them.get("/people").shows(200, first).lacks(manager, "enant")
	them.get(s.personPath(manager)).shows(404)
	them.post(s.agentPath("support-bot") + "/disable").shows(404)
	them.get("/tenants").shows(403)
	bearer := them.form(them.get("/agents/_new")).set("name", "bot").send().find(shownToken)

	slow := v.form(v.get(path))
	v.form(v.get(path)).set("tenant", "a b").send().shows(422).marks("tenant")
	v.form(v.get(path)).set("tenant", "Apex").send().leadsTo("/tenants")
	slow.set("tenant", "other").send().shows(409, "renamed it to apex")
	assert.Equal(t, s.Principal(bearer).TenantName, "apex", "the name that calls see")
	v.post("/tenants/"+s.ID, "was", "default", "tenant", "mine").shows(422)
	v.post("/tenants/"+s.ID+"/delete", "tenant", "default").shows(422, "cannot be renamed or deleted")

	s.Clock.Advance(6 * time.Minute)
	page := v.form(v.get(path+"/delete")).set("tenant", "apex").send().shows(403, "Nothing is saved yet")
	page = v.form(page).set("tenant", "acme").set("totp", v.code()).send().shows(422).marks("tenant")
	v.form(page).set("tenant", "apex").send().leadsTo("/tenants")
	them.isSignedOut()
	s.refuses(bearer)
	v.get(path).shows(404)
	v.get("/tenants").shows(200, "audit export --tenant apex")
	create("apex", first).shows(422, "its log keeps the name")
	create("again", first).shows(200)
	noChange := &gate.Proposal{Edit: func(*gate.Draft) {}}
	if _, err := s.Admin.Apply(t.Context(), access.Command(id, "root"), noChange); err == nil {
		t.Fatal("a deleted tenant took a change")
	}

	head := assert.Must(audit.Verify(t.Context(), s.DB, assert.Must(s.Cache.Named(t.Context(), "apex")).ID, audit.Head{}))
	last := assert.Must(audit.Get(t.Context(), s.DB, id, head.Seq))
	if last.Event.Event != "tenant.deleted" || !strings.Contains(string(last.Before), "apex") {
		t.Fatalf("its log ends in %+v", last.Event)
	}
}

func TestDeletingATenantEndsItsRequestsAndErasesTheirArguments(t *testing.T) {
	s := newSite(t)
	v, other := s.operator(), s.neighbour()
	other.AddUser("ops@example.org", config.Admin)
	other.AddServer(&config.Server{Name: "files", Catalog: gatewaytest.Catalog("write_file")})
	other.NewAgent("bot", "ops@example.org").Call("files", "write_file", `{}`)
	v.post("/tenants/"+other.ID+"/delete", "tenant", "neighbour").leadsTo("/tenants")
	assert.Equal(t, len(other.Events(audit.Filter{Event: audit.Revoked})), 1, "revoked requests")
	withPayloads := assert.Must(s.DB.Read.ListTenantsWithDuePayloads(t.Context(), math.MaxInt64))
	assert.Equal(t, len(withPayloads), 0, "stored arguments")
}

func TestRepeatingAPlainPostLeavesATenantsLinkAlive(t *testing.T) {
	s := newSite(t)
	v := s.operator()
	create := v.form(v.get("/tenants/_new")).set("tenant", "acme").set("email", "ops@example.org").set("form_nonce")
	link := create.send().find(shownLink)
	create.send().shows(422).marks("tenant").lacks(link)
	s.visitor().get(link).shows(200)

	again := v.form(v.get("/tenants/" + assert.Must(s.Cache.Named(t.Context(), "acme")).ID + "/link")).set("form_nonce")
	link = again.send().find(shownLink)
	reloaded := again.send().shows(409, "none can be shown twice").lacks(link)
	s.visitor().get(link).shows(200)
	v.form(reloaded).send().find(shownLink)
	s.visitor().get(link).shows(404)
}
