package handlers

import (
	"net/url"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/views"
)

// passkeyReach says whether passkeys can work where this page was opened.
func (h *Handlers) passkeyReach(c echo.Context) views.PasskeyReach {
	if !h.Identity.OffersPasskeys() {
		return views.PasskeyReach{}
	}
	origin := h.PublicURL.Scheme + "://" + h.PublicURL.Host
	opened := &url.URL{Host: c.Request().Host}
	// A proxy in front of an https URL may have rewritten Host. Then only the
	// browser knows its address, and the passkey script shows the notice if it must.
	usable := h.PublicURL.Scheme == "https" || strings.EqualFold(opened.Hostname(), h.PublicURL.Hostname())
	return views.PasskeyReach{Usable: usable, Origin: origin, Path: h.pageOf(c)}
}
