package web

import (
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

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
		if c.Path() == oauth.AuthorizePath || c.Path() == "/login" && strings.HasPrefix(c.FormValue("next"), oauth.AuthorizePath+"?") {
			c.Response().Header().Set("Cross-Origin-Opener-Policy", "unsafe-none")
		}
		return next(c)
	}
}
