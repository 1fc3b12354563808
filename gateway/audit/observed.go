package audit

import (
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file records what enforcing would have done to a call that passed in observe mode.

// Admins stands for the tenant's admins among the approvers of an observed call. No address or group has this form.
const Admins config.Approver = "admins"

// SetObserved notes what enforcing would have done, and by which verdict. The verdict has no demands if the call would
// have been refused for its arguments. The requester is the user of the agent that called.
func (e *Event) SetObserved(observed config.Observation, v policy.Verdict, requester *config.User) {
	e.Observed = observed
	if observed == "" || len(v.Demands) == 0 {
		return
	}
	e.ObservedPolicy = v.Demands[0].Policy
	e.ObservedConfirmation = v.Confirmation()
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
			if approver == config.Requester {
				approver = config.Approver(requester.Email)
			}
			approvers = append(approvers, approver)
		}
	}
	slices.Sort(approvers)
	return slices.Compact(approvers)
}

// observedApprovers is the text of the column of that name. The list is JSON, since a name may hold any separator.
func observedApprovers(e *Event) string {
	if len(e.ObservedApprovers) == 0 {
		return ""
	}
	names := make([]wire.Raw, len(e.ObservedApprovers))
	for i, approver := range e.ObservedApprovers {
		names[i] = wire.String(string(approver))
	}
	return string(wire.Array(names...))
}
