package handlers

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/handlers/form"
	"github.com/countersign-mcp/countersign/views"
)

// This file serves the pages that start and end a pause, and keeps the notice of pauses current on open pages.

// pause serves the form that pauses the server in the URL, or the tenant if the URL names none.
func (h *Handlers) pause(c echo.Context, tenant *snapshot.Snapshot) error {
	server, err := pauseTarget(c, tenant)
	if err != nil {
		return err
	}
	draw := func(f views.Form) templ.Component { return views.PauseForm(f, server, config.Names(tenant.Servers)) }
	return h.serveAction(c, nil, draw, func() error {
		_, err := h.Admin.Pause(c.Request().Context(), actorOf(c), server, c.Request().PostForm.Get("reason"))
		if err != nil {
			return err
		}
		return seeOther(c, views.PausePath(server))
	})
}

// unpause serves the form that ends one pause.
func (h *Handlers) unpause(c echo.Context, tenant *snapshot.Snapshot) error {
	server, err := pauseTarget(c, tenant)
	if err != nil {
		return err
	}
	seen := config.Fingerprint(tenant.OwnPause(server))
	draw := func(f views.Form) templ.Component {
		f.Values.Set(form.Seen, seen) // The page shows the pause as it is now.
		return views.UnpauseForm(f, server)
	}
	return h.serveAction(c, url.Values{}, draw, func() error {
		result, err := h.Admin.Unpause(c.Request().Context(), actorOf(c), server, c.Request().PostForm.Get(form.Seen))
		if err != nil {
			return err
		}
		if result.Before == nil {
			return seeOther(c, views.UnpausePath(server))
		}
		return seeOther(c, views.Unpaused.At("/servers"))
	})
}

// pauseTarget returns the server that the URL or the form names, or "" for the tenant.
func pauseTarget(c echo.Context, tenant *snapshot.Snapshot) (string, error) {
	server := c.FormValue("server")
	if server != "" && tenant.Server(server) == nil && tenant.OwnPause(server) == nil {
		return "", fault.New(fault.NotFound, "There is no server of this name.")
	}
	return server, nil
}

// showPauseNotice sends the notice alone, for static/pause.js.
func (h *Handlers) showPauseNotice(c echo.Context) error {
	return render(c, http.StatusOK, views.PauseNotice())
}

// announcePauses writes a "pauses" event to a page's stream if the person's pauses are no longer in the known state.
// It returns their state.
func (h *Handlers) announcePauses(ctx context.Context, c echo.Context, known string) (string, error) {
	pauses, err := h.Query.Pauses(ctx, actorOf(c))
	if err != nil {
		return "", err
	}
	state := views.PauseState(pauses)
	if state != known {
		// If the browser has gone, the stream's next write fails too.
		_, _ = fmt.Fprint(c.Response(), "event: pauses\ndata: changed\n\n")
	}
	return state, nil
}
