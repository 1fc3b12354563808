package impact

import (
	"fmt"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file finds the demands that too few people could meet, and those that a tool's risk raises.

// A demandUse is one demand on one server, with the tools that it applies to.
type demandUse struct {
	policy.Demand
	server string
	tools  []*snapshot.Tool
	// observed is whether no call has to meet it yet, because its policy or its server is observed.
	observed bool
}

// path returns the item that makes the demand: its policy, or the server if it is the default for a risk.
func (use *demandUse) path() config.Path {
	if use.Policy == "" {
		return config.Path{"servers", use.server}
	}
	return config.Path{"policies", use.Policy}
}

// label names the demand among like warnings.
func (use *demandUse) label() string {
	if use.Policy == "" {
		return use.path().Subject()
	}
	return use.path().Subject() + " on " + use.server
}

// demandUses returns every demand that could apply to a call, now or once it is enforced. The caller must not change
// them.
func (r *review) demandUses() []*demandUse {
	return snapshot.Memo(r.Snapshot, usesKey{}, r.findDemandUses)
}

func (r *review) findDemandUses() []*demandUse {
	type key struct {
		server, policy string
		confirmation   config.Confirmation
		observed       bool
	}
	var uses []*demandUse
	index := map[key]*demandUse{}
	add := func(tool *snapshot.Tool, demand policy.Demand, observed bool) {
		k := key{tool.Server.Name, demand.Policy, demand.Confirmation, observed}
		if index[k] == nil {
			index[k] = &demandUse{Demand: demand, server: tool.Server.Name, observed: observed}
			uses = append(uses, index[k])
		}
		index[k].tools = append(index[k].tools, tool)
	}
	possible := map[*policy.Rules][]policy.Demand{}
	for _, tool := range r.tools {
		rules := tool.Rules()
		for _, demand := range cached(possible, rules, rules.PossibleDemands) {
			add(tool, demand, tool.Waives)
		}
		if !rules.HasObserved() {
			continue
		}
		observed := rules.ObservedPolicies()
		for _, demand := range rules.IfEnforced().PossibleDemands() {
			if slices.Contains(observed, demand.Policy) {
				add(tool, demand, true)
			}
		}
	}
	return uses
}

// checkDemands warns of each demand that is raised above what its policy asks, and of each that nobody could meet.
func (r *review) checkDemands() {
	blocked := blockedDemands(r.Snapshot, r.now)
	for _, use := range r.demandUses() {
		if use.Raised {
			const format = "it is raised to %s for %s on %s, because of their risk level; " +
				"only a policy that names its server and the exact tools, and does not replace the default, " +
				"can ask for less, and a critical tool always needs somebody"
			r.warnOf(use.label(), use.path().To("confirmation"), format,
				use.Confirmation, ToolNames(use.tools), use.server)
		}
		if len(blocked) > 0 && blocked[0].demandUse == use { // Both lists have the same order.
			r.warnings = append(r.warnings, blocked[0].warning())
			blocked = blocked[1:]
		}
	}
}

// A blockedDemand is a demand that too few people could ever meet, on the calls of some agents or of all.
type blockedDemand struct {
	*demandUse
	// agents is nil if the calls of all agents are blocked.
	agents []string
}

// findBlocked reports whether too few people qualify for the demand, and for whose calls.
func (r *review) findBlocked(use *demandUse) (blockedDemand, bool) {
	if !use.Confirmation.Holds() {
		return blockedDemand{}, false
	}
	short := cached(r.shortfalls, use.PeopleKey(), func() shortfall { return r.shortfallOf(use.Demand) })
	blocked := blockedDemand{demandUse: use}
	for _, requester := range short.requesters {
		if r.listsAnyOn(requester, use.server) && slices.ContainsFunc(use.tools, reachedBy(requester)) {
			blocked.agents = append(blocked.agents, requester.Agent.Name)
		}
	}
	return blocked, short.always || blocked.agents != nil
}

// A shortfall says for whose calls too few people qualify for a demand: always, or only for some requesters.
type shortfall struct {
	always     bool
	requesters []access.Principal
}

func (r *review) shortfallOf(demand policy.Demand) shortfall {
	quorum := policy.Quorum{Demands: []policy.Demand{demand}, OpenedAt: r.now}.Eventually()
	qualified := quorum.Qualified(demand, r.Named(demand))
	switch {
	case len(qualified) > demand.People():
		return shortfall{} // enough are left, whichever of them is the requester
	case len(qualified) < demand.People() && !demand.NamesRequester():
		return shortfall{always: true}
	}
	var short shortfall
	qualified = slices.Grow(qualified, 1) // Each requester in turn takes the one further place.
	for _, requester := range r.requesters() {
		people := qualified
		if !slices.Contains(people, requester.User) {
			people = append(people, requester.User)
		}
		quorum.RequesterID = requester.User.ID
		if _, impossible := quorum.Impossible(people); impossible {
			short.requesters = append(short.requesters, requester)
		}
	}
	return short
}

// listsAnyOn reports whether any tool of a server is listed for the requester.
func (r *review) listsAnyOn(requester access.Principal, server string) bool {
	return cached(r.listedServers, requester.Agent, func() map[string]bool {
		servers := map[string]bool{}
		for set := range r.Listed(requester, "") {
			servers[set[0].Server.Name] = true
		}
		return servers
	})[server]
}

// warning says whose calls would be refused, and whom the demand needs.
func (b blockedDemand) warning() Warning {
	whose := "calls"
	if b.agents != nil {
		whose = "calls by " + firstFew(b.agents)
	}
	needs := "an approver who can decide"
	if b.People() > 1 {
		needs = "two approvers who can decide"
	}
	if b.Confirmation == config.AdminApproval || b.AdminFallback {
		needs += ", here among the admins"
	}
	if !b.SelfApproval {
		needs += ", other than the agent's own user"
	}
	effect := "they will be refused"
	if b.observed {
		effect = "enforcing would refuse them"
	}
	const format = "nobody could approve %s to %s on %s, so %s: it takes %s"
	message := fmt.Sprintf(format, whose, ToolNames(b.tools), b.server, effect, needs)
	problem := config.Problem{At: b.path().To("approvers"), Message: message}
	return Warning{Problem: problem, Kind: format + effect + needs, Label: b.label()}
}

// blockedDemands returns the demands that too few people could ever meet. The caller must not change them.
func blockedDemands(tenant *snapshot.Snapshot, now time.Time) []blockedDemand {
	return remembered(tenant, now, blockedKey{}, func() []blockedDemand {
		r := newReview(tenant, now)
		var all []blockedDemand
		for _, use := range r.demandUses() {
			if blocked, ok := r.findBlocked(use); ok {
				all = append(all, blocked)
			}
		}
		return all
	})
}

// enforced returns those of the blocked demands that calls have to meet now.
func enforced(all []blockedDemand) []blockedDemand {
	return slices.DeleteFunc(slices.Clone(all), func(blocked blockedDemand) bool { return blocked.observed })
}

// includes reports whether the other is the same demand, and blocks no call that this one does not block.
func (b blockedDemand) includes(other blockedDemand) bool {
	if b.server != other.server || b.Key() != other.Key() {
		return false
	}
	for _, tool := range other.tools {
		if !slices.ContainsFunc(b.tools, func(own *snapshot.Tool) bool { return own.Name == tool.Name }) {
			return false
		}
	}
	if b.agents == nil || other.agents == nil {
		return b.agents == nil
	}
	// Agents are sorted by name.
	return !slices.ContainsFunc(other.agents, func(agent string) bool {
		_, found := slices.BinarySearch(b.agents, agent)
		return !found
	})
}

// newlyUnapprovable returns the demands that nobody could meet after a change, and that were not blocked before it.
func newlyUnapprovable(before, after *snapshot.Snapshot, now time.Time) []Warning {
	blockedAfter := enforced(blockedDemands(after, now))
	if len(blockedAfter) == 0 {
		return nil
	}
	blockedBefore := map[string][]blockedDemand{} // by server
	for _, blocked := range enforced(blockedDemands(before, now)) {
		blockedBefore[blocked.server] = append(blockedBefore[blocked.server], blocked)
	}
	var warnings []Warning
	for _, blocked := range blockedAfter {
		includesIt := func(earlier blockedDemand) bool { return earlier.includes(blocked) }
		if !slices.ContainsFunc(blockedBefore[blocked.server], includesIt) {
			warnings = append(warnings, blocked.warning())
		}
	}
	return warnings
}
