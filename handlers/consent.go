package handlers

import (
	"errors"
	"net/http"
	"slices"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/oauth"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/handlers/form"
	"github.com/countersign-mcp/countersign/views"
	"github.com/countersign-mcp/countersign/web"
)

// This file has the OAuth authorization endpoint, where a person lets a client call as one of their agents.

// authorizeClient shows the consent page, or saves it and sends the browser back to the client.
// The form posts to the page's own URL, which holds the client's request.
func (h *Handlers) authorizeClient(c echo.Context) error {
	actor := actorOf(c)
	request, err := h.OAuth.Read(c.Request().Context(), actor, c.QueryParams())
	if refused, ok := errors.AsType[*oauth.NotAdmittedError](err); ok {
		return render(c, http.StatusForbidden, views.ClientNotAdmitted(refused, h.PublicURL, actor.Can(access.Administer)))
	}
	switch {
	case fault.CodeOf(err) == fault.Invalid:
		return render(c, http.StatusBadRequest, views.CannotConnect(messageOf(err), nil))
	case err != nil:
		return err
	case request.Problem != nil:
		problem := "The client's request is not valid: " + request.Problem.Description + "."
		return render(c, http.StatusBadRequest, views.CannotConnect(problem, request))
	case !request.MayCreate && len(request.Agents) == 0:
		problem := "You have no agent for it to act as. Ask an admin for one, then connect again."
		return render(c, http.StatusForbidden, views.CannotConnect(problem, request))
	}

	captured, err := h.Query.Captured(c.Request().Context(), actor)
	if err != nil {
		return err
	}
	if request.Server != "" {
		captured = slices.DeleteFunc(captured, func(s query.CapturedServer) bool { return s.Name != request.Server })
	}
	web.LetFormsLeave(c.Response().Header())
	page := func(f views.Form) templ.Component {
		scopes := form.ScopeBoxes(request.Scopes)
		return views.Consent(f, request, scopes, captured, actor.User, c.Request().URL.RequestURI())
	}
	return h.serveAction(c, form.ConsentValues(request.Suggested), page, func() error {
		save := func(token *config.Token) error { return h.apply(c, form.Consent(token)) }
		callback, err := h.OAuth.Authorize(actorOf(c), request, save)
		if err != nil {
			return err
		}
		return seeOther(c, callback)
	})
}
