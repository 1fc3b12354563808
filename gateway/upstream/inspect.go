package upstream

import (
	"context"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// Inspection is the gateway's own connection to a server, for reading its
// catalogue. It always declares the same client capabilities.
type Inspection struct {
	conn     *Conn
	lease    lease
	watching bool
}

// Inspect connects to a server on behalf of no client. The result must be closed.
func (p *Pool) Inspect(ctx context.Context, server *config.Server) (*Inspection, error) {
	// An HTTP server that keeps no sessions tells of changes only in the stateless era.
	c := &Conn{pool: p, config: server, inspects: true, caller: Caller{Version: wire.V20260728, Capabilities: inspectorCapabilities}}
	if len(server.Command) > 0 {
		c.caller.Version = wire.LatestHandshake
	}
	// The first lease may be of a session that the server has since forgotten.
	if err := c.Check(ctx); err != nil {
		return nil, err
	}
	l, err := p.lease(ctx, c)
	if err != nil {
		return nil, err
	}
	return &Inspection{conn: c, lease: l}, nil
}

// Greeting returns what the server now says of itself.
func (i *Inspection) Greeting() (Greeting, error) {
	if e, overHTTP := i.lease.transport.(*endpoint); !overHTTP || e.session != "" {
		return i.lease.greeting, nil
	}
	// With no session to lose, a link outlives the deployment that greeted it.
	fresh, err := i.conn.open(i.lease.server)
	if err != nil {
		return Greeting{}, err
	}
	fresh.end(errDropped)
	return fresh.greeting, nil
}

// Call sends a request and returns its result. A refusal by the server is a *wire.Error.
func (i *Inspection) Call(ctx context.Context, method string, params wire.Object) (wire.Object, error) {
	response, err := i.conn.call(ctx, i.lease.link, &wire.Message{ID: wire.Int(0), Method: method, Params: params}, nil)
	if err != nil {
		return nil, err
	}
	if response.Error != nil {
		return nil, &wire.Error{Code: response.Error.Code, Message: i.lease.server.clean(response.Error.Message)}
	}
	return response.Result, nil
}

// Watch starts to listen for changes. Wait reports those that come after it has returned.
func (i *Inspection) Watch(ctx context.Context) error {
	if err := i.lease.subscribe(ctx, changes); err != nil {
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
	case <-i.lease.life.Done():
	case <-i.lease.slot.retired:
	case <-ctx.Done():
	}
}

// Close gives the connection back to the pool.
func (i *Inspection) Close() {
	if i.watching {
		i.lease.unsubscribe(changes)
	}
	i.lease.release()
}
