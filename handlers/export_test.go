package handlers

import "github.com/countersign-mcp/countersign/gateway/access"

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
