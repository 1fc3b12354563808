package admin_test

import (
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover what package admin itself keeps of the rules for API tokens. Package handlers tests the API.

// withAPITokens returns a tenant whose one admin has API tokens of these names, each for a day and with one scope.
func withAPITokens(t *testing.T, scope config.APIScope, names ...string) (*gatewaytest.Tenant, *admin.Service) {
	tenant := gatewaytest.New(t)
	tenant.AddUser("ops@example.com", config.Admin)
	service := admin.New(tenant.DB, tenant.Cache, nil)
	for _, name := range names {
		wanted := admin.NewAPIToken{Name: name, Scopes: []config.APIScope{scope}, Life: config.Duration(24 * time.Hour)}
		assert.Must(service.CreateAPIToken(t.Context(), access.Command(tenant.ID, "root"), wanted))
	}
	return tenant, service
}

func TestARestoreKeepsARevokedAPITokenRevoked(t *testing.T) {
	tenant, service := withAPITokens(t, config.ReadScope, "kept", "leaked")
	backup := takeBackup(t, tenant)
	assert.NoError(t, service.RevokeAPIToken(t.Context(), access.Command(tenant.ID, "root"), "leaked"))

	restored := restoreOver(t, tenant, backup, tenant.DB)
	assert.Items(t, "the tokens", config.Names(restored.tenant.APITokens), "kept")
	assert.Items(t, "the report", restored.KeptStopped, "API token leaked: stays revoked")
}

func TestAChangeChecksItsAPITokenAgain(t *testing.T) {
	tenant, service := withAPITokens(t, config.StopScope, "pager")
	current := tenant.Snapshot()
	actor := access.ByAPIToken(tenant.ID, current.Users[0], current.APITokens[0])
	_, err := service.Apply(t.Context(), actor, &admin.Proposal{Edit: func(*admin.Draft) {}})
	assert.Equal(t, fault.CodeOf(err), fault.Forbidden, "a change without the scope configure")

	assert.Must(service.Pause(t.Context(), actor, "", "a drill"))
	tenant.Clock.Advance(24 * time.Hour)
	_, err = service.Pause(t.Context(), actor, "", "too late")
	assert.Equal(t, fault.CodeOf(err), fault.Unauthenticated, "a pause after the token's end")
}

func TestAnAPITokensEditCannotEndAPauseOrAgree(t *testing.T) {
	tenant, service := withAPITokens(t, config.ConfigureScope, "ci")
	current := tenant.Snapshot()
	actor := access.ByAPIToken(tenant.ID, current.Users[0], current.APITokens[0])
	assert.Must(service.Pause(t.Context(), access.Command(tenant.ID, "root"), "", "a drill"))
	widen := func(d *admin.Draft) { d.Groups = []*config.Group{{Name: "all", Scopes: []string{"*"}}} }
	_, err := service.Apply(t.Context(), actor, &admin.Proposal{Edit: widen})
	assert.Contains(t, err.Error(), "awaits")

	for what, edit := range map[string]func(*admin.Draft){
		"ending the pause": func(d *admin.Draft) { d.Pauses = nil },
		"agreeing":         func(d *admin.Draft) { d.Agree(d.Referrals[0].ID) },
		"making a link":    func(d *admin.Draft) { d.Invite(d.Users[0].ID, "hash") },
		"lasting longer":   func(d *admin.Draft) { d.APITokens[0].ExpiresAt = d.APITokens[0].ExpiresAt.Add(time.Hour) },
	} {
		_, err := service.Apply(t.Context(), actor, &admin.Proposal{Edit: edit})
		assert.Equal(t, err, error(access.ErrNeedsPerson), what)
	}
}
