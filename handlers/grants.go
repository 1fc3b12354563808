package handlers

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/views"
)

// This file serves the list of grants that are in force, and revokes one.

func (h *Handlers) showGrants(c echo.Context) error {
	return h.renderGrants(c, http.StatusOK, views.Form{})
}

func (h *Handlers) renderGrants(c echo.Context, status int, form views.Form) error {
	grants, err := h.Query.Grants(c.Request().Context(), actorOf(c))
	if err != nil {
		return err
	}
	return render(c, status, views.Grants(grants, c.QueryParams().Has("revoked"), form))
}

func (h *Handlers) revokeGrant(c echo.Context) error {
	err := h.Approvals.TakeBackGrant(c.Request().Context(), actorOf(c), c.Param("id"), c.FormValue("reason"))
	if form, ok := rejectedDecision(c, err); ok {
		c.SetRequest(c.Request().WithContext(views.WithListAsLeft(c.Request().Context(), "/grants")))
		return h.renderGrants(c, statusOf(err), form)
	}
	if err != nil {
		return err
	}
	return seeOther(c, "/grants?revoked")
}
