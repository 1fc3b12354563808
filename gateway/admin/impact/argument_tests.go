package impact

import (
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file finds the settings that test the values in a call, and let the call go on. The log says which of them
// matched, so an API token that could add such tests by itself could work the values out, and nobody would notice.
// Referrals store fingerprints of the values that are given to Add, so neither those values nor their order may change.

// AddArgumentTests adds each such test that the earlier configuration does not have. A test that stops the calls which
// it matches is not among them, so that a script can make a gate stricter at once.
func (l *Loosenings) AddArgumentTests(before, after *snapshot.Snapshot) {
	l.addConditions(before, after)
	l.addGuardrailPatterns(before, after)
}

const logShowsMatches = ", and the log shows which calls match"

func (l *Loosenings) addConditions(before, after *snapshot.Snapshot) {
	known := map[string]bool{}
	for _, p := range passingConditions(before) {
		known[p.When] = true
	}
	for _, p := range passingConditions(after) {
		if !known[p.When] {
			subject := "the policy “" + p.Name + "”"
			l.Add(subject+" has a new condition on arguments"+logShowsMatches, subject, "condition", p.When)
		}
	}
}

// passingConditions returns the policies that read arguments, and may let a call pass although they apply to it.
func passingConditions(tenant *snapshot.Snapshot) (policies []*config.Policy) {
	for _, p := range tenant.Policies {
		selectsObserved := func(server *config.Server) bool {
			return server.Mode == config.Observe && (p.Server == "" || p.Server == server.Name)
		}
		waived := p.Confirmation.Holds() && slices.ContainsFunc(tenant.Servers, selectsObserved)
		passes := p.Mode == config.Observe || p.Confirmation == config.NoConfirmation || waived
		if passes && policy.ReadsArguments(p.When) {
			policies = append(policies, p)
		}
	}
	return policies
}

func (l *Loosenings) addGuardrailPatterns(before, after *snapshot.Snapshot) {
	testOf := func(g *config.Guardrail) string { return config.Fingerprint(g.Stage, g.Fields, g.Pattern) }
	passes := func(g *config.Guardrail) bool { return g.Pattern != "" && g.Action != config.Block }
	known := map[string]bool{}
	for _, guardrail := range before.Guardrails {
		if passes(guardrail) {
			known[testOf(guardrail)] = true
		}
	}
	for _, guardrail := range after.Guardrails {
		if passes(guardrail) && !known[testOf(guardrail)] {
			subject := "the guardrail “" + guardrail.Name + "”"
			l.Add(subject+" looks for a new pattern"+logShowsMatches, subject, "pattern", testOf(guardrail))
		}
	}
}
