// Package handlers is the console's HTTP side. A handler reads a form, calls
// one action and renders the result; the rules are in the gateway's packages.
package handlers

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync/atomic"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/connection"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/insight"
	"github.com/countersign-mcp/countersign/gateway/notify/delivery"
	"github.com/countersign-mcp/countersign/gateway/oauth"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/views"
	"github.com/countersign-mcp/countersign/web"
)

// Handlers holds the services that the pages use.
type Handlers struct {
	Identity    *identity.Service
	Approvals   *approval.Service
	Query       *query.Service
	Insights    *insight.Service
	Admin       *admin.Service
	Dispatcher  *delivery.Dispatcher
	OAuth       *oauth.Service
	Connections *connection.Service
	Cookies     *web.Cookies
	PublicURL   *url.URL
	Log         *slog.Logger
	// Draining is closed when the server starts to shut down. It ends the pages' event streams.
	Draining <-chan struct{}

	// streams counts the event streams that are open.
	streams atomic.Int64
}

// sessionKey is where authenticate stores the session in the echo.Context.
const sessionKey = "session"

// sessionOf returns the signed-in browser, on any route that is not public.
func sessionOf(c echo.Context) identity.Session {
	session, _ := c.Get(sessionKey).(identity.Session)
	return session
}

// actorOf returns the signed-in person, on any route that is not public.
func actorOf(c echo.Context) access.Actor { return sessionOf(c).Actor }

// proofOf reads the code, password or passkey signature with which a form proves who sent it.
func proofOf(c echo.Context) identity.Proof {
	r := c.Request()
	return identity.Proof{
		TOTP:        r.PostFormValue("totp"),
		Password:    r.PostFormValue("password"),
		ChallengeID: r.PostFormValue("challenge_id"),
		Assertion:   []byte(r.PostFormValue("assertion")),
	}
}

// render sends a whole page or none of it. Each form on it gets the nonce that postOnce needs.
func render(c echo.Context, status int, page templ.Component) error {
	var html bytes.Buffer
	if err := page.Render(c.Request().Context(), &html); err != nil {
		return fmt.Errorf("rendering the page: %w", err)
	}
	return c.HTMLBlob(status, withFormNonce(c, html.Bytes()))
}

// seeOther ends a form's post on a page that is safe to reload. If that is a list, it is as the person left it.
func seeOther(c echo.Context, path string) error {
	return c.Redirect(http.StatusSeeOther, views.AsLeft(c.Request().Context(), path))
}
