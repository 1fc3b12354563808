package policy

import (
	"cmp"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file works out what one policy demands of a call, given the risk of the tool.

// Default is what a tool of this risk needs when no policy selects it.
func Default(risk config.Risk) config.Confirmation {
	switch risk {
	case config.Low, config.Medium:
		return config.NoConfirmation
	case config.High:
		return config.Confirm
	case config.Critical:
		return config.StepUp
	default:
		return config.NotAllowed
	}
}

// floor is the least that any policy can ask of a tool of this risk.
func floor(risk config.Risk) config.Confirmation {
	switch risk {
	case config.Low, config.Medium, config.High:
		return config.NoConfirmation
	case config.Critical:
		return config.Confirm
	default:
		return config.NotAllowed
	}
}

// effective is the policy's confirmation, raised to the least that it may ask.
func (r *Rules) effective(m match) config.Confirmation {
	least := Default(r.risk)
	if m.mayLoosen() && !r.replacesDefault(m) {
		least = floor(r.risk)
	}
	if m.Confirmation.Rank() < least.Rank() {
		return least
	}
	return m.Confirmation
}

// demand returns what a policy asks of a call, with defaults for all that the policy leaves unset.
func (r *Rules) demand(m match) Demand {
	d := Demand{
		Policy: m.Name, PolicyID: m.ID, PolicyVersion: m.Version, When: m.When,
		Confirmation: r.effective(m), Approvers: m.Approvers,
	}
	d.Raised = d.Confirmation != m.Confirmation
	if !d.Confirmation.Holds() {
		return d
	}
	// A server's approvers need not include an admin, so they do not narrow an admin's approval.
	if len(d.Approvers) == 0 && d.Confirmation != config.AdminApproval {
		d.Approvers = r.approvers
		d.AdminFallback = len(d.Approvers) == 0
	}
	d.SelfApproval = d.Confirmation == config.Confirm || d.Confirmation == config.StepUp
	if m.SelfApproval != nil && d.Confirmation != config.AdminApproval {
		d.SelfApproval = *m.SelfApproval
	}
	d.Methods = methods(d.Confirmation, m.StepUp)
	if r.replacesDefault(m) {
		// A password, for example, must not count where the default would not take it.
		allowed := methods(Default(r.risk), nil)
		d.Methods = slices.DeleteFunc(d.Methods, func(method config.Method) bool {
			return !slices.Contains(allowed, method)
		})
	}
	d.Backups = m.Backups
	d.EscalateAfter = m.EscalateAfter
	d.RemindAfter = cmp.Or(m.RemindAfter, m.EscalateAfter/2)
	return d
}

// methods returns the ways in which an approver may confirm who they are. Listed are those that the policy names. A
// passkey always counts.
func methods(confirmation config.Confirmation, listed []config.Method) []config.Method {
	all := []config.Method{config.Passkey, config.TOTP, config.Password, config.Manual}
	switch {
	case confirmation == config.Confirm || confirmation == config.NoConfirmation:
		return all
	case len(listed) == 0:
		return []config.Method{config.Passkey, config.TOTP}
	default:
		return slices.DeleteFunc(all, func(m config.Method) bool {
			return m == config.Manual || m != config.Passkey && !slices.Contains(listed, m)
		})
	}
}
