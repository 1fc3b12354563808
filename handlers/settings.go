package handlers

import (
	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/admin/form"
	"github.com/countersign-mcp/countersign/views"
)

func (h *Handlers) editSettings(c echo.Context) error {
	return h.serveForm(c, form.Settings(), views.Settings, views.Saved.At("/settings"))
}
