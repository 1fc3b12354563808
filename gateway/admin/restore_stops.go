package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file compares a backup with the data that it replaces, and stops in the backup each person, agent, token,
// client and way of signing in that the replaced data had stopped. It also carries over the pauses.

// A replacedTenant is a tenant as it is in the data that a restore replaces.
type replacedTenant struct {
	*snapshot.Snapshot
	factors factorRows
	// partedAt is the time of the last record that its log shares with the backup's. It is zero if it has them all.
	partedAt time.Time
}

// continuesBackup reports whether the replaced data once held all that the backup holds. Then whatever it lacks has
// been removed. Otherwise it is older, or comes from the restore of an older backup, and may never have had what it
// lacks.
func (t *replacedTenant) continuesBackup() bool { return t.partedAt.IsZero() }

// onceHeld reports whether the replaced data once held an item of the backup that was made at this time.
func (t *replacedTenant) onceHeld(madeAt time.Time) bool {
	return t.continuesBackup() || !madeAt.After(t.partedAt)
}

// factorRows are what a tenant's people sign in with.
type factorRows struct {
	passkeys  []store.ListTenantPasskeysRow
	apps      []store.ListTenantAuthenticatorAppsRow
	passwords []store.ListTenantPasswordsRow
	// appSecrets has the secret of each app, by its person's id. A rotation changes only the sealed form of one.
	appSecrets map[string]string
}

func readFactors(ctx context.Context, db *store.Queries, keys *store.Keys, tenantID string) (factorRows, error) {
	passkeys, err := db.ListTenantPasskeys(ctx, tenantID)
	if err != nil {
		return factorRows{}, fmt.Errorf("listing passkeys: %w", err)
	}
	apps, err := db.ListTenantAuthenticatorApps(ctx, tenantID)
	if err != nil {
		return factorRows{}, fmt.Errorf("listing authenticator apps: %w", err)
	}
	passwords, err := db.ListTenantPasswords(ctx, tenantID)
	if err != nil {
		return factorRows{}, fmt.Errorf("listing passwords: %w", err)
	}
	appSecrets := map[string]string{}
	for _, app := range apps {
		secret, err := identity.OpenAppSecret(keys, tenantID, app.UserID, app.SealedSecret)
		if err != nil {
			secret = app.SealedSecret // A damaged one can equal only itself.
		}
		appSecrets[app.UserID] = string(secret)
	}
	return factorRows{passkeys, apps, passwords, appSecrets}, nil
}

// A stopCarrier stops, in a tenant of a backup, what the replaced data had stopped. It only ever takes access away.
// A removed person or agent comes back disabled, because the restore may be meant to undo that very removal.
type stopCarrier struct {
	draft    *config.Tenant
	replaced *replacedTenant
	// lines say what it has stopped.
	lines []string
}

func (c *stopCarrier) note(format string, args ...any) {
	c.lines = append(c.lines, fmt.Sprintf(format, args...))
}

// carryPeople disables the people who were disabled or removed.
func (c *stopCarrier) carryPeople() {
	for _, user := range c.draft.Users {
		later := c.replaced.User(user.ID)
		switch {
		case user.Disabled:
		case later == nil && c.replaced.onceHeld(user.Since):
			user.Disabled = true
			c.note("person %s: was removed, and is disabled", user.Email)
		case later != nil && later.Disabled:
			user.Disabled = true
			c.note("person %s: stays disabled", user.Email)
		}
	}
}

// carryAgents disables the agents that were disabled or removed.
func (c *stopCarrier) carryAgents() {
	for _, agent := range c.draft.Agents {
		later := c.replaced.Agent(agent.ID)
		removed := later == nil && c.replaced.continuesBackup()
		if !removed && (later == nil || !later.Disabled) {
			continue
		}
		if !agent.Disabled && removed {
			c.note("agent %s: was removed, and is disabled", agent.Name)
		} else if !agent.Disabled {
			c.note("agent %s: stays disabled", agent.Name)
		}
		// Its user may enable it only if no admin has stopped it, in the backup or since.
		stoppedByAdmin := removed || !later.DisabledByUser || agent.Disabled && !agent.DisabledByUser
		agent.Disabled = true
		agent.DisabledByUser = !stoppedByAdmin
	}
}

// carryTokens removes the tokens that were revoked. Only bearer tokens are left here, since a restore has ended every
// OAuth authorization.
func (c *stopCarrier) carryTokens() {
	later := byID(c.replaced.Tokens)
	agents := byID(c.draft.Agents)
	var kept []*config.Token
	for _, token := range c.draft.Tokens {
		if later[token.ID] != nil || !c.replaced.onceHeld(token.CreatedAt) {
			kept = append(kept, token)
			continue
		}
		c.note("token …%s of %s: stays revoked", token.Hint, agents[token.AgentID].Name)
	}
	c.draft.Tokens = kept
}

