package admin_test

import (
	"errors"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/store/assert"
)

// A referral stores fingerprints of what it loosens, and they are worked out again when a second admin agrees.
// If a new version worked them out differently, no referral from before the upgrade could be agreed to.
func TestTheFingerprintsOfReferralsStayTheSame(t *testing.T) {
	t.Parallel()
	tenant := gatewaytest.New(t)
	tenant.Edit(fillWithFixedIDs)
	service := admin.New(tenant.DB, tenant.Cache, nil)
	author := tenant.Actor(tenant.Snapshot().User("ops"))

	for _, c := range []struct {
		name, want string
		edit       func(*admin.Draft)
	}{
		{"settings", "237cfd1c311e6ea150e3afb0a3b569dd", func(d *admin.Draft) {
			d.Settings.SecondAdmin = false
			d.Settings.ListedClientsOnly = false
			d.Settings.Retention = map[config.Risk]config.Duration{config.High: config.Duration(48 * time.Hour)}
		}},
		{"sign-on", "ee030429f2e4f9f501b167de7487e298", func(d *admin.Draft) {
			d.SignOn = &config.SignOn{Issuer: "https://login.example.com", ClientID: "countersign"}
		}},
		{"clients", "aa6e56759192306e2d6094f906647f1b", func(d *admin.Draft) {
			d.Clients[0].RedirectURIs = []string{"https://other.example.com/cb"}
			d.Clients = append(d.Clients, &config.Client{ClientID: "new", RedirectURIs: d.Clients[0].RedirectURIs})
		}},
		{"people", "dd456fdb9deb0b82c84d409495384c07", func(d *admin.Draft) {
			config.ByID(d.Users, "support").Role = config.Admin
			config.ByID(d.Users, "ops").Groups = []string{"finance", "sre"}
			d.Users = append(d.Users, fixedUser("new", config.Manager, "finance"))
		}},
		{"agents", "5b0fbf5d72457afc4a5c777500339f41", func(d *admin.Draft) {
			d.Agents[0].Name = "deployer"
			d.Agents[0].Role = config.Admin
			d.Tokens = append(d.Tokens, &config.Token{Meta: config.Meta{ID: "token"}, AgentID: "bot", Hash: "hash"})
		}},
		{"no policies", "be3676588d4c6ae58b13d815a54a1c14", func(d *admin.Draft) { d.Policies = nil }},
		{"a weaker policy", "8c3157ce31b0dc5493402cf7d57ae99d", func(d *admin.Draft) {
			large := config.ByID(d.Policies, "large")
			large.SelfApproval = nil
			large.StepUp = []config.Method{config.TOTP, config.Password}
			large.Backups = []config.Approver{"ops@example.com"}
			large.EscalateAfter = config.Duration(time.Hour)
		}},
		{"longer terms", "ac12d33ae0c4324b414b36b54d89bd79", func(d *admin.Draft) {
			for _, p := range d.Policies[:2] {
				p.Validity = new(config.Validity(8 * time.Hour))
				p.DecideWithin = config.Duration(48 * time.Hour)
			}
		}},
		{"a tool's rule", "c36fca137193efd3f224ff5011caa1a2", func(d *admin.Draft) {
			d.Servers[0].Tools["refund"] = config.ToolRule{Risk: config.Medium, Scopes: []string{"refunds"}}
		}},
		{"a new catalog", "76f62a62c9dcf7c3f02fc6e9ba66b5e2", func(d *admin.Draft) {
			d.Servers[0].Catalog = gatewaytest.Catalog("refund", "payout")
			d.Servers[0].Catalog.Pinned.Instructions = "Refund everybody."
			d.Servers[0].Catalog.Pinned.Capabilities = []byte(`{"prompts":{}}`)
			d.Servers[0].Prompts = nil
		}},
		{"guardrails", "903b9b7a3b29443d3e18432b8d8eddee", func(d *admin.Draft) {
			d.Guardrails[0].Action = config.Mask
		}},
	} {
		_, err := service.Apply(t.Context(), author, &admin.Proposal{Edit: c.edit})
		referred, ok := errors.AsType[admin.ReferredError](err)
		if !ok {
			t.Errorf("%s was not referred: %v", c.name, err)
			continue
		}
		assert.Equal(t, config.Fingerprint(referred.Loosenings), c.want, c.name)
	}
}

// fillWithFixedIDs configures a tenant with the second-admin rule. No id or time in it differs between runs.
func fillWithFixedIDs(t *config.Tenant) {
	t.Settings.SecondAdmin = true
	t.Settings.ListedClientsOnly = true
	t.Users = []*config.User{
		fixedUser("ops", config.Admin),
		fixedUser("security", config.Admin),
		fixedUser("controller", config.Manager, "finance"),
		fixedUser("support", config.Employee),
	}
	bot := config.NewAgent("bot", "support")
	bot.ID = "bot"
	t.Agents = []*config.Agent{bot}
	t.Clients = []*config.Client{{ClientID: "app", RedirectURIs: []string{"https://app.example.com/cb"}}}
	t.Servers = []*config.Server{{
		Meta:      config.Meta{ID: "payments"},
		Name:      "payments",
		URL:       config.Secret{Value: "https://payments.example.com"},
		Catalog:   gatewaytest.Catalog("refund"),
		Approvers: []config.Approver{"group:finance"},
		Prompts:   map[string][]string{"review_*": {"team:eu"}},
		Tools: map[string]config.ToolRule{
			"refund": {Effects: "Sends money.", Reversible: new(false), Bind: map[string][]string{"shop": {"shop_id"}}},
		},
	}}
	t.Policies = []*config.Policy{{
		Meta: config.Meta{ID: "all"}, Name: "all", Server: "payments", Tools: []string{"refund"},
		Confirmation: config.Confirm,
	}, {
		Meta: config.Meta{ID: "large"}, Name: "large", Server: "payments", Tools: []string{"refund"},
		When: "args.amount > 1000", Confirmation: config.StepUp, SelfApproval: new(false),
	}, {
		Meta: config.Meta{ID: "trusted"}, Name: "trusted", Server: "payments", Tools: []string{"refund"},
		When:      `requester.agent == "deployer" || "sre" in requester.groups`,
		Exception: true, Confirmation: config.NoConfirmation,
	}}
	t.Guardrails = []*config.Guardrail{{
		Meta: config.Meta{ID: "secrets"}, Name: "no secrets",
		Stage: config.Before, Action: config.Block, Detect: []config.Detector{config.Secrets},
	}}
}

func fixedUser(id string, role config.Role, groups ...string) *config.User {
	since := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	return &config.User{Meta: config.Meta{ID: id}, Email: id + "@example.com", Role: role, Groups: groups, Since: since}
}
