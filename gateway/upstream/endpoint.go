package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/network"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file is the HTTP transport: it sends requests to a server's URL, and tells whether a failed one may have reached
// the server.

// closingTimeout bounds a message that ends a call or a session.
const closingTimeout = 2 * time.Second

// endpoint is the Streamable HTTP transport.
type endpoint struct {
	link    *link
	client  *network.ReusingTransport
	url     atomic.Pointer[url.URL]
	header  http.Header // the same for every request, and never changed
	session string      // set by the handshake
	cookies sessionCookies
	answers streamAnswers

	cancelling sync.RWMutex // read-locked while a cancellation is being sent, so that close can wait for them all
}

// unreachableError reports a server to which no connection could be made.
type unreachableError struct{ error }

func (e unreachableError) Unwrap() error { return e.error }

// newEndpoint makes the server's URL the link's transport. It does not contact the server.
func newEndpoint(l *link) error {
	cfg := l.server.config
	pool := l.server.pool
	u, err := url.Parse(cfg.URL.Value)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("the server's address is not an http or https URL")
	}
	base := http.Request{Header: http.Header{"User-Agent": {"countersign"}}}
	if u.User != nil {
		password, _ := u.User.Password()
		base.SetBasicAuth(u.User.Username(), password)
	}
	for name, value := range config.Values(cfg.Headers) {
		base.Header.Set(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	base.Header.Set("Content-Type", "application/json")
	base.Header.Set("Accept", "application/json, text/event-stream")
	// A header that was copied from another client may offer encodings that the gateway cannot read.
	if offered := base.Header.Get("Accept-Encoding"); offered != "" && !strings.EqualFold(offered, "identity") {
		base.Header.Set("Accept-Encoding", "gzip")
	}

	e := &endpoint{link: l, client: pool.public, header: base.Header}
	e.answers.waiting = map[string]answerWaiter{}
	if cfg.AllowPrivate {
		e.client = pool.private
	}
	e.url.Store(u)
	l.transport = e
	return nil
}

// headers returns the headers for one request, with the negotiated version and session.
func (e *endpoint) headers() http.Header {
	header := make(http.Header, len(e.header)+4)
	maps.Copy(header, e.header)
	e.link.versionMu.RLock()
	defer e.link.versionMu.RUnlock()
	if e.link.version != "" {
		header[wire.HeaderVersion] = []string{string(e.link.version)}
	}
	if e.session != "" {
		header[wire.HeaderSession] = []string{e.session}
	}
	return header
}

// exchange implements transport.
func (e *endpoint) exchange(
	ctx context.Context,
	request *wire.Message,
	mirrored []wire.ParamHeader,
	sink Sink,
) (*wire.Message, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stopWatching := context.AfterFunc(e.link.server.pool.lifetime, func() { cancel(errClosed) })
	defer stopWatching()

	answer, stopExpecting := e.expectAnswer(ctx, request.ID)
	defer stopExpecting()
	header := e.headers()
	if e.link.version.Stateless() {
		wire.SetHeaders(header, request, mirrored)
	}
	reply, err := e.do(ctx, http.MethodPost, header, request.Encode(), request) //nolint:bodyclose // readReply closes it
	var response *wire.Message
	switch {
	case err != nil:
	case e.defersAnswer(reply):
		drainAndClose(reply.Body)
		response, err = e.awaitAnswer(ctx, answer)
	default:
		if request.Method == wire.MethodInitialize {
			e.link.versionMu.Lock()
			e.session = reply.Header.Get(wire.HeaderSession)
			e.link.versionMu.Unlock()
		}
		response, err = e.readReply(ctx, reply, request.ID, sink)
	}
	if err == nil || ctx.Err() == nil || errors.Is(err, ErrNotSent) {
		return response, err
	}
	// In the stateless era, closing the stream was the cancellation.
	if !e.link.version.Stateless() && request.Method != wire.MethodInitialize {
		e.cancel(request.ID)
	}
	return nil, context.Cause(ctx)
}

// cancel sends a request's cancellation in the background. The session is not ended before it has been sent, because
// some servers let a call outlive its session.
func (e *endpoint) cancel(id wire.Raw) {
	e.cancelling.RLock()
	go func() {
		defer e.cancelling.RUnlock()
		ctx, cancel := context.WithTimeout(context.Background(), closingTimeout)
		defer cancel()
		_ = e.send(ctx, cancellation(id)) // the outcome is unknown either way
	}()
}

// send implements transport.
func (e *endpoint) send(ctx context.Context, m *wire.Message) error {
	//nolint:bodyclose // refusal or drainAndClose closes it
	reply, err := e.do(ctx, http.MethodPost, e.headers(), m.Encode(), nil)
	if err != nil {
		return err
	}
	if reply.StatusCode >= http.StatusMultipleChoices {
		return e.refusal(reply, nil)
	}
	drainAndClose(reply.Body)
	return nil
}

// close implements transport. It waits for cancellations that are being sent, and then deletes the session.
func (e *endpoint) close() {
	e.cancelling.Lock()
	e.cancelling.Unlock() //nolint:staticcheck // it only waits
	header := e.headers()
	if header[wire.HeaderSession] == nil || errors.Is(context.Cause(e.link.lifetime), errForgotten) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closingTimeout)
	defer cancel()
	// A server that misses this expires the session by itself.
	reply, err := e.do(ctx, http.MethodDelete, header, nil, nil) //nolint:bodyclose // drainAndClose closes it
	if err == nil {
		drainAndClose(reply.Body)
	}
}

