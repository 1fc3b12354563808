package catalog

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/gateway/upstream"
)

// This file keeps reading the catalogs of all servers, so that a changed tool is noticed.

const (
	// DefaultInterval is how often a catalog is read when nothing suggests a change.
	DefaultInterval = 5 * time.Minute
	// DefaultPace is how often the list of servers is checked, and the least time between two reads of one.
	DefaultPace = 500 * time.Millisecond
)

// Watched is a configured server and its tenant.
type Watched struct {
	Tenant string
	Server *config.Server
}

// Watcher reads each server's catalog when it starts, when the server comes
// back or says that its tools have changed, and on a timer. It also has the pool
// drop the connections of servers that were changed or removed.
type Watcher struct {
	Pool *upstream.Pool
	// Servers returns the servers of all tenants. It is called often, so it should be cheap.
	Servers func(context.Context) ([]Watched, error)
	// Observe gets every listing that is read, changed or not. If it fails, the server is read again.
	Observe func(ctx context.Context, tenantID, serverID string, listing config.Listing) error

	Interval time.Duration // zero stands for DefaultInterval
	Pace     time.Duration // zero stands for DefaultPace
	Logger   *slog.Logger
}

// A watch is the goroutine that reads one server. Each has its own, so that one that hangs delays no other.
type watch struct {
	server *config.Server
	stop   context.CancelFunc
}

// Run watches until ctx ends.
func (w Watcher) Run(ctx context.Context) {
	w.Interval = cmp.Or(w.Interval, DefaultInterval)
	w.Pace = cmp.Or(w.Pace, DefaultPace)
	w.Logger = cmp.Or(w.Logger, slog.New(slog.DiscardHandler))
	var running sync.WaitGroup
	defer running.Wait()

	watches := map[string]watch{}
	for {
		if servers, err := w.Servers(ctx); err == nil {
			watches = w.reconcile(ctx, &running, watches, servers)
		} else if ctx.Err() == nil {
			w.Logger.Error("cannot load the servers to watch", "error", err)
		}
		if !throttle.Sleep(ctx, w.Pace) {
			return
		}
	}
}

// reconcile starts a watch for each new or changed server, and stops those of the servers that are gone. It returns the
// watches that now run, by server id.
func (w Watcher) reconcile(
	ctx context.Context,
	running *sync.WaitGroup,
	old map[string]watch,
	servers []Watched,
) map[string]watch {
	watches := make(map[string]watch, len(servers))
	configured := make([]*config.Server, len(servers))
	for i, s := range servers {
		configured[i] = s.Server
		if kept, ok := old[s.Server.ID]; ok && upstream.SameConnection(kept.server, s.Server) {
			watches[s.Server.ID] = kept
			delete(old, s.Server.ID)
			continue
		}
		ctx, stop := context.WithCancel(ctx)
		watches[s.Server.ID] = watch{s.Server, stop}
		w.Pool.CheckCallsWhileStale(s.Server, verifyTool)
		running.Go(func() { w.watchServer(ctx, s) })
	}
	for _, ended := range old {
		ended.stop()
	}
	w.Pool.Retain(configured)
	return watches
}

// watchServer reads one server's catalog again and again, until ctx ends.
func (w Watcher) watchServer(ctx context.Context, s Watched) {
	var inspection *upstream.Inspection
	defer func() { inspection.Close() }()
	failures := 0
	for {
		began := time.Now()
		var err error
		inspection, err = w.listen(ctx, s, inspection)
		if err == nil {
			err = w.readAndWait(ctx, s, inspection)
		}
		if err != nil && ctx.Err() == nil {
			// Whatever went wrong, a change would go unnoticed while agents may still reach the server.
			w.Pool.ReadFailed(s.Server, err)
		}

		var pause time.Duration
		switch {
		case err == nil:
			failures = 0
		case w.Pool.Unconnected(ctx, s.Server, upstream.Caller{Tenant: s.Tenant}) != nil:
			failures = 0 // Until somebody connects the server, trying again does not contact it.
		case ctx.Err() == nil:
			failures++
			pause = upstream.Backoff(failures)
			if failures == 1 {
				w.Logger.Warn("cannot read a server's tools", "server", s.Server.Name, "error", err)
			}
		}
		if !w.backOff(ctx, s.Server, pause) {
			return
		}
		if !throttle.Sleep(ctx, w.Pace-time.Since(began)) {
			return
		}
	}
}

// backOff waits for a pause, and reports false if ctx ends first. It returns early when a server that was down answers
// somebody's call, because the server may have come back with other definitions.
func (w Watcher) backOff(ctx context.Context, server *config.Server, pause time.Duration) bool {
	wasDown := false
	for ; pause > 0; pause -= w.Pace {
		down := w.Pool.Health(server).State == upstream.Down
		if wasDown && !down {
			break
		}
		wasDown = down
		if !throttle.Sleep(ctx, min(pause, w.Pace)) {
			return false
		}
	}
	return true
}

// listen connects to a server and subscribes to its changes. That comes before reading, so that no change falls between
// the two. The last inspection is closed only afterwards, because a server may let the cancellation of one subscription
// end the next as well.
func (w Watcher) listen(ctx context.Context, s Watched, last *upstream.Inspection) (*upstream.Inspection, error) {
	defer last.Close()
	inspection, err := w.Pool.Inspect(ctx, s.Tenant, s.Server)
	if err != nil {
		return nil, err
	}
	return inspection, inspection.Watch(ctx)
}

// readAndWait reports the server's listing, and returns when it is time to read it again.
func (w Watcher) readAndWait(ctx context.Context, s Watched, inspection *upstream.Inspection) error {
	stored := inspection.BeginRead()
	listing, err := read(ctx, inspection)
	if err != nil {
		if ctx.Err() == nil {
			inspection.RecordReadError(err)
		}
		return err
	}
	if err := w.Observe(ctx, s.Tenant, s.Server.ID, listing); err != nil {
		return err
	}
	stored(listing)
	ctx, cancel := context.WithTimeout(ctx, w.Interval)
	defer cancel()
	inspection.Wait(ctx)
	return nil
}
