package handlers

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/views"
)

// This file remembers the search, filters and page with which a person left each list. A saved form, and the links
// that lead back to a list, then bring them back to the same rows. The menu's links start afresh.

// listRoutes are the routes whose pages have a list that is searched and paged.
var listRoutes = []string{
	"/agents", "/agents/:id", "/channels", "/clients", "/connections", "/connections/:name", "/grants", "/guardrails",
	"/people", views.GroupsPath, "/policies", "/servers", "/servers/:name", "/tenants", views.APITokensPath,
}

// addLists puts the views.Lists of the request into its context, and remembers the URL if it is that of a list.
func (h *Handlers) addLists(c echo.Context) {
	r := c.Request()
	remembered := h.Cookies.Lists(r)
	if r.Method == http.MethodGet && slices.Contains(listRoutes, c.Path()) {
		updated := withList(remembered, r.URL.EscapedPath(), views.ListParams(c.QueryParams()))
		if !slices.Equal(updated, remembered) {
			h.Cookies.SetLists(c.Response(), r, updated)
		}
		remembered = updated
	}
	lists := views.Lists{Params: c.QueryParams(), Left: map[string]url.Values{}}
	for _, address := range remembered {
		path, query, _ := strings.Cut(address, "?")
		lists.Left[path], _ = url.ParseQuery(query) // What cannot be read is left out.
	}
	c.SetRequest(r.WithContext(views.WithLists(r.Context(), lists)))
}

// withList returns the remembered URLs with that of one list first. A list that has no parameters is forgotten.
func withList(remembered []string, path string, params url.Values) []string {
	others := slices.DeleteFunc(slices.Clone(remembered), func(address string) bool {
		return strings.HasPrefix(address, path+"?")
	})
	if len(params) == 0 {
		return others
	}
	return slices.Insert(others, 0, path+"?"+params.Encode())
}
