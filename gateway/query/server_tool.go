package query

import (
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// A Tool describes one pinned tool, and what a call of it needs. Unlike a snapshot.Tool, it does not lead
// to its server's secrets.
type Tool struct {
	Server, Name string
	config.Class
	// TrustsHints is true if the server's own annotations set the risk of the tools that no admin has classed.
	TrustsHints bool
	// Withheld is true if the server has changed the definition, and an admin has not accepted that yet.
	Withheld bool
	// Usual says who must approve a call for which no policy's condition holds.
	Usual policy.Requirement
	// Conditional is true if a policy with a condition selects the tool.
	Conditional bool
	// MayHold is true if some calls of the tool can be held for approval.
	MayHold bool
	// Waives is true if its calls pass without that approval, because its server is observed.
	Waives bool
	// ObservedPolicies names the observed policies that select the tool. They have no part in the other fields.
	ObservedPolicies []string
}

// ToolOf describes a tool. The caller gives what its usual call needs, because that depends on who calls.
func ToolOf(tool *snapshot.Tool, usual policy.Requirement) Tool {
	rules := tool.Rules()
	return Tool{
		Server:      tool.Server.Name,
		Name:        tool.Name,
		Class:       tool.Class,
		TrustsHints: tool.Server.TrustAnnotations,
		Withheld:    tool.Withheld,
		Usual:       usual,
		Conditional: rules.Conditional(),
		MayHold:     rules.MayHold(),

		Waives:           tool.Waives,
		ObservedPolicies: rules.ObservedPolicies(),
	}
}
