package admin_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/admin/manifest"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests check what pruning removes, disables and spares.

const (
	// staff is a file without leaver's entry, which can be appended to it.
	staff = `
sign_on: {issuer: "https://login.example.com", client_id: gate, roles: {employee: Staff}}
users:
  - {email: ops@example.com, role: admin}
  - {email: support@example.com, role: employee}
`
	leaver      = "leaver@example.com"
	leaverEntry = "  - {email: leaver@example.com, role: manager}\n"
)

var pruning = flags{prune: true}

// pruneToStaff applies the file staff with pruning, and returns its changes, what it spared and its warnings.
func (f *fixture) pruneToStaff() (changes, spared, warnings string) {
	f.t.Helper()
	result, err := f.try(staff, pruning)
	assert.NoError(f.t, err)
	explain := func(problems []config.Problem) []string { return []string{admin.Problems(problems).Error()} }
	report := admin.NewReport(&admin.Proposal{}, result, explain, f.DB.Now())
	var changeLines, sparedLines []string
	for _, c := range report.Changes {
		changeLines = append(changeLines, string(c.Action)+" "+c.Kind+" "+c.Name)
	}
	for _, s := range report.Spared {
		sparedLines = append(sparedLines, s.Name+": "+s.Reason)
	}
	return strings.Join(changeLines, "; "), strings.Join(sparedLines, "; "), strings.Join(report.Warnings, "\n")
}

// inConsole makes a change as an admin who is signed in.
func (f *fixture) inConsole(edit func(*admin.Draft)) {
	f.t.Helper()
	assert.NoError(f.t, f.change(f.as("ops@example.com"), edit))
}

func (f *fixture) invite(email string) {
	f.t.Helper()
	f.inConsole(func(d *admin.Draft) { d.Users = append(d.Users, &config.User{Email: email, Role: config.Manager}) })
}

// addOwnAgent has a person add an agent, and returns its token.
func (f *fixture) addOwnAgent(name, email string) string {
	f.t.Helper()
	owner := f.as(email)
	_, err := f.Apply(f.t.Context(), owner, &admin.Proposal{Own: true, Edit: func(d *admin.Draft) {
		d.Agents = append(d.Agents, config.NewAgent(name, owner.User.ID))
	}})
	assert.NoError(f.t, err)
	return assert.Must(f.CreateToken(f.t.Context(), f.actor, name))
}

func (f *fixture) addPolicy(name string, approvers ...config.Approver) {
	f.t.Helper()
	f.inConsole(func(d *admin.Draft) {
		d.Policies = append(d.Policies, &config.Policy{Name: name, Confirmation: config.Confirm, Approvers: approvers})
	})
}

func (f *fixture) signOn(email string) error {
	claims := identity.Claims{Subject: email, Address: identity.Address{Email: email}, Values: []string{"Staff"}}
	tenant := f.Snapshot()
	return f.DB.Write(f.t.Context(), func(tx *store.Tx) error {
		_, err := f.ProvisionUser(f.t.Context(), tx, tenant, claims)
		return err
	})
}

func (f *fixture) works(token string) bool {
	f.Snapshot()
	_, _, err := f.Cache.Authenticate(f.t.Context(), token)
	return err == nil
}

// forgetOrigins leaves people, agents, policies and sign-on as a release that stored no origins did.
func (f *fixture) forgetOrigins() {
	unknown := config.Origin{Source: config.FromUnknown}
	f.Edit(func(t *config.Tenant) {
		t.Settings.Origin = unknown
		t.SignOn.Origin = unknown
		for _, user := range t.Users {
			user.Origin = unknown
		}
		for _, agent := range t.Agents {
			agent.Origin = unknown
		}
		for _, p := range t.Policies {
			p.Origin = unknown
		}
	})
}

func TestPruningSparesWhatNoFileCreated(t *testing.T) {
	f := newFixture(t)
	f.apply(staff+leaverEntry, flags{})
	assert.NoError(t, f.signOn("new@example.com"))
	f.invite("invited@example.com")
	f.addPolicy("careful")
	f.inConsole(func(d *admin.Draft) {
		d.Settings.ListedClientsOnly = true
		admin.Find(d.Users, leaver).Name = "Edited in the console"
	})
	token := f.addOwnAgent("mine", "new@example.com")

	changes, spared, warnings := f.pruneToStaff()
	assert.Equal(t, changes, "deleted user "+leaver)
	assert.Equal(t, spared,
		"default: console; invited@example.com: console; new@example.com: sign_on; mine: own_agent; careful: console")
	assert.Equal(t, strings.Contains(warnings, "user disable"), false)
	assert.Equal(t, f.works(token), true)
}

