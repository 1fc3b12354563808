package admin_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests check that a referral survives unrelated changes, and that an agreement covers no more than was shown.

// A twoAdminTenant requires a second admin. It has the server payments, whose tools the group finance approves.
type twoAdminTenant struct {
	*gatewaytest.Tenant
	t             *testing.T
	service       *admin.Service
	first, second *config.User
}

func newTwoAdminTenant(t *testing.T) twoAdminTenant {
	t.Parallel()
	tenant := twoAdminTenant{Tenant: gatewaytest.New(t), t: t}
	tenant.service = admin.New(tenant.DB, tenant.Cache, nil)
	tenant.first = tenant.AddUser("ops@example.com", config.Admin)
	tenant.second = tenant.AddUser("security@example.com", config.Admin)
	tenant.AddUser("controller@example.com", config.Manager, "finance")
	tenant.AddAgent("bot", tenant.AddUser("support@example.com", config.Employee))
	for i := range 6 {
		tenant.AddUser(fmt.Sprintf("sales%d@example.com", i), config.Employee, "sales")
	}
	tools := []string{"payout", "refund"}
	for i := range 12 {
		tools = append(tools, fmt.Sprintf("write_%02d", i))
	}
	tenant.AddServer(&config.Server{
		Name: "payments", URL: config.Secret{Value: "https://payments.example.com"},
		Approvers: []config.Approver{"group:finance"}, Catalog: gatewaytest.Catalog(tools...),
	})
	tenant.Edit(func(t *config.Tenant) { t.Settings.SecondAdmin = true })
	return tenant
}

// ask proposes an edit as the first admin, and returns the referral that it must become.
func (tenant twoAdminTenant) ask(edit tenantEdit) *config.Referral {
	tenant.t.Helper()
	proposal := &admin.Proposal{Edit: func(d *admin.Draft) { edit(d.Tenant) }}
	_, err := tenant.service.Apply(tenant.t.Context(), tenant.Actor(tenant.first), proposal)
	referred, ok := errors.AsType[admin.ReferredError](err)
	if !ok {
		tenant.t.Fatalf("the change was not referred: %v", err)
	}
	return referred.Referral
}

func (tenant twoAdminTenant) agree(r *config.Referral) error {
	proposal := &admin.Proposal{Edit: func(d *admin.Draft) { d.Agree(r.ID) }}
	_, err := tenant.service.Apply(tenant.t.Context(), tenant.Actor(tenant.second), proposal)
	return err
}

type tenantEdit = func(*config.Tenant)

func setToolRule(tool string, change func(*config.ToolRule)) tenantEdit {
	return func(t *config.Tenant) {
		if t.Servers[0].Tools == nil {
			t.Servers[0].Tools = map[string]config.ToolRule{}
		}
		rule := t.Servers[0].Tools[tool]
		change(&rule)
		t.Servers[0].Tools[tool] = rule
	}
}

func setRisk(tool string, risk config.Risk) tenantEdit {
	return setToolRule(tool, func(r *config.ToolRule) { r.Risk = risk })
}

func editUser(email string, change func(*config.User)) tenantEdit {
	return func(t *config.Tenant) { change(config.Find(t.Users, email)) }
}

func joinGroup(email, group string) tenantEdit {
	return editUser(email, func(u *config.User) { u.Groups = append(u.Groups, group) })
}

func addPolicy(p config.Policy) tenantEdit {
	return func(t *config.Tenant) { t.Policies = append(t.Policies, new(p)) }
}

func letSalesApprove(t *config.Tenant) {
	t.Servers[0].Approvers = []config.Approver{"group:finance", "group:sales"}
}

