package policy

import (
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file has what a tool's rules know of observe mode.

// HasObserved reports whether an observed policy selects the tool.
func (r *Rules) HasObserved() bool { return r.ifEnforced != nil }

// IfEnforced returns the rules as they would be if the observed policies were enforced.
func (r *Rules) IfEnforced() *Rules {
	if r.ifEnforced == nil {
		return r
	}
	return r.ifEnforced.Given(r.disagreement)
}

// observed returns the observed policies that select the tool.
func (r *Rules) observed() []match {
	if r.ifEnforced == nil {
		return nil
	}
	isEnforced := func(m match) bool { return m.Mode != config.Observe }
	return slices.DeleteFunc(slices.Concat(r.ifEnforced.plain, r.ifEnforced.conditional), isEnforced)
}

// ObservedPolicies names the observed policies that select the tool.
func (r *Rules) ObservedPolicies() []string {
	var names []string
	for _, m := range r.observed() {
		names = append(names, m.Name)
	}
	return names
}

// ObservesRefusal reports whether an observed policy would refuse some calls.
func (r *Rules) ObservesRefusal() bool { return slices.ContainsFunc(r.observed(), match.refuses) }

// RefusesOnCondition reports whether an enforced policy refuses the calls for which its condition holds.
func (r *Rules) RefusesOnCondition() bool { return slices.ContainsFunc(r.conditional, match.refuses) }

func (m match) refuses() bool { return m.Confirmation == config.NotAllowed }
