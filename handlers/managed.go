package handlers

import (
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file finds out whether a file manages the item that a form edits or removes.

// managedRoutes are the forms whose change the next apply of a file would undo, if the file lists their item.
var managedRoutes = []string{
	"/servers/:name/edit", "/servers/:name/remove", "/servers/:name/tool", "/servers/:name/pin",
	"/agents/:id/edit", "/agents/:id/remove",
	"/clients/:id", "/clients/:id/remove",
	"/people/:id", "/people/:id/remove",
	"/people/groups/edit", "/people/groups/remove",
	"/settings", "/settings/sign-on", "/settings/sign-on/remove",
	"/guardrails/:id", "/guardrails/:id/remove",
	"/channels/:id", "/channels/:id/remove",
	"/policies/:id", "/policies/:id/remove",
}

// isManagedByFile reports whether the request is for a form about an item that a file lists.
func (h *Handlers) isManagedByFile(c echo.Context) (bool, error) {
	if !slices.Contains(managedRoutes, c.Path()) || !actorOf(c).Can(access.OwnAgents) {
		return false, nil
	}
	tenant, err := h.Admin.AgentConfiguration(c.Request().Context(), actorOf(c))
	if err != nil {
		return false, err
	}
	return routeItemIsListed(c, tenant), nil
}

// routeItemIsListed is isManagedByFile for one of the managedRoutes.
func routeItemIsListed(c echo.Context, tenant *snapshot.Snapshot) bool {
	under := func(prefix string) bool { return strings.HasPrefix(c.Path(), prefix) }
	id := c.Param("id")
	switch {
	case under("/servers/"):
		return isListed(config.Find(tenant.Servers, c.Param("name")))
	case under("/agents/"):
		return isListed(tenant.Agent(id))
	case under("/clients/"):
		return isListed(config.ByID(tenant.Clients, id))
	case under("/people/groups/"):
		name := c.QueryParam("name")
		// A group's members are set in their own entries.
		isListedMember := func(user *config.User) bool { return slices.Contains(user.Groups, name) && isListed(user) }
		return isListed(config.Find(tenant.Groups, name)) || slices.ContainsFunc(tenant.Users, isListedMember)
	case under("/people/"):
		return isListed(tenant.User(id))
	case under("/settings/sign-on"):
		return isListed(tenant.SignOn)
	case under("/guardrails/"):
		return isListed(config.ByID(tenant.Guardrails, id))
	case under("/channels/"):
		return isListed(config.ByID(tenant.Channels, id))
	case under("/policies/"):
		return isListed(config.ByID(tenant.Policies, id))
	default:
		return isListed(&tenant.Settings)
	}
}

// isListed reports whether an item, which may be nil, has an entry in a file.
func isListed[T any, P interface {
	*T
	config.Item
}](item P) bool {
	return item != nil && item.Stored().Origin.Listed
}