func TestPendingChangesThatDoNotConflictAllSurvive(t *testing.T) {
	edits := []tenantEdit{
		setRisk("refund", config.Medium),
		setRisk("payout", config.Low),
		setToolRule("refund", func(r *config.ToolRule) { r.Reversible = new(true) }),
		letSalesApprove,
		joinGroup("support@example.com", "finance"),
		func(t *config.Tenant) {
			t.Settings.Retention = map[config.Risk]config.Duration{config.High: config.Duration(48 * time.Hour)}
		},
		func(t *config.Tenant) { t.Servers[0].Catalog.Pinned.Instructions = "Ask first." },
	}
	for _, order := range []string{"oldest first", "newest first"} {
		t.Run(order, func(t *testing.T) {
			tenant := newTwoAdminTenant(t)
			var referrals []*config.Referral
			for _, edit := range edits {
				referrals = append(referrals, tenant.ask(edit))
			}
			if order == "newest first" {
				slices.Reverse(referrals)
			}
			tenant.Edit(func(t *config.Tenant) { t.Servers[0].Timeout = config.Duration(time.Minute) })
			for _, r := range referrals {
				if err := tenant.agree(r); err != nil {
					t.Errorf("agreeing to %q: %v", r.Reasons, err)
				}
			}
			payments := tenant.Snapshot().Server("payments")
			refund := payments.Tool("refund")
			if refund.Risk != config.Medium || refund.Reversible == nil || payments.Tool("payout").Risk != config.Low ||
				len(payments.Approvers) != 2 || payments.CallTimeout() != time.Minute ||
				payments.Catalog.Pinned.Instructions == "" {
				t.Errorf("a change was lost: %+v", payments.Server)
			}
		})
	}
}

func TestSigningOnDoesNotEndAPendingRemovalOfSignOn(t *testing.T) {
	tenant := newTwoAdminTenant(t)
	tenant.Edit(func(t *config.Tenant) {
		t.SignOn = &config.SignOn{Issuer: "https://id.example.com", ClientID: "gateway"}
		t.ProviderAccounts = []*config.ProviderAccount{{UserID: t.Agents[0].UserID, Subject: "u1"}}
	})
	r := tenant.ask(func(t *config.Tenant) { t.SignOn = nil })
	tenant.Edit(func(t *config.Tenant) { t.ProviderAccounts[0].AdmittedAt = tenant.DB.Now() })
	assert.NoError(t, tenant.agree(r))
	if after := tenant.Snapshot(); after.SignOn != nil || len(after.ProviderAccounts) > 0 {
		t.Error("sign-on was not removed")
	}
}

func TestAReferralShowsOnlyTheDefinitionsThatItAdmits(t *testing.T) {
	tenant := newTwoAdminTenant(t)
	lowering := tenant.ask(setRisk("refund", config.Low))
	admitting := tenant.ask(func(t *config.Tenant) { t.Servers[0].Catalog = gatewaytest.Catalog("refund", "wire") })
	if len(snapshot.PatchedServers(lowering.Patches)) != 0 || len(snapshot.PatchedServers(admitting.Patches)) != 1 {
		t.Error("the catalog of a change that leaves it alone would be shown, or an admitted one would not")
	}
}

func TestAConflictIsNamed(t *testing.T) {
	remove := func(t *config.Tenant) { t.Servers = nil }
	for want, c := range map[string]struct{ asked, meanwhile tenantEdit }{
		"the server payments (tools › refund › risk)": {
			setRisk("refund", config.Low), setRisk("refund", config.Critical),
		},
		"the server payments (approvers)": {
			letSalesApprove, func(t *config.Tenant) { t.Servers[0].Approvers = []config.Approver{"ops@example.com"} },
		},
		"removed the server payments": {setRisk("refund", config.Low), remove},
	} {
		t.Run(want, func(t *testing.T) {
			tenant := newTwoAdminTenant(t)
			tenant.AddPolicy(&config.Policy{Name: "payouts", Tools: []string{"payout"}, Confirmation: config.Confirm})
			r := tenant.ask(c.asked)
			tenant.Edit(c.meanwhile)
			err := tenant.agree(r)
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
				t.Errorf("got %v", err)
			}
		})
	}
}

