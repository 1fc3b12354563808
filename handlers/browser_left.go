package handlers

import (
	"context"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/fault"
)

// This file stops work that changes nothing once the browser has left. The context of a form's post outlasts its
// browser, so that a change is finished and a repeat of the post gets its answer.

// errBrowserLeft is no internal error, so it is not logged, and a repeat of the post runs again.
var errBrowserLeft = fault.New(fault.Conflict, "This was stopped because the browser left the page. Send it again.")

// whileBrowserWaits runs work with a context that ends when the browser closes the connection.
func whileBrowserWaits[T any](c echo.Context, work func(context.Context) (T, error)) (result T, err error) {
	browserLeft, _ := c.Get(browserLeftKey).(<-chan struct{})
	select {
	case <-browserLeft:
		return result, errBrowserLeft
	default:
	}
	ctx, cancel := context.WithCancel(c.Request().Context())
	defer cancel()
	go func() {
		select {
		case <-browserLeft:
			cancel()
		case <-ctx.Done():
		}
	}()

	result, err = work(ctx)
	if err != nil && ctx.Err() != nil {
		return result, errBrowserLeft
	}
	return result, err
}
