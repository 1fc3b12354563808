package handlers

import (
	"net/http"

	"github.com/countersign-mcp/countersign/gateway/admin/impact"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/search"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/handlers/form"
	"github.com/countersign-mcp/countersign/views"
)

// This file has the admins' handlers for groups of people. A URL names its group in the query parameter "name".

func (h *Handlers) showGroups(c echo.Context, tenant *snapshot.Snapshot) error {
	scopes := map[string][]string{}
	for _, group := range tenant.Groups {
		scopes[group.Name] = group.Scopes
	}
	texts := func(name string) []string { return append([]string{name}, scopes[name]...) }
	found := search.Find(admin.GroupNames(&tenant.Tenant), views.ListQuery(c.Request().Context()), texts)
	return render(c, http.StatusOK, views.Groups(search.Describe(found, func(name string) views.GroupRow {
		return views.GroupRow{Name: name, Scopes: scopes[name], Members: len(admin.MembersOf(&tenant.Tenant, name))}
	})))
}

func (h *Handlers) addGroup(c echo.Context, tenant *snapshot.Snapshot) error {
	page := func(f views.Form) templ.Component { return views.NewGroup(f, groupChoices(tenant, actorOf(c))) }
	return h.serveForm(c, form.NewGroup(), page, views.Added.At(views.GroupsPath))
}

func (h *Handlers) editGroup(c echo.Context, tenant *snapshot.Snapshot) error {
	name := c.QueryParam("name")
	approvesFor := approverUses(tenant, config.Approver("group:"+name))
	page := func(f views.Form) templ.Component {
		return views.Group(f, groupChoices(tenant, actorOf(c)), name, approvesFor)
	}
	return h.serveForm(c, form.Group(name, actorOf(c)), page, views.Saved.At(views.GroupsPath))
}

func (h *Handlers) removeGroup(c echo.Context, tenant *snapshot.Snapshot) error {
	name := c.QueryParam("name")
	mentionedBy := impact.PoliciesMentioning(&tenant.Tenant, name)
	page := func(f views.Form) templ.Component { return views.RemoveGroup(f, name, mentionedBy) }
	return h.serveForm(c, form.RemoveGroup(name), page, views.Removed.At(views.GroupsPath))
}

// groupChoices returns what the actor can choose from in a group's form.
func groupChoices(tenant *snapshot.Snapshot, actor access.Actor) views.GroupChoices {
	return views.GroupChoices{Users: tenant.Users, Scopes: form.ScopeChoices(tenant, actor)}
}
