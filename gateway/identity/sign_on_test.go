package identity_test

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests are about the time of a person's last sign-on, which decides when it lapses.

const (
	day        = 24 * time.Hour
	pauseAfter = time.Duration(config.DefaultPauseAfter)
)

var providerKey = sync.OnceValue(func() *rsa.PrivateKey { return assert.Must(rsa.GenerateKey(rand.Reader, 2048)) })

// A signOnFixture is a tenant with a provider, one employee, and that employee's agent.
type signOnFixture struct {
	*fixture
	issuer string
	user   *config.User
	bearer string
}

// newSignOnFixture starts a provider that answers a code with an ID token whose claims are that code.
func newSignOnFixture(t *testing.T) *signOnFixture {
	f := &signOnFixture{fixture: newFixture(t)}
	key := oidctest.PublicKey{PublicKey: providerKey().Public(), KeyID: "key", Algorithm: oidc.RS256}
	discovery := &oidctest.Server{PublicKeys: []oidctest.PublicKey{key}}
	mux := http.NewServeMux()
	mux.Handle("/", discovery)
	mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		idToken := oidctest.SignIDToken(providerKey(), key.KeyID, key.Algorithm, r.FormValue("code"))
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"unused","token_type":"Bearer","id_token":%q}`, idToken)
	})
	provider := httptest.NewServer(mux)
	t.Cleanup(provider.Close)
	discovery.SetIssuer(provider.URL)

	f.issuer = provider.URL
	f.user = f.AddUser("ada@example.com", config.Employee)
	f.bearer = f.AddAgent("bot", f.user)
	f.Edit(func(tenant *config.Tenant) {
		tenant.SignOn = &config.SignOn{
			Issuer:       f.issuer,
			ClientID:     "gateway",
			AllowPrivate: true,
			Roles:        map[string][]string{string(config.Employee): {"Staff"}},
		}
	})
	return f
}

// signOn takes the employee through the provider, which puts them in one group.
func (f *signOnFixture) signOn(group string) error {
	ctx := f.t.Context()
	sent := assert.Must(url.Parse(assert.Must(f.ids.StartSignOn(ctx, "", "mark", "/")))).Query()
	claims := assert.Must(json.Marshal(map[string]any{
		"iss":            f.issuer,
		"aud":            "gateway",
		"sub":            "ada",
		"exp":            f.DB.Now().Add(time.Hour).Unix(),
		"nonce":          sent.Get("nonce"),
		"email":          f.user.Email,
		"email_verified": true,
		"groups":         []string{group},
	}))
	answer := url.Values{"state": sent["state"], "code": {string(claims)}}
	back := identity.ProviderReturn{BrowserMark: "mark", Query: answer}
	_, err := f.ids.FinishSignOn(ctx, back, admin.New(f.DB, f.Cache, nil).ProvisionUser)
	return err
}

// wantLapseAt checks when the sign-on lapses, as a process that starts on this store sees it.
func (f *signOnFixture) wantLapseAt(db *store.Store, want time.Time) {
	f.t.Helper()
	_, principal, err := snapshot.NewCache(db).Authenticate(f.t.Context(), f.bearer)
	assert.NoError(f.t, err)
	assert.Equal(f.t, principal.Lapse.From.UTC(), want.UTC(), "the start of the lapse")
}

// restore returns the store that restoring a backup over the fixture's data gives.
func (f *signOnFixture) restore(backup string) *store.Store {
	ctx, dir := f.t.Context(), f.t.TempDir()
	assert.Must(store.Restore(ctx, backup, storetest.Location(f.t, dir), f.Clock.Now, func(db *store.Store) error {
		replaced := assert.Must(db.OpenPrevious(ctx, storetest.Location(f.t, f.DB.Dir)))
		service := admin.New(db, snapshot.NewCache(db), nil)
		report := assert.Must(service.RestoreOver(ctx, access.Command("", "root"), replaced, nil))
		assert.Equal(f.t, report[0].Unchecked, "")
		return replaced.Close()
	}))
	return storetest.OpenAt(f.t, dir, f.Clock)
}

func (f *signOnFixture) backUp() string {
	path := filepath.Join(f.t.TempDir(), "backup")
	assert.NoError(f.t, f.DB.Backup(f.t.Context(), path))
	return path
}

// downgrade gives the data the format that it had before sign-ons had a table.
func (f *signOnFixture) downgrade() {
	storetest.Unguard(f.t, f.DB.Dir)
	assert.NoError(f.t, storetest.Tamper(f.t, f.DB.Dir, `
		ALTER TABLE installation DROP COLUMN sealed_key_history;
		DROP TABLE archives;
		DROP TABLE kept_events;
		DROP TABLE kept_terms;
		DROP TABLE event_blocks;
		DROP TABLE term_blocks;
		CREATE TABLE event_terms (tenant_id TEXT, facet TEXT, term TEXT, block BIGINT);
		ALTER TABLE requests DROP COLUMN trace_id;
		DROP TABLE capture_usage;
		DROP TABLE captures;
		DROP TABLE feeds;
		DROP TABLE post_quotas;
		DROP TABLE unreached_recipients;
		DROP TABLE devices;
		DROP TABLE sign_ons;
		ALTER TABLE tenants DROP COLUMN sign_on_version;
		DELETE FROM goose_db_version WHERE version_id >= 13`))
}

// linkAsReleased stores the employee's provider account byte for byte as versions before format 13 did.
func (f *signOnFixture) linkAsReleased(confirmedAt time.Time) {
	const kind, id = "provider_account", "pac_1"
	item := fmt.Appendf(nil,
		`{"id":%q,"version":9,"userId":%q,"issuer":%q,"subject":"ada","confirmedAt":%q,"gaveRole":true}`,
		id, f.user.ID, f.issuer, confirmedAt.Format(time.RFC3339Nano))
	f.Write(func(tx *store.Tx) error {
		assert.Must(tx.AdvanceConfigVersion(f.t.Context(), f.ID))
		return tx.PutConfigItem(f.t.Context(), store.PutConfigItemParams{
			TenantID: f.ID, Kind: kind, ID: id, Name: f.user.ID, Sealed: f.DB.Keys.Seal(item, f.ID, kind, id),
		})
	})
}

func TestAnOrdinarySignOnChangesNoConfiguration(t *testing.T) {
	f := newSignOnFixture(t)
	assert.NoError(t, f.signOn("Staff"))
	stored := func() string {
		return config.Fingerprint(f.Snapshot().Version, assert.Must(f.DB.Read.ListConfigItems(t.Context(), f.ID)))
	}
	before := stored()
	for _, wait := range []time.Duration{day, 2 * pauseAfter} {
		f.Clock.Advance(wait)
		assert.NoError(t, f.signOn("Staff"))
		assert.Equal(t, stored(), before, "the configuration")
		f.wantLapseAt(f.DB, f.DB.Now().Add(pauseAfter))
	}
}

func TestAnotherReplicaFindsOutAboutASignOnWhenItRecordsACall(t *testing.T) {
	f := newSignOnFixture(t)
	assert.NoError(t, f.signOn("Staff"))
	other := storetest.OpenAt(t, f.DB.Dir, f.Clock)
	cache := snapshot.NewCache(other)
	before := assert.Must(cache.Current(t.Context(), f.ID))
	assert.NoError(t, other.Write(t.Context(), before.Check))

	f.Clock.Advance(day)
	assert.NoError(t, f.signOn("Staff"))
	assert.Equal(t, errors.Is(other.Write(t.Context(), before.Check), snapshot.ErrStale), true)
	after := assert.Must(cache.Current(t.Context(), f.ID))
	assert.NoError(t, other.Write(t.Context(), after.Check))
	assert.Equal(t, after.SameAs(before), false)
	_, principal, err := cache.Authenticate(t.Context(), f.bearer)
	assert.NoError(t, err)
	assert.Equal(t, principal.Lapse.From.Equal(f.DB.Now().Add(pauseAfter)), true)
}

func TestLosingTheRoleLapsesAtOnceDespiteARecentSignOn(t *testing.T) {
	f := newSignOnFixture(t)
	assert.NoError(t, f.signOn("Staff"))
	backup := f.backUp()
	f.refused(f.signOn("Former staff"), fault.Forbidden, "no longer gives you a role")
	longAgo := time.Time{}.Add(pauseAfter)
	f.wantLapseAt(f.DB, longAgo)
	f.wantLapseAt(f.restore(backup), longAgo)

	f.Clock.Advance(day)
	assert.NoError(t, f.signOn("Staff"))
	f.wantLapseAt(f.DB, f.DB.Now().Add(pauseAfter))
}

func TestABackupHasTheLastSignOn(t *testing.T) {
	f := newSignOnFixture(t)
	assert.NoError(t, f.signOn("Staff"))
	f.Clock.Advance(day)
	assert.NoError(t, f.signOn("Staff"))
	backup := f.backUp()
	f.wantLapseAt(f.restore(backup), f.DB.Now().Add(pauseAfter))

	f.downgrade() // The data that a restore replaces is read without being upgraded.
	f.wantLapseAt(f.restore(backup), f.DB.Now().Add(pauseAfter))
}

func TestSettingTheClockBackKeepsTheTimeLeftUntilTheLapse(t *testing.T) {
	f := newSignOnFixture(t)
	followClock := func() { assert.Must(admin.New(f.DB, f.Cache, nil).FollowClock(t.Context())) }
	assert.NoError(t, f.signOn("Staff"))
	f.Clock.Advance(day)
	assert.NoError(t, f.signOn("Staff"))
	followClock()
	f.Clock.Advance(-30 * day)
	followClock()
	assert.Equal(t, f.Principal(f.bearer).Lapse.From.Equal(f.DB.Now().Add(pauseAfter)), true)
}

func TestUnlinkingAnAccountDeletesItsSignOn(t *testing.T) {
	f := newSignOnFixture(t)
	assert.NoError(t, f.signOn("Staff"))
	assert.Equal(t, len(assert.Must(f.DB.Read.ListSignOns(t.Context(), f.ID))), 1)
	f.Edit(func(tenant *config.Tenant) { tenant.ProviderAccounts = nil })
	assert.Equal(t, len(assert.Must(f.DB.Read.ListSignOns(t.Context(), f.ID))), 0)
}

func TestWhatReleasedVersionsStoredOfASignOnCarriesOver(t *testing.T) {
	f := newSignOnFixture(t)
	for _, confirmedAt := range []time.Time{{}, f.DB.Now().Add(-2 * day)} {
		f.linkAsReleased(confirmedAt)
		f.downgrade()
		f.wantLapseAt(storetest.OpenAt(t, f.DB.Dir, f.Clock), confirmedAt.Add(pauseAfter))
	}
	version := f.Snapshot().Version
	assert.NoError(t, f.signOn("Staff"))
	assert.Equal(t, f.Snapshot().Version, version)
	f.wantLapseAt(f.DB, f.DB.Now().Add(pauseAfter))
}
