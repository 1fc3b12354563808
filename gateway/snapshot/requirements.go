package snapshot

import (
	"slices"
	"strconv"
	"strings"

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
	positions := map[string]int{} // in groups, by sentence and undeclared arguments
	// Without conditions, all tools that share their rules are in one group.
	byPlainRules := map[*policy.Rules]int{}
	for _, tool := range s.Selected(p) {
		rules := tool.Rules()
		if p.Mode == config.Observe {
			rules = rules.IfEnforced()
		}
		if i, known := byPlainRules[rules]; known {
			groups[i].Tools = append(groups[i].Tools, tool)
			continue
		}
		verdict := rules.Under(p, tool.Declares)
		applies := slices.ContainsFunc(verdict.Demands, func(d policy.Demand) bool { return d.Policy == p.Name })
		if !applies {
			continue
		}
		requirement := s.requirementOf(verdict)
		undeclared := policy.Undeclared(p.When, tool.Declares)
		key := requirement.sentence + "\n" + strings.Join(undeclared, "\n")
		i, known := positions[key]
		if !known {
			i = len(groups)
			positions[key] = i
			groups = append(groups, &ToolRequirement{Requirement: requirement.Requirement, Undeclared: undeclared})
		}
		groups[i].Tools = append(groups[i].Tools, tool)
		if !rules.Conditional() {
			byPlainRules[rules] = i
		}
	}
	return groups
}

// UsualRequirement returns who must approve a call of the tool for which no condition holds.
func (s *Snapshot) UsualRequirement(tool *Tool) policy.Requirement {
	return s.Requirement(tool.Rules().Under(&config.Policy{}, tool.Declares))
}

// Requirement is the verdict's Requirement among the tenant's people. The verdict must be one of this snapshot's.
func (s *Snapshot) Requirement(verdict policy.Verdict) policy.Requirement {
	return s.requirementOf(verdict).Requirement
}

// A wordedRequirement is a requirement with its Sentence.
type wordedRequirement struct {
	policy.Requirement
	sentence string
}

// These are keys of Memo.
type (
	requirementKey   string
	namedKey         string
	namedPeopleKey   string
	approverIndexKey struct{}
)

// requirementOf works out a requirement once for all verdicts that have the same demands.
func (s *Snapshot) requirementOf(verdict policy.Verdict) wordedRequirement {
	var key strings.Builder
	for _, d := range verdict.Demands {
		key.WriteString(d.Policy + "\n" + strconv.FormatBool(d.Raised) + d.PeopleKey() + "\n")
	}
	return Memo(s, requirementKey(key.String()), func() wordedRequirement {
		requirement := verdict.Requirement(s.Named(verdict.Demands...))
		return wordedRequirement{Requirement: requirement, sentence: requirement.Sentence()}
	})
}

// Named returns the people whom any of the demands names, as an approver or a backup. Nobody else's approval can count
// toward them, except that of the agent's own user. The demands must be of this snapshot's verdicts.
func (s *Snapshot) Named(demands ...policy.Demand) []*config.User {
	var positions []int
	for _, d := range demands {
		positions = append(positions, Memo(s, namedKey(d.PeopleKey()), func() []int { return s.findNamed(d) })...)
	}
	slices.Sort(positions)
	positions = slices.Compact(positions)
	people := make([]*config.User, len(positions))
	for i, position := range positions {
		people[i] = s.Users[position]
	}
	return people
}

// Impossible reports whether too few people could ever meet one of the demands that hold a call. Unlike a Requirement,
// it seldom looks at more than a few people. The demands must be of this snapshot's verdicts.
func (s *Snapshot) Impossible(quorum policy.Quorum) bool {
	demands := quorum.Demands
	requester := s.User(quorum.RequesterID)
	for i, d := range demands {
		quorum.Demands = demands[i : i+1]
		people := Memo(s, namedPeopleKey(d.PeopleKey()), func() []*config.User { return s.Named(d) })
		_, impossible := quorum.Impossible(people)
		if impossible && requester != nil && !slices.Contains(people, requester) {
			_, impossible = quorum.Impossible(append(slices.Clip(people), requester))
		}
		if impossible && d.Confirmation.Holds() {
			return true
		}
	}
	return false
}

// findNamed returns the positions in Users of the people whom a demand names.
func (s *Snapshot) findNamed(d policy.Demand) []int {
	var positions []int
	quorum := policy.Quorum{}.Eventually()
	index := Memo(s, approverIndexKey{}, s.indexApprovers)
	for _, approver := range slices.Concat(d.Approvers, d.Backups, []config.Approver{theAdmins}) {
		for _, i := range index[approver] {
			if quorum.Names(d, s.Users[i]) {
				positions = append(positions, i)
			}
		}
	}
	return positions
}

// theAdmins stands in the index for the admins, who decide where a demand names nobody.
const theAdmins config.Approver = ""

// indexApprovers returns the positions in Users of the people for whom each approver could stand.
func (s *Snapshot) indexApprovers() map[config.Approver][]int {
	index := map[config.Approver][]int{}
	groups := map[string][]int{}
	for i, user := range s.Users {
		index[config.Approver(user.Email)] = []int{i}
		if user.Role == config.Admin {
			index[theAdmins] = append(index[theAdmins], i)
		}
		groups[config.Everyone] = append(groups[config.Everyone], i)
		for _, group := range user.Groups {
			groups[group] = append(groups[group], i)
		}
	}
	for group, members := range groups {
		index[config.Approver("group:"+group)] = members
	}
	return index
}

// Selected returns the pinned tools that a policy selects, whatever its condition.
func (s *Snapshot) Selected(p *config.Policy) (tools []*Tool) {
	for _, server := range s.Servers {
		if p.Server != "" && p.Server != server.Name {
			continue
		}
		for _, tool := range s.Server(server.Name).Pinned() {
			if policy.Selects(p, server.Name, tool.Name, tool.Class) {
				tools = append(tools, tool)
			}
		}
	}
	return tools
}
