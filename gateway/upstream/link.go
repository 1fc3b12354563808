package upstream

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file defines a link, and sends requests over it whichever transport it has.

// link is one negotiated session or child process.
type link struct {
	server     *server
	key        slotKey
	requester  string // empty if the link serves more than one, or only the gateway
	credential Credential
	transport  transport
	lastID     atomic.Int64

	// Negotiation sets these, before any caller has the link. A message may be sent in the background
	// meanwhile, so the version and an endpoint's session change under versionMu.
	versionMu   sync.RWMutex
	version     wire.Version
	declared    wire.Object // the client capabilities of the handshake
	greeting    Greeting
	established atomic.Bool // set when negotiation has succeeded

	lifetime context.Context         // ends when the link is lost or is to be closed
	end      context.CancelCauseFunc // starts closing the link
	closed   chan struct{}           // closed when the session or process is gone

	subscriptionLock chan struct{} // holds a token while topics or level change at the server
	topics           map[string]*topic
	level            string // the log level that the server was last given

	mu           sync.Mutex
	listeners    map[*mailbox]struct{}
	rootsRequest *wire.Message // a request for roots that came before any client could be asked
}

// newLink starts a child or prepares an endpoint, and adds the link to the pool. Nothing is negotiated yet.
func (c *Conn) newLink(srv *server) (*link, error) {
	l := &link{
		server:           srv,
		key:              c.key,
		credential:       c.credential,
		closed:           make(chan struct{}),
		subscriptionLock: make(chan struct{}, 1),
	}
	if c.key != (slotKey{}) {
		l.requester = c.caller.Requester
	}
	l.lifetime, l.end = context.WithCancelCause(context.Background())
	if err := c.pool.addLink(l); err != nil {
		l.end(err)
		return nil, err
	}
	var err error
	if srv.runsCommand() {
		err = startChild(l)
	} else {
		err = newEndpoint(l)
	}
	context.AfterFunc(l.lifetime, l.close)
	if err != nil {
		l.end(err)
		return nil, err
	}
	return l, nil
}

// close ends the session or process, and removes the link from the pool. It runs once, after l.end.
func (l *link) close() {
	if l.transport != nil {
		l.transport.close()
	}
	p := l.server.pool
	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
	close(l.closed)
}

func (l *link) setVersion(version wire.Version) {
	l.versionMu.Lock()
	defer l.versionMu.Unlock()
	l.version = version
}

// lost reports whether the link has ended, and can carry no more requests.
func (l *link) lost() bool { return l.lifetime.Err() != nil }

// private reports whether l is the session of one client session, and of nobody else.
func (l *link) private() bool { return l.key.session != "" }

// serverOffers reports whether the server has a capability, or the named feature of it.
func (l *link) serverOffers(capability, feature string) bool {
	capabilities, _ := wire.ParseObject(l.greeting.Capabilities)
	features := capabilities.Object(capability)
	return features != nil && (feature == "" || features.True(feature))
}

// nextID returns a request id that has not been used on this link.
func (l *link) nextID() wire.Raw { return wire.Int(l.lastID.Add(1)) }

// request builds a request of the gateway's own.
func (l *link) request(method string, params wire.Object) *wire.Message {
	if l.version.Stateless() {
		params = params.With(wire.Meta, statelessMeta(nil, wire.Object{}, l.server.pool.info).Raw())
	}
	return &wire.Message{ID: l.nextID(), Method: method, Params: params}
}

