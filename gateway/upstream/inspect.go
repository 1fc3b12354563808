package upstream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file has the gateway's own connections to servers, with which it reads their catalogs.

// Inspection is the gateway's own connection to a server, for reading its
// catalog. It always declares the same client capabilities.
type Inspection struct {
	conn     *Conn
	lease    lease
	watching bool
}

// listTimeout bounds one request for a part of the catalog.
const listTimeout = 30 * time.Second

// Inspect connects to a configured server on behalf of no client. The result must be closed.
func (p *Pool) Inspect(ctx context.Context, tenant string, server *config.Server) (*Inspection, error) {
	credential, err := p.credential(ctx, server, Caller{Tenant: tenant})
	if err != nil {
		return nil, err
	}
	return p.inspect(ctx, server, credential, nil)
}

// Try calls use with an Inspection of a server that need not be configured yet. It shares nothing with the pool's other
// connections and leaves nothing behind. The error for a child includes its last lines of output, which are for an
// admin and not for an agent.
func (p *Pool) Try(ctx context.Context, cfg *config.Server, use func(*Inspection) error) error {
	trialServer := newServer(p, cfg)
	trialServer.log = slog.New(slog.DiscardHandler)
	trialServer.stopOpening = ctx.Done()
	trialServer.wrote = outputFunc(ctx)
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, s := range trialServer.slots {
			s.retire()
		}
	}()
	inspection, err := p.inspect(ctx, cfg, nil, trialServer)
	if err == nil {
		defer inspection.Close()
		err = use(inspection)
	}
	return withChildOutput(err, trialServer.takeLines())
}

// A childOutputError ends with the last lines of the child that it is about.
type childOutputError struct{ error }

func (e childOutputError) Unwrap() error { return e.error }

// withChildOutput adds a child's last lines to an error that has none yet. A nil error stays nil.
func withChildOutput(err error, lines []string) error {
	_, hasOutput := errors.AsType[childOutputError](err)
	if err == nil || hasOutput || len(lines) == 0 {
		return err
	}
	last := lines[max(len(lines)-8, 0):]
	return childOutputError{fmt.Errorf("%w; it last wrote %q", err, strings.Join(last, "\n"))}
}

// inspect opens an Inspection. If trialServer is set, it is used in place of the pool's server.
func (p *Pool) inspect(
	ctx context.Context,
	cfg *config.Server,
	credential Credential,
	trialServer *server,
) (inspection *Inspection, err error) {
	// An HTTP server that keeps no sessions tells of changes only in the stateless era.
	c := &Conn{
		pool:         p,
		config:       cfg,
		credential:   credential,
		readsCatalog: true,
		trialServer:  trialServer,
		caller:       Caller{Version: wire.V20260728, Capabilities: inspectorCapabilities},
	}
	if len(cfg.Command) > 0 {
		c.caller.Version = wire.LatestHandshake
	}
	err = c.withLink(ctx, func(l lease) error {
		// The lease may be of a session that the server has since forgotten.
		if err := c.check(ctx, l); err != nil {
			return err
		}
		inspection = &Inspection{conn: c, lease: l.extend()}
		return nil
	})
	return inspection, err
}

// Greeting returns what the server now says of itself.
func (i *Inspection) Greeting() (Greeting, error) {
	if i.lease.fresh || i.lease.server.runsCommand() || i.lease.hasSession() {
		return i.lease.greeting, nil
	}
	// A link without a session survives a new deployment of the server, so its greeting may be out of date.
	fresh, err := i.conn.open(i.lease.server)
	if err != nil {
		return Greeting{}, err
	}
	fresh.end(errDropped)
	return fresh.greeting, nil
}

// Version returns the version of MCP that the server speaks on this connection.
func (i *Inspection) Version() wire.Version { return i.lease.version }

// Call sends a request and returns its result. A refusal by the server is a *wire.Error.
func (i *Inspection) Call(ctx context.Context, method string, params wire.Object) (wire.Object, error) {
	ctx, cancel := i.conn.withCallTimeout(ctx, listTimeout)
	defer cancel()
	request := &wire.Message{ID: wire.Int(0), Method: method, Params: params}
	response, err := i.conn.call(ctx, i.lease.link, request, nil)
	if err != nil {
		return nil, err
	}
	if response.Error != nil {
		return nil, &wire.Error{Code: response.Error.Code, Message: i.lease.server.sanitize(response.Error.Message)}
	}
	return response.Result, nil
}

// RecordReadError notes in the server's health why its catalog could not be read.
func (i *Inspection) RecordReadError(err error) {
	s := i.lease.server
	s.mu.Lock()
	defer s.mu.Unlock()
	s.health.LastError = s.sanitize(err.Error())
}

// Watch starts to listen for changes. Wait reports those that come after it has returned.
func (i *Inspection) Watch(ctx context.Context) error {
	if err := i.lease.subscribe(ctx, changesTopic); err != nil {
		return err
	}
	i.watching = true
	select {
	case <-i.lease.server.changed:
	default:
	}
	return nil
}

// Wait returns when the server's tools may have changed, or ctx ends. They may
// have when the server says so to anybody, and when it goes down or comes back.
func (i *Inspection) Wait(ctx context.Context) {
	select {
	case <-i.lease.server.changed:
	case <-i.lease.lifetime.Done():
	case <-i.lease.slot.retired:
	case <-ctx.Done():
	}
}

// Close gives the connection back to the pool. A nil Inspection has none.
func (i *Inspection) Close() {
	if i == nil {
		return
	}
	if i.watching {
		i.lease.unsubscribe(changesTopic)
	}
	i.lease.release()
}
