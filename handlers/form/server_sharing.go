package form

import (
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/search"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file has the checkboxes that share a server with groups, people and agents.
// To share a server with somebody is to give them the scope "<server>:*".

func allScopesOf(serverName string) string { return serverName + ":*" }

// A scopeHolder is a group, a person or an agent that a server can be shared with.
type scopeHolder struct {
	// field and value are those of the holder's checkbox. The field is "groups", "people" or "agents".
	field, value string
	// item is the group, the user or the agent.
	item config.Item
	// scopes points at the holder's scopes in the tenant, so that an edit can change them.
	scopes *[]string
}

// box returns the holder's checkbox, with the notes.
func (h scopeHolder) box(tenant *snapshot.Snapshot, notes []string) page.Box {
	box := page.Box{Value: h.value, Label: h.value}
	switch item := h.item.(type) {
	case *config.User:
		return page.PersonBox(item, notes...)
	case *config.Agent:
		user := tenant.User(item.UserID)
		notes = append([]string{"for " + user.DisplayName()}, notes...)
		box.Keywords = search.AgentTexts(item, user)
	}
	box.Note = strings.Join(notes, " · ")
	return box
}

// scopeHolders lists the groups, the people and the agents. It leaves out admins, because they hold every scope.
func scopeHolders(tenant *config.Tenant) []scopeHolder {
	var holders []scopeHolder
	for _, name := range admin.GroupNames(tenant) {
		group := config.Find(tenant.Groups, name)
		if group == nil {
			group = &config.Group{} // a group that only its members name has no entry, and so no scopes
		}
		holders = append(holders, scopeHolder{"groups", name, group, &group.Scopes})
	}
	for _, user := range tenant.Users {
		if user.Role != config.Admin {
			holders = append(holders, scopeHolder{"people", user.Email, user, &user.Scopes})
		}
	}
	for _, agent := range tenant.Agents {
		holders = append(holders, scopeHolder{"agents", agent.Name, agent, &agent.Scopes})
	}
	return holders
}

// SharingChoices returns the checkboxes for who may use the named server and who approves its calls.
func SharingChoices(tenant *snapshot.Snapshot, serverName string) page.SharingChoices {
	boxes := map[string][]page.Box{}
	for _, holder := range scopeHolders(&tenant.Tenant) {
		var notes []string
		if others := otherScopesFor(serverName, *holder.scopes); len(others) > 0 {
			notes = append(notes, "already holds "+strings.Join(others, ", "))
		}
		box := holder.box(tenant, notes)
		boxes[holder.field] = append(boxes[holder.field], box)
	}
	return page.SharingChoices{
		Agents:          boxes["agents"],
		Groups:          boxes["groups"],
		People:          boxes["people"],
		ApprovalChoices: approvalChoices(tenant),
	}
}

// otherScopesFor returns the held scopes that give access to a server even while the checkbox is not ticked.
func otherScopesFor(serverName string, held []string) []string {
	var others []string
	for _, scope := range held {
		givesAccess := config.Match(scope, serverName+":read") || config.Match(scope, serverName+":write")
		if givesAccess && scope != allScopesOf(serverName) {
			others = append(others, scope)
		}
	}
	return others
}

// shareWithTicked gives all of a server's scopes to the groups, people and agents that are ticked.
func (in *Input) shareWithTicked(server *config.Server) {
	// A group needs an entry of its own before it can hold scopes.
	for _, name := range admin.GroupNames(in.Tenant) {
		if slices.Contains(in.Posted["groups"], name) && config.Find(in.Groups, name) == nil {
			in.Groups = append(in.Groups, &config.Group{Name: name})
		}
	}
	scope := allScopesOf(server.Name)
	ticked := in.tickedHolders()
	for _, holder := range scopeHolders(in.Tenant) {
		if ticked[holder.field][holder.value] && !slices.Contains(*holder.scopes, scope) {
			*holder.scopes = append(*holder.scopes, scope)
		}
	}
}

// stopSharingWithUnticked takes the scope that shareWithTicked gives from everybody who is not ticked.
func (in *Input) stopSharingWithUnticked(server *config.Server) {
	ticked := in.tickedHolders()
	for _, holder := range scopeHolders(in.Tenant) {
		index := slices.Index(*holder.scopes, allScopesOf(server.Name))
		if index >= 0 && !ticked[holder.field][holder.value] {
			*holder.scopes = slices.Delete(*holder.scopes, index, index+1)
		}
	}
}

// tickedHolders returns the values of the ticked boxes, by their field.
func (in *Input) tickedHolders() map[string]map[string]bool {
	return map[string]map[string]bool{
		"groups": setOf(in.Posted["groups"]), "people": setOf(in.Posted["people"]), "agents": setOf(in.Posted["agents"]),
	}
}
