package handlers

import (
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
)

// Rests returns how long a stream would rest after each of some updates.
func Rests(streams int64, took ...time.Duration) (rests []time.Duration) {
	var p pace
	for _, d := range took {
		rests = append(rests, p.rest(d, streams))
	}
	return rests
}

// Public is the need of a route that takes no session.
const Public = public

// A Route is a row of the route table.
type Route struct {
	Method, Path string
	Need         access.Permission
}

// Routes returns the route table.
func Routes() (table []Route) {
	for _, r := range new(Handlers).routes() {
		table = append(table, Route{r.method, r.path, r.need})
	}
	return table
}
