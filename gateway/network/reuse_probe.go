package network

import (
	"context"
	"net/http"
	"net/http/httptrace"
	"time"
)

// This file finds out how long an origin keeps idle connections, without putting a real request at risk.

const (
	// probeTimeout is how long a probe waits for its answer.
	probeTimeout = 10 * time.Second
	// probePatience is how long a request may go unanswered before the probe that it started is given up.
	probePatience = 4 * time.Second
)

// probeKey marks the context of a probe's request.
type probeKey struct{}

// A probe takes a connection that has been idle for too long to carry a request, leaves it idle for longer still, and
// then sends OPTIONS over it. Only an answer is proof: a firewall can drop a connection and tell neither end.
type probe struct {
	// transport has the connection. It gets no further requests, so that the probe's is given that connection.
	transport *Transport
	conn      *watchedConn
	// idleTime is what the probe is to prove.
	idleTime time.Duration
	cancel   context.CancelFunc
}

// transportFor returns the transport for a request. If the request has come too late for the idle connections, it
// starts a probe of whether it could have used one, and returns that too.
func (p *originPool) transportFor(request *http.Request, configured string) (*Transport, *probe) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.newest == nil || p.probe != nil {
		return p.transport, nil
	}
	gap := p.newest.idleTime()
	wanted := proofFor(gap + gap/10) // the next gap may be a little longer
	if gap <= idleLimit(p.proven) || wanted >= maxIdleTime {
		return p.transport, nil
	}

	ctx, cancel := context.WithTimeout(context.Background(), wanted-gap+probeTimeout)
	started := &probe{transport: p.transport, conn: p.newest, idleTime: wanted, cancel: cancel}
	p.probe = started
	p.replaceTransport()
	// It has no credentials, like the OPTIONS that a browser sends before it calls another origin.
	options := &http.Request{
		Method: http.MethodOptions,
		URL:    request.URL,
		Header: http.Header{"User-Agent": {request.UserAgent()}},
	}
	go func() {
		defer cancel()
		select {
		case <-ctx.Done():
			p.endProbe(ctx, 0)
		case <-time.After(wanted - gap):
			p.endProbe(ctx, started.send(ctx, options, configured))
		}
	}()
	return p.transport, started
}

// send returns the idle time after which the probe's connection has answered a request, or 0 if it has not.
func (pr *probe) send(ctx context.Context, request *http.Request, configured string) time.Duration {
	var got httptrace.GotConnInfo
	ctx = context.WithValue(ctx, probeKey{}, true)
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		got = info
		conn := watchedConnOf(info.Conn)
		conn.pool.take(conn, info) // so that its end is not taken for that of an idle connection
	}})
	reply, err := pr.transport.Send(request.WithContext(ctx), configured)
	if err != nil {
		return 0
	}
	_ = reply.Body.Close()
	// Some servers send a 408 as they close an idle connection. Any other status shows that the request was read.
	if reply.StatusCode == http.StatusRequestTimeout || watchedConnOf(got.Conn) != pr.conn {
		return 0
	}
	return got.IdleTime
}

// endProbe keeps what the probe has proven, unless it was cancelled, and closes its connections.
func (p *originPool) endProbe(ctx context.Context, proven time.Duration) {
	p.mu.Lock()
	if ctx.Err() == nil {
		p.proven = max(p.proven, proven)
	}
	transport := p.probe.transport
	p.probe = nil
	p.mu.Unlock()
	transport.CloseIdleConnections()
}
