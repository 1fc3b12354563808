package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"sync"
	"time"

	"github.com/countersign-mcp/countersign/gateway"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/connection"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/insight"
	"github.com/countersign-mcp/countersign/gateway/notify/delivery"
	"github.com/countersign-mcp/countersign/gateway/oauth"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/gateway/upstream/catalog"
	"github.com/countersign-mcp/countersign/handlers"
	"github.com/countersign-mcp/countersign/handlers/api"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/web"
)

// This file wires the services together, runs them, and shuts them down in order.

// settings are the options of a server, from the flags of serve or demo.
type settings struct {
	publicURL *url.URL
	origins   []string
	limits    config.Limits
	drain     time.Duration
	clock     func() time.Time
	// hidden are the files and folders, beside the data folder, that stdio servers must not reach.
	hidden []string
}

// A server is the whole product, wired together.
type server struct {
	*installation
	settings
	log *slog.Logger

	identity    *identity.Service
	approvals   *approval.Service
	connections *connection.Service
	insights    *insight.Service
	dispatcher  *delivery.Dispatcher
	feeder      *delivery.Feeder
	oauth       *oauth.Service
	gateway     *gateway.Gateway
	http        *http.Server
	// workers run in the background until the last HTTP request has been answered.
	workers []worker
	// draining is closed when shutdown begins.
	draining chan struct{}
	// clockAhead is how far the clock was ahead of the trusted time when followClock last looked.
	clockAhead time.Duration
}

// newServer opens an installation to serve it. With SQLite, no other server may have it open.
func newServer(ctx context.Context, at store.Location, set settings, log *slog.Logger) (s *server, err error) {
	s = &server{settings: set, log: log, draining: make(chan struct{})}
	s.installation, err = openInstallation(ctx, at, set.clock, log, upstream.Options{
		MaxResult:   int(set.limits.ResultBytes),
		MaxChildren: set.limits.Children,
		Idle:        set.limits.Idle,
		InUse:       s.hasOpenRequest,
		Hidden:      set.hidden,
		Credential:  s.credential,

		ExplainNoSignIn: func(target *config.Server) error { return s.connections.ExplainNoSignIn(target) },
	})
	if err != nil {
		return nil, err
	}
	if err := s.wire(ctx); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// wire creates the services and the HTTP server, joins the other replicas, and recovers from an earlier crash.
func (s *server) wire(ctx context.Context) (err error) {
	if err := s.followClock(ctx); err != nil {
		return err
	}
	s.identity, err = identity.New(s.db, s.cache, s.publicURL)
	if err != nil {
		return err
	}
	s.approvals = approval.New(s.db, s.cache, s.identity, s.limits, s.log)
	s.connections = connection.New(s.db, s.cache, s.publicURL, s.log)
	s.gateway = gateway.New(gateway.Options{
		DB: s.db, Cache: s.cache, Approvals: s.approvals, Pool: s.pool,
		PublicURL: s.publicURL, Origins: s.origins, Limits: s.limits, Version: version(), Log: s.log,
	})
	s.insights = insight.New(s.db, s.cache, s.log)
	s.dispatcher = delivery.New(s.db, s.cache, s.approvals, s.publicURL, s.log)
	s.feeder = delivery.NewFeeder(s.dispatcher, s.signer)
	s.oauth = oauth.New(s.db, s.cache, s.admin, s.publicURL, s.log)
	queries := query.New(s.db, s.cache, s.approvals, s.pool, s.signer)
	watcher := catalog.Watcher{Pool: s.pool, Servers: s.allServers, Observe: s.admin.ObserveCatalog, Logger: s.log}
	s.workers = append(s.periodicJobs(), watcher.Run, queries.Run)

	front := web.New(web.Options{
		PublicURL: s.publicURL,
		MCP:       s.gateway.Serve,
		OAuth:     s.oauth.Endpoints(),
		API:       s.newAPI(queries),
		Ready:     s.db.Ping,
		Log:       s.log,
	})
	pages := &handlers.Handlers{
		Identity:    s.identity,
		Approvals:   s.approvals,
		Query:       queries,
		Insights:    s.insights,
		Admin:       s.admin,
		Dispatcher:  s.dispatcher,
		OAuth:       s.oauth,
		Cookies:     web.NewCookies(s.db.Keys.Derive("cookies"), s.publicURL),
		PublicURL:   s.publicURL,
		Log:         s.log,
		Draining:    s.draining,
		Connections: s.connections,
	}
	pages.Mount(front.Console)
	s.http = front.HTTPServer()

	if err := s.db.Join(ctx, s.publicURL.String()); err != nil {
		return err
	}
	// A request that cannot be recovered must not keep every tenant's gateway down. The sweep tries it again.
	s.logFailure("recover the calls that were running", s.approvals.Recover)(ctx)
	return nil
}

// newAPI returns the API, over the same services as the console.
func (s *server) newAPI(queries *query.Service) *api.API {
	return api.New(api.Options{
		Identity: s.identity, Approvals: s.approvals, Query: queries, Insights: s.insights, Admin: s.admin,
		PublicURL: s.publicURL, Log: s.log,
	})
}

// run serves until ctx ends or it cannot go on. It then shuts down in order: it answers the callers that wait for a
// decision, lets running calls finish, stops the workers, and signs the log.
func (s *server) run(ctx context.Context, listener net.Listener) error {
	defer s.flushAndSign(context.WithoutCancel(ctx))
	background, stopWorkers := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stopWorkers()
	for _, work := range s.workers {
		workers.Go(func() { work(background) })
	}

	closeUnusedAtShutdown(s.http)
	failed := make(chan error, 2)
	workers.Go(func() { failed <- s.db.RunBackground(background, s.log) })
	go func() { failed <- s.http.Serve(listener) }()
	select {
	case err := <-failed:
		return errors.Join(err, s.shutDown(background))
	case <-ctx.Done():
		return s.shutDown(background)
	}
}

// shutDown gives running calls the drain time to finish, and then ends those that remain.
func (s *server) shutDown(ctx context.Context) error {
	s.log.Info("shutting down", "drain", s.drain)
	s.gateway.Drain()
	close(s.draining)
	drainCtx, stop := signal.NotifyContext(ctx, os.Interrupt) // another Ctrl-C ends the wait
	defer stop()
	if s.answerAll(drainCtx, s.drain) {
		return nil
	}
	// Without their servers the calls end as unknown, and their callers are told so.
	s.log.Warn("ending the calls that are still running: their outcome is unknown")
	s.pool.Close()
	if s.answerAll(ctx, 2*time.Second) {
		return nil
	}
	return s.http.Close()
}

// answerAll stops listening, and reports whether every request was answered, and every task's call ended, in time.
func (s *server) answerAll(ctx context.Context, within time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		return false
	}
	select {
	case <-s.gateway.AllCallsEnded():
		return true
	case <-ctx.Done():
		return false
	}
}

