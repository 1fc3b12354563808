package web

import (
	"net/http"

	"github.com/countersign-mcp/countersign/gateway/fault"
)

// This file maps faults to HTTP, for the console and the API alike.

var statuses = map[fault.Code]int{
	fault.Internal:        http.StatusInternalServerError,
	fault.Invalid:         http.StatusUnprocessableEntity,
	fault.NotFound:        http.StatusNotFound,
	fault.Unauthenticated: http.StatusUnauthorized,
	fault.Forbidden:       http.StatusForbidden,
	fault.StepUp:          http.StatusForbidden,
	fault.Conflict:        http.StatusConflict,
	fault.Throttled:       http.StatusTooManyRequests,
	fault.Unavailable:     http.StatusServiceUnavailable,
}

// StatusOf returns the HTTP status that stands for a kind of failure.
func StatusOf(code fault.Code) int { return statuses[code] }
