// Package policy says what a call needs before it runs, and when the approvals given are enough. It does no I/O.
package policy

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/inputschema"
)

// This file finds the policies that select a tool, and combines them into the verdict on a call.

// Rules are the policies that select one tool, ready to judge its calls. Observed policies have no part in any
// verdict of theirs: see IfEnforced.
type Rules struct {
	// approvers are those of the tool's server.
	approvers   []config.Approver
	risk        config.Risk
	plain       []match // without conditions
	conditional []match
	usual       Verdict
	// disagreement is set in the rules for one call: see Given.
	disagreement *inputschema.Disagreement
	// ifEnforced has the observed policies as well. It is nil if none selects the tool.
	ifEnforced *Rules
}

// A match is a policy, and how specifically it selects a tool.
type match struct {
	*config.Policy
	tools     specificity
	servers   specificity
	condition *Condition
	// inDoubt is set on a match that applies to a call only because its condition could not be evaluated.
	inDoubt bool
}

// A specificity says how narrowly a policy selects. A later one is narrower.
type specificity int

const (
	byAll specificity = iota
	byClass
	byGlob
	byName
)

// overrides reports whether the policy is at least as specific as the other about both tools and servers, and more so
// about one.
func (m match) overrides(other match) bool {
	return m.tools >= other.tools && m.servers >= other.servers &&
		(m.tools > other.tools || m.servers > other.servers)
}

// mayLoosen reports whether the policy may go below the tool's risk default.
func (m match) mayLoosen() bool { return m.servers == byName && m.tools == byName }

// For gathers the policies that select a tool.
func For(server *config.Server, tool string, class config.Class, policies []*config.Policy) *Rules {
	isObserved := func(p *config.Policy) bool {
		return p.Mode == config.Observe && Selects(p, server.Name, tool, class)
	}
	all := gather(server, tool, class, policies)
	if !slices.ContainsFunc(policies, isObserved) {
		return all
	}
	r := gather(server, tool, class, slices.DeleteFunc(slices.Clone(policies), isObserved))
	r.ifEnforced = all
	return r
}

// gather makes rules of the policies that select a tool, whatever their mode.
func gather(server *config.Server, tool string, class config.Class, policies []*config.Policy) *Rules {
	r := &Rules{approvers: server.Approvers, risk: class.Risk}
	for _, p := range policies {
		m, ok := selects(p, server.Name, tool, class)
		switch {
		case !ok:
			continue
		case p.When == "":
			r.plain = append(r.plain, m)
		default:
			m.condition = compiled(p.When)
			r.conditional = append(r.conditional, m)
		}
	}
	r.usual = r.verdict(nil)
	return r
}

// Selects reports whether a policy selects a tool, whatever its condition.
func Selects(p *config.Policy, server, tool string, class config.Class) bool {
	_, ok := selects(p, server, tool, class)
	return ok
}

// selects is Selects, and also says how specifically the policy selects the tool.
func selects(p *config.Policy, server, tool string, class config.Class) (match, bool) {
	m := match{Policy: p}
	if p.Server != "" && p.Server != server {
		return m, false
	}
	if p.Server != "" {
		m.servers = byName
	}
	if p.Destructive || p.MinRisk != "" {
		m.tools = byClass
	}
	listed := len(p.Tools) == 0
	for _, pattern := range p.Tools {
		switch {
		case !config.Match(pattern, tool):
			continue
		case !config.IsGlob(pattern):
			m.tools = byName
		case !config.Match(pattern, ""): // a bare * is no more specific than "all"
			m.tools = max(m.tools, byGlob)
		}
		listed = true
	}
	return m, listed && (!p.Destructive || class.Destructive) && class.Risk.Rank() >= p.MinRisk.Rank()
}

// Usual is the verdict on a call for which no condition holds.
func (r *Rules) Usual() Verdict { return r.usual }

// Conditional reports whether the verdict can depend on the requester or the arguments.
func (r *Rules) Conditional() bool { return len(r.conditional) > 0 }

// Same reports whether two versions of a tool's rules have the same policies, risk and server's approvers, and so give
// the same verdicts.
func (r *Rules) Same(other *Rules) bool {
	same := func(a, b match) bool { return a.Policy == b.Policy || reflect.DeepEqual(a.Policy, b.Policy) }
	return r.risk == other.risk && slices.Equal(r.approvers, other.approvers) &&
		slices.EqualFunc(r.plain, other.plain, same) && slices.EqualFunc(r.conditional, other.conditional, same)
}

// MayHold reports whether any call could be held.
func (r *Rules) MayHold() bool {
	holds := func(m match) bool { return r.effective(m).Holds() }
	return r.usual.Holds() || slices.ContainsFunc(r.conditional, holds)
}

// Gates returns the verdicts that hold a call: the usual one, and that of each condition taken alone.
func (r *Rules) Gates() []Verdict {
	verdicts := []Verdict{r.usual}
	for _, m := range r.conditional {
		verdicts = append(verdicts, r.verdict([]match{m}))
	}
	return slices.DeleteFunc(verdicts, func(v Verdict) bool { return !v.Holds() })
}

