package handlers

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/oauth"
	"github.com/countersign-mcp/countersign/views"
	"github.com/countersign-mcp/countersign/views/page"
	"github.com/countersign-mcp/countersign/web"
)

// This file turns the errors of handlers into replies: a status with a page, or a redirect to signing in.

// proofPages are the pages to which a person is sent for these faults. Afterwards they lead back.
var proofPages = map[fault.Code]string{fault.Unauthenticated: "/login", fault.StepUp: "/step-up"}

// statusOf returns the HTTP status that stands for an error.
func statusOf(err error) int {
	if e, ok := errors.AsType[*echo.HTTPError](err); ok {
		return e.Code
	}
	return web.StatusOf(fault.CodeOf(err))
}

// messageOf returns the text about an error that may be shown to a person. It hides the text of an unexpected one.
func messageOf(err error) string {
	if e, ok := errors.AsType[*fault.Error](err); ok {
		return e.Message
	}
	if errors.Is(err, echo.ErrNotFound) || errors.Is(err, echo.ErrMethodNotAllowed) {
		return "There is no page at this address."
	}
	if e, ok := errors.AsType[*echo.HTTPError](err); ok {
		return fmt.Sprint(e.Message)
	}
	return "The cause is in the server's log. Check whether your last action took effect before you repeat it."
}

// rejected returns the posted form marked with err, if filling it in again can
// help. Otherwise the handler should return err.
func rejected(c echo.Context, err error) (views.Form, bool) {
	e, ok := errors.AsType[*fault.Error](err)
	if !ok || e.Code != fault.Invalid && e.Code != fault.Throttled && e.Code != fault.Unavailable {
		return views.Form{}, false
	}
	return views.Form{Values: c.Request().PostForm, Field: e.Field, Problem: e.Message}, true
}

// filterForm returns the form of a page's filters, and the page's status. It marks a mistake in the filters if err is
// one, and returns any other error.
func filterForm(c echo.Context, filters url.Values, err error) (views.Form, int, error) {
	if err == nil {
		return views.Form{Values: filters}, http.StatusOK, nil
	}
	form, mistyped := rejected(c, err)
	if !mistyped {
		return views.Form{}, 0, err
	}
	form.Values = filters
	return form, statusOf(err), nil
}

// handleError answers for a handler that returned an error, and logs the error if it was unexpected.
func (h *Handlers) handleError(err error, c echo.Context) {
	if c.Request().Context().Err() != nil {
		return
	}
	// Any admin's change may need a second admin. It is handled here, so that no form can report it as saved.
	if referred, ok := errors.AsType[admin.ReferredError](err); ok {
		_ = seeOther(c, views.ReferralURL(referred.ID))
		return
	}
	// The route is logged and not the URL, which may hold an invitation's token.
	if statusOf(err) == http.StatusInternalServerError {
		h.Log.Error("page failed", "method", c.Request().Method, "route", c.Path(), "error", err)
	}
	if c.Response().Committed {
		return
	}
	c.Response().Header().Del("Content-Type")
	c.Response().Header().Del("Content-Disposition")
	// Anybody can hang up before the page is sent, so that is not logged.
	err = h.sendError(c, err)
	if err != nil && !c.Response().Committed && c.Request().Context().Err() == nil {
		h.Log.Warn("error page not sent", "route", c.Path(), "error", err)
	}
}

// sendError writes an error in the form that the client expects: JSON, plain text, a redirect or a page.
func (h *Handlers) sendError(c echo.Context, err error) error {
	header := c.Request().Header
	status := statusOf(err)
	message := messageOf(err)
	var location string
	if proofPage, ok := proofPages[fault.CodeOf(err)]; ok {
		location = leadingTo(proofPage, h.pageOf(c))
	}
	switch {
	case strings.HasPrefix(header.Get("Accept"), "application/json"):
		return c.JSON(status, map[string]string{"error": message, "location": location})
	case header.Get("Accept") == "text/event-stream":
		return c.String(status, message)
	case location != "" && header.Get("Authorization") != "" && h.Cookies.Token(c.Request()) == "":
		// This is probably a program with a token. It would follow a redirect, and take the sign-in page's 200 for
		// success. The page has a link for people behind a proxy that adds the header.
		const noTokens = "A token does not count in the console. A person must sign in."
		return render(c, status, views.ErrorPage(status, noTokens, location))
	case location != "" && header.Get("HX-Request") != "":
		c.Response().Header().Set("HX-Redirect", location)
		return c.NoContent(status)
	case location != "":
		return seeOther(c, location)
	default:
		return render(c, status, views.ErrorPage(status, message, "/"))
	}
}

// pageOf returns the page that a person was on or asked for, so that they can return to it after signing in.
func (h *Handlers) pageOf(c echo.Context) string {
	r := c.Request()
	current, err := url.Parse(r.Header.Get("HX-Current-URL"))
	if err == nil && current.Path != "" {
		return localPath(current.RequestURI())
	}
	// The OAuth consent form is posted to its own URL, whose parameters hold the client's request.
	if r.Method != get && c.Path() != oauth.AuthorizePath {
		return h.pageOfForm(c)
	}
	// A download is not a page to return to: the browser would save it, and go on showing the sign-in form.
	extension := path.Ext(c.Path())
	switch extension {
	case ".txt", ".json":
		return "/"
	case ".csv", ".jsonl":
		parameters := strings.TrimPrefix(r.URL.RawQuery+"&"+page.InterruptedParameter+"=true", "&")
		return localPath(strings.TrimSuffix(r.URL.Path, extension) + "?" + parameters)
	default:
		return localPath(r.URL.RequestURI())
	}
}

// pageOfForm returns the page from which a form was posted. A form posts to its page's path or to one below it, so
// this is the nearest path upwards that has a GET route, with the parameters of the form's action.
func (h *Handlers) pageOfForm(c echo.Context) string {
	pattern := c.Path()
	actual := c.Request().URL.EscapedPath()
	for len(pattern) > 1 {
		for _, route := range h.routes() {
			if route.method == get && route.path == pattern {
				return localPath(strings.TrimSuffix(actual+"?"+c.QueryString(), "?"))
			}
		}
		pattern = path.Dir(pattern)
		actual = path.Dir(actual)
	}
	return "/"
}

// localPath returns next if it is a path on this site, and otherwise the inbox. That keeps a link from leading a
// person to another site. Browsers read a backslash as a slash. They also drop tabs and line ends, but url.Parse
// refuses those. The decoded path is checked, because RequestURI may write %2F as a slash.
func localPath(next string) string {
	u, err := url.Parse(next)
	if err != nil || !strings.HasPrefix(next, "/") {
		return "/"
	}
	if strings.HasPrefix(next, "//") || strings.HasPrefix(u.Path, "//") || strings.Contains(u.Path, `\`) {
		return "/"
	}
	return u.RequestURI()
}
