package form

import (
	"net/url"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/display"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/gateway/search"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file copies out of a snapshot the plain values that the pages about policies draw.

// FindPolicies describes a page of a tenant's policies, each with the warnings that concern it.
func FindPolicies(tenant *snapshot.Snapshot, asked search.Query, now time.Time) search.Page[page.Policy] {
	texts := func(policy *config.Policy) []string {
		approvers := slices.Concat(policy.Approvers, policy.Backups)
		own := []string{policy.Name, policy.Server, policy.When, string(policy.Mode)}
		return slices.Concat(own, policy.Tools, TickedValues(approvers), query.ApproverNames(tenant, approvers))
	}
	asked.Size = 20 // A policy's row is several sentences long.
	warnings := impact.Review(tenant, now)
	return search.Describe(search.Find(tenant.Policies, asked, texts), func(policy *config.Policy) page.Policy {
		described := DescribePolicy(tenant, policy)
		described.Warnings = warningsAbout(warnings, "policies", policy.Name)
		return described
	})
}

// DescribePolicy describes one of a tenant's policies, without warnings.
func DescribePolicy(tenant *snapshot.Snapshot, policy *config.Policy) page.Policy {
	described := page.Policy{
		Policy:      *policy,
		BackupNames: query.ApproverNames(tenant, policy.Backups),
		ToolCount:   len(tenant.Selected(policy)),
	}
	groups := tenant.Requirements(policy)
	withServers := len(groups) > 1 && repeatsAName(groups)
	for _, group := range groups {
		requirement := page.ToolRequirement{Sentence: group.Sentence(), Undeclared: group.Undeclared}
		for _, tool := range group.Tools {
			waived := tool.Waives && len(group.Demands) > 0 && !group.Refused
			if waived && !slices.Contains(described.ObservedServers, tool.Server.Name) {
				described.ObservedServers = append(described.ObservedServers, tool.Server.Name)
			}
			name := tool.Name
			if withServers {
				name += " (" + tool.Server.Name + ")"
			}
			requirement.Tools = append(requirement.Tools, name)
		}
		described.Requirements = append(described.Requirements, requirement)
	}
	return described
}

// repeatsAName reports whether two of the tools have the same name, on different servers.
func repeatsAName(groups []*snapshot.ToolRequirement) bool {
	seen := map[string]bool{}
	for _, group := range groups {
		for _, tool := range group.Tools {
			if seen[tool.Name] {
				return true
			}
			seen[tool.Name] = true
		}
	}
	return false
}

// PolicyPage returns what the form for a policy shows beside its fields. The id is empty for a new policy.
// The choices depend on the form's present values: for example, only the chosen server's tools are offered.
func PolicyPage(tenant *snapshot.Snapshot, id string, values url.Values) page.PolicyForm {
	selection := toolSelection(values)
	shown := page.PolicyForm{
		Servers:  config.Names(tenant.Servers),
		Tools:    toolBoxes(tenant, selection.Server),
		Matches:  toolNames(tenant.Selected(selection)),
		Subjects: subjectsOf(tenant, values),
		Approval: approvalChoices(tenant),
	}
	if stored := config.ByID(tenant.Policies, id); stored != nil {
		shown.ID = stored.ID
		shown.Name = stored.Name
	}
	return shown
}

// toolBoxes returns a checkbox for each tool of a server, with its risk. If the server's name is empty, it returns
// one for each name that any server's tools have, without a risk, because that may differ between servers.
func toolBoxes(tenant *snapshot.Snapshot, server string) []page.Box {
	var boxes []page.Box
	seen := map[string]bool{}
	for _, tool := range tenant.Selected(&config.Policy{Server: server}) {
		if seen[tool.Name] {
			continue
		}
		seen[tool.Name] = true
		box := page.Box{Value: tool.Name, Label: display.Name(tool.Name).String()}
		if server != "" {
			box.Note = string(tool.Risk)
		}
		boxes = append(boxes, box)
	}
	return boxes
}
