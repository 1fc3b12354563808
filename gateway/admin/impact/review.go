package impact

import (
	"fmt"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file runs the review of a configuration, and has its checks of agents.

// Review returns warnings about settings that are valid, and yet unlikely to be what an admin meant.
// It is for pages that show each item's own warnings, so it gathers like warnings only within one item.
func Review(tenant *snapshot.Snapshot, now time.Time) []config.Problem {
	warnings := findWarnings(tenant, now)
	for i, w := range warnings {
		warnings[i].Kind = w.At.Subject() + w.Kind
	}
	return Gather(warnings)
}

// ReviewWhole is Review for one list about the whole configuration. It also gathers like warnings of different items.
func ReviewWhole(tenant *snapshot.Snapshot, now time.Time) []config.Problem {
	return Gather(findWarnings(tenant, now))
}

func findWarnings(tenant *snapshot.Snapshot, now time.Time) []Warning {
	r := newReview(tenant, now)
	latestTools := func(catalog config.Catalog) []string { return catalog.Latest().ToolNames() }
	for _, unmatched := range UnmatchedPatterns(&tenant.Tenant, nil, latestTools) {
		label := fmt.Sprintf("%q in %s", unmatched.Pattern, unmatched.At.Subject())
		r.warnings = append(r.warnings, Warning{Problem: unmatched.Problem(), Kind: "unmatched pattern", Label: label})
	}
	r.checkDemands()
	for _, p := range tenant.Policies {
		r.checkArguments(p)
		r.checkRequesterNames(p)
		r.checkSelfNamedAgents(p)
	}
	for _, p := range r.requesters {
		r.checkReach(p)
	}
	r.checkGuardrails()
	r.checkUnusedGroups()
	return r.warnings
}

// A review collects the warnings about one configuration.
type review struct {
	*snapshot.Snapshot
	now time.Time
	// tools are the pinned tools of all servers.
	tools []*snapshot.Tool
	// requesters are the enabled agents of enabled people.
	requesters []access.Principal
	warnings   []Warning
}

func newReview(tenant *snapshot.Snapshot, now time.Time) *review {
	r := &review{Snapshot: tenant, now: now}
	for _, server := range tenant.Servers {
		r.tools = append(r.tools, tenant.Server(server.Name).Pinned()...)
	}
	for _, agent := range tenant.Agents {
		if p, ok := tenant.Requester(agent.ID); ok && !agent.Disabled && !p.User.Disabled {
			r.requesters = append(r.requesters, p)
		}
	}
	return r
}

// warn adds a warning. Those with the same format are alike, and are told apart by their items.
func (r *review) warn(at config.Path, format string, args ...any) {
	r.warnOf(at.Subject(), at, format, args...)
}

// warnOf is warn for a warning that one item may have several times, and that so needs a label of its own.
func (r *review) warnOf(label string, at config.Path, format string, args ...any) {
	problem := config.Problem{At: at, Message: fmt.Sprintf(format, args...)}
	r.warnings = append(r.warnings, Warning{Problem: problem, Kind: format, Label: label})
}

// reachedBy returns a test of whether a tool is listed for the requester.
func reachedBy(p access.Principal) func(*snapshot.Tool) bool {
	return func(tool *snapshot.Tool) bool { return snapshot.Judge(p, tool, nil).Listed() }
}

// checkReach warns of an agent that can use nothing. As an example it says why one tool is out of reach,
// and prefers a tool whose first scope the agent holds.
func (r *review) checkReach(requester access.Principal) {
	canReadToolless := func(s *config.Server) bool {
		return len(s.Catalog.Pinned.Tools) == 0 && requester.Reach(config.Low, s.ReadScope()) == nil
	}
	if slices.ContainsFunc(r.tools, reachedBy(requester)) || slices.ContainsFunc(r.Servers, canReadToolless) {
		return
	}
	why := "there are none"
	if len(r.tools) > 0 {
		holdsScope := func(tool *snapshot.Tool) bool { return access.Holds(requester.Agent.Scopes, tool.Scopes[0]) }
		example := r.tools[max(0, slices.IndexFunc(r.tools, holdsScope))]
		why = fmt.Sprintf("for %s, %s", example.Name, snapshot.Judge(requester, example, nil).Refusal.Reason)
	}
	r.warn(config.Path{"agents", requester.Agent.Name, "scopes"}, "it reaches no tool: %s", why)
}
