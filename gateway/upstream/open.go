package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file opens a link, and finds out which era and version of MCP the server speaks.

const (
	httpOpenTimeout  = 15 * time.Second
	childOpenTimeout = 2 * time.Minute // a package runner may have to download the server first
	probeTimeout     = 3 * time.Second // some handshake servers ignore what they do not know
)

// Greeting is what a server says of itself when a connection opens.
type Greeting struct {
	Info         wire.Raw
	Capabilities wire.Raw
	Instructions string
}

// open makes a new link to srv, and notes the outcome in its health.
func (c *Conn) open(srv *server) (*link, error) {
	timeout := min(httpOpenTimeout, c.config.CallTimeout())
	if srv.runsCommand() {
		timeout = childOpenTimeout
		// The catalog's reader has its own pauses, and is how a server is found to have recovered.
		if err := srv.checkBackoff(); err != nil && !c.readsCatalog {
			return nil, err
		}
	}
	ctx, cancel := withTimeout(context.Background(), timeout)
	defer cancel()
	if srv.stopOpening != nil {
		go func() {
			select {
			case <-srv.stopOpening:
				cancel()
			case <-ctx.Done():
			}
		}()
	}
	l, err := c.negotiate(ctx, srv)
	if err != nil {
		_, poolFull := errors.AsType[limitError](err)
		onlyThisAccount := !c.readsCatalog && blamesCredential(err)
		if !poolFull && !errors.Is(err, errClosed) && !onlyThisAccount {
			srv.markDown(err)
		}
		return nil, err
	}
	l.established.Store(true)
	srv.markOpened(l.version)
	return l, nil
}

// negotiate opens a link in the caller's era if the server speaks it, and otherwise in the other era.
func (c *Conn) negotiate(ctx context.Context, srv *server) (*link, error) {
	if !c.caller.Version.Stateless() || srv.shared() {
		return c.trySteps(ctx, srv, c.initialize, c.discover)
	}
	if !srv.mayProbe.Load() {
		// The handshake shows whether the server is recent enough to be probed.
		l, err := c.trySteps(ctx, srv, c.initialize, c.discover)
		if err != nil || l.version != wire.LatestHandshake {
			return l, err
		}
		// A server of both eras may keep a connection in the era of its first message.
		l.end(errDropped)
		<-l.closed
	}
	// A server that is slow to start misses the probe, and is asked again after the handshake.
	return c.trySteps(ctx, srv, c.probe, c.initialize, c.discover)
}

// An openingStep is one way to open a link.
type openingStep func(context.Context, *link) error

// trySteps returns a link that is opened by the first of the steps that works.
func (c *Conn) trySteps(ctx context.Context, srv *server, steps ...openingStep) (l *link, err error) {
	var cause error
	var childOutput []string
	for i, step := range steps {
		// Some children exit on a method that they do not know.
		if l == nil || l.lost() {
			if l != nil {
				<-l.closed
				if c.trialServer != nil {
					// Try shows the output of only one child. The next is likely to write the same.
					childOutput = srv.takeLines()
				}
			}
			l, err = c.newLink(srv)
			if err != nil {
				return nil, err
			}
		}
		err = step(ctx, l)
		if err == nil {
			return l, nil
		}
		// Nearly every server knows the handshake, so its failure explains more than that of the last step does.
		tokenless := blamesCredential(err) && errors.Is(err, ErrNotSent) && !errors.Is(err, context.DeadlineExceeded)
		isLast := i == len(steps)-1
		if !isLast || tokenless {
			cause = err
		}
		if _, unreachable := errors.AsType[unreachableError](err); unreachable || tokenless || ctx.Err() != nil {
			break
		}
	}
	cause = l.explainRefusedHandshake(ctx, cause)
	l.end(errDropped)
	return nil, withChildOutput(cause, childOutput)
}

