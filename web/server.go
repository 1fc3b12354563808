// Package web is the HTTP server. It sends MCP traffic straight to the gateway and scripts to the API,
// and puts the console behind the protections that a browser needs.
package web

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/labstack/echo/v4"
	"golang.org/x/time/rate"

	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/static"
)

const (
	// maxHeaderBytes covers the request line and the headers. They are read before anybody is known,
	// and many short headers take over twenty times their size once they are parsed.
	maxHeaderBytes = 16 << 10
	// maxFrameBytes is the least that HTTP/2 allows. A buffer of a frame's declared size is allocated at once.
	maxFrameBytes = 16 << 10
	// maxStreams is the least that HTTP/2 recommends. A stream has its headers and a goroutine before any handler can
	// refuse it, so on a busy machine all the streams of all anonymous connections may be in memory at once.
	maxStreams = 100
)

// Options are what a Server needs from the rest of the program.
type Options struct {
	// PublicURL is where people and agents reach the server, perhaps through a proxy.
	PublicURL *url.URL
	// MCP serves /mcp/<server>. It checks Origin and credentials itself, and calls throttle.ConfirmCredential.
	MCP func(w http.ResponseWriter, r *http.Request, server string)
	// OAuth has the endpoints that clients call from any origin, outside the console. It may be nil.
	OAuth *http.ServeMux
	// API serves all under /api. It checks credentials itself, and calls throttle.ConfirmCredential. It may be nil.
	API http.Handler
	// Ready reports why the server cannot take calls, or nil.
	Ready func(context.Context) error
	Log   *slog.Logger
}

// Server answers every HTTP request.
type Server struct {
	// Console takes the routes of the pages. Each needs ReadForm or ReadPublicForm.
	Console *echo.Echo

	mcp   func(w http.ResponseWriter, r *http.Request, server string)
	oauth *http.ServeMux
	api   http.Handler
	log   *slog.Logger

	anonymous anonymousRequests
}

// New returns a Server whose console has the probes and assets, and no pages yet.
func New(o Options) *Server {
	e := echo.New()
	// Forwarding headers are whatever the client says they are.
	e.IPExtractor = echo.ExtractIPDirect()
	e.Use(RecoverPanic(), secureHeaders(o.PublicURL), sameOrigin(o.PublicURL), keepOpener)

	read := []string{http.MethodGet, http.MethodHead}
	e.Match(read, static.Prefix+"*", echo.WrapHandler(static.Handler()))
	e.Match(read, "/healthz", func(c echo.Context) error {
		return c.String(http.StatusOK, "ok\n")
	})
	// Anybody can ask, so the cause is logged only now and then.
	notReady := &rate.Sometimes{Interval: 10 * time.Second}
	e.Match(read, "/readyz", func(c echo.Context) error {
		if err := o.Ready(c.Request().Context()); err != nil {
			notReady.Do(func() { o.Log.Warn("not ready", "error", err) })
			return c.String(http.StatusServiceUnavailable, "not ready\n")
		}
		return c.String(http.StatusOK, "ok\n")
	})
	return &Server{Console: e, mcp: o.MCP, oauth: cmp.Or(o.OAuth, http.NewServeMux()), api: o.API, log: o.Log}
}

// ServeHTTP limits a request as anonymous until its handler calls throttle.ConfirmCredential.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	limited := s.anonymous.begin(w, r)
	if limited == nil {
		panic(http.ErrAbortHandler) // Writing an answer could wait on the client.
	}
	defer limited.end(r)
	s.route(w, r.WithContext(throttle.WithAnonymousRequest(r.Context(), limited)))
}

// route keeps the router and the console's middleware off the call path.
func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	if rest, ok := strings.CutPrefix(r.URL.Path, "/mcp"); ok && (rest == "" || rest[0] == '/') {
		s.mcp(w, r, strings.Trim(rest, "/"))
		return
	}
	if s.api != nil && strings.HasPrefix(r.URL.Path, "/api/") {
		s.api.ServeHTTP(w, r)
		return
	}
	if _, pattern := s.oauth.Handler(r); pattern != "" {
		s.oauth.ServeHTTP(w, r)
		return
	}
	s.Console.ServeHTTP(w, r)
}

// HTTPServer returns an http.Server for s. It has no write timeout, since that would cut a stream.
// Its listener should come from LimitConnections.
func (s *Server) HTTPServer() *http.Server {
	return &http.Server{
		Handler:           s,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       5 * time.Minute, // for the body: once that has been read, a call or a stream may take any time
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    maxHeaderBytes,
		HTTP2:             &http.HTTP2Config{MaxReadFrameSize: maxFrameBytes, MaxConcurrentStreams: maxStreams},
		ConnContext:       withConnection,
		ErrorLog:          newErrorLog(s.log),
	}
}
