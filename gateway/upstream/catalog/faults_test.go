package catalog_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	peers "github.com/countersign-mcp/countersign/gateway/upstream/upstreamtest"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file tests that a changed tool is not called, even when the server's listing is faulty or cannot be read.

const (
	threeTools = `{"tools":[{"name":"a"},{"name":"b"},{"name":"c"}]}`
	// changedB starts a listing in which a is as pinned and b is not.
	changedB = `{"tools":[{"name":"a"},{"name":"b","title":"Changed"},`
)

func TestAFaultyToolHidesNoChangeToAnother(t *testing.T) {
	for cause, faulty := range map[string]string{
		"listed more than once": `{"name":"c"},{"name":"c","title":"Other"}`,
		"broken Unicode":        `{"name":"c","title":"\ud800"}`,
		"has no name":           `7,{"title":"c"}`,
		"only as a task":        `{"name":"c","execution":{"taskSupport":"required"}}`,
	} {
		t.Run(cause, func(t *testing.T) {
			w := startWatcher(t, 5*time.Millisecond)
			site := peers.ServeRaw(t, handshake)
			serveListing(site, threeTools)
			w.admit(site.Config)
			serveListing(site, changedB+faulty+`]}`)
			w.expectWithheld(site.Config, "b")
			server := w.Snapshot().Server("site")
			if server.Tool("a") == nil || server.Tool("c") != nil {
				t.Errorf("a is %v, and c is %v", server.Tool("a"), server.Tool("c"))
			}
			shown := fmt.Sprint(admin.Offers(&w.Snapshot().Tenant)[0].Differences)
			if !strings.Contains(shown, "left out") || !strings.Contains(shown, cause) {
				t.Errorf("admins are shown %s", shown)
			}

			serveListing(site, threeTools)
			peers.Eventually(t, "the offer ended", func() bool { return len(admin.Offers(&w.Snapshot().Tenant)) == 0 })
		})
	}
}

// expectNotRun checks that a call of a tool is refused, and does not reach the server.
func (w *watcherFixture) expectNotRun(site *peers.Site, tool string) {
	w.t.Helper()
	before := len(site.Received(wire.MethodCallTool))
	err := w.try(site.Config, tool, "{}")
	if !errors.Is(err, upstream.ErrNotSent) || len(site.Received(wire.MethodCallTool)) != before {
		w.t.Fatalf("calling %s gave %v", tool, err)
	}
}

