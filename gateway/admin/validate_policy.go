package admin

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
)

// This file validates a policy, and the names of tools in policies, guardrails and tool rules.

func (d *Draft) checkPolicy(at config.Path, p *config.Policy) {
	d.checkName(at.To("name"), p.Name)
	d.checkServerName(at, p.Server)
	if p.Mode != "" {
		checkOneOf(d, at.To("mode"), "mode", p.Mode, config.Modes)
	}
	if p.MinRisk != "" {
		checkOneOf(d, at.To("min_risk"), "risk level", p.MinRisk, config.Risks)
	}
	if p.MinRisk == config.Forbidden {
		d.Refuse(at.To("min_risk"), "min_risk: forbidden has no effect, since forbidden tools never run")
	}
	if p.When != "" {
		if err := policy.CheckCondition(p.When); err != nil {
			d.Refuse(at.To("when"), "the condition is not valid: %v", err)
		}
	}
	namesExactTools := p.Server != "" && len(p.Tools) > 0 && !slices.ContainsFunc(p.Tools, config.IsGlob)
	if p.Exception && (p.When == "" || !namesExactTools) {
		d.Refuse(at.To("exception"), "an exception needs a condition (when), a server, and tools by their exact names")
	}
	if p.ReplacesDefault && p.Server == "" {
		d.Refuse(at.To("replaces_default"), "only a policy that names its server can replace the default")
	}
	if p.ReplacesDefault && p.Exception {
		d.Refuse(at.To("replaces_default"), "an exception replaces the default already: keep only one of the two")
	}
	d.checkApprovers(at.To("approvers"), p.Approvers)
	d.checkApprovers(at.To("backups"), p.Backups)
	d.checkNotify(at, p.Notify)
	stepUpMethods := []config.Method{config.Passkey, config.TOTP, config.Password}
	for _, method := range p.StepUp {
		checkOneOf(d, at.To("step_up", string(method)), "step-up method", method, stepUpMethods)
	}
	if checkOneOf(d, at.To("confirmation"), "confirmation", p.Confirmation, config.Confirmations) {
		d.checkTerms(at, p)
	}
}

// checkServerName checks the server that an item selects. None means any.
func (d *Draft) checkServerName(at config.Path, name string) {
	if name != "" && config.Find(d.Servers, name) == nil {
		d.Refuse(at.To("server"), "there is no server %q%s", name, config.Suggest(name, config.Names(d.Servers)))
	}
}

// checkTerms refuses the settings that have no effect with the policy's confirmation.
func (d *Draft) checkTerms(at config.Path, p *config.Policy) {
	with := "with " + string(p.Confirmation)
	switch p.Confirmation {
	case config.NoConfirmation, config.NotAllowed:
		d.refuseIneffective(at, with+", which asks nobody", map[string]bool{
			"approvers":        len(p.Approvers) > 0,
			"self_approval":    p.SelfApproval != nil,
			"step_up":          len(p.StepUp) > 0,
			"validity":         p.Validity != nil,
			"decide_within":    p.DecideWithin != 0,
			"use_within":       p.UseWithin != 0,
			"notify":           len(p.Notify) > 0,
			"remind_after":     p.RemindAfter != 0,
			"backups":          len(p.Backups) > 0,
			"escalate_after":   p.EscalateAfter != 0,
			"replaces_default": p.ReplacesDefault,
		})
	case config.Confirm:
		d.refuseIneffective(at, with+": use "+string(config.StepUp), map[string]bool{"step_up": len(p.StepUp) > 0})
	case config.AdminApproval:
		allowsSelf := p.SelfApproval != nil && *p.SelfApproval
		d.refuseIneffective(at, with+", which always takes somebody else", map[string]bool{"self_approval": allowsSelf})
	case config.FourEyes:
		allowsTimeBox := p.Validity != nil && *p.Validity != config.Once
		d.refuseIneffective(at, with+", which is always once", map[string]bool{"validity": allowsTimeBox})
	case config.StepUp:
		// Every setting has an effect.
	}
	if p.Confirmation.Holds() {
		d.checkEscalation(at, p)
	}
	if p.When != "" && !p.Exception && p.Confirmation == config.NoConfirmation {
		d.Refuse(at.To("when"),
			"a condition only tightens, so it has no effect %s: add exception: true to let these calls pass", with)
	}
}

// checkEscalation checks that a reminder, the escalation to backups and the deadline come in that order.
func (d *Draft) checkEscalation(at config.Path, p *config.Policy) {
	deadline := cmp.Or(p.DecideWithin, policy.DefaultDecideWithin)
	switch {
	case len(p.Backups) > 0 && p.EscalateAfter == 0:
		d.Refuse(at.To("escalate_after"),
			"say how long a request waits before its backups may decide, such as escalate_after: 2h")
	case len(p.Backups) == 0 && p.EscalateAfter != 0:
		d.Refuse(at.To("backups"), "name the backups that a request escalates to")
	case p.EscalateAfter >= deadline:
		d.Refuse(at.To("escalate_after"), "a request expires after %s, so it must escalate sooner", deadline)
	case p.RemindAfter >= cmp.Or(p.EscalateAfter, deadline):
		d.Refuse(at.To("remind_after"),
			"the reminder must come before the request escalates or expires, which is after %s",
			cmp.Or(p.EscalateAfter, deadline))
	}
}

// checkToolNames refuses a tool's name that no server has, since the tool that was meant would go ungated.
// A name that was already unmatched before this change is left to impact.Review, so that it blocks no other change.
func (d *Draft) checkToolNames(unread []*config.Server) {
	key := func(u impact.UnmatchedPattern) string { return fmt.Sprintf("%q", u.At.To(u.Server)) }
	old := map[string]bool{}
	for _, unmatched := range impact.UnmatchedPatterns(&d.Stored.Tenant, nil, config.Catalog.KnownToolNames) {
		old[key(unmatched)] = true
	}
	for _, unmatched := range impact.UnmatchedPatterns(d.Tenant, unread, config.Catalog.KnownToolNames) {
		if !config.IsGlob(unmatched.Pattern) && !old[key(unmatched)] {
			d.problems = append(d.problems, unmatched.Problem())
		}
	}
}
