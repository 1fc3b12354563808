package form

import (
	"net/url"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file has the forms that create, edit and remove groups of people.

// NewGroup returns the form that creates a group.
func NewGroup() Form {
	return Form{Edit: func(in *Input) {
		name := in.Word("name")
		switch {
		case name == "":
			in.Refuse("name", "give the group a name")
		case strings.ContainsAny(name, ",:"):
			in.Refuse("name", "a group's name cannot have a comma or a colon")
		case slices.Contains(admin.GroupNames(in.Tenant), name):
			in.Refuse("name", "there is a group of this name already")
		default:
			editGroup(in, name)
		}
	}}
}

// Group returns the form that edits a group's scopes and members. The name cannot change, because policies refer to
// it.
func Group(name string, actor access.Actor) Form {
	return Form{
		Values: func(tenant *snapshot.Snapshot) url.Values {
			values := groupMembers(tenant, name)
			if values == nil {
				return nil
			}
			var scopes []string
			if group := config.Find(tenant.Groups, name); group != nil {
				scopes = group.Scopes
			}
			return withScopes(values, ScopeChoices(tenant, actor), scopes)
		},
		Edit: func(in *Input) { editGroup(in, name) },
	}
}

// groupMembers returns the field "members" of a group, or nil if there is no such group.
func groupMembers(tenant *snapshot.Snapshot, name string) url.Values {
	switch {
	case name == config.Everyone:
		return url.Values{}
	case slices.Contains(admin.GroupNames(&tenant.Tenant), name):
		return url.Values{"members": config.Names(admin.MembersOf(&tenant.Tenant, name))}
	default:
		return nil
	}
}

// editGroup copies the posted scopes and members into the draft, and adds the group's entry if it has none.
func editGroup(in *Input, name string) {
	in.At = config.Path{"groups", name}
	group := config.Find(in.Groups, name)
	if group == nil {
		group = &config.Group{Name: name}
		in.Groups = append(in.Groups, group)
	}
	group.Scopes = in.pickedScopes(group.Scopes)
	if name != config.Everyone {
		setMembers(in, name, Ticked[string](in, "members"))
	}
}

// setMembers makes exactly the people with these addresses the members of a group.
func setMembers(in *Input, group string, emails []string) {
	isMember := setOf(emails)
	for _, user := range in.Users {
		if !isMember[user.Email] {
			user.Groups = slices.DeleteFunc(user.Groups, func(g string) bool { return g == group })
		} else if !user.In(group) {
			user.Groups = append(user.Groups, group)
		}
	}
}

// RemoveGroup returns the form that removes a group. It refuses while the group is named as an approver or filled by
// single sign-on.
func RemoveGroup(name string) Form {
	return Form{
		Fixed:  true,
		Values: func(tenant *snapshot.Snapshot) url.Values { return groupMembers(tenant, name) },
		Edit: func(in *Input) {
			if name == config.Everyone {
				in.Refuse("", "everybody is always in this group")
				return
			}
			if in.SignOn != nil && len(in.SignOn.Groups[name]) > 0 {
				in.Refuse("", "single sign-on fills this group: change that first, under Settings")
			}
			uses := admin.ApproverUses(in.Tenant, config.Approver("group:"+name))
			for _, use := range uses {
				in.Refuse("", "the %s has this group as an approver: change that first", use.At.Subject())
			}
			if len(uses) == 0 {
				in.Groups = slices.DeleteFunc(in.Groups, func(g *config.Group) bool { return g.Name == name })
				setMembers(in, name, nil)
			}
		},
	}
}