// carryClients blocks the OAuth clients that people could no longer connect.
func (c *stopCarrier) carryClients() {
	if c.replaced.Settings.ListedClientsOnly && !c.draft.Settings.ListedClientsOnly {
		c.draft.Settings.ListedClientsOnly = true
		c.note("OAuth clients that are not listed: stay refused")
	}
	for _, later := range c.replaced.Clients {
		if later.Blocked && config.Find(c.draft.Clients, later.ClientID) == nil && c.draft.Admits(later.ClientID) {
			blocked := &config.Client{ClientID: later.ClientID, Name: later.Name, Blocked: true}
			c.draft.Clients = append(c.draft.Clients, blocked)
			c.note("OAuth client %s: stays blocked", later.ClientID)
		}
	}
	for _, client := range c.draft.Clients {
		known := c.replaced.continuesBackup() || config.Find(c.replaced.Clients, client.ClientID) != nil
		if !client.Blocked && known && !c.replaced.Admits(client.ClientID) {
			client.Blocked = true
			c.note("OAuth client %s: stays blocked", client.ClientID)
		}
	}
}

// carryProviderAccounts keeps out those whose single sign-on was unlinked, or whose claims no longer let them in.
func (c *stopCarrier) carryProviderAccounts() {
	users := byID(c.draft.Users)
	var kept []*config.ProviderAccount
	for _, account := range c.draft.ProviderAccounts {
		later := config.Find(c.replaced.ProviderAccounts, account.UserID)
		same := later != nil && later.Issuer == account.Issuer && later.Subject == account.Subject
		if !same && c.replaced.continuesBackup() {
			c.note("single sign-on account of %s: stays unlinked", users[account.UserID].Email)
			continue
		}
		if same && later.AdmittedAt.IsZero() && !account.AdmittedAt.IsZero() {
			account.AdmittedAt = time.Time{}
			c.note("person %s: stays lapsed until single sign-on confirms them", users[account.UserID].Email)
		}
		kept = append(kept, account)
	}
	c.draft.ProviderAccounts = kept
}

// carryPauses starts the pauses that the replaced data had. A pause in the backup holds too, even if it has been ended
// since, because only a person may end one.
func (c *stopCarrier) carryPauses() {
	for _, old := range c.draft.Pauses {
		if c.replaced.OwnPause(old.Server) == nil {
			c.note("calls to %s: are paused, as they were at the backup", old.Subject())
		}
	}
	for _, later := range c.replaced.Pauses {
		pause := *later
		old := c.draft.OwnPause(pause.Server)
		if old == nil {
			c.draft.Pauses = append(c.draft.Pauses, &pause)
			c.note("calls to %s: stay paused", pause.Subject())
			continue
		}
		if !pause.Since.Before(old.Since) {
			pause.Meta = old.Meta
			*old = pause
		}
	}
}

// carryFactors deletes the passkeys, authenticator apps and passwords that were removed or replaced.
// It does not take over the new ones: the restore may be meant to shut out whoever added them.
func (c *stopCarrier) carryFactors(ctx context.Context, tx *store.Tx, keys *store.Keys) error {
	tenantID := c.draft.ID
	later := c.replaced.factors
	backup, err := readFactors(ctx, tx.Queries, keys, tenantID)
	if err != nil {
		return err
	}
	emails := map[string]string{}
	for _, user := range c.draft.Users {
		emails[user.ID] = user.Email
	}
	for _, passkey := range backup.passkeys {
		remains := slices.ContainsFunc(later.passkeys, func(p store.ListTenantPasskeysRow) bool {
			return p.ID == passkey.ID
		})
		if remains || !c.replaced.onceHeld(store.Time(passkey.CreatedAt)) {
			continue
		}
		if _, err := tx.DeletePasskey(ctx, tenantID, passkey.UserID, passkey.ID); err != nil {
			return fmt.Errorf("deleting a passkey: %w", err)
		}
		c.note("passkey %q of %s: stays removed", passkey.Name, emails[passkey.UserID])
	}
	for _, app := range backup.apps {
		remains := later.appSecrets[app.UserID] == backup.appSecrets[app.UserID]
		if remains || !c.replaced.onceHeld(store.Time(app.CreatedAt)) {
			continue
		}
		if err := tx.DeleteAuthenticatorApp(ctx, tenantID, app.UserID); err != nil {
			return fmt.Errorf("deleting an authenticator app: %w", err)
		}
		c.note("former authenticator app of %s: stays removed", emails[app.UserID])
	}
	for _, password := range backup.passwords {
		if slices.Contains(later.passwords, password) || !c.replaced.continuesBackup() {
			continue
		}
		if err := tx.DeletePassword(ctx, tenantID, password.UserID); err != nil {
			return fmt.Errorf("deleting a password: %w", err)
		}
		c.note("former password of %s: stays removed", emails[password.UserID])
	}
	return nil
}