// In each case, the sentences that describe the change are the same before and after what happens meanwhile.
func TestAgreementIsToValuesAndNotToTheirDescription(t *testing.T) {
	const support = "support@example.com"
	salesPolicy := config.Policy{Name: "sales", Tools: []string{"refund"}, Confirmation: config.Confirm}
	salesPolicy.Approvers = []config.Approver{"group:sales"}
	for name, c := range map[string]struct{ before, asked, meanwhile tenantEdit }{
		"an approver among those not named": {asked: addPolicy(salesPolicy), meanwhile: joinGroup(support, "sales")},
		"another approver of the same name": {
			before: func(t *config.Tenant) {
				for _, email := range []string{support, "sales0@example.com"} {
					config.Find(t.Users, email).Name = "Kim"
				}
				joinGroup(support, "it")(t)
			},
			asked: func(t *config.Tenant) { t.Servers[0].Approvers = []config.Approver{"group:finance", "group:it"} },
			meanwhile: func(t *config.Tenant) {
				config.Find(t.Users, support).Groups = nil
				joinGroup("sales0@example.com", "it")(t)
			},
		},
		"a tool among those not named": {
			asked: addPolicy(config.Policy{Name: "writes", Tools: []string{"write_*"}, Confirmation: config.Confirm,
				Approvers: []config.Approver{"group:sales"}}),
			meanwhile: func(t *config.Tenant) {
				t.Servers[0].Catalog.Pinned.Tools[13] = gatewaytest.Catalog("write_all").Pinned.Tools[0]
			},
		},
		"a new tool whose policy is gone": {
			before: addPolicy(config.Policy{Name: "wires", Tools: []string{"w*e"}, Confirmation: config.FourEyes,
				Approvers: []config.Approver{"group:sales"}}),
			asked: func(t *config.Tenant) {
				pinned := &t.Servers[0].Catalog.Pinned
				pinned.Tools = append(pinned.Tools, gatewaytest.Catalog("wire").Pinned.Tools...)
			},
			meanwhile: func(t *config.Tenant) { t.Policies = nil },
		},
		"a token whose user has become an admin": {
			asked: func(t *config.Tenant) {
				token, _ := config.NewToken(t.Agents[0].ID, time.Time{})
				t.Tokens = append(t.Tokens, token)
			},
			meanwhile: editUser(support, func(u *config.User) { u.Role = config.Admin }),
		},
		"an admin whose account has changed hands": {
			asked:     editUser(support, func(u *config.User) { u.Role = config.Admin }),
			meanwhile: editUser(support, func(u *config.User) { u.Since = u.Since.Add(time.Second) }),
		},
	} {
		t.Run(name, func(t *testing.T) {
			tenant := newTwoAdminTenant(t)
			if c.before != nil {
				tenant.Edit(c.before)
			}
			r := tenant.ask(c.asked)
			tenant.Edit(c.meanwhile)
			if err := tenant.agree(r); err == nil || !strings.Contains(err.Error(), "would now loosen") {
				t.Errorf("agreeing gave %v", err)
			}
		})
	}
}

func TestAgreementSurvivesWhatOnlyChangesItsDescription(t *testing.T) {
	for name, meanwhile := range map[string]tenantEdit{
		"an approver is renamed":  editUser("sales0@example.com", func(u *config.User) { u.Name = "Zoe" }),
		"an approver is disabled": editUser("sales0@example.com", func(u *config.User) { u.Disabled = true }),
		"a tool is forbidden":     setRisk("payout", config.Forbidden),
	} {
		t.Run(name, func(t *testing.T) {
			tenant := newTwoAdminTenant(t)
			r := tenant.ask(letSalesApprove)
			tenant.Edit(meanwhile)
			assert.NoError(t, tenant.agree(r))
		})
	}
}
