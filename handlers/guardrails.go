package handlers

import (
	"net/http"
	"slices"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/search"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/handlers/form"
	"github.com/countersign-mcp/countersign/views"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file has the pages that list, edit and remove guardrails.

func (h *Handlers) showGuardrails(c echo.Context, tenant *snapshot.Snapshot) error {
	warnings := impact.Review(tenant, h.Query.Now())
	texts := func(g *config.Guardrail) []string {
		return slices.Concat([]string{g.Name, g.Server, string(g.Action)}, g.Tools, g.Fields)
	}
	found := search.Find(tenant.Guardrails, views.ListQuery(c.Request().Context()), texts)
	guardrails := search.Describe(found, func(guardrail *config.Guardrail) page.Guardrail {
		return form.DescribeGuardrail(tenant, guardrail, warnings)
	})
	return render(c, http.StatusOK, views.Guardrails(guardrails))
}

// editGuardrail shows and saves the form for a guardrail. On the route that has no id, it creates a guardrail.
func (h *Handlers) editGuardrail(c echo.Context, tenant *snapshot.Snapshot) error {
	id := c.Param("id")
	draw := func(shown views.Form) templ.Component {
		guardrail := page.GuardrailForm{Servers: config.Names(tenant.Servers), Operator: actorOf(c).IsOperator()}
		if stored := config.ByID(tenant.Guardrails, id); stored != nil {
			guardrail.Stored = new(form.DescribeGuardrail(tenant, stored, impact.Review(tenant, h.Query.Now())))
		}
		return views.GuardrailForm(shown, id, guardrail)
	}
	if id == "" {
		return h.serveForm(c, form.AddGuardrail(), draw, views.Added.At("/guardrails"))
	}
	return h.serveForm(c, form.EditGuardrail(id), draw, views.Saved.At("/guardrails"))
}

func (h *Handlers) removeGuardrail(c echo.Context) error {
	id := c.Param("id")
	draw := func(shown views.Form) templ.Component { return views.RemoveGuardrail(shown, id) }
	return h.serveForm(c, form.RemoveGuardrail(id), draw, views.Removed.At("/guardrails"))
}
