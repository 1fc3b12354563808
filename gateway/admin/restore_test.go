package admin_test

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests restore a backup over other data, and check what stays stopped.

// A restoredCopy is a backup after it has been restored over other data.
type restoredCopy struct {
	admin.RestoredTenant
	db     *store.Store
	tenant *snapshot.Snapshot
}

func takeBackup(t *testing.T, tenant *gatewaytest.Tenant) string {
	t.Helper()
	tenant.Record(audit.Event{Event: "test.backup"})
	path := filepath.Join(t.TempDir(), "backup")
	assert.NoError(t, tenant.DB.Backup(t.Context(), path))
	tenant.Clock.Advance(time.Minute)
	return path
}

// restoreOver restores a backup into a new folder, as if it replaced the other data.
func restoreOver(t *testing.T, tenant *gatewaytest.Tenant, backup string, over *store.Store) (restored restoredCopy) {
	t.Helper()
	ctx, dir := t.Context(), t.TempDir()
	_, err := store.Restore(ctx, backup, storetest.Location(t, dir), tenant.Clock.Now, func(db *store.Store) error {
		replaced, err := db.OpenPrevious(ctx, storetest.Location(t, over.Dir))
		assert.NoError(t, err)
		service := admin.New(db, snapshot.NewCache(db), nil)
		report, err := service.RestoreOver(ctx, access.Command("", "root"), replaced, nil)
		assert.NoError(t, err)
		restored.RestoredTenant = report[0]
		return replaced.Close()
	})
	assert.NoError(t, err)
	restored.db = storetest.OpenAt(t, dir, tenant.Clock)
	restored.tenant, err = snapshot.NewCache(restored.db).Current(ctx, tenant.ID)
	assert.NoError(t, err)
	return restored
}

// giveFactors gives a user a passkey of this name, a password and an authenticator app.
func giveFactors(t *testing.T, tenant *gatewaytest.Tenant, user *config.User, name string) {
	t.Helper()
	ctx, id := t.Context(), user.ID+name
	tenant.Write(func(tx *store.Tx) error {
		_, err := tx.InsertPasskey(ctx, store.InsertPasskeyParams{
			TenantID: tenant.ID, UserID: user.ID, ID: id, CredentialID: []byte(id), Name: name, Sealed: []byte(id),
			CreatedAt: store.Millis(tx.Now),
		})
		return errors.Join(
			err,
			tx.PutPassword(ctx, tenant.ID, user.ID, id),
			tx.PutAuthenticatorApp(ctx, store.PutAuthenticatorAppParams{
				TenantID: tenant.ID, UserID: user.ID, SealedSecret: []byte(id), CreatedAt: store.Millis(tx.Now),
			}),
		)
	})
}

