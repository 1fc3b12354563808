package web

import (
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/oauth"
)

// LetFormsLeave lets a page's form be answered by a redirect to another site. Browsers hold every
// redirect that follows to form-action, and a client's callback may go on to any host or app.
func LetFormsLeave(header http.Header) {
	header.Set("Content-Security-Policy", strings.Replace(contentSecurityPolicy, "form-action 'self'; ", "", 1))
}

// keepOpener lets a client that opened the consent page in a pop-up hear back from it, also by way of signing in.
func keepOpener(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		// Browsers heed the header on a redirect too. The way back from a provider does not show where it leads.
		path := strings.TrimSuffix(c.Path(), "/:tenant")
		if path == oauth.AuthorizePath || path == config.SignedOnPath(config.DefaultTenant) ||
			(path == "/login" || path == config.SignOnPath(config.DefaultTenant)) && strings.HasPrefix(c.FormValue("next"), oauth.AuthorizePath+"?") {
			c.Response().Header().Set("Cross-Origin-Opener-Policy", "unsafe-none")
		}
		return next(c)
	}
}
