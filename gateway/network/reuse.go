package network

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"
)

// This file sends requests that must not arrive twice, over connections that are used again when that is safe.

// A ReusingTransport keeps connections open between requests. A request that is written just as the server closes the
// connection may or may not have run. So a connection is reused only after an idle time that its origin has been shown
// to allow. It is safe for concurrent use.
type ReusingTransport struct {
	newTransport func() *Transport

	mu      sync.Mutex
	origins map[originKey]*originPool
}

type originKey struct{ scheme, host string }

// NewReusingTransport returns a ReusingTransport with the settings that base returns, which must allow only HTTP/1.
// It sets their dialer, proxy and idle timeout itself.
func NewReusingTransport(allowPrivate bool, base func() *http.Transport) *ReusingTransport {
	return &ReusingTransport{
		newTransport: func() *Transport { return NewTransport(allowPrivate, base) },
		origins:      map[originKey]*originPool{},
	}
}

// Send makes one request with the given body, which may be nil. Configured is as for Transport.Send.
// If connected is false, no byte of the request was written.
func (t *ReusingTransport) Send(
	request *http.Request,
	body []byte,
	configured string,
) (reply *http.Response, connected bool, err error) {
	pool := t.poolFor(originKey{request.URL.Scheme, request.URL.Host})
	transport, started := pool.transportFor(request, configured)
	if started != nil {
		// A server that serves one connection at a time cannot answer while the probe's connection is open.
		patience := time.AfterFunc(probePatience, started.cancel)
		defer patience.Stop()
	}
	for {
		a := attempt{pool: pool}
		reply, err = transport.Send(a.prepare(request, body), configured)
		if !a.discarded {
			if err != nil && a.idleTime > assumedIdleLimit {
				pool.forget() // the connection may have been dropped without notice
			}
			return reply, a.conn != nil, err
		}
		if err == nil {
			_ = reply.Body.Close() // a 408 that the server sent unasked is not an answer
			err = net.ErrClosed
		}
		if !a.reused {
			return nil, false, err // the server may close every new connection
		}
	}
}

// poolFor returns an origin's pool. It starts afresh with an origin that has not been used for a long time, because no
// connection was open to show whether the server has been replaced.
func (t *ReusingTransport) poolFor(key originKey) *originPool {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	pool := t.origins[key]
	if pool == nil || now.Sub(pool.usedAt) > maxIdleTime {
		for otherKey, other := range t.origins {
			if now.Sub(other.usedAt) > maxIdleTime {
				delete(t.origins, otherKey)
				go other.close()
			}
		}
		pool = newOriginPool(t.newTransport)
		t.origins[key] = pool
	}
	pool.usedAt = now
	return pool
}

// CloseIdleConnections closes the connections that no request is using, and ends the probes.
func (t *ReusingTransport) CloseIdleConnections() {
	t.mu.Lock()
	pools := t.origins
	t.origins = map[originKey]*originPool{}
	t.mu.Unlock()
	for _, pool := range pools {
		pool.close()
	}
}

// An attempt follows one request through net/http, which asks for another connection only if it wrote nothing to the
// last one, or if the request is a GET.
type attempt struct {
	pool *originPool
	// conn is the connection that the request was given, and idleTime is how long it had been idle.
	conn     *watchedConn
	idleTime time.Duration
	reused   bool
	// discarded is set if that connection was closed before the request was written, as when it was idle for too long.
	discarded bool
}

// prepare returns a copy of a request that has the body, and that reports to the attempt.
func (a *attempt) prepare(request *http.Request, body []byte) *http.Request {
	trace := &httptrace.ClientTrace{GetConn: a.getConn, GotConn: a.gotConn, PutIdleConn: a.putIdleConn}
	request = request.WithContext(httptrace.WithClientTrace(request.Context(), trace))
	if body == nil {
		return request
	}
	request.Body = io.NopCloser(bytes.NewReader(body))
	request.ContentLength = int64(len(body))
	// With either header, net/http would also repeat a request that it has written.
	if request.Header["Idempotency-Key"] == nil && request.Header["X-Idempotency-Key"] == nil {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	}
	return request
}

func (a *attempt) getConn(string) {
	a.conn = nil
	a.idleTime = 0
	a.discarded = false
}

// gotConn runs before net/http writes to the connection.
func (a *attempt) gotConn(info httptrace.GotConnInfo) {
	a.conn = watchedConnOf(info.Conn)
	a.idleTime = info.IdleTime
	a.reused = info.Reused
	a.discarded = !a.pool.take(a.conn, info)
	if a.discarded {
		_ = info.Conn.Close()
	}
}

func (a *attempt) putIdleConn(err error) {
	if err == nil {
		a.pool.release(a.conn)
	}
}
