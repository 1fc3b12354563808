package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/web"
)

const (
	defaultHost = "127.0.0.1"
	defaultPort = 8080
)

// serveCommand runs the gateway and the console. It reads the flags and listens; server.go does the rest.
//
//nolint:lll // a struct tag cannot be wrapped
type serveCommand struct {
	Listen        string          `placeholder:"HOST:PORT" help:"Where to listen (default: 127.0.0.1:8080). Port 0 picks a free one."`
	PublicURL     webOrigin       `placeholder:"URL" help:"Where people and agents reach it (default: localhost on the listening port). Passkeys belong to its host."`
	AllowOrigin   []webOrigin     `placeholder:"URL" help:"Another web origin whose pages may call /mcp."`
	Drain         config.Duration `default:"30s" help:"How long running calls get to finish at shutdown."`
	MetricsListen string          `placeholder:"HOST:PORT" help:"Where to serve Prometheus metrics, with no sign-in (default: nowhere). A port alone is on 127.0.0.1."`
	TLS           tlsFlags        `embed:""`
	Limits        limitFlags      `embed:"" group:"Limits"`
}

func (c *serveCommand) Run(ctx context.Context, g *globals) error {
	at, err := g.location()
	if err != nil {
		return err
	}
	// The port comes first, so that a start that cannot listen creates nothing.
	listener, err := listen(ctx, "--listen", c.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	listener, err = c.TLS.secure(listener, g.log)
	if err != nil {
		return err
	}
	var metrics net.Listener
	if strings.TrimSpace(c.MetricsListen) != "" {
		metrics, err = listen(ctx, "--metrics-listen", c.MetricsListen)
		if err != nil {
			return err
		}
		defer metrics.Close()
	}
	if at.Postgres == "" {
		var unlock func()
		at, unlock, err = store.LockFolder(at)
		if err != nil {
			return err
		}
		defer unlock()
	}

	set := c.settings(listener)
	set.hidden = g.hiddenPaths()
	if c.TLS.TLSKey != "" {
		set.hidden = append(set.hidden, c.TLS.TLSKey)
	}
	s, err := newServer(ctx, at, set, g.log)
	if err != nil {
		return err
	}
	if metrics != nil {
		s.exposeMetrics(metrics)
	}
	err = c.serve(ctx, g, s, listener)
	return errors.Join(err, s.close())
}

// serve logs where the server listens, warns of what will not work, and then runs it until it stops.
func (c *serveCommand) serve(ctx context.Context, g *globals, s *server, listener net.Listener) error {
	link, err := s.identity.SetupLink(ctx)
	if err != nil {
		return err
	}
	g.log.Info("listening",
		"address", listener.Addr().String(), "url", s.publicURL.String(), "data", s.db.Dir, "version", version())
	if c.PublicURL.url == nil && !addressOf(listener).IP.IsLoopback() {
		g.log.Warn("links point at localhost, which only this machine can open: set --public-url")
	}
	if !s.identity.OffersPasskeys() {
		g.log.Warn("passkeys are off: they need a public URL with a host name and HTTPS, or localhost")
	}
	// Confinement logs its own warning. After an error, each start of a stdio server tries again.
	if _, err := s.pool.Confinement(); err != nil {
		g.log.Warn("stdio servers cannot be started", "error", err)
	}
	if link != "" {
		fmt.Fprintf(g.stdout, "\nNo admin can sign in yet. Set one up with this one-time link:\n\n  %s\n\n", link)
	}
	if isTerminal(g.stdout) {
		s.workers = append(s.workers, s.printHeldLinks(g.stdout))
	}
	return s.run(ctx, listener)
}

// settings turns the flags into settings. Without --public-url, the public URL is localhost on the listener's port.
func (c *serveCommand) settings(listener net.Listener) settings {
	s := settings{publicURL: c.PublicURL.url, limits: c.Limits.limits(), drain: time.Duration(c.Drain), clock: clock}
	if s.publicURL == nil {
		s.publicURL = localURL(addressOf(listener).Port)
		if c.TLS.TLSCert != "" {
			s.publicURL = originURL("https", s.publicURL.Host)
		}
	}
	for _, origin := range c.AllowOrigin {
		if origin.url != nil {
			s.origins = append(s.origins, origin.url.String())
		}
	}
	return s
}

// listen takes an address, a port alone for that port on loopback, or nothing for the default.
func listen(ctx context.Context, flag, address string) (net.Listener, error) {
	address = strings.TrimSpace(address)
	if address == "" {
		address = strconv.Itoa(defaultPort)
	}
	if _, err := strconv.Atoi(address); err == nil {
		address = net.JoinHostPort(defaultHost, address)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("cannot listen on %s: %w; give %s another HOST:PORT", address, cause.Err, flag)
	}
	if err != nil {
		return nil, err
	}
	return web.LimitConnections(listener), nil
}

func addressOf(listener net.Listener) *net.TCPAddr { return listener.Addr().(*net.TCPAddr) }

func localURL(port int) *url.URL {
	return originURL("http", "localhost:"+strconv.Itoa(port))
}
