package snapshot_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests compare the shortcuts that a large company needs with the plain way, on random configurations.

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func someOf[T any](r *rand.Rand, choices ...T) []T {
	return slices.DeleteFunc(slices.Clone(choices), func(T) bool { return r.IntN(3) > 0 })
}

// randomize replaces a tenant's people, agents, servers and policies.
func randomize(r *rand.Rand, t *config.Tenant) {
	scopes := func() []string {
		return someOf(r, "*", "a:*", "b:read", "b:write", "*:read", "hr:read", "HR:Write", "project:1", "admin:x")
	}
	approvers := func() []config.Approver {
		return someOf[config.Approver](r,
			"group:x", "group:y", "group:everyone", "requester", "0@example.com", "1@example.com")
	}
	t.Users, t.Agents, t.Servers, t.Policies = nil, nil, nil, nil
	for i := range 12 {
		user := &config.User{
			Meta: config.Meta{ID: fmt.Sprint("usr_", i)}, Email: fmt.Sprint(i, "@example.com"),
			Role: oneOf(r, config.Roles...), Groups: someOf(r, "x", "y"), Scopes: scopes(), Disabled: r.IntN(8) == 0,
		}
		t.Users = append(t.Users, user)
		t.Agents = append(t.Agents, &config.Agent{
			Name: fmt.Sprint("agent-", i), UserID: user.ID, Scopes: scopes(), Role: oneOf(r, "", "", config.Viewer),
		})
	}
	tools := []string{"get", "get_all", "put", "put_all", "drop", "send"}
	for _, name := range []string{"a", "b", "c"} {
		server := &config.Server{
			Name: name, Catalog: gatewaytest.Catalog(tools...), Approvers: approvers(), Tools: map[string]config.ToolRule{},
		}
		for _, tool := range tools {
			server.Tools[tool] = config.ToolRule{
				Risk:      oneOf(r, config.Low, config.High, config.High, config.Critical, config.Forbidden),
				Scopes:    oneOf(r, nil, nil, nil, []string{"hr:read"}, []string{"hr:read", "hr:write"}, []string{"admin:x"}),
				Resources: oneOf(r, nil, nil, nil, []string{"project:1"}),
				Bind:      oneOf(r, nil, nil, nil, map[string][]string{"project": {"id"}}),
			}
		}
		t.Servers = append(t.Servers, server)
	}
	for i := range 6 {
		t.Policies = append(t.Policies, &config.Policy{
			Name: fmt.Sprint("policy ", i), Server: oneOf(r, "", "a", "b"), Tools: someOf(r, "get*", "put", "*_all"),
			When: oneOf(r, "", "args.amount > 1"), Confirmation: oneOf(r, config.Confirmations...),
			Approvers: approvers(), Backups: approvers(), EscalateAfter: 1, Mode: oneOf(r, "", "", config.Observe),
		})
	}
}

func TestShortcutsAgreeWithJudgingEachTool(t *testing.T) {
	listed := 0
	for seed := range uint64(150) {
		var draft config.Tenant
		randomize(rand.New(rand.NewPCG(seed, 0)), &draft)
		s := snapshot.Unsaved(&draft)
		all := s.Selected(&config.Policy{})
		for _, agent := range s.Agents {
			p, _ := s.Requester(agent.ID)
			got := slices.Concat(slices.Collect(s.Listed(p, ""))...)
			listed += len(got)
			for _, tool := range all {
				what := fmt.Sprintf("seed %d: %s lists %s", seed, agent.Name, tool.Qualified())
				assert.Equal(t, slices.Contains(got, tool), snapshot.Judge(p, tool, nil).Listed(), what)
			}
		}
		for _, tool := range all {
			what := fmt.Sprintf("seed %d: %s", seed, tool.Qualified())
			own := policy.For(tool.Server.Server, tool.Name, tool.Class, s.Policies)
			assert.Equal(t, reflect.DeepEqual(tool.Rules(), own), true, what+" has its own rules")
			for _, verdict := range own.Gates() {
				assert.Equal(t, reflect.DeepEqual(s.Requirement(verdict), verdict.Requirement(s.Users)), true, what)
			}
		}
	}
	assert.Equal(t, listed > 1000, true, "many tools were listed")
}

func TestTheSnapshotAfterASaveIsWhatAnotherProcessReads(t *testing.T) {
	tenant := gatewaytest.New(t)
	r := rand.New(rand.NewPCG(1, 0))
	tenant.Edit(func(draft *config.Tenant) { randomize(r, draft) })
	for step := range 20 {
		earlier := tenant.Snapshot()
		unchanged := config.Fingerprint(earlier.Tenant)
		tenant.Edit(func(draft *config.Tenant) {
			oneOf(r, draft.Users...).Groups = someOf(r, "x", "y")
			oneOf(r, draft.Servers...).Tools["get"] = config.ToolRule{Risk: oneOf(r, config.Risks...)}
			draft.Agents[0] = &config.Agent{Name: fmt.Sprint("new-", r.Int()), UserID: "usr_0", Scopes: []string{}}
			draft.Settings.ListedClientsOnly = step%3 == 0
		})
		kept := tenant.Snapshot()
		read := assert.Must(snapshot.NewCache(tenant.DB).Current(t.Context(), tenant.ID))
		assert.Equal(t, config.Fingerprint(earlier.Tenant), unchanged, "the earlier snapshot")
		assert.Equal(t, kept.Version, read.Version)
		assert.Equal(t, reflect.DeepEqual(kept.Tenant, read.Tenant), true, "the configurations are equal")
		for _, tool := range read.Selected(&config.Policy{}) {
			assert.Equal(t, kept.QualifiedTool(tool.Qualified()).Risk, tool.Risk, tool.Qualified())
		}
	}
}
