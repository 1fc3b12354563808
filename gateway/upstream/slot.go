package upstream

import (
	"context"
	"time"

	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file lends out links. A slot opens its link when it is first needed, and closes it once it is retired and no
// lease is left.

// slotKey says who shares a link. The zero key is the catalog's, and a shared child's.
type slotKey struct {
	session           string
	tenant, requester string
	version           wire.Version
	capabilities      string
}

// slot is the place of one link. Pool.mu guards it.
type slot struct {
	server     *server
	key        slotKey
	credential Credential
	attempt    *attempt
	leases     int
	lastUsed   time.Time
	retired    chan struct{} // closed when the slot leaves the pool
}

// attempt is one try at opening a slot's link, which all who wait for it share.
type attempt struct {
	done chan struct{}
	link *link
	err  error
}

// lease keeps a link from being closed while it is in use.
type lease struct {
	*link
	slot  *slot
	fresh bool // the link was opened while the lease was awaited
}

// lease returns the link for c, opening one if its slot has none that lives.
func (p *Pool) lease(ctx context.Context, c *Conn) (lease, error) {
	p.mu.Lock()
	if p.lifetime.Err() != nil {
		p.mu.Unlock()
		return lease{}, notSentError{errClosed}
	}
	srv := c.trialServer
	if srv == nil {
		srv = p.serverFor(c.config)
	}
	s := srv.slots[c.key]
	if s != nil && s.credential != c.credential {
		s.retire() // no session passes from one account to another
		s = nil
	}
	if s == nil {
		s = &slot{server: srv, key: c.key, credential: c.credential, retired: make(chan struct{})}
		srv.slots[c.key] = s
	}
	s.leases++
	if s.needsLink() {
		// Opening outlasts a caller who gives up, or a slow child would never start.
		s.leases++
		s.attempt = &attempt{done: make(chan struct{})}
		go p.openLink(s, s.attempt, c)
	}
	a := s.attempt
	fresh := !isClosed(a.done)
	p.mu.Unlock()

	if fresh {
		select {
		case <-a.done:
		case <-ctx.Done():
			p.release(s)
			return lease{}, notSentError{context.Cause(ctx)}
		}
	}
	if a.err != nil {
		p.release(s)
		return lease{}, notSentError{a.err}
	}
	return lease{a.link, s, fresh}, nil
}

// openLink runs one attempt to open a slot's link, and then releases the lease that was taken for it.
func (p *Pool) openLink(s *slot, a *attempt, c *Conn) {
	a.link, a.err = c.open(s.server)
	if a.err == nil && a.link.countsTowardLimit() {
		// The program on disk may have changed since the catalog's child started.
		p.mu.Lock()
		if inspector := s.server.slots[slotKey{}]; inspector != nil {
			inspector.retire()
		}
		p.mu.Unlock()
		s.server.toolsMayHaveChanged()
	}
	close(a.done)
	p.release(s)
}

// extend returns a second lease of the same link.
func (l lease) extend() lease {
	l.server.pool.mu.Lock()
	defer l.server.pool.mu.Unlock()
	l.slot.leases++
	return l
}

func (l lease) release() { l.server.pool.release(l.slot) }

// release ends one lease of a slot.
func (p *Pool) release(s *slot) {
	now := p.options.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	s.leases--
	s.lastUsed = now
	s.closeIfUnused()
}

// needsLink reports whether the slot has no live link, and none is being opened.
func (s *slot) needsLink() bool {
	a := s.attempt
	if a == nil {
		return true
	}
	return isClosed(a.done) && (a.err != nil || a.link.lost())
}

// retire takes s out of the pool. Calls under way finish before its link closes.
func (s *slot) retire() {
	if !isClosed(s.retired) {
		delete(s.server.slots, s.key)
		close(s.retired)
		s.closeIfUnused()
	}
}

// closeIfUnused ends the link of a retired slot that has no lease left.
func (s *slot) closeIfUnused() {
	if s.leases == 0 && isClosed(s.retired) && s.attempt.link != nil {
		s.attempt.link.end(errDropped)
	}
}

// isClosed reports whether a channel is closed, without waiting. It is for channels that nothing is sent on.
func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