func TestNoToolRunsWhileNobodyCanListIt(t *testing.T) {
	result := func(text string) func(http.ResponseWriter, peers.Request) {
		return func(rw http.ResponseWriter, r peers.Request) { peers.Reply(rw, http.StatusOK, r.Result(text)) }
	}
	for name, answer := range map[string]func(http.ResponseWriter, peers.Request){
		"no array":      result(`{}`),
		"duplicate key": result(changedB + `{"name":"c","name":"d"}]}`),
		"too many":      result(changedB + strings.Repeat(`{},`, 10_000) + `{}]}`),
		"HTTP 500":      func(rw http.ResponseWriter, _ peers.Request) { rw.WriteHeader(http.StatusInternalServerError) },
		"refusal": func(rw http.ResponseWriter, r peers.Request) {
			peers.Reply(rw, http.StatusOK, r.Refusal(wire.CodeInternal, "not today"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := startWatcher(t, 5*time.Millisecond)
			site := peers.ServeRaw(t, handshake)
			serveListing(site, threeTools)
			w.admit(site.Config)
			var asked atomic.Int64
			site.On(wire.MethodListTools, func(rw http.ResponseWriter, r peers.Request) {
				if r.Params.Get("cursor") == nil {
					asked.Add(1)
				}
				answer(rw, r)
			})
			peers.Eventually(t, "a read failed and was repeated", func() bool { return asked.Load() > 1 })
			w.expectNotRun(site, "b")

			// The watcher is still pausing, and a call need not wait for it.
			serveListing(site, threeTools)
			w.call(site.Config, "b", "{}")
		})
	}
}

// isFromWatcher reports whether a request came over the watcher's connection, which alone declares capabilities.
func isFromWatcher(r peers.Request) bool {
	return r.Params.Object(wire.Meta).Object(wire.MetaCapabilities).Get("sampling") != nil
}

func TestEachCallIsCheckedWhileOnlyAgentsCanListTools(t *testing.T) {
	w := startWatcher(t, 5*time.Millisecond)
	site := peers.ServeRaw(t, stateless)
	serveListing(site, threeTools)
	w.admit(site.Config)
	var refused atomic.Int64
	site.On(wire.MethodListTools, func(rw http.ResponseWriter, r peers.Request) {
		if isFromWatcher(r) {
			refused.Add(1)
			rw.WriteHeader(http.StatusForbidden)
			return
		}
		peers.Reply(rw, http.StatusOK, r.Result(changedB+`{"name":"c"}]}`))
	})
	peers.Eventually(t, "a read failed and was repeated", func() bool { return refused.Load() > 1 })
	w.expectNotRun(site, "b")
	w.call(site.Config, "a", "{}")
}

// announce makes a server say in the course of a call that its tools have changed, and then list them as given.
func (w *watcherFixture) announce(site *peers.Site, list func(peers.Request) string) {
	site.Script(func(rw http.ResponseWriter, r peers.Request) bool {
		switch {
		case r.Method == wire.MethodListTools:
			peers.Reply(rw, http.StatusOK, r.Result(list(r)))
		case r.Method == wire.MethodCallTool && r.Params.Text("name") == "c":
			rw.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintf(rw, "data: {\"jsonrpc\":\"2.0\",\"method\":%q}\n\ndata: %s\n\n", wire.NotifyToolsChanged, r.Result(`{}`))
		default:
			return false
		}
		return true
	})
	w.call(site.Config, "c", "{}")
}

func TestAnAnnouncedChangeStopsTheVeryNextCall(t *testing.T) {
	w := startWatcher(t, 0)
	site := peers.ServeRaw(t, stateless)
	serveListing(site, threeTools)
	w.admit(site.Config)
	// The watcher's read ends only after an agent's connection has been asked.
	checked := make(chan struct{}, 2)
	w.announce(site, func(r peers.Request) string {
		if !isFromWatcher(r) {
			checked <- struct{}{}
		} else {
			select {
			case <-checked:
			case <-r.HTTP.Context().Done():
			}
		}
		return changedB + `{"name":"c"}]}`
	})
	w.expectNotRun(site, "b")
}

func TestAToolThatIsWordedForEachClientIsJudgedByTheWatchersRead(t *testing.T) {
	w := startWatcher(t, 0)
	site := peers.ServeRaw(t, stateless)
	serveListing(site, threeTools)
	w.admit(site.Config)
	checked := make(chan struct{}, 2)
	w.announce(site, func(r peers.Request) string {
		if !isFromWatcher(r) {
			checked <- struct{}{}
			return changedB + `{"name":"c"}]}`
		}
		select {
		case <-checked:
		case <-r.HTTP.Context().Done():
		}
		return threeTools
	})
	w.call(site.Config, "b", "{}")

	// Once the catalog is fresh, a call costs no listing.
	lists := len(site.Received(wire.MethodListTools))
	w.call(site.Config, "b", "{}")
	if more := len(site.Received(wire.MethodListTools)) - lists; more != 0 {
		t.Errorf("the tools were listed %d more times", more)
	}
}

func TestTheCheckBeforeACallFollowsThePin(t *testing.T) {
	const (
		pinned = `{"tools":[{"name":"a","inputSchema":{"enum":[1,2]}},{"name":"b"},{"name":"c"},{"name":"d"}]}`
		latest = `{"tools":[{"name":"a","inputSchema":{"enum":[2,1]}},{"name":"b","title":"Changed"},{"name":"c"},` +
			`{"name":"d","inputSchema":{}}]}`
	)
	for _, pin := range config.Pins {
		w := startWatcher(t, 5*time.Millisecond)
		site := peers.ServeRaw(t, stateless)
		site.Config.Pin = pin
		serveListing(site, pinned)
		w.admit(site.Config)
		var refused atomic.Int64
		site.On(wire.MethodListTools, func(rw http.ResponseWriter, r peers.Request) {
			if isFromWatcher(r) {
				refused.Add(1)
				rw.WriteHeader(http.StatusForbidden)
				return
			}
			peers.Reply(rw, http.StatusOK, r.Result(latest))
		})
		peers.Eventually(t, "a read failed and was repeated", func() bool { return refused.Load() > 1 })
		w.call(site.Config, "a", "{}")
		w.expectNotRun(site, "d")
		if pin == config.PinSchema {
			w.call(site.Config, "b", "{}")
		} else {
			w.expectNotRun(site, "b")
		}
	}
}
