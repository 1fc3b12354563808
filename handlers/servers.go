package handlers

import (
	"net/http"
	"strings"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/admin/form"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/views"
)

func (h *Handlers) showServers(c echo.Context) error {
	servers, err := h.Report.Servers(c.Request().Context(), actorOf(c))
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.Servers(servers))
}

func (h *Handlers) showServer(c echo.Context) error {
	server, err := h.Report.Server(c.Request().Context(), actorOf(c), c.Param("name"))
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.Server(server, h.PublicURL.JoinPath("mcp", server.Name).String()))
}

// classifyTool takes the tool from the query, since a tool's name may hold any character.
func (h *Handlers) classifyTool(c echo.Context) error {
	_, server, err := h.Report.FindServer(c.Request().Context(), actorOf(c), c.Param("name"))
	if err != nil {
		return err
	}
	pattern := c.QueryParam("name")
	if _, ruled := server.Tools[pattern]; !ruled && server.Tool(pattern) == nil {
		if pattern = strings.ToValidUTF8(strings.TrimSpace(pattern), ""); server.Tool(pattern) == nil && !config.IsGlob(pattern) {
			return fault.New(fault.NotFound, "The server has no tool of this name. A pattern needs a *, as in list_*.")
		}
	}
	page := func(f views.Form) templ.Component { return views.ToolForm(f, server, pattern) }
	return h.serveForm(c, form.Tool(server.Name, pattern), page, views.Saved.At("/servers/"+server.Name))
}

func (h *Handlers) reviewChanges(c echo.Context) error {
	offer, err := h.Report.Offer(c.Request().Context(), actorOf(c), c.Param("name"))
	if err != nil {
		return err
	}
	page := func(f views.Form) templ.Component { return views.ServerChanges(f, offer) }
	return h.serveForm(c, form.AcceptCatalog(offer.Server, c.Request().PostForm), page, views.Saved.At("/servers/"+offer.Server))
}
