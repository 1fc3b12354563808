package handlers

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/views"
)

func (h *Handlers) showGrants(c echo.Context) error {
	grants, err := h.Report.Grants(c.Request().Context(), actorOf(c))
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.Grants(grants))
}

func (h *Handlers) revokeGrant(c echo.Context) error {
	if err := h.Approvals.RevokeGrant(c.Request().Context(), actorOf(c), c.Param("id")); err != nil {
		return err
	}
	return seeOther(c, "/grants")
}
