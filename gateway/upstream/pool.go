package upstream

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/network"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file holds the pool of connections, and drops those that are idle or no longer configured.

// Pool holds every connection to every server. It is safe for concurrent use.
type Pool struct {
	options         Options
	info            wire.Raw                  // the gateway's name and version, as servers are told them
	public, private *network.ReusingTransport // private may reach private addresses
	lifetime        context.Context           // ends when the pool is closed
	end             context.CancelFunc        // called with mu held
	warnedOfSandbox sync.Once
	// memory bounds what is read from servers. It is nil until LimitMemory is called.
	memory atomic.Value

	mu       sync.Mutex           // never held while waiting for a server
	servers  map[string][]*server // by id; several while a change takes effect
	links    map[*link]struct{}   // all that have not finished closing
	sessions map[string]*session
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
	info := objectWith("name", wire.String("countersign")).With("version", wire.String(cmp.Or(o.Version, "dev")))
	lifetime, end := context.WithCancel(context.Background())
	return &Pool{
		lifetime: lifetime,
		end:      end,
		options:  o,
		info:     info.Raw(),
		public:   network.NewReusingTransport(false, httpSettings()),
		private:  network.NewReusingTransport(true, httpSettings()),
		servers:  map[string][]*server{},
		links:    map[*link]struct{}{},
		sessions: map[string]*session{},
	}
}

// serverFor returns the state of a configured server, and creates it if there is none. The caller holds p.mu.
func (p *Pool) serverFor(cfg *config.Server) *server {
	srv := p.find(cfg)
	if srv == nil {
		srv = newServer(p, cfg)
		p.servers[cfg.ID] = append(p.servers[cfg.ID], srv)
	}
	return srv
}

// find returns the state of a configured server, or nil. The caller holds p.mu.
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

// slots iterates over the slots of all servers. The caller holds p.mu.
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

// reapEnded retires the slots whose OAuth credential has ended. Their streams would otherwise go on.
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

// Reap ends the sessions and children that have been idle for too long, or whose OAuth credential has ended.
func (p *Pool) Reap(ctx context.Context) {
	p.reapEnded(ctx)
	since := p.options.Now().Add(-p.options.Idle)
	busy := func(s *slot) bool { return s.leases > 0 || s.lastUsed.After(since) || s.server.shared() }
	p.mu.Lock()
	idle := slices.DeleteFunc(slices.Collect(p.slots), busy)
	p.mu.Unlock()

	for _, s := range idle {
		if p.neededByOpenRequest(ctx, s) {
			continue
		}
		p.mu.Lock()
		if !busy(s) {
			s.retire()
		}
		p.mu.Unlock()
	}
}

// neededByOpenRequest reports whether a slot holds a requester's own child, whose state an open request may need.
func (p *Pool) neededByOpenRequest(ctx context.Context, s *slot) bool {
	if p.options.InUse == nil || !s.server.runsCommand() || s.key.requester == "" {
		return false
	}
	return p.options.InUse(ctx, s.key.tenant, s.server.config.ID, s.key.requester)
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