// closeUnusedAtShutdown makes a shutdown close the connections that browsers open in advance and have not used.
// Otherwise http.Server.Shutdown would wait five seconds for them.
func closeUnusedAtShutdown(server *http.Server) {
	var unused sync.Map
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew {
			unused.Store(conn, nil)
		} else {
			unused.Delete(conn)
		}
	}
	server.RegisterOnShutdown(func() {
		for conn := range unused.Range {
			_ = conn.(net.Conn).Close()
		}
	})
}

// credential asks the connections service for a server's credential. The pool is created before that service,
// so it cannot be given the service's method itself.
func (s *server) credential(
	ctx context.Context, tenantID string, target *config.Server, userID string,
) (upstream.Credential, error) {
	return s.connections.Credential(ctx, tenantID, target, userID)
}

// hasOpenRequest tells the pool to keep an idle stdio process, since a call that is approved later may need its state.
// If the requests cannot be read, the process is kept.
func (s *server) hasOpenRequest(ctx context.Context, tenantID, serverID, agentID string) bool {
	open, err := s.approvals.HasOpen(ctx, tenantID, agentID, serverID)
	return open || err != nil
}

// allServers returns every tenant's servers. It leaves out a tenant that cannot be read, so that the others' servers
// are still watched. The sweep logs that tenant's error.
func (s *server) allServers(ctx context.Context) (all []catalog.Watched, err error) {
	tenants, err := s.cache.Readable(ctx)
	if len(tenants) == 0 {
		return nil, err
	}
	for _, tenant := range tenants {
		for _, server := range tenant.Servers {
			all = append(all, catalog.Watched{Tenant: tenant.ID, Server: server})
		}
	}
	return all, nil
}
