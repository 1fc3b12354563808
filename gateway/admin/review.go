package admin

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// A Tally counts a server's pinned tools by what becomes of their calls.
type Tally struct {
	Server string
	// Held calls always wait for a person, unless an exception holds; Conditional ones only when a condition does.
	Held, Conditional, Passed, NotAllowed, Withheld int
}

// Tallies counts each server's tools.
func Tallies(tenant *snapshot.Snapshot) []Tally {
	tallies := make([]Tally, len(tenant.Servers))
	for i, server := range tenant.Servers {
		tallies[i] = TallyOf(tenant.Server(server.Name))
	}
	return tallies
}

// TallyOf counts one server's tools.
func TallyOf(server *snapshot.Server) Tally {
	t := Tally{Server: server.Name}
	for _, tool := range server.Pinned() {
		switch rules := tool.Rules(); {
		case rules.Usual().Refuses():
			t.NotAllowed++
		case tool.Withheld:
			t.Withheld++
		case rules.Usual().Holds():
			t.Held++
		case rules.MayHold():
			t.Conditional++
		default:
			t.Passed++
		}
	}
	return t
}

// Review returns what is valid, and yet unlikely to be what an admin meant.
func Review(tenant *snapshot.Snapshot, now time.Time) []Problem {
	r := &review{Snapshot: tenant, now: now}
	for _, server := range tenant.Servers {
		r.tools = append(r.tools, tenant.Server(server.Name).Pinned()...)
	}
	for _, agent := range tenant.Agents {
		if p, ok := tenant.Requester(agent.ID); ok && !agent.Disabled && !p.User.Disabled {
			r.requesters = append(r.requesters, p)
		}
	}
	for _, stray := range strayPatterns(&tenant.Tenant, nil, latestTools) {
		r.warnings = append(r.warnings, stray.problem())
	}
	r.gates()
	for _, p := range tenant.Policies {
		r.arguments(p)
		r.requester(p)
	}
	for _, p := range r.requesters {
		r.reach(p)
	}
	r.idleGroups()
	return r.warnings
}

type review struct {
	*snapshot.Snapshot
	now        time.Time
	tools      []*snapshot.Tool
	requesters []access.Principal
	warnings   []Problem
}

func (r *review) warn(at Path, format string, args ...any) {
	r.warnings = append(r.warnings, Problem{At: at, Message: fmt.Sprintf(format, args...)})
}

// A gate is one demand on one server, with the tools that it applies to.
type gate struct {
	policy.Demand
	server string
	tools  []*snapshot.Tool
}

func (r *review) gates() {
	var gates []*gate
	index := map[[3]string]*gate{}
	for _, tool := range r.tools {
		for _, demand := range r.demands(tool) {
			key := [3]string{tool.Server.Name, demand.Policy, string(demand.Confirmation)}
			if index[key] == nil {
				index[key] = &gate{Demand: demand, server: tool.Server.Name}
				gates = append(gates, index[key])
			}
			index[key].tools = append(index[key].tools, tool)
		}
	}
	for _, g := range gates {
		at := Path{"policies", g.Policy}
		if g.Policy == "" {
			at = Path{"servers", g.server}
		}
		if g.Raised {
			r.warn(at.To("confirmation"), "it is raised to %s for %s on %s, because of their risk level; only a policy that names "+
				"its server and the exact tools can ask for less, and a critical tool always needs somebody", g.Confirmation, sample(g.tools), g.server)
		}
		if g.Confirmation.Holds() {
			r.quorum(at.To("approvers"), g)
		}
	}
}

// demands returns all that a call of the tool could be asked for, whichever conditions hold.
func (r *review) demands(tool *snapshot.Tool) []policy.Demand {
	usual := tool.Rules().Usual()
	if usual.Refuses() {
		return nil
	}
	demands := slices.Clone(usual.Demands)
	for _, p := range r.Policies {
		if p.When != "" && policy.Selects(p, tool.Server.Name, tool.Name, tool.Class) {
			plain := *p
			plain.When = ""
			demand := policy.For(tool.Server.Server, tool.Name, tool.Class, []*config.Policy{&plain}).Usual().Demands[0]
			demands = append(demands, demand)
		}
	}
	return demands
}