func TestOnlyAPruningFileTakesOverAndNeverOwnAgentsOrSignOnAccounts(t *testing.T) {
	f := newFixture(t)
	f.apply(staff, flags{})
	assert.NoError(t, f.signOn("new@example.com"))
	f.addPolicy("careful")
	token := f.addOwnAgent("mine", "new@example.com")
	exported := f.export()
	records, version := len(f.Events(audit.Filter{})), f.policy("careful").Version

	assert.Equal(t, f.apply(exported, flags{}), "")
	changes, _, warnings := f.pruneToStaff()
	assert.Equal(t, changes, "")
	assert.Contains(t, warnings, `policy "careful": a file listed this policy`,
		`user "new@example.com": a file listed them`, "user disable")

	assert.Equal(t, f.apply(exported, pruning), "")
	assert.Equal(t, len(f.Events(audit.Filter{})), records, "the length of the log")
	assert.Equal(t, f.policy("careful").Version, version)
	changes, spared, _ := f.pruneToStaff()
	assert.Equal(t, changes, "deleted policy careful")
	assert.Equal(t, spared, "new@example.com: sign_on; mine: own_agent")
	assert.Equal(t, f.works(token), true)
}

func TestApplyingAnExportPutsNoInvitedPersonAtRisk(t *testing.T) {
	f := newFixture(t)
	f.apply(staff, pruning)
	f.invite("invited@example.com")
	token := f.addOwnAgent("mine", "invited@example.com")
	f.apply(f.export(), flags{})

	changes, spared, warnings := f.pruneToStaff()
	assert.Equal(t, changes, "")
	assert.Equal(t, spared, "invited@example.com: console; mine: own_agent")
	assert.Contains(t, warnings, `user "invited@example.com": a file listed them`, "user disable")
	assert.Equal(t, f.works(token), true)
}

func TestAPrunedLeaverLosesAccessWhateverStays(t *testing.T) {
	for name, prepare := range map[string]func(*fixture){
		"with an own agent":       func(f *fixture) { f.addOwnAgent("theirs", leaver) },
		"named by a policy":       func(f *fixture) { f.addPolicy("careful", leaver) },
		"linked to their sign-on": func(f *fixture) { assert.NoError(f.t, f.signOn(leaver)) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.apply(staff+leaverEntry, flags{})
			prepare(f)
			var token string
			if agents := f.Snapshot().Agents; len(agents) > 0 {
				token = assert.Must(f.CreateToken(t.Context(), f.actor, agents[0].Name))
			}
			_, spared, _ := f.pruneToStaff()
			assert.Contains(t, spared, leaver+": leaver")
			assert.Equal(t, f.Snapshot().UserByEmail(leaver).Disabled, true)
			assert.Equal(t, f.works(token), false)
			assert.Equal(t, fault.CodeOf(f.signOn(leaver)), fault.Forbidden)
			assert.Equal(t, f.apply(staff, pruning), "", "the changes of a second run")
		})
	}
}

func TestALeaverIsRemovedOnceNothingNeedsThem(t *testing.T) {
	f := newFixture(t)
	f.apply(staff+leaverEntry, flags{})
	f.addPolicy("careful", leaver)
	assert.Equal(t, f.apply(staff, pruning), "updated user "+leaver)
	f.inConsole(func(d *admin.Draft) { d.Policies = nil })
	assert.Equal(t, f.apply(staff, pruning), "deleted user "+leaver)
}

func TestAPrunedGroupThatASparedPolicyNamesLosesItsScopes(t *testing.T) {
	f := newFixture(t)
	f.apply(staff+"  - {email: a@example.com, role: manager, groups: [legal]}\n"+
		`groups: [{name: finance, scopes: ["*"]}]`, flags{})
	f.addPolicy("careful", "group:finance", "group:legal")
	changes, spared, _ := f.pruneToStaff()
	assert.Equal(t, changes, "updated group finance; created group legal; deleted user a@example.com")
	assert.Equal(t, spared, "careful: console; finance: needed; legal: needed")
	assert.Equal(t, len(config.Find(f.Snapshot().Groups, "finance").Scopes), 0)
	assert.Equal(t, f.apply(staff, pruning), "")
}

