package handlers

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"
)

// This file serves the event stream that tells open pages when to read themselves again. See static/live.js.

const (
	// heartbeat is the longest time between two updates. It keeps proxies from closing the stream, and lets pages
	// notice requests that have expired.
	heartbeat = 25 * time.Second

	// After an update a stream pauses, so that all streams together work for one part of the time in pauseFactor.
	pauseFactor   = 10
	shortestPause = 10 * time.Millisecond
	longestPause  = 500 * time.Millisecond
)

// An updatePacer limits how much processor time a stream takes. It holds how long the latest updates took.
type updatePacer [4]time.Duration

// pauseAfter records the duration of an update, and returns the least time until the next one. It uses the quickest
// of the latest updates, because a single slow one only shows that the processor was busy with something else.
func (p *updatePacer) pauseAfter(took time.Duration, streams int64) time.Duration {
	*p = updatePacer{took, p[0], p[1], p[2]}
	pause := pauseFactor * time.Duration(streams) * slices.Min(p[:])
	return min(max(pause, shortestPause), longestPause)
}

// streamEvents tells a page how many requests wait: at once, and whenever anything may have changed.
// The page then reads itself again, so the stream carries nothing else, except an event when the pauses have changed.
func (h *Handlers) streamEvents(c echo.Context) error {
	pauses := c.QueryParam("pauses")
	return h.stream(c, func(ctx context.Context) (line string, err error) {
		pauses, err = h.announcePauses(ctx, c, pauses)
		if err != nil {
			return "", err
		}
		waiting, err := h.Query.Waiting(ctx, actorOf(c))
		return strconv.Itoa(waiting), err
	})
}

// stream sends the line that read returns as an event: at once, and whenever a request may have changed.
func (h *Handlers) stream(c echo.Context, read func(context.Context) (string, error)) error {
	ctx, stopWatching := context.WithCancel(c.Request().Context())
	defer stopWatching()
	changed := h.Query.Watch(ctx, actorOf(c))
	h.streams.Add(1)
	defer h.streams.Add(-1)

	response := c.Response()
	response.Header().Set("Content-Type", "text/event-stream")
	response.Header().Set("X-Accel-Buffering", "no")
	var pacer updatePacer
	for {
		began := time.Now()
		line, err := read(ctx)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(response, "data: %s\n\n", line); err != nil {
			return nil // the browser has gone
		}
		response.Flush()

		pauseOver := time.After(pacer.pauseAfter(time.Since(began), h.streams.Load()))
		select {
		case <-changed:
			<-pauseOver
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
