package handlers

import (
	"cmp"
	"context"
	"net/http"
	"strconv"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/views"
)

// This file serves the page of one request, the parts of it that update, and its raw arguments.

func (h *Handlers) showRequest(c echo.Context) error {
	page, err := h.requestPage(justAuthenticated(c), c, query.Mask)
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.Request(page))
}

func (h *Handlers) revealRequest(c echo.Context) error {
	return h.renderRequest(c, http.StatusOK, query.Reveal, views.Form{})
}

// showRequestStatus sends the live parts of the page, which need no arguments read.
func (h *Handlers) showRequestStatus(c echo.Context) error {
	request, err := h.Query.Request(justAuthenticated(c), actorOf(c), c.Param("id"))
	if err != nil {
		return err
	}
	page, err := h.requestStatus(c, request)
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.RequestStatus(page))
}

// requestStatus returns the parts of a request's page that change while it is open.
func (h *Handlers) requestStatus(c echo.Context, request query.Request) (views.RequestPage, error) {
	factors, err := h.Identity.Factors(c.Request().Context(), actorOf(c))
	if err != nil {
		return views.RequestPage{}, err
	}
	reach := h.passkeyReach(c)
	reach.Path = requestPath(c)
	return views.RequestPage{Request: request, Factors: factors, Reach: reach}, nil
}

// requestPage reads the whole page of the route's request.
func (h *Handlers) requestPage(ctx context.Context, c echo.Context, secrets query.Secrets) (views.RequestPage, error) {
	whole, err := h.Query.WholeRequest(ctx, actorOf(c), c.Param("id"), secrets)
	if err != nil {
		return views.RequestPage{}, err
	}
	page, err := h.requestStatus(c, whole.Request)
	if err != nil {
		return views.RequestPage{}, err
	}
	page.Context = whole.Context
	page.Arguments = whole.Call.Arguments
	page.Preview = whole.Call.Preview
	page.Secrets = secrets
	page.Anomalies, err = h.Insights.Around(ctx, actorOf(c), page.ID)
	return page, err
}

// renderRequest sends the whole page of a request. Form is the decision that was rejected, if one was.
func (h *Handlers) renderRequest(c echo.Context, status int, secrets query.Secrets, form views.Form) error {
	page, err := h.requestPage(c.Request().Context(), c, secrets)
	if err != nil {
		return err
	}
	page.Form = form
	return render(c, status, views.Request(page))
}

func (h *Handlers) showArguments(c echo.Context) error { return h.renderArguments(c, query.Mask) }

func (h *Handlers) revealArguments(c echo.Context) error { return h.renderArguments(c, query.Reveal) }

// renderArguments sends one part of a request's arguments as indented JSON.
func (h *Handlers) renderArguments(c echo.Context, secrets query.Secrets) error {
	number, err := strconv.Atoi(cmp.Or(c.QueryParam("part"), "1"))
	if err != nil {
		return fault.New(fault.Invalid, "The part must be a number.")
	}
	part, err := h.Query.ArgumentsJSON(c.Request().Context(), actorOf(c), c.Param("id"), number, secrets)
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.ArgumentsJSON(c.Param("id"), part, secrets))
}

// requestPath is the page of the route's request, which must be known to exist.
func requestPath(c echo.Context) string { return "/requests/" + c.Param("id") }
