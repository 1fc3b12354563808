package upstream

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file is the entry to the package: it connects a caller to a server, and makes its calls.

// maxRounds bounds how often a stateless server may ask a handshake client to come back.
const maxRounds = 10

// Conn is one caller's handle on one server. It is cheap to make, safe for concurrent use, and holds nothing that must
// be closed.
type Conn struct {
	pool         *Pool
	config       *config.Server
	caller       Caller
	key          slotKey
	credential   Credential // nil unless the server is behind OAuth
	readsCatalog bool       // it reads the catalog, and serves no client
	trialServer  *server    // set by Pool.Try, and then used in place of the pool's server
}

// Connect returns a connection for caller, opening a session or starting a
// child unless it has one. Every error matches ErrNotSent.
func (p *Pool) Connect(ctx context.Context, server *config.Server, caller Caller) (*Conn, error) {
	credential, err := p.credential(ctx, server, caller)
	if err != nil {
		return nil, err
	}
	c := p.conn(server, caller)
	c.credential = credential
	l, err := p.lease(ctx, c)
	if err != nil {
		return nil, err
	}
	l.release()
	return c, nil
}

// conn returns a Conn that has not contacted the server. It chooses the slot, and so who shares a link with whom.
func (p *Pool) conn(server *config.Server, caller Caller) *Conn {
	c := &Conn{pool: p, config: server, caller: caller}
	command := len(server.Command) > 0
	switch {
	case command && server.Shared:
		// All callers use the zero key, and so one child.
	case caller.Version.Stateless():
		c.key = slotKey{tenant: caller.Tenant, requester: caller.Requester, version: caller.Version}
	case !command && caller.Session != "":
		c.key = slotKey{session: caller.Session}
	default:
		// The capabilities have been parsed, so they have a canonical form.
		capabilities, _ := wire.Canonical(c.offeredCapabilities(caller.Capabilities, false).Raw())
		c.key = slotKey{
			tenant:       caller.Tenant,
			requester:    caller.Requester,
			version:      caller.Version,
			capabilities: string(capabilities),
		}
	}
	return c
}

// Check reports whether the server is there right now. Connect alone may return
// a connection that was opened long ago. Every error matches ErrNotSent.
func (c *Conn) Check(ctx context.Context) error {
	return c.withLink(ctx, func(l lease) error { return c.check(ctx, l) })
}

// check pings the server over a link, unless the link was just opened or is a child.
func (c *Conn) check(ctx context.Context, l lease) error {
	// A busy child may not answer, and one that has exited is noticed at once.
	if l.fresh || l.server.runsCommand() {
		return nil
	}
	ctx, cancel := c.withCallTimeout(ctx, httpOpenTimeout)
	defer cancel()
	_, err := l.exchange(ctx, l.ping(), nil, nil)
	if err == nil && l.lost() {
		err = context.Cause(l.lifetime)
	}
	if err != nil {
		return notSentError{err}
	}
	return nil
}

// withCallTimeout bounds ctx by limit, or by the server's timeout if that is shorter.
func (c *Conn) withCallTimeout(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return withTimeout(ctx, min(limit, c.config.CallTimeout()))
}

// Call sends a request and returns the server's response, which may be a
// JSON-RPC error. Until then, sink gets the server's progress, log messages and
// requests; it may be nil. Ending ctx cancels the request at the server.
//
// An error that matches ErrNotSent means that the request did not run. After any
// other its outcome is unknown. The text of an error holds no secret.
//
// A subscriptions/listen request runs until ctx ends or the server is dropped.
func (c *Conn) Call(ctx context.Context, request *wire.Message, sink Sink) (*wire.Message, error) {
	switch request.Method {
	case wire.MethodListen:
		return c.listen(ctx, request, sink)
	case wire.MethodSetLevel, wire.MethodSubscribe, wire.MethodUnsubscribe:
		return c.changePreferences(ctx, request)
	}
	var response *wire.Message
	err := c.withLink(ctx, func(l lease) (err error) {
		if err := c.checkTool(ctx, l, request); err != nil {
			return err
		}
		response, err = c.call(ctx, l.link, request, sink)
		return err
	})
	return response, err
}

// withLink runs use on the caller's link. If the link turns out to be lost and
// nothing was sent over it, use runs once more, on a new one.
func (c *Conn) withLink(ctx context.Context, use func(lease) error) error {
	for attempt := 1; ; attempt++ {
		l, err := c.pool.lease(ctx, c)
		if err != nil {
			return err
		}
		err = use(l)
		retry := attempt == 1 && errors.Is(err, ErrNotSent) && l.lost()
		l.release()
		if !retry {
			return err
		}
	}
}

// call sends a request over a link, and translates between the caller's era and the server's. If a stateless server
// asks only to be called again, call does that for a caller that could not.
func (c *Conn) call(ctx context.Context, l *link, request *wire.Message, sink Sink) (*wire.Message, error) {
	ctx, cancel := withTimeout(ctx, c.config.CallTimeout())
	defer cancel()

	meta := request.Params.Object(wire.Meta)
	level, err := c.prepare(ctx, l, meta)
	if err != nil {
		return nil, notSentError{err}
	}
	r := relay{conn: c, link: l, sink: sink, level: level, token: meta.Get(wire.MetaProgressToken)}
	if sink != nil && !l.version.Stateless() {
		if c.caller.CallsOnly && l.private() && c.canBeAsked() {
			stop, err := r.passStreamRequests(ctx)
			if err != nil {
				return nil, notSentError{err}
			}
			defer stop()
		}
		if rootsRequest := l.takeRootsRequest(); rootsRequest != nil {
			r.pass(rootsRequest)
		}
	}

	mirrored := c.mirrored(l, request)
	for round := 1; ; round++ {
		response, err := l.exchange(ctx, c.toServer(l, request, meta, level), mirrored, r.fromCall)
		if err != nil && round > 1 {
			return nil, errors.New(err.Error()) // an earlier round did run, so ErrNotSent would be untrue
		}
		if err != nil {
			return nil, err
		}
		state := c.continuation(l, response)
		if state == nil || round == maxRounds {
			return c.toCaller(l, request, response)
		}
		request = request.WithParams(request.Params.With("requestState", state))
	}
}

// prepare sets the caller's log level and subscriptions on the link, and returns that log level.
func (c *Conn) prepare(ctx context.Context, l *link, meta wire.Object) (level string, err error) {
	if !c.caller.Version.Stateless() {
		return c.preferences(false).apply(ctx, l)
	}
	level = meta.Text(wire.MetaLogLevel)
	if level != "" && l.serverOffers("logging", "") {
		err = ignoreRefusal(l.setLevel(ctx, level))
	}
	return level, err
}

// ignoreRefusal drops the error of a request that the server answered by declining it.
func ignoreRefusal(err error) error {
	if _, refused := errors.AsType[*wire.Error](err); refused {
		return nil
	}
	return err
}

// mirrored returns the arguments that the tool's pinned schema wants in headers.
func (c *Conn) mirrored(l *link, request *wire.Message) []wire.ParamHeader {
	if request.Method != wire.MethodCallTool || !l.version.Stateless() || l.server.runsCommand() {
		return nil
	}
	name := request.Params.Text("name")
	for _, tool := range c.config.Catalog.Pinned.Tools {
		if tool.Name == name && bytes.Contains(tool.JSON, []byte("x-mcp-header")) {
			definition, _ := wire.ParseObject(tool.JSON)
			return wire.ParamHeaders(definition.Get("inputSchema"))
		}
	}
	return nil
}
