// Package api is the JSON API for scripts. A handler calls one of the actions or reads that the console uses, and
// copies the result into a type of its own. So an answer has a field only if somebody chose to put it there.
//
// The API is served outside the console's middleware. It reads no cookie, and answers no other site's pages.
package api

import (
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/semaphore"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/insight"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/gateway/throttle"
)

// Prefix starts the path of every route.
const Prefix = "/api/v1"

// Options are the services that the API uses.
type Options struct {
	Identity  *identity.Service
	Approvals *approval.Service
	Query     *query.Service
	Insights  *insight.Service
	Admin     *admin.Service
	PublicURL *url.URL
	Log       *slog.Logger
}

// API answers every request under /api.
type API struct {
	Options
	// mux is built at the first request, so that an installation which does not use the API spends no memory on it.
	mux   func() *http.ServeMux
	rates throttle.Rates
	slots throttle.Slots
	// applying lets one file be applied at a time. Every call waits for the transaction of an apply, even a dry run's,
	// so it should not have to wait for several.
	applying *semaphore.Weighted
}

// New returns the API.
func New(o Options) *API {
	a := &API{Options: o, slots: throttle.Slots{Each: maxRequestsAtOnce}, applying: semaphore.NewWeighted(1)}
	a.mux = sync.OnceValue(a.newMux)
	return a
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	a.mux().ServeHTTP(w, r)
}

// format writes an empty list as [] and not as null. It reads strictly, because a member that was dropped for its
// spelling, or given twice, could turn the pause of one server into that of all.
var format = huma.Format{
	Marshal: func(w io.Writer, value any) error {
		return json.MarshalEncode(jsontext.NewEncoder(w, jsontext.AllowInvalidUTF8(true)), value, json.Deterministic(true))
	},
	Unmarshal: func(text []byte, value any) error {
		return json.Unmarshal(text, value, json.RejectUnknownMembers(true))
	},
}

// newMux returns a router that has each route of the table, and the document that describes them.
func (a *API) newMux() *http.ServeMux {
	mux := http.NewServeMux()
	described := humago.NewWithPrefix(mux, Prefix, huma.Config{
		OpenAPI:                      a.newDocument(),
		Formats:                      map[string]huma.Format{"application/json": format, "json": format},
		DefaultFormat:                "application/json",
		RejectUnknownQueryParameters: true,
	})
	methods := map[string][]string{}
	for _, r := range a.routes() {
		r.handler(a, described, r)
		methods[r.path] = append(methods[r.path], r.method)
	}
	a.serveDocument(mux, described.OpenAPI())
	methods[documentPath] = []string{get}

	for path, allowed := range methods {
		mux.HandleFunc(Prefix+path, func(w http.ResponseWriter, _ *http.Request) {
			list := strings.Join(allowed, ", ")
			w.Header().Set("Allow", list)
			writeProblem(w, huma.NewError(http.StatusMethodNotAllowed, "This path takes only "+list+"."))
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		const message = "The API has no such path. " + Prefix + documentPath + " lists those that it has."
		writeProblem(w, huma.NewError(http.StatusNotFound, message))
	})
	return mux
}
