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

// PassesUnenforced reports whether no call of the tool waits for approval, and enforcing could stop some that pass.
func (t *Tool) PassesUnenforced() bool {
	rules := t.Rules()
	if !t.Observed() || !t.Waives && rules.MayHold() {
		return false
	}
	return rules.IfEnforced().MayHold() || rules.ObservesRefusal()
}

// Conditional reports whether a policy's condition can change what becomes of a call.
func (t *Tool) Conditional() bool {
	if t.Waives {
		return t.Rules().RefusesOnCondition()
	}
	return t.Rules().Conditional()
}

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

// Confirmation is what must happen before the call runs. The judgement must have a Verdict.
func (j Judgement) Confirmation() config.Confirmation {
	if j.Waived {
		return config.NoConfirmation
	}
	return j.Verdict.Confirmation()
}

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
