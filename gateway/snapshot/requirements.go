package snapshot

import (
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
)

// This file says which tools a policy selects, and who must approve their calls.

// A ToolRequirement is who must approve the calls of some tools, under one policy.
type ToolRequirement struct {
	Tools []*Tool
	policy.Requirement
	// Undeclared are the arguments that the policy's condition needs and that these tools do not have.
	Undeclared []string
}

// Requirements returns who must approve the calls that a policy applies to, with every other demand on those calls.
// Tools that need the same are grouped. A tool on which the policy never applies is left out.
// For an observed policy, it is who would have to approve if everything were enforced.
func (s *Snapshot) Requirements(p *config.Policy) []*ToolRequirement {
	var groups []*ToolRequirement
	var last policy.Verdict
	var requirement policy.Requirement
	for _, tool := range s.Selected(p) {
		rules := tool.Rules()
		if p.Mode == config.Observe {
			rules = rules.IfEnforced()
		}
		verdict := rules.Under(p, tool.Declares)
		applies := slices.ContainsFunc(verdict.Demands, func(d policy.Demand) bool { return d.Policy == p.Name })
		if !applies {
			continue
		}
		// A requirement takes a pass over all people, and most tools have the verdict of the tool before them.
		if !verdict.Same(last) {
			last = verdict
			requirement = verdict.Requirement(s.Users)
		}
		undeclared := policy.Undeclared(p.When, tool.Declares)
		sentence := requirement.Sentence()
		i := slices.IndexFunc(groups, func(g *ToolRequirement) bool {
			return g.Sentence() == sentence && slices.Equal(g.Undeclared, undeclared)
		})
		if i < 0 {
			i = len(groups)
			groups = append(groups, &ToolRequirement{Requirement: requirement, Undeclared: undeclared})
		}
		groups[i].Tools = append(groups[i].Tools, tool)
	}
	return groups
}

// UsualRequirement returns who must approve a call of the tool for which no condition holds.
func (s *Snapshot) UsualRequirement(tool *Tool) policy.Requirement {
	return tool.Rules().Under(&config.Policy{}, tool.Declares).Requirement(s.Users)
}

// Selected returns the pinned tools that a policy selects, whatever its condition.
func (s *Snapshot) Selected(p *config.Policy) (tools []*Tool) {
	for _, server := range s.Servers {
		for _, tool := range s.Server(server.Name).Pinned() {
			if policy.Selects(p, server.Name, tool.Name, tool.Class) {
				tools = append(tools, tool)
			}
		}
	}
	return tools
}