// exchange sends a request once, and updates the server's health by what happens. If the server has forgotten the
// session, it ends the link.
func (l *link) exchange(
	ctx context.Context,
	request *wire.Message,
	mirrored []wire.ParamHeader,
	sink Sink,
) (*wire.Message, error) {
	response, err := l.transport.exchange(ctx, request, mirrored, sink)
	if err == nil {
		l.server.markUp()
		return response, nil
	}
	refused, _ := errors.AsType[*statusError](err)
	_, tooLarge := errors.AsType[tooLargeError](err)
	_, timedOut := errors.AsType[timeoutError](err)
	switch {
	case blamesCredential(err):
		return nil, err
	case refused != nil && l.endIfForgotten(ctx, refused) && l.refusedUnread(refused):
		return nil, notSentError{errForgotten}
	case refused != nil && refused.response != nil:
		return refused.response, nil
	case timedOut && isQuick(request):
	// A healthy server would have answered, so it is marked as down below.
	case timedOut:
		l.server.toolsMayHaveChanged() // the catalog's reader finds out whether it hangs for all
		return nil, err
	case refused != nil && refused.blamesRequest(),
		tooLarge,
		errors.Is(err, errUnread),
		ctx.Err() != nil,
		l.lost(),
		errors.Is(err, errClosed):
		// None of these shows that the server is down.
		return nil, err
	}
	l.server.markDown(err)
	return nil, err
}

// mayBeForgotten reports whether a refusal is what a restarted server would answer.
// The protocol says 404 for a forgotten session, but many servers say 400.
func (l *link) mayBeForgotten(refused *statusError) bool {
	if refused.status != http.StatusNotFound && refused.status != http.StatusBadRequest {
		return false
	}
	if refused.response == nil {
		return true
	}
	if l.version.Stateless() {
		return refused.response.Error.Code == wire.CodeUnsupportedVersion
	}
	return refused.response.Error.Code != wire.CodeMethodNotFound
}

// endIfForgotten ends the link if the server no longer knows it, and reports whether it did. The test is whether a ping
// is refused in the same way as the request was.
func (l *link) endIfForgotten(ctx context.Context, refused *statusError) bool {
	if !l.mayBeForgotten(refused) {
		return false
	}
	_, err := l.transport.exchange(ctx, l.ping(), nil, nil)
	again, _ := errors.AsType[*statusError](err)
	if again == nil || again.status != refused.status || again.detail != refused.detail {
		return false
	}
	l.end(errForgotten)
	l.server.toolsMayHaveChanged()
	return true
}

// refusedUnread reports whether a server that has forgotten the link must have refused the request without reading it,
// because of the session or the version that it named.
func (l *link) refusedUnread(refused *statusError) bool {
	return l.hasSession() || refused.response != nil && refused.response.Error.Code == wire.CodeUnsupportedVersion
}

// hasSession reports whether the link is to an HTTP server that has given it a session id.
func (l *link) hasSession() bool {
	e, overHTTP := l.transport.(*endpoint)
	return overHTTP && e.session != ""
}

// isQuick reports whether a request is one that any server in good health answers at once.
func isQuick(request *wire.Message) bool {
	return isPing(request) || request.Method == wire.MethodListTools
}

// isPing reports whether a request is the ping of either era.
func isPing(request *wire.Message) bool {
	return request.Method == wire.MethodPing || request.Method == wire.MethodDiscover
}

// ping returns the cheapest request of the link's era.
func (l *link) ping() *wire.Message {
	if l.version.Stateless() {
		return l.request(wire.MethodDiscover, nil)
	}
	return l.request(wire.MethodPing, nil)
}

// sendOwnRequest sends a request of the gateway's own, and drops its result. A refusal is a *wire.Error.
func (l *link) sendOwnRequest(ctx context.Context, method string, params wire.Object) error {
	ctx, cancel := withTimeout(ctx, ownMessageTimeout)
	defer cancel()
	response, err := l.exchange(ctx, l.request(method, params), nil, nil)
	if err == nil && response.Error != nil {
		return response.Error
	}
	return err
}

// sendInBackground sends a notification or a response, on whose arrival nothing depends.
func (l *link) sendInBackground(m *wire.Message) {
	go func() {
		ctx, cancel := context.WithTimeout(l.lifetime, ownMessageTimeout)
		defer cancel()
		_ = l.transport.send(ctx, m)
	}()
}
