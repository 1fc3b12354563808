package impact

import (
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file finds the settings that test the values in a call. The log says which of them matched, so an API token that
// could add such tests by itself could work the values out. Referrals store fingerprints of the values that are given
// to Add, so neither those values nor their order may change.

// AddArgumentTests adds each test of values that the earlier configuration does not have, even if it only makes a gate
// stricter or is only observed.
func (l *Loosenings) AddArgumentTests(before, after *snapshot.Snapshot) {
	l.addConditions(before, after)
	l.addGuardrailPatterns(before, after)
	l.addBoundArguments(before, after)
}

const logShowsMatches = ", and the log shows which calls match"

func (l *Loosenings) addConditions(before, after *snapshot.Snapshot) {
	known := map[string]bool{}
	for _, p := range before.Policies {
		known[p.When] = true
	}
	for _, p := range after.Policies {
		if !known[p.When] && policy.ReadsArguments(p.When) {
			subject := "the policy “" + p.Name + "”"
			l.Add(subject+" has a new condition on arguments"+logShowsMatches, subject, "condition", p.When)
		}
	}
}

func (l *Loosenings) addGuardrailPatterns(before, after *snapshot.Snapshot) {
	testOf := func(g *config.Guardrail) string { return config.Fingerprint(g.Stage, g.Fields, g.Pattern) }
	known := map[string]bool{}
	for _, guardrail := range before.Guardrails {
		known[testOf(guardrail)] = true
	}
	for _, guardrail := range after.Guardrails {
		if guardrail.Pattern != "" && !known[testOf(guardrail)] {
			subject := "the guardrail “" + guardrail.Name + "”"
			l.Add(subject+" looks for a new pattern"+logShowsMatches, subject, "pattern", testOf(guardrail))
		}
	}
}

// addBoundArguments counts each further argument whose value is compared with the scopes of its agent.
func (l *Loosenings) addBoundArguments(before, after *snapshot.Snapshot) {
	for _, server := range after.Servers {
		old := config.ByID(before.Servers, server.ID)
		if old == nil { // A new server waits in any case.
			continue
		}
		subject := "the server " + server.Name
		for _, name := range without(boundArguments(server), boundArguments(old)) {
			l.Add(subject+" compares the argument "+name+" with scopes"+logShowsMatches, subject, "bind", name)
		}
	}
}

// boundArguments returns the sorted names of the arguments that any of a server's rules binds to ids.
func boundArguments(server *config.Server) []string {
	var names []string
	for _, rule := range server.Tools {
		for _, bound := range rule.Bind {
			names = append(names, bound...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
