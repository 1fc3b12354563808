package gateway

import (
	"context"
	"errors"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file has the call path's part of observe mode.

// observePolicies works out what would become of a call if the observed policies were enforced. It runs the checks that
// depend on policies again, on a copy of the call, so nothing that it finds can stop the call itself.
func (k checker) observePolicies(ctx context.Context, c *call) error {
	if c.Refusal != nil || !c.tool.Rules().HasObserved() {
		return nil
	}
	enforced := *c
	enforced.tool = c.tool.IfEnforced()
	err := checkAccess(k.guardCall.Principal, &enforced)
	if err == nil && enforced.valueCount == 0 {
		err = k.checkValueCount(ctx, &enforced)
	}
	if err == nil {
		err = k.checkPolicyAndSchema(ctx, &enforced)
	}
	refused, isRefusal := errors.AsType[*refusal](err)
	if err != nil && !isRefusal {
		return err
	}
	if enforced.Outcome == snapshot.Hidden { // A hidden tool's judgement does not name the policy that hides it.
		enforced.Verdict = enforced.tool.Rules().Usual()
	}
	if isRefusal && enforced.Refusal == nil { // It is refused for its arguments, and not by a policy.
		enforced.Judgement = snapshot.Judgement{
			Outcome: snapshot.Refused,
			Refusal: &access.Refusal{Reason: refused.cause},
		}
	}
	c.SetIfEnforced(enforced.Judgement)
	return nil
}

// observedVerdict returns the verdict that a held call would get if the observed policies were enforced. It has no
// demands if that is the verdict which the call has.
func (c *call) observedVerdict() policy.Verdict {
	enforced := c.IfEnforced().Verdict
	if enforced.Same(c.Verdict) {
		return policy.Verdict{}
	}
	return enforced
}

// passWaived forwards a call that would be held if its server were enforced. It is held all the same if it repeats a
// call that people are deciding or have stopped, or one that may have run.
func (x *exchange) passWaived(ctx context.Context, c *call) (*wire.Message, error) {
	repeats, err := x.opts.Approvals.StillHolds(ctx, x.approvalCaller(), approval.Call{
		Snapshot: x.snap, Tool: c.tool, Arguments: c.canonical, Sent: c.sent,
	})
	if err != nil {
		return nil, err
	}
	if !repeats {
		return x.pass(ctx, c)
	}
	c.Outcome = snapshot.Held
	c.Waived = false
	return x.hold(ctx, c)
}
