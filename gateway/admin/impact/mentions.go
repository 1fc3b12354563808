package impact

import (
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
)

// This file finds the policies whose conditions depend on a name.

// PoliciesMentioning returns the names of the policies whose conditions have this name as a string.
func PoliciesMentioning(tenant *config.Tenant, name string) []string {
	var policies []string
	for _, p := range tenant.Policies {
		if policy.Mentions(p.When, name) {
			policies = append(policies, p.Name)
		}
	}
	return policies
}

// IsSingledOut reports whether an agent could be judged differently for having this name.
func IsSingledOut(tenant *config.Tenant, agentName string) bool {
	return slices.ContainsFunc(tenant.Policies, func(p *config.Policy) bool {
		return p.When != "" && (policy.Mentions(p.When, agentName) || policy.SinglesOut(p.When)(agentName))
	})
}
