package snapshot

import (
	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file has observe mode: what a tool's gate and a judgement would be if every server and policy were enforced.

// Observed reports whether observe mode can matter to the tool's calls, through its server or through a policy.
func (t *Tool) Observed() bool { return t.Waives || t.Rules().HasObserved() }

// IfEnforced returns the tool as it would be if its server and all of its policies were enforced.
func (t *Tool) IfEnforced() *Tool {
	if !t.Observed() {
		return t
	}
	enforced := *t
	enforced.Waives = false
	enforced.Rules = t.Rules().IfEnforced
	return &enforced
}

// MayHold reports whether any new call could wait for approval.
func (t *Tool) MayHold() bool { return !t.Waives && t.Rules().MayHold() }

// Observes reports whether any server or policy is in observe mode.
func (s *Snapshot) Observes() bool {
	for _, server := range s.Servers {
		if server.Mode == config.Observe {
			return true
		}
	}
	for _, p := range s.Policies {
		if p.Mode == config.Observe {
			return true
		}
	}
	return false
}

// Gated reports whether the enforced policies ask for approval. Such a call is Held, or else Waived.
func (j Judgement) Gated() bool { return j.Outcome == Held || j.Waived }

// IfEnforced returns the judgement that the call would get if every server and policy were enforced.
func (j Judgement) IfEnforced() Judgement {
	switch {
	case j.ifEnforced != nil:
		return *j.ifEnforced
	case j.Waived:
		return Judgement{Outcome: Held, Verdict: j.Verdict}
	default:
		return j
	}
}

// SetIfEnforced sets what IfEnforced returns, for a judgement that came from JudgeInForce.
func (j *Judgement) SetIfEnforced(enforced Judgement) { j.ifEnforced = &enforced }

// Observed returns what enforcing would have done to a call that passes. It is empty for any other call.
func (j Judgement) Observed() config.Observation {
	if j.Outcome != Passed || j.ifEnforced == nil && !j.Waived {
		return ""
	}
	switch j.IfEnforced().Outcome {
	case Passed:
		return ""
	case Held:
		return config.WouldHold
	default:
		return config.WouldRefuse
	}
}
