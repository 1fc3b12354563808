package impact

import (
	"cmp"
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
	warnings := slices.Clone(findWarnings(tenant, now))
	for i, w := range warnings {
		warnings[i].Kind = w.At.Subject() + w.Kind
	}
	return Gather(warnings)
}

// ReviewWhole is Review for one list about the whole configuration. It also gathers like warnings of different items.
func ReviewWhole(tenant *snapshot.Snapshot, now time.Time) []config.Problem {
	return Gather(findWarnings(tenant, now))
}

// These are keys of snapshot.Memo.
type (
	warningsKey   struct{}
	requestersKey struct{}
	usesKey       struct{}
	blockedKey    struct{}
)

// remembered works out a part of the review once for each configuration. The time matters to a review only while an
// account seems to have been made later than now, as after the clock was set back.
func remembered[T any](tenant *snapshot.Snapshot, now time.Time, key any, compute func() T) T {
	if slices.ContainsFunc(tenant.Users, func(user *config.User) bool { return user.Since.After(now) }) {
		return compute()
	}
	return snapshot.Memo(tenant, key, compute)
}

// findWarnings returns the warnings, which the caller must not change.
func findWarnings(tenant *snapshot.Snapshot, now time.Time) []Warning {
	return remembered(tenant, now, warningsKey{}, func() []Warning { return runChecks(tenant, now) })
}

func runChecks(tenant *snapshot.Snapshot, now time.Time) []Warning {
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
	for _, p := range r.requesters() {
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
	// requesters returns the enabled agents of enabled people. Their Lapse may be out of date, and is not read.
	requesters func() []access.Principal
	// These are caches, for valuesOf, shortfallOf and listsAnyOn.
	factValues    map[string][]string
	shortfalls    map[string]shortfall
	listedServers map[*config.Agent]map[string]bool
	warnings      []Warning
}

func newReview(tenant *snapshot.Snapshot, now time.Time) *review {
	r := &review{
		Snapshot: tenant, now: now, factValues: map[string][]string{},
		shortfalls: map[string]shortfall{}, listedServers: map[*config.Agent]map[string]bool{},
	}
	for _, server := range tenant.Servers {
		r.tools = append(r.tools, tenant.Server(server.Name).Pinned()...)
	}
	r.requesters = func() []access.Principal { return snapshot.Memo(tenant, requestersKey{}, r.findRequesters) }
	return r
}

func (r *review) findRequesters() []access.Principal {
	requesters := make([]access.Principal, 0, len(r.Agents))
	for _, agent := range r.Agents {
		if p, ok := r.Requester(agent.ID); ok && !agent.Disabled && !p.User.Disabled {
			requesters = append(requesters, p)
		}
	}
	return requesters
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
	if r.ListsAny(requester, "") || slices.ContainsFunc(r.Servers, canReadToolless) {
		return
	}
	why := "there are none"
	if len(r.tools) > 0 {
		example := cmp.Or(r.FirstCovered(requester.Agent.Scopes), r.tools[0])
		why = fmt.Sprintf("for %s, %s", example.Name, snapshot.Judge(requester, example, nil).Refusal.Reason)
	}
	r.warn(config.Path{"agents", requester.Agent.Name, "scopes"}, "it reaches no tool: %s", why)
}
