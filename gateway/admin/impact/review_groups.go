package impact

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
)

// This file finds the groups whose names may be mistyped.

// checkUnusedGroups warns of a group that nothing uses and that is spelled nearly like one that is used.
// It warns once for each group, at its first member.
func (r *review) checkUnusedGroups() {
	used := r.usedGroups()
	choices := slices.Sorted(maps.Keys(used))
	var unused []string
	members := map[string][]string{}
	for _, user := range r.Users {
		for _, group := range user.Groups {
			if !used[group] && members[group] == nil {
				unused = append(unused, group)
			}
			members[group] = append(members[group], user.Email)
		}
	}
	for _, group := range unused {
		meant := config.Nearest(group, choices)
		if meant == "" {
			continue
		}
		named := strconv.Quote(group)
		if count := len(members[group]); count > 1 {
			named += fmt.Sprintf(", which has %d members,", count)
		}
		r.warnOf("group "+strconv.Quote(group), config.Path{"users", members[group][0], "groups", group},
			"the group %s has no scopes and approves nothing; did you mean %q?", named, meant)
	}
}

// usedGroups returns the groups that have an entry, that approve, that a condition looks for, or that claims fill.
func (r *review) usedGroups() map[string]bool {
	used := map[string]bool{}
	for _, group := range r.Groups {
		used[group.Name] = true
	}
	if r.SignOn != nil {
		for group := range r.SignOn.Groups {
			used[group] = true
		}
	}
	var approvers []config.Approver
	for _, server := range r.Servers {
		approvers = append(approvers, server.Approvers...)
	}
	for _, p := range r.Policies {
		approvers = append(append(approvers, p.Approvers...), p.Backups...)
		for _, compared := range policy.RequesterNames(p.When) {
			if compared.Fact == "groups" {
				used[compared.Name] = true
			}
		}
	}
	for _, approver := range approvers {
		if group, ok := approver.Group(); ok {
			used[group] = true
		}
	}
	return used
}
