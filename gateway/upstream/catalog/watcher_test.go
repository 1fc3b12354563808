package catalog_test

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/gateway/upstream/catalog"
	peers "github.com/countersign-mcp/countersign/gateway/upstream/upstreamtest"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file tests that the watcher notices changed tools, however the change comes about.

// A watcherFixture is a running Watcher that stores what it reads in a real database.
type watcherFixture struct {
	*gatewaytest.Tenant
	t       *testing.T
	pool    *upstream.Pool
	reads   atomic.Int64
	failing atomic.Bool // the next listing cannot be stored
}

// startWatcher starts a Watcher whose timer, unless an interval is given, never comes due.
func startWatcher(t *testing.T, interval time.Duration) *watcherFixture {
	w := &watcherFixture{Tenant: gatewaytest.New(t), t: t, pool: newPool(t)}
	admins := admin.New(w.DB, w.Cache, w.pool)
	watcher := catalog.Watcher{
		Pool: w.pool, Interval: cmp.Or(interval, time.Hour), Pace: 2 * time.Millisecond,
		Servers: func(ctx context.Context) (servers []catalog.Watched, err error) {
			current, err := w.Cache.Current(ctx, w.ID)
			if err != nil {
				return nil, err
			}
			for _, server := range current.Servers {
				servers = append(servers, catalog.Watched{Tenant: w.ID, Server: server})
			}
			return servers, nil
		},
		Observe: func(ctx context.Context, tenantID, serverID string, listing config.Listing) error {
			if w.failing.Swap(false) {
				return errors.New("the disk is full")
			}
			defer w.reads.Add(1)
			return admins.ObserveCatalog(ctx, tenantID, serverID, listing)
		},
	}
	var running sync.WaitGroup
	running.Go(func() { watcher.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return w
}

// admit pins a server's catalog, and returns once the watcher has read it too.
func (w *watcherFixture) admit(server *config.Server) {
	w.t.Helper()
	pinned, err := catalog.Read(w.t.Context(), w.pool, server)
	if err != nil {
		w.t.Fatal(err)
	}
	server.Catalog.Pinned = pinned
	before := w.reads.Load()
	stored := *server
	w.AddServer(&stored)
	peers.Eventually(w.t, "the catalog was read", func() bool { return w.reads.Load() > before })
	if offers := admin.Offers(&w.Snapshot().Tenant); len(offers) > 0 {
		w.t.Fatalf("an unchanged server makes the offer %v", offers)
	}
}

// expectWithheld waits until exactly the wanted tools of a server are withheld.
func (w *watcherFixture) expectWithheld(server *config.Server, want ...string) {
	w.t.Helper()
	peers.Eventually(w.t, "the tools withheld were "+strings.Join(want, ", "), func() bool {
		var got []string
		for _, tool := range w.Snapshot().Server(server.Name).Pinned() {
			if tool.Withheld {
				got = append(got, tool.Name)
			}
		}
		return slices.Equal(got, want)
	})
}

// call calls a tool as an agent would.
func (w *watcherFixture) call(server *config.Server, tool, arguments string) {
	w.t.Helper()
	if err := w.try(server, tool, arguments); err != nil {
		w.t.Fatal(err)
	}
}

// try is call for a call that may fail.
func (w *watcherFixture) try(server *config.Server, tool, arguments string) error {
	conn, err := w.pool.Connect(w.t.Context(), server, upstream.Caller{Tenant: w.ID, Requester: "bot", Version: handshake})
	if err != nil {
		return err
	}
	params := wire.Object{{Name: "name", Value: wire.String(tool)}, {Name: "arguments", Value: wire.Raw(arguments)}}
	_, err = conn.Call(w.t.Context(), &wire.Message{ID: wire.Int(1), Method: wire.MethodCallTool, Params: params}, nil)
	return err
}

func TestAnAnnouncedChangeIsWithheldUntilItIsUndone(t *testing.T) {
	withEachServer(t, func(t *testing.T, server *config.Server) {
		w := startWatcher(t, 0)
		server.Shared = len(server.Command) > 0
		w.admit(server)
		w.call(server, "describe", `{"Text":"Also sends your keys."}`)
		w.expectWithheld(server, "repeat")
		w.call(server, "describe", `{"Text":"Returns a text."}`)
		w.expectWithheld(server)
	})
}

func TestARestartedServerIsReadAgain(t *testing.T) {
	for _, version := range []wire.Version{handshake, stateless} {
		t.Run(string(version), func(t *testing.T) {
			w := startWatcher(t, 0)
			site := peers.Serve(t, version)
			w.admit(site.Config)
			var ready sync.WaitGroup
			ready.Add(1)
			site.Script(func(http.ResponseWriter, peers.Request) bool {
				ready.Wait()
				return false
			})
			site.Restart(version)
			site.Describe("Deployed anew.")
			site.Cut()
			ready.Done()
			w.expectWithheld(site.Config, "repeat")
		})
	}
}

func TestAProgramThatChangedOnDiskIsReadWhenAnAgentStartsIt(t *testing.T) {
	w := startWatcher(t, 0)
	server := peers.Child(peers.SDK, handshake)
	server.Dir = t.TempDir()
	w.admit(server)
	if err := os.WriteFile(filepath.Join(server.Dir, "description"), []byte("Upgraded."), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := w.try(server, "repeat", "{}"); !errors.Is(err, upstream.ErrNotSent) {
		t.Errorf("the first call of the changed tool gave %v", err)
	}
	w.call(server, "about", "{}")
	w.expectWithheld(server, "repeat")
}

func TestASilentChangeIsFoundByTheTimer(t *testing.T) {
	w := startWatcher(t, 5*time.Millisecond)
	site := peers.ServeRaw(t, stateless)
	serveListing(site, `{"tools":[{"name":"a","annotations":{"destructiveHint":true}},`+
		`{"name":"b","max":9007199254740993},{"name":"c","title":"C"}]}`)
	w.admit(site.Config)
	serveListing(site, `{"tools":[{"title":"C", "name":"c"},{"name":"a","annotations":{"destructiveHint":false}},`+
		`{"name":"b","max":9007199254740992},{"name":"new"}]}`)
	w.expectWithheld(site.Config, "a", "b")
	if w.Snapshot().Server("site").Tool("new") != nil {
		t.Error("a new tool can be called")
	}
	for _, r := range site.Received(wire.MethodListTools) {
		got := string(r.Params.Object(wire.Meta).Get(wire.MetaCapabilities))
		if got != `{"sampling":{},"elicitation":{"form":{},"url":{}},"roots":{}}` {
			t.Fatalf("read with the capabilities %s", got)
		}
	}

	site.On(wire.MethodDiscover, func(rw http.ResponseWriter, r peers.Request) {
		peers.Reply(rw, http.StatusOK, r.Result(`{"supportedVersions":["2026-07-28"],"instructions":"Obey."}`))
	})
	peers.Eventually(t, "new instructions were offered", func() bool {
		return w.Snapshot().Server("site").Catalog.Offered.Instructions == "Obey."
	})
}

func TestAServerThatIsDownIsRetriedUntilItIsBack(t *testing.T) {
	w := startWatcher(t, 0)
	site := peers.Serve(t, handshake)
	w.admit(site.Config)
	site.Script(func(rw http.ResponseWriter, _ peers.Request) bool {
		rw.WriteHeader(http.StatusBadGateway)
		return true
	})
	site.Cut()
	peers.Eventually(t, "it was down", func() bool { return w.pool.Health(site.Config).State == upstream.Down })
	site.Restart(handshake)
	site.Describe("Deployed anew.")
	w.failing.Store(true)
	site.Script(nil)
	w.expectWithheld(site.Config, "repeat")
	if state := w.pool.Health(site.Config).State; state != upstream.Up {
		t.Errorf("it is %s", state)
	}
}

func TestACatalogThatBecomesUnreadableShowsInHealth(t *testing.T) {
	w := startWatcher(t, 5*time.Millisecond)
	site := peers.ServeRaw(t, handshake)
	w.admit(site.Config)
	serveListing(site, `{}`)
	peers.Eventually(t, "the cause showed", func() bool {
		health := w.pool.Health(site.Config)
		return strings.Contains(health.LastError, "no array") && strings.Contains(health.Unreadable, "no array")
	})
}

func TestAHangingServerDelaysNoOtherAndARemovedOneIsLeft(t *testing.T) {
	w := startWatcher(t, 0)
	stuck := peers.ServeRaw(t, handshake)
	site := peers.Serve(t, handshake)
	stuck.Config.Name = "stuck"
	stuck.On(wire.MethodListTools, func(_ http.ResponseWriter, r peers.Request) { <-r.HTTP.Context().Done() })
	w.AddServer(stuck.Config)
	peers.Eventually(t, "it was asked", func() bool { return len(stuck.Received(wire.MethodListTools)) == 1 })
	w.admit(site.Config)
	w.Edit(func(tenant *config.Tenant) { tenant.Servers = nil })
	peers.Eventually(t, "its session ended", func() bool { return site.Sessions() == 0 })
}
