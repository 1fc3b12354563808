package form

import (
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file copies out of a snapshot the choices that several forms offer, so that no template needs the snapshot.

// ApproverBoxes returns a checkbox for everybody who can be named as an approver: the agent's own user,
// each group and each person.
func ApproverBoxes(tenant *snapshot.Snapshot) []page.Box {
	boxes := []page.Box{{Value: string(config.Requester), Label: "The agent's own user"}}
	for _, group := range admin.GroupNames(&tenant.Tenant) {
		value := "group:" + group
		boxes = append(boxes, page.Box{Value: value, Label: group, Note: "group", Keywords: []string{value}})
	}
	for _, user := range tenant.Users {
		note := string(user.Role)
		if user.Disabled {
			note = "disabled"
		}
		boxes = append(boxes, page.PersonBox(user, note))
	}
	return boxes
}

func approvalChoices(tenant *snapshot.Snapshot) page.ApprovalChoices {
	choices := page.ApprovalChoices{Approvers: ApproverBoxes(tenant)}
	for _, channel := range tenant.Channels {
		if channel.IsFeed() {
			continue
		}
		choices.Channels = append(choices.Channels, page.ChannelChoice{Name: channel.Name, Type: channel.Type})
	}
	return choices
}

// toolNames returns the names of tools and of their servers.
func toolNames(tools []*snapshot.Tool) []page.ToolName {
	names := make([]page.ToolName, len(tools))
	for i, tool := range tools {
		names[i] = page.ToolName{Server: tool.Server.Name, Name: tool.Name}
	}
	return names
}