// roundTripWithRedirect makes one HTTP request. While the link is being opened, it follows one redirect within the
// server's own origin, as many servers use one to add a slash. Any other would take the credentials elsewhere.
func (e *endpoint) roundTripWithRedirect(
	ctx context.Context,
	method string,
	header http.Header,
	body []byte,
) (*http.Response, error) {
	target := e.url.Load()
	reply, err := e.roundTrip(ctx, method, target, header, body)
	if err != nil || reply.StatusCode != http.StatusTemporaryRedirect && reply.StatusCode != http.StatusPermanentRedirect {
		return reply, err
	}
	next, err := reply.Location()
	if err != nil || next.Scheme != target.Scheme || next.Host != target.Host || e.link.established.Load() {
		return reply, nil //nolint:nilerr // the redirect itself is then reported
	}
	drainAndClose(reply.Body)
	e.url.Store(next)
	return e.roundTrip(ctx, method, next, header, body)
}

// roundTrip makes one HTTP request. Its error matches ErrNotSent if no connection to the server was made.
func (e *endpoint) roundTrip(
	ctx context.Context,
	method string,
	target *url.URL,
	header http.Header,
	body []byte,
) (*http.Response, error) {
	request := (&http.Request{Method: method, URL: target, Header: header}).WithContext(ctx)
	e.cookies.addTo(request)
	reply, connected, err := e.client.Send(request, body, e.link.server.config.URL.Value)
	switch {
	case err == nil:
		e.cookies.keep(target, reply)
		decompress(reply)
		return reply, nil
	case connected && !errors.Is(err, network.ErrProxy):
		return nil, e.broken(err)
	case ctx.Err() != nil:
		return nil, notSentError{context.Cause(ctx)}
	}
	return nil, notSentError{unreachableError{fmt.Errorf("cannot connect to %s: %w", target.Host, rootCause(err))}}
}

// broken describes a connection that failed after a request may have been written to it.
func (e *endpoint) broken(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errStreamEnded
	}
	if _, unreadable := errors.AsType[encodingError](err); unreadable {
		return errors.New(e.link.server.sanitize(err.Error()))
	}
	return fmt.Errorf("the connection to the server broke: %s", e.link.server.sanitize(rootCause(err).Error()))
}

// rootCause leaves out the addresses that package net puts before an error.
func rootCause(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
