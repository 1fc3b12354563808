package handlers

import (
	"fmt"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/report"
	"github.com/countersign-mcp/countersign/views"
)

func (h *Handlers) showInbox(c echo.Context) error {
	inbox, err := h.Report.Inbox(c.Request().Context(), actorOf(c), report.InboxQuery{
		Tab: report.Tab(c.QueryParam("tab")), Search: c.QueryParam("q"), Before: c.QueryParam("before"),
		Risk: c.QueryParam("risk"), Server: c.QueryParam("server"), Agent: c.QueryParam("agent"),
	})
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.Inbox(inbox, c.QueryParams()))
}

const (
	// After an update a stream rests for restFactor times as long as that took, within these bounds.
	// So news is prompt, and many streams on a busy gateway slow themselves down.
	restFactor                = 20
	shortestRest, longestRest = 10 * time.Millisecond, 500 * time.Millisecond
	// heartbeat keeps proxies from closing the stream, and catches what ends by the clock alone.
	heartbeat = 25 * time.Second
)

// streamEvents tells a page how many requests wait: at once, and whenever anything may have changed.
// The page then reads itself again, so the stream carries nothing else.
func (h *Handlers) streamEvents(c echo.Context) error {
	ctx, w := c.Request().Context(), c.Response()
	changed, stop := h.Report.Watch(actorOf(c))
	defer stop()
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	for {
		began := time.Now()
		waiting, err := h.Report.Waiting(ctx, actorOf(c))
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "data: %d\n\n", waiting); err != nil {
			return nil // the browser has gone
		}
		w.Flush()

		rested := time.After(min(max(restFactor*time.Since(began), shortestRest), longestRest))
		select {
		case <-changed:
			<-rested
		case <-time.After(heartbeat):
		case <-h.Draining:
			return nil
		case <-ctx.Done():
			return nil
		}
		if err := h.authenticate(c); err != nil {
			return err
		}
	}
}
