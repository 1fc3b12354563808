package admin_test

import (
	"fmt"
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

// An agreement is judged by more rules than a token that stops something, so such a referral could never be agreed to.
func TestDisablingByAnAPITokenNeverWaitsForASecondAdmin(t *testing.T) {
	tenant, service := withAPITokens(t, config.StopScope, "pager")
	tenant.AddUser("second@example.com", config.Admin)
	leavers := []*config.User{
		tenant.AddUser("approver@example.com", config.Manager, "finance"),
		tenant.AddUser("backup@example.com", config.Manager, "directors"),
	}
	tenant.AddAgent("bot", leavers[0])
	tenant.AddServer(&config.Server{
		Name: "payments", URL: config.Secret{Value: "https://payments.example.com"},
		Approvers: []config.Approver{"approver@example.com"}, Catalog: gatewaytest.Catalog("refund"),
	})
	for i := range 24 {
		conditions := []string{
			fmt.Sprintf("args.field%d > 1", i), `"finance" in requester.groups`, `requester.agent == "bot"`,
		}
		tenant.AddPolicy(&config.Policy{
			Name: fmt.Sprint("policy ", i), Server: "payments", Tools: []string{"refund"},
			When: conditions[i%3], Exception: i%4 == 0, ReplacesDefault: i%4 == 1,
			Confirmation: config.Confirm, Approvers: []config.Approver{"group:finance"},
			Backups: []config.Approver{"group:directors"}, EscalateAfter: config.Duration(time.Hour),
		})
	}
	tenant.EnrolEverybody()
	tenant.Edit(func(t *config.Tenant) { t.Settings.SecondAdmin = true })

	current := tenant.Snapshot()
	actor := access.ByAPIToken(tenant.ID, current.UserByEmail("ops@example.com"), current.APITokens[0])
	assert.NoError(t, service.DisableAgent(t.Context(), actor, current.Agents[0].ID))
	for _, user := range leavers {
		_, err := service.DisableUser(t.Context(), actor, user.ID)
		assert.NoError(t, err)
	}
	assert.Equal(t, len(tenant.Snapshot().Referrals), 0, "the referrals")
}
