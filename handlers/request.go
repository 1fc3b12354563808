package handlers

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/views"
)

// This file serves the page of one request, the parts of it that update, and its raw arguments.

func (h *Handlers) showRequest(c echo.Context) error {
	return h.renderRequest(c, http.StatusOK, query.Mask, views.Form{})
}

func (h *Handlers) revealRequest(c echo.Context) error {
	return h.renderRequest(c, http.StatusOK, query.Reveal, views.Form{})
}

// showRequestStatus sends the live parts of the page, which need no arguments read.
func (h *Handlers) showRequestStatus(c echo.Context) error {
	page, err := h.requestStatus(c)
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.RequestStatus(page))
}

// requestStatus reads the parts of a request's page that change while it is open.
func (h *Handlers) requestStatus(c echo.Context) (views.RequestPage, error) {
	ctx := c.Request().Context()
	request, err := h.Query.Request(ctx, actorOf(c), c.Param("id"))
	if err != nil {
		return views.RequestPage{}, err
	}
	factors, err := h.Identity.Factors(ctx, actorOf(c))
	if err != nil {
		return views.RequestPage{}, err
	}
	reach := h.passkeyReach(c)
	reach.Path = requestPath(c)
	page := views.RequestPage{Request: request, Factors: factors, Reach: reach}
	if request.State == approval.Failed {
		page.ServerError, err = h.Query.ServerError(ctx, actorOf(c), request.ID)
		if err != nil {
			return views.RequestPage{}, err
		}
	}
	if request.Involved {
		page.StatedReason, err = h.Query.StatedReason(ctx, actorOf(c), request.ID)
	}
	return page, err
}

// renderRequest sends the whole page of a request. Form is the decision that was rejected, if one was.
func (h *Handlers) renderRequest(c echo.Context, status int, secrets query.Secrets, form views.Form) error {
	ctx := c.Request().Context()
	actor := actorOf(c)
	page, err := h.requestStatus(c)
	if err != nil {
		return err
	}
	page.Context, err = h.Query.Context(ctx, actor, page.ID)
	if err != nil {
		return err
	}
	page.Anomalies, err = h.Insights.Around(ctx, actor, page.ID)
	if err != nil {
		return err
	}
	if page.Involved || secrets == query.Reveal {
		call, err := h.Query.Call(ctx, actor, page.ID, secrets)
		if err != nil {
			return err
		}
		page.Arguments = call.Arguments
		page.Preview = call.Preview
	}
	page.Secrets = secrets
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
