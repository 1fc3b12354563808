package handlers

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/handlers/api"
	"github.com/countersign-mcp/countersign/handlers/form"
	"github.com/countersign-mcp/countersign/views"
)

// This file has the pages for the tokens of the API.

func (h *Handlers) showAPITokens(c echo.Context) error {
	tokens, err := h.Query.APITokens(c.Request().Context(), actorOf(c))
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.APITokens(tokens))
}

// addAPIToken needs no guard against a reload: the same form again is refused, because its name is taken.
func (h *Handlers) addAPIToken(c echo.Context) error {
	initial := url.Values{"can": {string(config.ReadScope)}, "expires": {config.DefaultAPITokenLife.String()}}
	return h.serveAction(c, initial, views.NewAPIToken, func() error {
		bearer := config.NewAPIBearer()
		if err := h.apply(c, form.NewAPIToken(bearer)); err != nil {
			return err
		}
		return render(c, http.StatusOK, views.CreatedAPIToken(bearer, h.PublicURL.JoinPath(api.Prefix).String()))
	})
}

func (h *Handlers) revokeAPIToken(c echo.Context) error {
	tokens, err := h.Query.APITokens(c.Request().Context(), actorOf(c))
	if err != nil {
		return err
	}
	i := slices.IndexFunc(tokens, func(token query.APIToken) bool { return token.ID == c.Param("id") })
	if i < 0 {
		return admin.ErrNoAPIToken
	}
	page := func(f views.Form) templ.Component { return views.RevokeAPIToken(f, tokens[i]) }
	return h.serveForm(c, form.RevokeAPIToken(tokens[i].ID), page, views.Removed.At(views.APITokensPath))
}