// probe is discover with a short timeout.
func (c *Conn) probe(ctx context.Context, l *link) error {
	ctx, cancel := withTimeout(ctx, min(probeTimeout, c.config.CallTimeout()/2))
	defer cancel()
	return c.discover(ctx, l)
}

// discover opens the link in the stateless era.
func (c *Conn) discover(ctx context.Context, l *link) error {
	l.setVersion(wire.V20260728)
	result, err := l.sendOpeningRequest(ctx, l.request(wire.MethodDiscover, nil))
	if err != nil {
		return err
	}
	if !listsVersion(result, l.version) {
		return fmt.Errorf("the server does not speak MCP %s", l.version)
	}
	l.server.mayProbe.Store(true)
	l.greeting = Greeting{
		Info:         result.Object(wire.Meta).Get(wire.MetaServerInfo),
		Capabilities: result.Get("capabilities"),
		Instructions: result.Text("instructions"),
	}
	return nil
}

// listsVersion reports whether the result of server/discover names a version as supported.
func listsVersion(discovered wire.Object, version wire.Version) bool {
	return slices.Contains(stringsIn(discovered.Get("supportedVersions")), string(version))
}

// initialize opens the link with a handshake.
func (c *Conn) initialize(ctx context.Context, l *link) error {
	version := wire.LatestHandshake
	info := c.pool.info
	switch {
	case c.readsCatalog || l.server.shared():
		l.declared = c.offeredCapabilities(inspectorCapabilities, false)
	case c.caller.Version.Stateless():
		// The link outlives the request whose capabilities these are.
		l.declared = wire.Object{}
	default:
		version = cmp.Or(c.caller.Version, version)
		info = c.info()
		l.declared = c.offeredCapabilities(c.caller.Capabilities, false)
	}
	l.setVersion("")
	params := wire.Object{
		{Name: "protocolVersion", Value: wire.String(string(version))},
		{Name: "capabilities", Value: l.declared.Raw()},
		{Name: "clientInfo", Value: info},
	}
	result, err := l.sendOpeningRequest(ctx, l.request(wire.MethodInitialize, params))
	if err != nil {
		return err
	}
	l.setVersion(wire.Version(result.Text("protocolVersion")))
	if l.version.Stateless() || !l.version.Supported() && l.version != "2024-11-05" {
		return fmt.Errorf("the server speaks MCP %.20q, which the gateway does not", l.version)
	}
	// A server agrees to an older version if it is offered one, which says nothing of its age.
	if version == wire.LatestHandshake {
		l.server.mayProbe.Store(l.version == wire.LatestHandshake)
	}
	l.greeting = Greeting{
		Info:         result.Get("serverInfo"),
		Capabilities: result.Get("capabilities"),
		Instructions: result.Text("instructions"),
	}
	if err := l.transport.send(ctx, &wire.Message{Method: wire.NotifyInitialized}); err != nil {
		return err
	}
	if e, overHTTP := l.transport.(*endpoint); overHTTP && l.hasSession() {
		e.prepareAnswers(ctx)
	}
	// Without a session, the handshake era has no cancellation, subscriptions or log level. The stateless era has
	// them, so it is used if the server speaks it too.
	if !l.server.runsCommand() && !l.hasSession() && !c.caller.Version.Stateless() && l.server.mayProbe.Load() {
		agreed := l.version
		if err := c.probe(ctx, l); err != nil {
			l.setVersion(agreed)
		}
	}
	return nil
}

// sendOpeningRequest sends initialize or server/discover, and returns its result.
func (l *link) sendOpeningRequest(ctx context.Context, request *wire.Message) (wire.Object, error) {
	response, err := l.transport.exchange(ctx, request, nil, nil)
	if err != nil {
		return nil, err
	}
	if response.Error != nil {
		return nil, fmt.Errorf("the server refused %s: %s", request.Method, l.server.sanitize(response.Error.Error()))
	}
	return response.Result, nil
}
