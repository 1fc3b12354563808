package network

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"
)

// This file watches the connections to one origin, and decides whether an idle one may carry a request.

const (
	// assumedIdleLimit is the idle time that needs no proof. The shortest common timeout is gunicorn's two seconds.
	assumedIdleLimit = 500 * time.Millisecond
	// maxIdleTime is the longest that a connection stays idle. It is under the four minutes of the most impatient cloud
	// NATs, and it bounds how long a connection to a host that has vanished is kept.
	maxIdleTime = 3 * time.Minute
	// unusedTime is how long a connection stays open if no request takes it. That includes its TLS handshake.
	unusedTime = 15 * time.Second
	// idleMargin is for a slow packet, such as one that has to be sent again.
	idleMargin = 500 * time.Millisecond
)

// idleLimit returns the longest idle time after which a connection is reused, if one has answered after the proven
// time. A fifth is taken off because some servers look for idle connections only now and then.
func idleLimit(proven time.Duration) time.Duration {
	return max(assumedIdleLimit, proven*4/5-idleMargin)
}

// proofFor is the inverse of idleLimit.
func proofFor(limit time.Duration) time.Duration { return (limit + idleMargin) * 5 / 4 }

// An originPool has the connections to one origin, and what is known of how long they last.
type originPool struct {
	newTransport func() *Transport
	usedAt       time.Time // guarded by the ReusingTransport's mutex

	// mu is never held while calling a Transport, which holds its own locks when it closes a connection.
	mu        sync.Mutex
	transport *Transport
	// proven is the longest idle time after which a probe was answered, unless a connection has since ended sooner.
	proven time.Duration
	// newest is the connection that became idle last, which net/http hands out first. It may be nil.
	newest *watchedConn
	probe  *probe // nil unless one is under way
}

func newOriginPool(newTransport func() *Transport) *originPool {
	p := &originPool{newTransport: newTransport}
	p.replaceTransport()
	return p
}

// replaceTransport gives the pool a transport with no connections. The caller holds p.mu.
func (p *originPool) replaceTransport() {
	transport := p.newTransport()
	for _, settings := range []*http.Transport{transport.direct, transport.proxied} {
		dial := settings.DialContext
		settings.IdleConnTimeout = maxIdleTime
		settings.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			if ctx.Value(probeKey{}) != nil {
				return nil, net.ErrClosed // a new connection would prove nothing
			}
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			watched := &watchedConn{Conn: conn, pool: p, transport: transport}
			watched.expiry = time.AfterFunc(unusedTime, func() { p.closeIfSpare(watched) })
			return watched, nil
		}
	}
	p.transport = transport
	p.newest = nil
}

// take notes that a request has been given a connection, and reports whether the request may be written to it.
func (p *originPool) take(c *watchedConn, info httptrace.GotConnInfo) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	idleTime := max(info.IdleTime, c.idleTime())
	c.requests++
	c.expiry.Stop()
	if c.closed {
		return false
	}
	if c.idleSince.IsZero() {
		// It was dialled for a request that took another one. Servers have a separate timeout for a first request.
		return idleTime <= assumedIdleLimit
	}
	return idleTime <= idleLimit(p.proven)
}

// release notes that a request has been answered, and that its connection stays open.
func (p *originPool) release(c *watchedConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.requests--
	c.idleSince = time.Now()
	if c.transport == p.transport {
		p.newest = c
	}
	if c.isIdle() {
		c.expiry.Reset(idleLimit(p.proven))
	}
}

// closeIfSpare closes a connection that is past its limit, unless it is the one that a probe has or may yet need.
func (p *originPool) closeIfSpare(c *watchedConn) {
	p.mu.Lock()
	spare := c.requests == 0 && c != p.newest && (p.probe == nil || c != p.probe.conn)
	c.closed = c.closed || spare
	p.mu.Unlock()
	if spare {
		_ = c.Conn.Close()
	}
}

// noteClosed lowers the limit if a connection has ended after less than the proven idle time.
func (p *originPool) noteClosed(c *watchedConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// The connections of any other transport are being closed by the gateway.
	kept := c.transport == p.transport || p.probe != nil && c.transport == p.probe.transport
	if kept && c.isIdle() {
		p.lower(c.idleTime())
	}
	c.closed = true
}

// forget goes back to the limit that needs no proof.
func (p *originPool) forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lower(0)
}

// lower gives up any proof of more than an idle time, including one that is under way. The caller holds p.mu.
func (p *originPool) lower(idleTime time.Duration) {
	p.proven = min(p.proven, idleTime)
	if p.probe != nil && idleTime < p.probe.idleTime {
		p.probe.cancel()
	}
}

// close ends the probe, and closes each connection once it is idle.
func (p *originPool) close() {
	p.mu.Lock()
	p.lower(0)
	transport := p.transport
	p.mu.Unlock()
	transport.CloseIdleConnections()
}

// A watchedConn tells its pool when it is closed. net/http reads from idle connections, and so closes one as soon as
// the server does. The pool's mutex guards the fields that change.
type watchedConn struct {
	net.Conn
	pool      *originPool
	transport *Transport
	expiry    *time.Timer // calls closeIfSpare

	// requests is a count because net/http may hand the connection on before it reports the end of the last request.
	requests  int
	idleSince time.Time // zero until a request has been answered
	closed    bool
}

// watchedConnOf returns the connection under any layers of TLS. There are two through an https proxy.
func watchedConnOf(conn net.Conn) *watchedConn {
	if encrypted, ok := conn.(*tls.Conn); ok {
		return watchedConnOf(encrypted.NetConn())
	}
	return conn.(*watchedConn)
}

func (c *watchedConn) Close() error {
	c.pool.noteClosed(c)
	c.expiry.Stop()
	return c.Conn.Close()
}

// isIdle reports whether the connection is open, and between two requests.
func (c *watchedConn) isIdle() bool { return !c.closed && c.requests == 0 && !c.idleSince.IsZero() }

// idleTime returns how long the connection has been idle, or 0. It also asks the wall clock, because the monotonic
// clock stands still while the machine is suspended.
func (c *watchedConn) idleTime() time.Duration {
	if !c.isIdle() {
		return 0
	}
	now := time.Now()
	return max(now.Sub(c.idleSince), now.Round(0).Sub(c.idleSince))
}
