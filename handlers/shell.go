package handlers

import (
	"context"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/views"
)

// This file builds the menu and the counts that surround every page of a signed-in person.

// navigation lists the console's sections. A person sees those for which they hold any of the permissions.
var navigation = []struct {
	link  views.Link
	anyOf []access.Permission
}{
	{views.Link{Label: "Inbox", Path: "/", Icon: "inbox"}, []access.Permission{access.SignedIn}},
	{views.Link{Label: "Grants", Path: "/grants", Icon: "key"}, []access.Permission{access.Decide, access.ReadAudit}},
	{views.Link{Label: "Agents", Path: "/agents", Icon: "robot"}, []access.Permission{access.OwnAgents}},
	{views.Link{Label: "Clients", Path: "/clients", Icon: "plug"}, []access.Permission{access.OwnAgents}},
	{views.Link{Label: "Audit log", Path: "/audit", Icon: "list-details"}, []access.Permission{access.ReadAudit}},
	{views.Link{Label: "Consent ledger", Path: "/ledger", Icon: "book-2"}, []access.Permission{access.ReadAudit}},
}

// justAuthenticated returns a context for the reads that directly follow authenticate. That has checked the version of
// the configuration, so they need not each check it again.
func justAuthenticated(c echo.Context) context.Context {
	return snapshot.JustChecked(c.Request().Context(), actorOf(c).TenantID)
}

// addShell puts the views.Shell of the signed-in person into the request's context, where the templates find it.
func (h *Handlers) addShell(c echo.Context) error {
	r := c.Request()
	ctx := justAuthenticated(c)
	actor := actorOf(c)
	waiting, err := h.Query.Waiting(ctx, actor)
	if err != nil {
		return err
	}
	shell := views.Shell{
		Name:    actor.User.DisplayName(),
		Role:    string(actor.User.Role),
		Path:    r.URL.Path,
		Waiting: waiting,
		Now:     h.Query.Now(),
		Done:    views.Done(c.QueryParam("done")),
	}
	shell.Pauses, err = h.Query.Pauses(ctx, actor)
	if err != nil {
		return err
	}
	if err := h.addMainLinks(ctx, actor, &shell); err != nil {
		return err
	}
	if actor.Can(access.Administer) {
		shell.Administration, err = h.adminLinks(ctx, actor)
		if err != nil {
			return err
		}
	}
	runsTenants, err := h.Query.RunsTenants(ctx, actor)
	if err != nil {
		return err
	}
	if runsTenants {
		tenants := views.Link{Label: "Tenants", Path: "/tenants", Icon: "copy"}
		shell.Administration = append(shell.Administration, tenants)
	}
	shell.ManagedByFile, err = h.isManagedByFile(c)
	if err != nil {
		return err
	}
	if r.URL.Path == "/" {
		shell.OffersRecoveryCodes, err = h.Identity.OffersRecoveryCodes(ctx, sessionOf(c))
		if err != nil {
			return err
		}
	}
	c.SetRequest(r.WithContext(views.WithShell(r.Context(), shell)))
	h.addLists(c)
	return nil
}

// addMainLinks adds the sections outside the administration that a person can use, and the count of anomalies.
func (h *Handlers) addMainLinks(ctx context.Context, actor access.Actor, shell *views.Shell) error {
	for _, section := range navigation {
		if slices.ContainsFunc(section.anyOf, actor.Can) {
			shell.Links = append(shell.Links, section.link)
		}
	}
	if actor.Can(access.ReadAudit) {
		anomalies, err := h.Insights.RecentAnomalies(ctx, actor)
		if err != nil {
			return err
		}
		shell.Anomalies = anomalies
		shell.Links = append(shell.Links, views.Link{
			Label:   "Insights",
			Path:    views.InsightsPath,
			Icon:    "chart-bar",
			Count:   anomalies,
			Counted: "anomalies in the last 24 hours",
		})
	}
	connections, err := h.Query.Connections(ctx, actor)
	if err != nil {
		return err
	}
	if len(connections) > 0 {
		shell.Links = append(shell.Links, views.Link{Label: "Connections", Path: "/connections", Icon: "plug"})
	}
	return nil
}

// adminLinks returns the admins' own sections, each with the number of things in it that need attention.
func (h *Handlers) adminLinks(ctx context.Context, actor access.Actor) ([]views.Link, error) {
	changedServers, err := h.Query.ChangedServers(ctx, actor)
	if err != nil {
		return nil, err
	}
	channels, err := h.Query.Channels(ctx, actor)
	if err != nil {
		return nil, err
	}
	failingChannels := 0
	for _, channel := range channels {
		if channel.NeedsAttention() {
			failingChannels++
		}
	}
	links := []views.Link{
		{Label: "Policies", Path: "/policies", Icon: "scale"},
		{Label: "Servers", Path: "/servers", Icon: "server", Count: changedServers, Counted: "with changes to review"},
		{Label: "Guardrails", Path: "/guardrails", Icon: "shield-check"},
		{Label: "Channels", Path: "/channels", Icon: "bell", Count: failingChannels, Counted: "failing"},
		{Label: "People", Path: "/people", Icon: "users"},
		{Label: "Settings", Path: "/settings", Icon: "settings"},
	}

	tenant, err := h.Admin.Configuration(ctx, actor)
	if err != nil {
		return nil, err
	}
	if len(tenant.Referrals) > 0 || tenant.Settings.SecondAdmin {
		links = append(links, views.Link{
			Label:   "Referrals",
			Path:    "/referrals",
			Icon:    "git-compare",
			Count:   len(tenant.Referrals),
			Counted: "awaiting a second admin",
		})
	}
	return links, nil
}
