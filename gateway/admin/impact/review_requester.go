package impact

import (
	"fmt"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
)

// This file checks what conditions say about the requester against the people and agents that exist.

// checkRequesterNames warns of a condition on a user, agent, role or group that does not exist.
// Unlike a mistyped argument, such a condition evaluates without an error, so the calls that were meant are not held.
func (r *review) checkRequesterNames(p *config.Policy) {
	for _, compared := range policy.RequesterNames(p.When) {
		choices := cached(r.factValues, compared.Fact, func() []string { return r.valuesOf(compared.Fact) })
		if !slices.Contains(choices, compared.Name) {
			at := config.Path{"policies", p.Name, "when"}
			r.warnOf(fmt.Sprintf("%q in %s", compared.Name, at.Subject()), at,
				"the condition looks for %q in requester.%s, which fits nobody%s",
				compared.Name, compared.Fact, config.Suggest(compared.Name, choices))
		}
	}
}

// valuesOf returns, sorted, the values that a fact about the requester can have.
func (r *review) valuesOf(fact string) []string {
	var values []string
	switch fact {
	case "user":
		values = config.Names(r.Users)
	case "agent":
		values = config.Names(r.Agents)
	case "role":
		for _, role := range config.Roles {
			values = append(values, string(role))
		}
	case "groups":
		values = append(config.Names(r.Groups), config.Everyone)
		for _, user := range r.Users {
			values = append(values, user.Groups...)
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// checkSelfNamedAgents warns of the agents that an exception picks out by a pattern of names, unless their users are
// admins. Those people chose the names themselves, perhaps before the exception existed.
func (r *review) checkSelfNamedAgents(p *config.Policy) {
	loosens := p.Exception || p.ReplacesDefault
	if !loosens || !policy.ReadsRequester(p.When, "agent") {
		return
	}
	singlesOut := policy.SinglesOut(p.When)
	var agents []string
	for _, requester := range r.requesters() {
		name := requester.Agent.Name
		if !isAdmin(requester.User) && !policy.Mentions(p.When, name) && singlesOut(name) {
			agents = append(agents, name+" ("+requester.User.Email+")")
		}
	}
	if agents != nil {
		const format = "the condition picks out %s by a pattern, and people name their own agents: " +
			"check that each is meant, or list the names in full"
		r.warn(config.Path{"policies", p.Name, "when"}, format, FirstTen(agents))
	}
}
