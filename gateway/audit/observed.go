package audit

import (
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file records what enforcing would have done to a call in observe mode.

// Admins stands for the tenant's admins among the approvers of an observed call. No address or group has this form.
const Admins config.Approver = "admins"

// SetObservedVerdict notes what a call would have needed if everything were enforced. The requester is the user of the
// agent that called. It notes nothing for a verdict without demands.
func (e *Event) SetObservedVerdict(v policy.Verdict, requester *config.User) {
	if len(v.Demands) == 0 {
		return
	}
	e.ObservedConfirmation = v.Confirmation()
	for _, demand := range v.Demands {
		decides := !v.Refuses() || demand.Confirmation == config.NotAllowed
		if decides && demand.Policy != "" {
			e.ObservedPolicies = append(e.ObservedPolicies, demand.Policy)
		}
	}
	if v.Holds() {
		e.ObservedApprovers = Approvers(v, requester)
	}
}

// Approvers returns, in order, the addresses and groups that a verdict asks for an approval, or Admins.
func Approvers(v policy.Verdict, requester *config.User) []config.Approver {
	var approvers []config.Approver
	for _, demand := range v.Demands {
		if len(demand.Approvers) == 0 {
			approvers = append(approvers, Admins)
		}
		for _, approver := range demand.Approvers {
			switch {
			case approver != config.Requester:
				approvers = append(approvers, approver)
			case demand.SelfApproval:
				approvers = append(approvers, config.Approver(requester.Email))
			}
		}
	}
	slices.Sort(approvers)
	return slices.Compact(approvers)
}

// nameList is the text of a column that holds names. It is JSON, since a name may hold any separator.
func nameList[Name ~string](names []Name) string {
	if len(names) == 0 {
		return ""
	}
	quoted := make([]wire.Raw, len(names))
	for i, name := range names {
		quoted[i] = wire.String(string(name))
	}
	return string(wire.Array(quoted...))
}