func TestAServerThatASparedPolicyNamesIsNotPrunedSilently(t *testing.T) {
	f := newFixture(t)
	f.apply(staff+"servers: [{name: payments, url: PAYMENTS_URL}]", flags{})
	f.inConsole(func(d *admin.Draft) {
		d.Policies = append(d.Policies, &config.Policy{Name: "careful", Server: "payments", Confirmation: config.Confirm})
	})
	assert.Contains(t, f.refuse(staff, pruning),
		`policy "careful": there is no server "payments"`, "made in the console, so pruning spares it")
}

func TestPruningResetsOnlyTheSectionsThatAFileSet(t *testing.T) {
	f := newFixture(t)
	const ops = "users: [{email: ops@example.com, role: admin}]"
	f.apply(staff+"settings: {listed_clients_only: true}", flags{})
	assert.Contains(t, f.apply(ops, pruning), "updated settings", "deleted sign_on")
	f.inConsole(func(d *admin.Draft) {
		d.Settings.ListedClientsOnly = true
		d.SignOn = &config.SignOn{Issuer: "https://login.example.com", ClientID: "gate"}
	})
	assert.Equal(t, f.apply(ops, pruning), "")
}

func TestTheLogTellsTheOriginOfRowsStoredWithoutOne(t *testing.T) {
	f := newFixture(t)
	f.apply(staff+leaverEntry+"policies: [{name: old, confirmation: confirmation_required}]", flags{})
	f.inConsole(func(d *admin.Draft) { d.Policies[0].Name = "renamed" })
	f.addPolicy("old")
	assert.NoError(t, f.signOn("new@example.com"))
	f.invite("invited@example.com")
	f.invite("listed@example.com")
	f.apply("users: [{email: listed@example.com, role: viewer}]", flags{})
	token := f.addOwnAgent("mine", "support@example.com")
	f.AddUser("unlogged@example.com", config.Employee)
	f.forgetOrigins()

	changes, spared, warnings := f.pruneToStaff()
	assert.Equal(t, changes, "deleted user "+leaver+"; updated user listed@example.com; deleted policy renamed")
	assert.Equal(t, spared, "invited@example.com: console; listed@example.com: leaver; new@example.com: sign_on; "+
		"unlogged@example.com: unknown; mine: own_agent; old: console")
	assert.Contains(t, warnings, `"invited@example.com": no file is known`, `"unlogged@example.com": no file is known`)
	assert.Equal(t, f.works(token), true)

	f.apply(staff+"  - {email: unlogged@example.com, role: employee}", flags{})
	assert.Equal(t, f.apply(staff, pruning), "deleted user unlogged@example.com")
}

func TestAnOriginNeitherConflictsWithAReferralNorGetsLostInOne(t *testing.T) {
	tenant := newTwoAdminTenant(t)
	apply := func(yaml string) error {
		file := assert.Must(manifest.Parse([]byte(yaml), manifest.Source{}))
		_, err := tenant.service.Apply(t.Context(), tenant.Actor(tenant.first), &admin.Proposal{Edit: file.Edit(false)})
		return err
	}
	originOf := func(email string) config.Origin { return tenant.Snapshot().UserByEmail(email).Origin }

	promotion := tenant.ask(func(t *config.Tenant) { config.Find(t.Users, "support@example.com").Role = config.Admin })
	assert.NoError(t, apply("users: [{email: support@example.com, role: employee}]"))
	assert.NoError(t, tenant.agree(promotion))
	assert.Equal(t, originOf("support@example.com"), config.Origin{Source: config.FromConsole, Listed: true})

	referred, ok := errors.AsType[admin.ReferredError](apply(
		"users: [{email: new@example.com, role: viewer}, {email: sales0@example.com, role: employee, groups: sales}]"))
	assert.Equal(t, ok, true, "a new account is referred")
	assert.NoError(t, tenant.agree(referred.Referral))
	assert.Equal(t, originOf("new@example.com"), config.Origin{Source: config.FromFile, Listed: true})
	assert.Equal(t, originOf("sales0@example.com").Listed, true)
}

func TestARehearsalPrunesWhatTheEarlierFileCreated(t *testing.T) {
	t.Parallel()
	tenant := admin.EmptyTenant("default")
	for _, yaml := range []string{staff + leaverEntry, staff} {
		file := assert.Must(manifest.Parse([]byte(yaml), manifest.Source{}))
		tenant = snapshot.Unsaved(assert.Must(admin.Rehearse(tenant, func(d *admin.Draft) []*config.Server {
			file.Edit(true)(d)
			return nil
		})))
	}
	assert.Items(t, "the people", config.Names(tenant.Users), "ops@example.com", "support@example.com")
}
