package upstream

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// Pool holds every connection to every server. It is safe for concurrent use.
type Pool struct {
	options         Options
	info            wire.Raw
	public, private *http.Transport
	life            context.Context
	end             context.CancelFunc // called with mu held

	mu       sync.Mutex           // never held while waiting for a server
	servers  map[string][]*server // by id; several while a change takes effect
	links    map[*link]struct{}   // all that have not finished closing
	sessions map[string]*session
}

// slotKey says who shares a link. The zero key is the catalogue's, and a shared child's.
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

// NewPool returns a Pool with no connections.
func NewPool(o Options) *Pool {
	defaults := config.DefaultLimits()
	o.MaxResult = cmp.Or(o.MaxResult, int(defaults.ResultBytes))
	o.MaxChildren = cmp.Or(o.MaxChildren, defaults.Children)
	o.Idle = cmp.Or(o.Idle, defaults.Idle)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.Now == nil {
		o.Now = time.Now
	}
	life, end := context.WithCancel(context.Background())
	return &Pool{
		life:     life,
		end:      end,
		options:  o,
		info:     member("name", wire.String("countersign")).With("version", wire.String(cmp.Or(o.Version, "dev"))).Raw(),
		public:   newHTTPTransport(false),
		private:  newHTTPTransport(true),
		servers:  map[string][]*server{},
		links:    map[*link]struct{}{},
		sessions: map[string]*session{},
	}
}

// lease returns the link for c, opening one if its slot has none that lives.
func (p *Pool) lease(ctx context.Context, c *Conn) (lease, error) {
	p.mu.Lock()
	if p.life.Err() != nil {
		p.mu.Unlock()
		return lease{}, notSentError{errClosed}
	}
	srv := c.apart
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
	if a := s.attempt; a == nil || isClosed(a.done) && (a.err != nil || a.link.lost()) {
		// Opening outlasts a caller who gives up, or a slow child would never start.
		s.leases++
		s.attempt = &attempt{done: make(chan struct{})}
		go p.fill(s, s.attempt, c)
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

func (p *Pool) fill(s *slot, a *attempt, c *Conn) {
	a.link, a.err = c.open(s.server)
	if a.err == nil && a.link.capped() {
		// The program on disk may have changed since the catalogue's child started.
		p.mu.Lock()
		if inspector := s.server.slots[slotKey{}]; inspector != nil {
			inspector.retire()
		}
		p.mu.Unlock()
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

func (p *Pool) release(s *slot) {
	now := p.options.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	s.leases--
	s.lastUsed = now
	s.closeIfUnused()
}

// retire takes s out of the pool. Calls under way finish before its link closes.
func (s *slot) retire() {
	if !isClosed(s.retired) {
		delete(s.server.slots, s.key)
		close(s.retired)
		s.closeIfUnused()
	}
}

func (s *slot) closeIfUnused() {
	if s.leases == 0 && isClosed(s.retired) && s.attempt.link != nil {
		s.attempt.link.end(errDropped)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (p *Pool) serverFor(cfg *config.Server) *server {
	srv := p.find(cfg)
	if srv == nil {
		srv = newServer(p, cfg)
		p.servers[cfg.ID] = append(p.servers[cfg.ID], srv)
	}
	return srv
}

func (p *Pool) find(cfg *config.Server) *server {
	for _, srv := range p.servers[cfg.ID] {
		if SameConnection(srv.config, cfg) {
			return srv
		}
	}
	return nil
}

// SameConnection reports whether a connection made for a also serves b.
func SameConnection(a, b *config.Server) bool {
	return a == b || a.ID == b.ID && a.URL == b.URL && maps.Equal(a.Headers, b.Headers) &&
		slices.Equal(a.Command, b.Command) && maps.Equal(a.Env, b.Env) && a.Dir == b.Dir &&
		a.Shared == b.Shared && a.AllowRoots == b.AllowRoots && a.AllowPrivate == b.AllowPrivate && a.OAuth == b.OAuth
}

// Retain drops the connections of every server but the given ones, as they are
// now configured. Calls under way finish first.
func (p *Pool) Retain(current []*config.Server) {
	p.mu.Lock()
	defer p.mu.Unlock()
	kept := map[string][]*server{}
	for _, cfg := range current {
		if srv := p.find(cfg); srv != nil {
			kept[cfg.ID] = append(kept[cfg.ID], srv)
		}
	}
	for s := range p.slots {
		if !slices.Contains(kept[s.server.config.ID], s.server) {
			s.retire()
		}
	}
	p.servers = kept
}

func (p *Pool) slots(yield func(*slot) bool) {
	for _, variants := range p.servers {
		for _, srv := range variants {
			for _, s := range srv.slots {
				if !yield(s) {
					return
				}
			}
		}
	}
}

// reapEnded ends the sessions of connections that have ended, whose streams would otherwise go on.
func (p *Pool) reapEnded(ctx context.Context) {
	p.mu.Lock()
	connected := slices.DeleteFunc(slices.Collect(p.slots), func(s *slot) bool { return s.credential == nil })
	p.mu.Unlock()
	for _, s := range connected {
		if s.credential.Ended(ctx) {
			p.mu.Lock()
			s.retire()
			p.mu.Unlock()
		}
	}
}

// Reap ends the sessions and children that have been idle for too long, or whose connection has ended.
func (p *Pool) Reap(ctx context.Context) {
	p.reapEnded(ctx)
	since := p.options.Now().Add(-p.options.Idle)
	busy := func(s *slot) bool { return s.leases > 0 || s.lastUsed.After(since) || s.server.shared() }
	p.mu.Lock()
	idle := slices.DeleteFunc(slices.Collect(p.slots), busy)
	p.mu.Unlock()

	for _, s := range idle {
		if inUse := p.options.InUse; inUse != nil && s.server.runsCommand() && s.key.requester != "" &&
			inUse(ctx, s.key.tenant, s.server.config.ID, s.key.requester) {
			continue
		}
		p.mu.Lock()
		if !busy(s) {
			s.retire()
		}
		p.mu.Unlock()
	}
}

// Close ends every call, session and child, and waits until they are gone.
func (p *Pool) Close() {
	p.mu.Lock()
	p.end()
	links := slices.Collect(maps.Keys(p.links))
	for _, l := range links {
		l.end(errClosed)
	}
	for s := range p.slots {
		s.retire()
	}
	p.mu.Unlock()

	for _, l := range links {
		<-l.closed
	}
	p.public.CloseIdleConnections()
	p.private.CloseIdleConnections()
}
