package handlers

import (
	"errors"
	"net/http"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/connection"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/handlers/form"
	"github.com/countersign-mcp/countersign/views"
)

// This file has the handlers with which people connect an account to a server behind OAuth, and disconnect it.

func (h *Handlers) showConnections(c echo.Context) error {
	all, err := h.Query.Connections(c.Request().Context(), actorOf(c))
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.Connections(all))
}

func (h *Handlers) connectionPage(shown query.Connection) formPage {
	return func(f views.Form) templ.Component {
		return views.Connection(f, shown, h.Connections.RedirectURI(shown.Provider).String())
	}
}

// connect shows a server's connection, or starts to connect it. The content security policy lets no form lead to
// another site, so the answer to the form is a page that sends the browser on.
func (h *Handlers) connect(c echo.Context) error {
	ctx := c.Request().Context()
	shown, err := h.Query.Connection(ctx, actorOf(c), c.Param("name"))
	if fault.CodeOf(err) == fault.NotFound && c.Request().Method != http.MethodPost && h.lacksSignIn(c) {
		return render(c, http.StatusOK, views.NoSignIn(c.Param("name")))
	}
	if err != nil {
		return err
	}
	return h.serveAction(c, nil, h.connectionPage(shown), func() error {
		to, err := h.Connections.Begin(ctx, actorOf(c), h.Cookies.Token(c.Request()), shown.Server)
		if err != nil {
			return err
		}
		c.Response().Header().Set("Refresh", "0; url="+to.String())
		return render(c, http.StatusOK, views.Leaving(shown.Server, to))
	})
}

// lacksSignIn reports whether the actor is an admin, and the route's server could have OAuth settings but has none.
func (h *Handlers) lacksSignIn(c echo.Context) bool {
	_, server, err := h.Admin.FindServer(c.Request().Context(), actorOf(c), c.Param("name"))
	return err == nil && len(server.Command) == 0 && !server.UsesOAuth()
}

// finishConnecting handles the browser's return from an authorization server. OAuth makes that a GET, although it
// changes state. The state parameter is tied to this browser, which protects it from forged requests.
func (h *Handlers) finishConnecting(c echo.Context) error {
	ctx := c.Request().Context()
	name, failure := h.Connections.Finish(ctx, actorOf(c), h.Cookies.Token(c.Request()), c.Request().URL)
	if unagreed, ok := errors.AsType[connection.UnagreedError](failure); ok {
		// The connection needs a second admin, so it is proposed as a change of configuration.
		failure = h.Admin.Connect(ctx, actorOf(c), unagreed.Connection)
	}
	if name == "" { // The server is not known, so there is no page to show the failure on.
		return failure
	}
	shown, err := h.Query.Connection(ctx, actorOf(c), name)
	if err != nil {
		return err
	}
	next := connection.Path(name)
	if failure == nil && shown.AwaitsTools {
		failure = h.Admin.ReadCatalog(ctx, actorOf(c), name)
		next = views.FirstToolsPath(name)
	}
	if failure != nil {
		return h.rejectForm(c, form.Reject(nil, failure), h.connectionPage(shown))
	}
	return seeOther(c, next)
}

func (h *Handlers) endConnection(c echo.Context) error {
	ownerID := c.Request().PostFormValue("owner")
	if err := h.Connections.End(c.Request().Context(), actorOf(c), c.Param("name"), ownerID); err != nil {
		return err
	}
	if ownerID != "" && ownerID != actorOf(c).User.ID { // An admin goes back to the other people's connections.
		return seeOther(c, views.Removed.At(connection.Path(c.Param("name"))))
	}
	return seeOther(c, views.Removed.At("/connections"))
}

// showClientDocument serves the metadata document that describes the gateway to authorization servers.
func (h *Handlers) showClientDocument(c echo.Context) error {
	c.Response().Header().Set("Cache-Control", "max-age=3600")
	return c.JSON(http.StatusOK, h.Connections.Document())
}

// admitTools lets an admin review and admit the first tools of a server that had to be connected before it listed any.
func (h *Handlers) admitTools(c echo.Context) error {
	_, server, err := h.Admin.FindServer(c.Request().Context(), actorOf(c), c.Param("name"))
	if err != nil {
		return err
	}
	admit := form.AdmitTools(server.Name, c.Request().PostForm)
	return h.serveForm(c, admit, firstToolsPage(server.Server), views.Saved.At("/servers/"+server.Name))
}
