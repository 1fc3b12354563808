package impact

import (
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file checks the arguments that conditions read against the tools' input schemas.

// checkArguments warns of a policy that selects no tool, and of a condition on an argument that some or all of the
// policy's tools do not have.
func (r *review) checkArguments(p *config.Policy) {
	selected := r.Selected(p)
	if len(selected) == 0 {
		if len(p.Tools) == 0 || p.Destructive || p.MinRisk != "" {
			r.warn(config.Path{"policies", p.Name}, "it selects no tool")
		}
		return
	}
	if p.When == "" {
		return
	}
	at := config.Path{"policies", p.Name, "when"}
	effect := "the policy applies to every call without it"
	if p.Exception {
		effect = "the exception applies to no call without it"
	}
	for _, argument := range policy.Arguments(p.When) {
		declares := func(tool *snapshot.Tool) bool { return tool.Declares(argument.Name) }
		lacking := slices.DeleteFunc(slices.Clone(selected), declares)
		label := "args." + argument.Name + " in " + at.Subject()
		const missing = "the condition reads args.%s, which is no argument of %s"
		switch {
		case len(lacking) == 0:
		case !argument.Optional && len(lacking) < len(selected):
			r.warnOf(label, at, missing+", so %s: select only the tools that have it",
				argument.Name, ToolNames(lacking), effect)
		case !argument.Optional:
			r.warnOf(label, at, missing+", so %s", argument.Name, ToolNames(lacking), effect)
		case len(lacking) == len(selected):
			r.warnOf(label, at, missing, argument.Name, ToolNames(lacking))
		}
	}
}

// ToolsWithArguments names the tools that a policy selects and that have every argument which its condition needs.
// It returns nil if selecting those names would leave no tool out.
func ToolsWithArguments(tenant *snapshot.Snapshot, p *config.Policy) []string {
	selected := tenant.Selected(p)
	var names []string
	for _, tool := range selected {
		if len(policy.Undeclared(p.When, tool.Declares)) == 0 && !slices.Contains(names, tool.Name) {
			names = append(names, tool.Name)
		}
	}
	if !slices.ContainsFunc(selected, func(tool *snapshot.Tool) bool { return !slices.Contains(names, tool.Name) }) {
		return nil
	}
	return names
}