func TestARestoreBringsBackNoAccessThatWasTakenAway(t *testing.T) {
	tenant := gatewaytest.New(t)
	stays := tenant.AddUser("stays@example.com", config.Admin)
	robbed := tenant.AddUser("robbed@example.com", config.Manager)
	removed := tenant.AddUser("removed@example.com", config.Manager)
	disabled := tenant.AddUser("disabled@example.com", config.Manager)
	giveFactors(t, tenant, stays, "laptop")
	giveFactors(t, tenant, robbed, "stolen")
	kept, gone := tenant.AddAgent("kept", stays), tenant.AddAgent("gone", stays)
	tenant.AddAgent("paused", stays)
	tenant.Edit(func(c *config.Tenant) {
		c.Clients = []*config.Client{{ClientID: "blocked"}, {ClientID: "unlisted"}, {ClientID: "welcome"}}
		for _, user := range []*config.User{stays, robbed, disabled} {
			account := &config.ProviderAccount{UserID: user.ID, AdmittedAt: tenant.DB.Now()}
			c.ProviderAccounts = append(c.ProviderAccounts, account)
		}
	})
	backup := takeBackup(t, tenant)

	giveFactors(t, tenant, robbed, "new")
	tenant.Write(func(tx *store.Tx) error {
		_, err := tx.DeletePasskey(t.Context(), tenant.ID, robbed.ID, robbed.ID+"stolen")
		return err
	})
	tenant.Edit(func(c *config.Tenant) {
		c.Users = slices.DeleteFunc(c.Users, func(u *config.User) bool { return u.ID == removed.ID })
		config.ByID(c.Users, disabled.ID).Disabled = true
		c.Agents = slices.DeleteFunc(c.Agents, func(a *config.Agent) bool { return a.Name == "gone" })
		c.Tokens = slices.DeleteFunc(c.Tokens, func(token *config.Token) bool {
			return token.Hash == config.HashToken(gone)
		})
		paused := config.Find(c.Agents, "paused")
		paused.Disabled, paused.DisabledByUser = true, true
		c.Clients = []*config.Client{
			{ClientID: "blocked", Blocked: true},
			{ClientID: "welcome"},
			{ClientID: "cli_new", Blocked: true},
		}
		config.Find(c.ProviderAccounts, disabled.ID).AdmittedAt = time.Time{}
		config.Find(c.ProviderAccounts, robbed.ID).Subject = "another"
	})

	r := restoreOver(t, tenant, backup, tenant.DB)
	passkeys, passkeysErr := r.db.Read.ListTenantPasskeys(t.Context(), tenant.ID)
	apps, appsErr := r.db.Read.ListTenantAuthenticatorApps(t.Context(), tenant.ID)
	passwords, passwordsErr := r.db.Read.ListTenantPasswords(t.Context(), tenant.ID)
	assert.NoError(t, errors.Join(passkeysErr, appsErr, passwordsErr))
	after := r.tenant
	agent := func(name string) *config.Agent { return config.Find(after.Agents, name) }
	for what, holds := range map[string]bool{
		"stopped people are disabled": after.User(removed.ID).Disabled && after.User(disabled.ID).Disabled,
		"other people are not":        !after.User(stays.ID).Disabled && !after.User(robbed.ID).Disabled,
		"a removed agent needs an admin": agent("gone").Disabled && !agent("gone").DisabledByUser &&
			config.Find(after.Tokens, config.HashToken(gone)) == nil,
		"a user may enable their own": agent("paused").Disabled && agent("paused").DisabledByUser,
		"another agent works": !agent("kept").Disabled &&
			config.Find(after.Tokens, config.HashToken(kept)) != nil,
		"stopped clients are blocked": !after.Admits("blocked") && !after.Admits("unlisted") &&
			!after.Admits("cli_new"),
		"other clients are not":     after.Admits("welcome") && after.Admits("cli_other"),
		"only one passkey is left":  len(passkeys) == 1 && passkeys[0].UserID == stays.ID,
		"only one app is left":      len(apps) == 1 && apps[0].UserID == stays.ID,
		"only one password is left": len(passwords) == 1 && passwords[0].UserID == stays.ID,
		"sign-on stays unlinked":    config.Find(after.ProviderAccounts, robbed.ID) == nil,
		"sign-on stays unconfirmed": config.Find(after.ProviderAccounts, disabled.ID).AdmittedAt.IsZero(),
		"another's sign-on stands":  !config.Find(after.ProviderAccounts, stays.ID).AdmittedAt.IsZero(),
		"each is reported":          len(r.KeptStopped) == 13 && r.Unchecked == "",
	} {
		if !holds {
			t.Errorf("not true: %s; the report is %q", what, r.RestoredTenant)
		}
	}
}

func TestARestoreOverOlderDataStopsNothingThatWasAddedSince(t *testing.T) {
	tenant := gatewaytest.New(t)
	first := tenant.AddUser("first@example.com", config.Admin)
	tenant.AddAgent("old", first)
	standby := restoreOver(t, tenant, takeBackup(t, tenant), tenant.DB).db

	second := tenant.AddUser("second@example.com", config.Manager)
	giveFactors(t, tenant, second, "phone")
	tenant.AddAgent("new", second)
	r := restoreOver(t, tenant, takeBackup(t, tenant), standby)
	if len(r.KeptStopped) > 0 || len(r.tenant.Tokens) != 2 || !strings.Contains(r.Unchecked, "does not continue") {
		t.Errorf("got %q, with %d tokens", r.RestoredTenant, len(r.tenant.Tokens))
	}
}

// A restore does not upgrade the data that it replaces.
func TestARestoreChecksDataFromBeforePacking(t *testing.T) {
	tenant := gatewaytest.New(t)
	backup := takeBackup(t, tenant)
	tenant.Record(audit.Event{Event: "test.later"})
	storetest.Unguard(t, tenant.DB.Dir)
	for _, table := range []string{"event_blocks", "term_blocks", "archives", "kept_events", "kept_terms"} {
		assert.NoError(t, storetest.Tamper(t, tenant.DB.Dir, `DROP TABLE `+table))
	}
	assert.NoError(t, storetest.Tamper(t, tenant.DB.Dir, `DELETE FROM goose_db_version WHERE version_id >= 20`))
	assert.Equal(t, restoreOver(t, tenant, backup, tenant.DB).Unchecked, "")
}
