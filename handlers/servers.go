package handlers

import (
	"net/http"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/handlers/form"
	"github.com/countersign-mcp/countersign/views"
)

// This file has the pages that list servers, show one, and accept the changes to its definitions.

func (h *Handlers) showServers(c echo.Context) error {
	ctx := c.Request().Context()
	servers, err := h.Query.Servers(ctx, actorOf(c), views.ListQuery(ctx))
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.Servers(servers))
}

func (h *Handlers) showServer(c echo.Context) error {
	return h.renderServer(c, http.StatusOK, views.Form{})
}

// renderServer draws a server's page. The page has a small form that asks for a pattern of tools to class.
func (h *Handlers) renderServer(c echo.Context, status int, patternForm views.Form) error {
	ctx := c.Request().Context()
	server, err := h.Query.Server(ctx, actorOf(c), c.Param("name"), views.ListQuery(ctx))
	if err != nil {
		return err
	}
	endpoint := h.PublicURL.JoinPath("mcp", server.Name).String()
	return render(c, status, views.Server(server, endpoint, patternForm))
}

// reviewChanges shows how a server's definitions differ from the pinned ones, and accepts them.
func (h *Handlers) reviewChanges(c echo.Context) error {
	offer, err := h.Query.Offer(c.Request().Context(), actorOf(c), c.Param("name"))
	if err != nil {
		return err
	}
	draw := func(shown views.Form) templ.Component { return views.ServerChanges(shown, offer) }
	accept := form.AcceptCatalog(offer.Server, c.Request().PostForm)
	return h.serveForm(c, accept, draw, views.Saved.At("/servers/"+offer.Server))
}

// pinSchema asks whether a server's tools should keep working when only their wording changes, and sets that.
func (h *Handlers) pinSchema(c echo.Context) error {
	name := c.Param("name")
	draw := func(shown views.Form) templ.Component { return views.PinSchema(shown, name) }
	return h.serveForm(c, form.PinSchema(name), draw, views.Saved.At("/servers/"+name))
}
