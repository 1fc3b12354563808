package snapshot

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/inputschema"
	"github.com/countersign-mcp/countersign/gateway/policy"
)

// This file has Judge, the one function that decides whether a call is hidden, refused, held or passed.

// An Outcome is what becomes of a call.
type Outcome int

// The outcomes. The zero one is the most closed.
const (
	Hidden   Outcome = iota // not listed, and answered like a tool that does not exist
	Withheld                // not listed, because its definition changed and awaits an admin
	Refused                 // listed, but a condition or a bound argument forbids this call
	Held                    // it needs approval
	Passed                  // it runs
)

// A Judgement is the outcome of all the checks of access and policy for one call.
type Judgement struct {
	Outcome Outcome
	// Refusal is set unless the call is Held or Passed. A Hidden tool's is for the log and for admins only.
	Refusal *access.Refusal
	// Verdict is set if the call is Held, Passed, or Refused by a policy. It is that of the enforced policies.
	Verdict policy.Verdict
	// Waived is whether the call is Passed only because its server is observed. Its Verdict then asks for approval.
	Waived bool
	// ifEnforced is the judgement with the observed policies, if any selects the tool.
	ifEnforced *Judgement
}

// Listed reports whether the caller may know of the tool.
func (j Judgement) Listed() bool { return j.Outcome > Withheld }

// Judge decides for listings, calls and dispatch alike. The tool may be nil. The arguments are
// a JSON object, or nil for a listing, which gets the verdict for when no condition holds.
// The judgement's IfEnforced says what would become of the call without observe mode.
func Judge(p access.Principal, tool *Tool, arguments []byte) Judgement {
	return JudgeGiven(p, tool, arguments, nil)
}

// JudgeGiven is Judge for a call that has been compared with its tool's schema. The disagreement is nil if there is
// none. The arguments may be nil if the tool's judgement does not read them.
func JudgeGiven(p access.Principal, tool *Tool, arguments []byte, disagreement *inputschema.Disagreement) Judgement {
	j := JudgeInForce(p, tool, arguments, disagreement)
	if tool != nil && tool.Rules().HasObserved() {
		j.SetIfEnforced(JudgeInForce(p, tool.IfEnforced(), arguments, disagreement))
	}
	return j
}

// JudgeInForce is JudgeGiven without a look at the observed policies, whose conditions it does not evaluate.
func JudgeInForce(p access.Principal, tool *Tool, arguments []byte, disagreement *inputschema.Disagreement) Judgement {
	if tool == nil {
		return Judgement{Refusal: &access.Refusal{Reason: "there is no such tool"}}
	}
	if refusal := p.Reach(tool.Risk, tool.Scopes...); refusal != nil {
		return Judgement{Refusal: refusal}
	}
	if refusal := p.Bound(tool.Class, nil); refusal != nil {
		return Judgement{Refusal: refusal}
	}
	verdict := tool.Rules().Usual()
	if verdict.Refuses() {
		return Judgement{Refusal: refusalByPolicy(verdict)}
	}
	if tool.Withheld {
		return Judgement{
			Outcome: Withheld,
			Refusal: &access.Refusal{Reason: "the tool's definition has changed, and awaits an admin"},
		}
	}
	if arguments != nil {
		// The server may convert an argument that disagrees to any id, and that is what a missing id stands for.
		if refusal := p.Bound(tool.Class, disagreement.KeepAgreeing(arguments)); refusal != nil {
			return Judgement{Outcome: Refused, Refusal: refusal}
		}
	}
	if arguments != nil || disagreement != nil {
		verdict = tool.Rules().Given(disagreement).Judge(p, arguments)
	}
	switch {
	case verdict.Refuses():
		return Judgement{Outcome: Refused, Refusal: refusalByPolicy(verdict), Verdict: verdict}
	case verdict.Holds() && tool.Waives:
		return Judgement{Outcome: Passed, Verdict: verdict, Waived: true}
	case verdict.Holds():
		return Judgement{Outcome: Held, Verdict: verdict}
	default:
		return Judgement{Outcome: Passed, Verdict: verdict}
	}
}

// ReadsArgumentsAs reports whether an agent's calls to a tool that got equal verdicts under an earlier configuration
// are certain to be judged alike under this one, whatever their arguments.
func (s *Snapshot) ReadsArgumentsAs(earlier *Snapshot, agentID, server, toolName string) bool {
	tool, was := s.Server(server).Tool(toolName), earlier.Server(server).Tool(toolName)
	if tool == nil || !tool.ReadsArguments() {
		return true
	}
	p, _ := s.Requester(agentID)
	pEarlier, _ := earlier.Requester(agentID)
	return was != nil && reflect.DeepEqual(p, pEarlier) && reflect.DeepEqual(tool.Class, was.Class) &&
		tool.Rules().Same(was.Rules())
}

// policyRefusalStart is how the reason of each refusal by a policy starts. Recorded reasons are read by it too.
const policyRefusalStart = "the policy "

// IsRefusalByPolicy reports whether a recorded reason is one that a policy gave.
func IsRefusalByPolicy(reason string) bool { return strings.HasPrefix(reason, policyRefusalStart) }

// refusalByPolicy names the policy that refuses a call, and says so if its condition could not be evaluated.
func refusalByPolicy(v policy.Verdict) *access.Refusal {
	name := v.Demands[0].Policy
	reason := policyRefusalStart + fmt.Sprintf("%q does not allow this call", name)
	if i := slices.IndexFunc(v.Doubts, func(d policy.Doubt) bool { return d.Policy == name }); i >= 0 {
		reason += ", as " + v.Doubts[i].Cause
	}
	return &access.Refusal{Reason: reason}
}
