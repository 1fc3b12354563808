package insight

import (
	"cmp"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file finds gates at which people nearly always give the same answer, and proposes the policy that would give it
// for them.

// A gate needs this many approvals, or this many denials, before it can be a finding.
const (
	minApprovals = 20
	minDenials   = 10
)

// always is a condition that holds for every call.
const always = "true"

// A Finding is a gate at which people's answer is so predictable that a policy could give it.
type Finding struct {
	*Row
	// AlwaysNo is false for a gate that is nearly always an instant yes.
	AlwaysNo bool
	// Critical tools always need a person, whatever a policy says.
	Critical bool
	// Remedy is nil if no one change of policy gives that answer without touching other tools.
	Remedy *Remedy
}

// A Remedy is one change of policy.
type Remedy struct {
	// Policy is as it should be saved. It has an id if it exists.
	config.Policy
	// Remove is whether the policy should be removed instead.
	Remove bool
}

// findings returns the findings among the gates that still exist, the busiest first.
func findings(snap *snapshot.Snapshot, gates []*Row) (found []Finding) {
	for _, row := range gates {
		alwaysYes := row.Counts[Approved] >= minApprovals && row.Rate(Approved).AtLeast(95) && row.Rate(Instant).AtLeast(90)
		alwaysNo := row.Counts[Denied] >= minDenials && row.Sum(Approved, Covered) == 0
		if !alwaysYes && !alwaysNo {
			continue
		}
		g, exists := gateOf(snap, row.Series)
		if !exists {
			continue
		}
		f := Finding{Row: row, AlwaysNo: alwaysNo, Critical: g.tool.Risk == config.Critical}
		switch {
		case config.IsGlob(row.Tool): // no policy can name it alone
		case alwaysNo:
			f.Remedy = g.refusingRemedy(gates)
			if g.refuses(f.Remedy.When) { // The remedy has been applied already.
				continue
			}
		case !f.Critical:
			f.Remedy = g.allowingRemedy()
		}
		found = append(found, f)
	}
	slices.SortStableFunc(found, func(a, b Finding) int { return cmp.Compare(b.Counts[Held], a.Counts[Held]) })
	return found
}

// A gate is a tool, and the policy that holds some of its calls.
type gate struct {
	snap *snapshot.Snapshot
	tool *snapshot.Tool
	// policy is empty for the default of the tool's risk.
	policy config.Policy
}

// gateOf returns the gate that a series counts, and whether the configuration still has it.
func gateOf(snap *snapshot.Snapshot, of Series) (g gate, exists bool) {
	g = gate{snap: snap, tool: snap.Server(of.Server).Tool(of.Tool)}
	if p := config.Find(snap.Policies, of.Policy); p != nil {
		g.policy = *p
	}
	if g.tool == nil {
		return g, false
	}
	exemptsAll := func(p *config.Policy) bool { return p.Exception && p.When == always }
	if g.policy.When == "" && slices.ContainsFunc(g.selecting(), exemptsAll) {
		return g, false
	}
	return g, slices.ContainsFunc(g.tool.Rules().Gates(), func(v policy.Verdict) bool {
		return v.Demands[0].Policy == of.Policy
	})
}

// selecting returns the enforced policies that select the tool.
func (g gate) selecting() []*config.Policy {
	return slices.DeleteFunc(slices.Clone(g.snap.Policies), func(p *config.Policy) bool {
		return p.Mode == config.Observe || !policy.Selects(p, g.tool.Server.Name, g.tool.Name, g.tool.Class)
	})
}

// refuses reports whether a policy refuses the tool's calls on this very condition.
func (g gate) refuses(when string) bool {
	return slices.ContainsFunc(
		g.selecting(),
		func(p *config.Policy) bool { return p.Confirmation == config.NotAllowed && p.When == when },
	)
}

// newPolicy returns a remedy that adds a policy for this tool alone. The verb starts its name.
func (g gate) newPolicy(verb string, confirmation config.Confirmation, when string) *Remedy {
	name := verb + " " + g.tool.Name + " on " + g.tool.Server.Name
	return &Remedy{
		Policy: config.Policy{
			Name:         name,
			Server:       g.tool.Server.Name,
			Tools:        []string{g.tool.Name},
			When:         when,
			Confirmation: confirmation,
		},
	}
}

// refusingRemedy returns a policy that refuses the calls which the gate holds. It exempts the calls that an exception
// allows, and those that people approve at another gate.
func (g gate) refusingRemedy(gates []*Row) *Remedy {
	if g.policy.When != "" {
		return g.newPolicy("refuse", config.NotAllowed, g.policy.When)
	}
	var exemptions []string
	for _, p := range g.selecting() {
		theirs := Series{ByGate, g.tool.Server.Name, g.tool.Name, p.Name}
		approvedThere := slices.ContainsFunc(gates, func(r *Row) bool { return r.Series == theirs && r.Counts[Approved] > 0 })
		if p.When != "" && (p.Exception || approvedThere) {
			exemptions = append(exemptions, negated(p.When))
		}
	}
	return g.newPolicy("refuse", config.NotAllowed, strings.Join(exemptions, " && "))
}

// negated returns the opposite of a CEL condition.
func negated(when string) string {
	if strings.Contains(when, "//") {
		when += "\n" // it may end in a comment
	}
	return "!(" + when + ")"
}

// allowingRemedy returns a change that lets the calls which the gate holds run without approval, or nil if that would
// affect other tools. The conditions of other policies still hold their calls.
func (g gate) allowingRemedy() *Remedy {
	holding := g.policy
	named := holding.Server != "" && slices.Contains(holding.Tools, g.tool.Name)
	relaxed := &Remedy{Policy: config.Policy{
		Meta:         holding.Meta,
		Name:         holding.Name,
		Server:       holding.Server,
		Tools:        holding.Tools,
		Destructive:  holding.Destructive,
		MinRisk:      holding.MinRisk,
		When:         holding.When,
		Exception:    holding.When != "",
		Confirmation: config.NoConfirmation,
	}}
	// alone is whether the policy is about this tool only, and so can be changed without affecting others.
	alone := named && len(holding.Tools) == 1
	if holding.When == "" {
		if fresh := g.newPolicy("allow", config.NoConfirmation, ""); g.passes(fresh) {
			return fresh
		}
		if alone && g.passes(relaxed) {
			return relaxed
		}
		// Another policy names the tool as well, and only an exception comes before that.
		exception := g.newPolicy("allow", config.NoConfirmation, always)
		exception.Exception = true
		return exception
	}

	heldAnyway := g.tool.Rules().Usual().Holds()
	switch {
	case alone && heldAnyway:
		return relaxed
	case alone:
		return &Remedy{Policy: holding, Remove: true}
	case named && !heldAnyway && !slices.ContainsFunc(holding.Tools, config.IsGlob):
		holding.Tools = slices.DeleteFunc(slices.Clone(holding.Tools), func(name string) bool { return name == g.tool.Name })
		return &Remedy{Policy: holding}
	default:
		return nil
	}
}

// passes reports whether, after a change, a call for which no condition holds needs nobody.
func (g gate) passes(r *Remedy) bool {
	policies := slices.DeleteFunc(g.selecting(), func(p *config.Policy) bool { return p.ID == r.ID })
	after := policy.For(g.tool.Server.Server, g.tool.Name, g.tool.Class, append(policies, &r.Policy))
	return after.Usual().Confirmation() == config.NoConfirmation
}
