package handlers

import (
	"net/http"
	"strings"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/insight"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/handlers/form"
	"github.com/countersign-mcp/countersign/views"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file has the pages of observe mode: what enforcing would cost, and the forms that switch it on.

// showObserved shows what enforcing would have cost in a period: for one server, one policy, or everything.
func (h *Handlers) showObserved(c echo.Context) error {
	scope := insight.Scope{
		Server: strings.TrimSpace(c.QueryParam("server")),
		Policy: strings.TrimSpace(c.QueryParam("policy")),
	}
	observed, err := h.observed(c, scope)
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.Observed(observed, c.QueryParams().Has("all")))
}

// observed reads the cost within a scope, for the period that the URL names.
func (h *Handlers) observed(c echo.Context, scope insight.Scope) (*insight.Observed, error) {
	period, err := insight.PeriodNamed(c.QueryParam("period"))
	if err != nil {
		return nil, err
	}
	return h.Insights.Observed(c.Request().Context(), actorOf(c), scope, period)
}

func (h *Handlers) enforceServer(c echo.Context) error {
	_, server, err := h.Admin.FindServer(c.Request().Context(), actorOf(c), c.Param("name"))
	if err != nil {
		return err
	}
	observed, err := h.observed(c, insight.Scope{Server: server.Name})
	if err != nil {
		return err
	}
	f := form.EnforceServer(server.Name)
	draw := h.withPreview(c, f, func(shown views.Form, preview page.PolicyPreview) templ.Component {
		return views.EnforceServer(shown, observed, preview)
	})
	return h.serveForm(c, f, draw, views.Saved.At("/servers/"+server.Name))
}

func (h *Handlers) enforcePolicy(c echo.Context, tenant *snapshot.Snapshot) error {
	id := c.Param("id")
	f := form.EnforcePolicy(id)
	// Open fails if there is no such policy.
	if _, err := f.Open(tenant); err != nil {
		return err
	}
	observed, err := h.observed(c, insight.Scope{Policy: config.ByID(tenant.Policies, id).Name})
	if err != nil {
		return err
	}
	draw := h.withPreview(c, f, func(shown views.Form, preview page.PolicyPreview) templ.Component {
		return views.EnforcePolicy(shown, id, observed, preview)
	})
	if c.Request().Method != http.MethodPost {
		return h.openForm(c, f, draw)
	}
	return h.saveReviewed(c, f, draw, views.Saved)
}
