package gateway

import (
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file is the part of "Try a call" that explains observe mode.

// explainObserved says what the observed policies would add to the call's verdict, and what enforcing would do.
func (t *Trial) explainObserved(tried TrialCall, c *call) {
	if !c.tool.Observed() {
		return
	}
	enforced := c.IfEnforced()
	disagreement := c.disagreement
	if enforced.Verdict.Disagreement != nil { // Only an observed policy may have made the schema matter.
		disagreement = enforced.Verdict.Disagreement
	}
	parts := c.tool.Rules().IfEnforced().Given(disagreement).Trace(tried.Principal, c.arguments)
	t.ObservedParts = slices.DeleteFunc(parts, func(p policy.Part) bool { return p.Mode != config.Observe })

	unchanged := enforced.Outcome == c.Outcome && (c.Outcome == snapshot.Passed || enforced.Verdict.Same(c.Verdict))
	if t.Reason == "" && !unchanged {
		t.enforced = &enforced
	}
}

// IfEnforced says in a sentence what enforcing would do. It is empty if that would change nothing for the call.
func (t *Trial) IfEnforced() string {
	switch {
	case t.enforced == nil:
		return ""
	case t.enforced.Refusal != nil:
		return "It is refused: " + t.enforced.Refusal.Reason + "."
	default:
		quorum := t.Quorum
		quorum.Demands = t.enforced.Verdict.Demands
		return quorum.Requirement(t.people).Sentence()
	}
}