// quorum warns if too few people could ever approve the calls of some agent, or of any.
func (r *review) quorum(at Path, g *gate) {
	impossible := func(requesterID string) bool {
		_, stuck := policy.Quorum{Demands: []policy.Demand{g.Demand}, RequesterID: requesterID, OpenedAt: r.now}.Impossible(r.Users)
		return stuck
	}
	whose := "calls"
	if slices.Contains(g.Approvers, config.Requester) || !impossible("") {
		var agents []string
		for _, p := range r.requesters {
			if slices.ContainsFunc(g.tools, reachedBy(p)) && impossible(p.User.ID) {
				agents = append(agents, p.Agent.Name)
			}
		}
		if len(agents) == 0 {
			return
		}
		whose = "calls by " + strings.Join(agents, ", ")
	}
	needs := "an approver who can decide"
	if g.People() > 1 {
		needs = "two approvers who can decide"
	}
	if g.Confirmation == config.AdminApproval || g.AdminFallback {
		needs += ", here among the admins"
	}
	if !g.SelfApproval {
		needs += ", other than the agent's own user"
	}
	r.warn(at, "nobody could approve %s to %s on %s, so they will be refused: it takes %s", whose, sample(g.tools), g.server, needs)
}

func reachedBy(p access.Principal) func(*snapshot.Tool) bool {
	return func(tool *snapshot.Tool) bool { return snapshot.Judge(p, tool, nil).Listed() }
}

var argumentName = regexp.MustCompile(`\bargs\.(\w+)\b(\()?`)

// arguments warns of a condition on an argument that none of the policy's tools has.
func (r *review) arguments(p *config.Policy) {
	selected := r.Selected(p)
	if len(selected) == 0 {
		if len(p.Tools) == 0 || p.Destructive || p.MinRisk != "" {
			r.warn(Path{"policies", p.Name}, "it selects no tool")
		}
		return
	}
	warned := map[string]bool{}
	for _, match := range argumentName.FindAllStringSubmatch(p.When, -1) {
		name, isCall := match[1], match[2] != ""
		if !isCall && !warned[name] && !slices.ContainsFunc(selected, func(t *snapshot.Tool) bool { return t.Declares(name) }) {
			warned[name] = true
			r.warn(Path{"policies", p.Name, "when"}, "the condition reads args.%s, which is no argument of %s", name, sample(selected))
		}
	}
}

// reach warns of an agent that can use nothing, with the reason for the tool that it comes nearest to.
func (r *review) reach(p access.Principal) {
	reads := func(s *config.Server) bool {
		return len(s.Catalog.Pinned.Tools) == 0 && p.Reach(config.Low, s.ReadScope()) == nil
	}
	if slices.ContainsFunc(r.tools, reachedBy(p)) || slices.ContainsFunc(r.Servers, reads) {
		return
	}
	why := "there are none"
	if len(r.tools) > 0 {
		nearest := max(0, slices.IndexFunc(r.tools, func(t *snapshot.Tool) bool { return access.Holds(p.Agent.Scopes, t.Scopes[0]) }))
		why = fmt.Sprintf("for %s, %s", r.tools[nearest].Name, snapshot.Judge(p, r.tools[nearest], nil).Refusal.Reason)
	}
	r.warn(Path{"agents", p.Agent.Name, "scopes"}, "it reaches no tool: %s", why)
}

// idleGroups warns of a group that nothing uses and that is spelled nearly like one that is used.
func (r *review) idleGroups() {
	var approvers []config.Approver
	for _, server := range r.Servers {
		approvers = append(approvers, server.Approvers...)
	}
	for _, p := range r.Policies {
		approvers = slices.Concat(approvers, p.Approvers, p.Backups)
	}
	used := Names(r.Groups)
	for _, approver := range approvers {
		if group, ok := approver.Group(); ok && !slices.Contains(used, group) {
			used = append(used, group)
		}
	}
	for _, user := range r.Users {
		for _, group := range user.Groups {
			if meant := nearest(group, used); meant != "" && meant != group {
				r.warn(Path{"users", user.Email, "groups", group}, "the group %q has no scopes and approves nothing; did you mean %q?", group, meant)
			}
		}
	}
}

// sample names the first few tools.
func sample(tools []*snapshot.Tool) string {
	const few = 3
	var names []string
	for _, tool := range tools[:min(few, len(tools))] {
		names = append(names, tool.Name)
	}
	if len(tools) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(tools)-few)
	}
	return strings.Join(names, ", ")
}
