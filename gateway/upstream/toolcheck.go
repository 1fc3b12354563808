package upstream

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file keeps a call from reaching a tool whose definition has changed, in the time before the catalog has been
// read again.

// checkTimeout bounds the check of one call, with all that it waits for.
const checkTimeout = time.Minute

// ErrToolChanged is the error of a call whose tool has changed, before the change has reached the configuration.
var ErrToolChanged = errors.New("the server no longer defines this tool as it was pinned")

// A ToolCheck fails unless a server still defines a tool as it was pinned. It must not keep or close the Inspection.
type ToolCheck func(ctx context.Context, server *Inspection, pinned config.Definition, pin config.Pin) error

// freshness tracks whether a server's catalog has been read since it last may have changed. Until it has, the
// configuration cannot withhold a changed tool, so each call is checked by itself.
type freshness struct {
	// stale is whether calls must be checked. The usual call reads only this, and takes no lock.
	stale atomic.Bool

	mu sync.Mutex
	// check is nil if nobody reads the catalog.
	check ToolCheck
	// checkLock holds a token while a check runs. One runs at a time, since each may hold a whole catalog in memory.
	checkLock chan struct{}
	// signs counts the signs of a change. signsRead is how many of them came before the last good read.
	signs, signsRead uint64
	// tools are those of the last good read, by name.
	tools map[string]config.Definition
	// failure is why the last read failed, or "".
	failure string
	// updated is closed and replaced whenever this state changes.
	updated chan struct{}
}

// update runs change under the lock, and then wakes all who wait for the state to change.
func (f *freshness) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	f.stale.Store(f.check != nil && (f.failure != "" || f.signs != f.signsRead))
	if f.updated != nil {
		close(f.updated)
	}
	f.updated = make(chan struct{})
}

// freshnessOf returns a server's state and its freshness, and creates them if there are none.
func (p *Pool) freshnessOf(cfg *config.Server) (*server, *freshness) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.serverFor(cfg)
	return s, &s.freshness
}

// CheckCallsWhileStale makes calls of a server's tools pass a check whenever its catalog may be out of date: until it
// is first read, after any sign of a change, and while it cannot be read. The caller must keep reading the catalog,
// and report each outcome with Inspection.BeginRead or Pool.ReadFailed.
func (p *Pool) CheckCallsWhileStale(cfg *config.Server, check ToolCheck) {
	_, f := p.freshnessOf(cfg)
	f.update(func() {
		f.check = check
		f.checkLock = make(chan struct{}, 1)
		f.signs++
	})
}

// ReadFailed notes why a server's catalog could not be read or stored.
func (p *Pool) ReadFailed(cfg *config.Server, cause error) {
	s, f := p.freshnessOf(cfg)
	f.update(func() { f.failure = s.sanitize(cause.Error()) })
}

// BeginRead is called before the catalog is read. Its result is called once the tools have been stored.
func (i *Inspection) BeginRead() (stored func(config.Listing)) {
	f := &i.lease.server.freshness
	f.mu.Lock()
	signs := f.signs
	f.mu.Unlock()
	return func(listing config.Listing) {
		tools := listing.ToolsByName()
		f.update(func() {
			f.failure = ""
			// A retired child may run an older program than the agents' children do.
			if !isClosed(i.lease.slot.retired) {
				f.signsRead = signs
				f.tools = tools
			}
		})
	}
}

// checkTool lets a call through only if its tool is known to be as it was pinned. Every error matches ErrNotSent, so a
// call that is stopped here keeps its approval.
func (c *Conn) checkTool(ctx context.Context, l lease, request *wire.Message) error {
	f := &l.server.freshness
	if !f.stale.Load() || request.Method != wire.MethodCallTool {
		return nil
	}
	name := request.Params.Text("name")
	pinned := c.config.Catalog.Pinned.Tools
	i := slices.IndexFunc(pinned, func(tool config.Definition) bool { return tool.Name == name })
	if i < 0 {
		return notSentError{ErrToolChanged}
	}
	ctx, cancel := c.withCallTimeout(ctx, checkTimeout)
	defer cancel()

	f.mu.Lock()
	check := f.check
	checkLock := f.checkLock
	signs := f.signs
	f.mu.Unlock()
	select {
	case checkLock <- struct{}{}:
	case <-ctx.Done():
		return notSentError{context.Cause(ctx)}
	}
	// If a read ended while the call waited for the lock, no check is needed.
	known, unchanged := f.compareWithLastRead(signs, pinned[i], c.config.Pin)
	var err error
	if !known {
		err = c.runCheck(ctx, l, check, pinned[i])
		unchanged = err == nil
	}
	<-checkLock

	// Some servers word a tool differently for each kind of client, so the catalog's own reader decides.
	if !known && errors.Is(err, ErrToolChanged) {
		unchanged = f.awaitRead(ctx, signs, pinned[i], c.config.Pin)
	}
	switch {
	case unchanged:
		return nil
	case err != nil:
		return notSentError{err}
	default:
		return notSentError{ErrToolChanged}
	}
}

// runCheck runs check over the call's link. It ends with the call, but takes none of the values of the call's context,
// such as its share of memory for a result.
func (c *Conn) runCheck(ctx context.Context, l lease, check ToolCheck, pinned config.Definition) error {
	own, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	stop := context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })
	defer stop()
	return check(own, &Inspection{conn: c, lease: l}, pinned, c.config.Pin)
}

// compareWithLastRead reports whether a good read has followed the given number of signs, and whether that read had the
// tool as it was pinned.
func (f *freshness) compareWithLastRead(
	signs uint64, pinned config.Definition, pin config.Pin,
) (known, unchanged bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	known = f.failure == "" && f.signsRead >= signs
	latest, listed := f.tools[pinned.Name]
	return known, known && listed && pin.Same(pinned, latest)
}

// awaitRead waits for a good read that follows the given number of signs, and reports whether it had the tool as it was
// pinned. It reports false if the catalog cannot be read.
func (f *freshness) awaitRead(ctx context.Context, signs uint64, pinned config.Definition, pin config.Pin) bool {
	for {
		f.mu.Lock()
		unreadable := f.failure != ""
		updated := f.updated
		f.mu.Unlock()
		known, unchanged := f.compareWithLastRead(signs, pinned, pin)
		if known || unreadable {
			return unchanged
		}
		select {
		case <-updated:
		case <-ctx.Done():
			return false
		}
	}
}

// lastFailure returns why the last read failed, or "".
func (f *freshness) lastFailure() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failure
}
