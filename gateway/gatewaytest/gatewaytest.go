// Package gatewaytest sets up tenants on a real store, for the tests of other packages.
package gatewaytest

import (
	"sync/atomic"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/capture"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// A Tenant is one tenant of an installation under test.
type Tenant struct {
	ID    string
	DB    *store.Store
	Clock *storetest.Clock
	Cache *snapshot.Cache

	t testing.TB
}

// New returns the default tenant, empty, in a new data folder.
func New(t testing.TB) *Tenant {
	t.Helper()
	db, clock := storetest.Open(t)
	return (&Tenant{DB: db, Clock: clock, Cache: snapshot.NewCache(db), t: t}).Neighbour(config.DefaultTenant)
}

// Neighbour adds another tenant to the same installation.
func (tenant *Tenant) Neighbour(name string) *Tenant {
	tenant.t.Helper()
	other := *tenant
	tenant.Write(func(tx *store.Tx) (err error) {
		other.ID, err = tenant.Cache.CreateTenant(tenant.t.Context(), tx, name)
		return err
	})
	return &other
}

// Write runs a transaction that must succeed.
func (tenant *Tenant) Write(do func(*store.Tx) error) {
	tenant.t.Helper()
	if err := tenant.DB.Write(tenant.t.Context(), do); err != nil {
		tenant.t.Fatal(err)
	}
}

// Edit changes the configuration directly: it validates nothing, records nothing and revokes nothing.
func (tenant *Tenant) Edit(change func(*config.Tenant)) {
	tenant.t.Helper()
	tenant.Write(func(tx *store.Tx) error {
		draft, err := tenant.Cache.Draft(tenant.t.Context(), tx, tenant.ID)
		if err != nil {
			return err
		}
		change(draft)
		_, _, err = tenant.Cache.Save(tenant.t.Context(), tx, draft)
		return err
	})
}

// Snapshot returns the current configuration.
func (tenant *Tenant) Snapshot() *snapshot.Snapshot {
	tenant.t.Helper()
	s, err := tenant.Cache.Current(tenant.t.Context(), tenant.ID)
	if err != nil {
		tenant.t.Fatal(err)
	}
	return s
}

// AddUser adds a person who holds every scope.
func (tenant *Tenant) AddUser(email string, role config.Role, groups ...string) *config.User {
	tenant.t.Helper()
	user := &config.User{Email: email, Role: role, Groups: groups, Scopes: []string{"*"}}
	tenant.Edit(func(t *config.Tenant) { t.Users = append(t.Users, user) })
	return user
}

// EnrolEverybody makes every user count as enrolled. Their authenticator apps have no codes that work.
func (tenant *Tenant) EnrolEverybody() {
	tenant.t.Helper()
	for _, user := range tenant.Snapshot().Users {
		app := store.PutAuthenticatorAppParams{TenantID: tenant.ID, UserID: user.ID, SealedSecret: []byte{}}
		tenant.Write(func(tx *store.Tx) error { return tx.PutAuthenticatorApp(tenant.t.Context(), app) })
	}
}

// DeletePassword takes a user's password away.
func (tenant *Tenant) DeletePassword(user *config.User) {
	tenant.t.Helper()
	tenant.Write(func(tx *store.Tx) error { return tx.DeletePassword(tenant.t.Context(), tenant.ID, user.ID) })
}

// AddAgent adds an agent that holds every scope and never waits, and returns its bearer token.
func (tenant *Tenant) AddAgent(name string, user *config.User) string {
	tenant.t.Helper()
	agent := &config.Agent{Meta: config.Meta{ID: store.NewID("agt")}, Name: name, UserID: user.ID, Scopes: []string{"*"}}
	agent.Wait.Repeat = new(config.Duration(0))
	token, bearer := config.NewToken(agent.ID, tenant.DB.Now())
	tenant.Edit(func(t *config.Tenant) {
		t.Agents = append(t.Agents, agent)
		t.Tokens = append(t.Tokens, token)
	})
	return bearer
}

// AddServer adds a server, with whatever catalog it has.
func (tenant *Tenant) AddServer(server *config.Server) {
	tenant.t.Helper()
	tenant.Edit(func(t *config.Tenant) { t.Servers = append(t.Servers, server) })
}

// AddPolicy adds a policy.
func (tenant *Tenant) AddPolicy(p *config.Policy) {
	tenant.t.Helper()
	tenant.Edit(func(t *config.Tenant) { t.Policies = append(t.Policies, p) })
}

// Catalog returns a catalog of tools that take any arguments.
func Catalog(tools ...string) config.Catalog {
	var catalog config.Catalog
	for _, name := range tools {
		definition := `{"name":"` + name + `","inputSchema":{"type":"object"}}`
		catalog.Pinned.Tools = append(catalog.Pinned.Tools, config.Definition{Name: name, JSON: []byte(definition)})
	}
	return catalog
}

// Actor returns a user as somebody who has just signed in with a factor.
func (tenant *Tenant) Actor(user *config.User) access.Actor {
	tenant.t.Helper()
	return access.Actor{TenantID: tenant.ID, User: tenant.Snapshot().User(user.ID), SteppedUpAt: tenant.DB.Now()}
}

// Principal returns who a bearer token stands for.
func (tenant *Tenant) Principal(bearer string) access.Principal {
	tenant.t.Helper()
	tenant.Snapshot() // This brings the cache up to date.
	_, p, err := tenant.Cache.Authenticate(tenant.t.Context(), bearer)
	if err != nil {
		tenant.t.Fatal(err)
	}
	return p
}

// Record appends events to the tenant's log.
func (tenant *Tenant) Record(events ...audit.Event) {
	tenant.t.Helper()
	tenant.Write(func(tx *store.Tx) error {
		for _, e := range events {
			e.TenantID = tenant.ID
			if err := audit.Append(tx, e); err != nil {
				return err
			}
		}
		return nil
	})
}

// Events returns the events that pass a filter, oldest first.
func (tenant *Tenant) Events(filter audit.Filter) []audit.Event {
	tenant.t.Helper()
	var events []audit.Event
	for record, err := range audit.Search(tenant.t.Context(), tenant.DB, tenant.ID, filter, audit.OldestFirst) {
		if err != nil {
			tenant.t.Fatal(err)
		}
		events = append(events, record.Event)
	}
	return events
}

// AddDevice stores a device of a person, with no push address.
func (tenant *Tenant) AddDevice(owner access.Actor, id string) {
	row := store.InsertDeviceParams{TenantID: owner.TenantID, ID: id, UserID: owner.User.ID, CookieHash: id}
	tenant.Write(func(tx *store.Tx) error { return tx.InsertDevice(tenant.t.Context(), row) })
}

// Capture keeps one part of a call, under a quota of 1 MiB.
func (tenant *Tenant) Capture(call capture.Call, part capture.Part, value string) {
	keeper := capture.NewKeeper(tenant.DB, config.Limits{PendingBytes: 1 << 20})
	tenant.Write(func(tx *store.Tx) error { return keeper.Keep(tenant.t.Context(), tx, call, part, []byte(value)) })
}

// BreakLog makes every append to the log fail, until mend is called.
func (tenant *Tenant) BreakLog() (mend func()) { return storetest.BreakLog(tenant.t, tenant.DB.Dir) }

// CountRoundTrips counts the round trips to PostgreSQL of the tenants that a test makes from now on.
func CountRoundTrips(t testing.TB) *atomic.Int64 { return storetest.CountRoundTrips(t) }