// PossibleDemands returns all that a call could be asked for, whichever conditions hold.
func (r *Rules) PossibleDemands() []Demand {
	if r.usual.Refuses() {
		return nil
	}
	demands := slices.Clone(r.usual.Demands)
	for _, m := range r.conditional {
		demands = append(demands, r.demand(m))
	}
	return demands
}

// Given returns the rules for a call that disagrees with its tool's schema. The disagreement may be nil.
//
// A server may convert a value that it did not ask for, so nobody knows what such a call will do. A condition cannot
// read the arguments that disagree, an exception cannot read any, and an approval is for this call alone.
func (r *Rules) Given(disagreement *inputschema.Disagreement) *Rules {
	if disagreement == nil {
		return r
	}
	given := *r
	given.disagreement = disagreement
	return &given
}

// Judge returns the verdict on one call. The arguments are a JSON object.
func (r *Rules) Judge(requester access.Principal, arguments []byte) Verdict {
	verdict := r.usual
	if r.Conditional() {
		triggered, doubts := r.evaluate(requester, arguments)
		verdict = r.verdict(triggered)
		slices.SortFunc(doubts, func(a, b Doubt) int { return cmp.Compare(a.Policy, b.Policy) })
		verdict.Doubts = doubts
	}
	if r.disagreement != nil {
		verdict.Disagreement = r.disagreement
		verdict.Terms.Validity = config.Once
	}
	return verdict
}

// evaluate returns the conditional policies that apply to a call, and a Doubt for each condition that could not be
// evaluated.
func (r *Rules) evaluate(requester access.Principal, arguments []byte) (triggered []match, doubts []Doubt) {
	allFacts := newFacts(requester, arguments, r.disagreement)
	for _, m := range r.conditional {
		facts := allFacts
		if r.disagreement != nil && (m.Exception || m.condition.readsAllArguments) {
			facts = withoutArguments(allFacts)
		}
		holds, err := m.condition.holds(facts)
		if err != nil {
			holds = m.applies(doubted)
			m.inDoubt = true
			doubts = append(doubts, Doubt{Policy: m.Name, Cause: err.Error(), Applied: holds})
		}
		if holds {
			triggered = append(triggered, m)
		}
	}
	return triggered, doubts
}

// overrider returns the policy that overrides m, which has no condition, or nil. That is an exception which applies,
// or a more specific policy without a condition. Nothing overrides a policy that refuses calls.
func (r *Rules) overrider(m match, triggered []match) *config.Policy {
	if m.Confirmation == config.NotAllowed {
		return nil
	}
	for _, other := range slices.Concat(triggered, r.plain) {
		if other.When != "" && other.Exception || other.When == "" && other.overrides(m) {
			return other.Policy
		}
	}
	return nil
}

// verdict combines the policies that have no condition with the triggered ones: those whose conditions make them
// apply.
func (r *Rules) verdict(triggered []match) Verdict {
	excepted := slices.ContainsFunc(triggered, func(m match) bool { return m.Exception })
	replaced := slices.ContainsFunc(triggered, func(m match) bool { return r.replacesDefault(m) && !m.inDoubt })
	applying := slices.Clone(triggered)
	var overridden []match
	for _, m := range r.plain {
		if r.overrider(m, triggered) != nil {
			overridden = append(overridden, m)
		} else {
			applying = append(applying, m)
		}
	}
	if len(r.plain) == 0 && !excepted {
		riskDefault := match{Policy: &config.Policy{Confirmation: Default(r.risk)}}
		if replaced {
			overridden = append(overridden, riskDefault) // its time limits still apply
		} else {
			applying = append(applying, riskDefault)
		}
	}

	v := Verdict{Demands: make([]Demand, 0, len(applying))}
	asking := make([]*config.Policy, 0, len(applying)) // those whose time limits count
	for _, m := range applying {
		demand := r.demand(m)
		v.Demands = append(v.Demands, demand)
		if demand.Confirmation.Holds() {
			asking = append(asking, m.Policy)
		}
	}
	slices.SortFunc(v.Demands, func(a, b Demand) int {
		return cmp.Or(b.Confirmation.Rank()-a.Confirmation.Rank(), cmp.Compare(a.Policy, b.Policy))
	})
	if !v.Holds() {
		return v
	}
	for _, m := range overridden {
		if m.Confirmation.Holds() {
			asking = append(asking, m.Policy)
		}
	}
	v.Demands = slices.DeleteFunc(v.Demands, func(d Demand) bool { return !d.Confirmation.Holds() })
	v.Terms = shortestTerms(asking, r.risk)
	v.placeBackups()
	return v
}

// replacesDefault reports whether the policy takes the place of the risk default when its condition certainly holds.
// A tool that a policy without a condition selects has no default to replace.
func (r *Rules) replacesDefault(m match) bool {
	return m.ReplacesDefault && m.When != "" && m.servers == byName && len(r.plain) == 0
}
