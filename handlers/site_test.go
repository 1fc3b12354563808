package handlers_test

import (
	"context"
	"log/slog"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/connection"
	"github.com/countersign-mcp/countersign/gateway/notify/delivery"
	"github.com/countersign-mcp/countersign/gateway/oauth"
	"github.com/countersign-mcp/countersign/gateway/query/querytest"
	"github.com/countersign-mcp/countersign/handlers"
	"github.com/countersign-mcp/countersign/handlers/api"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/web"
)

// This file starts the console for the tests of this package.

const (
	local    = "http://localhost:8080"
	password = "correct horse battery"

	// The people of the test tenant. Package querytest describes them.
	admin     = querytest.Admin
	approver  = querytest.Approver
	second    = querytest.Second
	requester = querytest.Requester
	manager   = querytest.Manager
	bystander = querytest.Bystander
	viewer    = querytest.Viewer
	client    = querytest.Client
)

// A site is the console of an office, on a real store and a real socket, behind all of its middleware.
// A test of a page signs somebody in, and reads like this:
//
//	s := newSite(t)
//	s.signedIn(approver).get("/grants").shows(200, "No grant is live")
type site struct {
	*querytest.Office
	t         testing.TB
	publicURL *url.URL
	web       *web.Server
	listener  *httptest.Server
	draining  chan struct{}
	logged    *logBuffer
}

// newSite makes the test parallel, and serves a tenant that has people, agents and servers.
func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	return serve(t, local, querytest.New)
}

// serve starts the console, for visitors who find it at a public URL.
func serve(t testing.TB, at string, open func(testing.TB, *url.URL) *querytest.Office) *site {
	t.Helper()
	s := &site{t: t, publicURL: assert.Must(url.Parse(at)), draining: make(chan struct{}), logged: &logBuffer{}}
	s.Office = open(t, s.publicURL)
	log := slog.New(slog.NewTextHandler(s.logged, nil))
	scripts := api.New(api.Options{
		Identity: s.Identity, Approvals: s.Approvals, Query: s.Query, Insights: s.Insights, Admin: s.Admin,
		PublicURL: s.publicURL, Log: log,
	})
	ready := func(context.Context) error { return nil }
	s.web = web.New(web.Options{PublicURL: s.publicURL, API: scripts, Ready: ready, Log: log})
	console := &handlers.Handlers{
		Identity:    s.Identity,
		Approvals:   s.Approvals,
		Query:       s.Query,
		Admin:       s.Admin,
		Insights:    s.Insights,
		Dispatcher:  delivery.New(s.DB, s.Cache, s.Approvals, s.publicURL, log),
		OAuth:       oauth.New(s.DB, s.Cache, s.Admin, s.publicURL, log),
		Connections: connection.New(s.DB, s.Cache, s.publicURL, log),
		Cookies:     web.NewCookies(s.DB.Keys.Derive("cookie"), s.publicURL),
		PublicURL:   s.publicURL,
		Log:         log,
		Draining:    s.draining,
	}
	console.Mount(s.web.Console)
	s.listener = httptest.NewServer(s.web)
	t.Cleanup(s.listener.Close)
	return s
}

// neighbour returns the same console, for the people of another tenant.
func (s *site) neighbour() *site {
	other := *s
	other.Office = s.Neighbour("neighbour")
	return &other
}

// invite returns an enrolment link for the person with this address.
func (s *site) invite(email string) string {
	return assert.Must(s.Identity.Invite(s.t.Context(), access.Command(s.ID, "root"), email))
}

// signedIn enrols a person with a password and an app, which leaves them signed in.
func (s *site) signedIn(email string) *visitor {
	s.t.Helper()
	return s.enrolled(s.invite(email))
}

// A logBuffer keeps what the server logs.
type logBuffer struct {
	mu    sync.Mutex
	lines strings.Builder
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.lines.Write(line)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.lines.String()
}
