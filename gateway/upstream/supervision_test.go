package upstream_test

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	peers "github.com/countersign-mcp/countersign/gateway/upstream/upstreamtest"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store/assert"
)

// This file tests how the pool manages servers: addresses, sessions, health, restarts and removal.

func TestAPrivateAddressNeedsAnOperator(t *testing.T) {
	site := peers.ServeRaw(t, stateless)
	r := newTestPool(t, upstream.Options{})
	r.connect(site.Config, callerOf("bot", stateless)) // leaves a connection open, which must not be borrowed
	for _, host := range []string{"127.0.0.1", "localhost", "[::ffff:127.0.0.1]"} {
		server := *site.Config
		server.AllowPrivate = false
		server.URL.Value = strings.Replace(server.URL.Value, "127.0.0.1", host, 1)
		_, err := r.Connect(t.Context(), &server, callerOf("bot", stateless))
		expectNotSent(t, err, "only an operator can allow")
	}
	assert.Equal(t, len(site.Received(wire.MethodDiscover)), 1, "probes")
}

func TestARedirectIsFollowedOnlyWithinTheServersOrigin(t *testing.T) {
	site := peers.ServeRaw(t, handshake)
	elsewhere := peers.ServeRaw(t, handshake)
	redirectTo := func(location string) {
		site.Script(func(w http.ResponseWriter, r peers.Request) bool {
			if r.HTTP.URL.Path == "/" {
				http.Redirect(w, r.HTTP, location, http.StatusTemporaryRedirect)
			}
			return r.HTTP.URL.Path == "/"
		})
	}
	redirectTo(elsewhere.Config.URL.Value)
	_, err := newTestPool(t, upstream.Options{}).Connect(t.Context(), site.Config, callerOf("bot", handshake))
	expectNotSent(t, err, "redirects are not followed")
	assert.Equal(t, len(elsewhere.Received(wire.MethodInitialize)), 0, "requests elsewhere")

	redirectTo("/mcp/")
	connect(t, site.Config, handshake).call("pay", "{}")
	expectCalls(t, site, 1)
}

func TestEachClientSessionHasItsOwnAtTheServer(t *testing.T) {
	site := peers.Serve(t, handshake)
	r := newTestPool(t, upstream.Options{})
	first := callerOf("bot", handshake)
	second := callerOf("bot", handshake)
	second.Session = "another"
	seen := map[string]bool{}
	callers := []upstream.Caller{first, second, first, callerOf("bot", stateless), callerOf("other", stateless)}
	for _, caller := range callers {
		seen[r.connect(site.Config, caller).about().Session] = true
	}
	assert.Equal(t, len(seen), 4, "sessions")
	assert.Equal(t, seen[first.Session], false, "the client's own session id was sent")
	r.EndSession(first.Session)
	peers.Eventually(t, "one session ended", func() bool { return site.Sessions() == 3 })
}

func TestAbandonedSessionsReturnToBaseline(t *testing.T) {
	site := peers.Serve(t, handshake)
	r := newTestPool(t, upstream.Options{})
	baseline := runtime.NumGoroutine()
	for i := range 1000 {
		r.connect(site.Config, callerOf(fmt.Sprint(i), handshake))
	}
	r.advance(idle - time.Second)
	r.Reap(t.Context())
	assert.Equal(t, site.Sessions(), 1000, "sessions before they are idle")
	r.reapIdle()
	peers.Eventually(t, "the server's sessions ended", func() bool { return site.Sessions() == 0 })
	const oneConnection = 3 // an idle one has two goroutines in the gateway, and one in the server
	peers.Eventually(t, "the goroutines ended", func() bool { return runtime.NumGoroutine() <= baseline+oneConnection })
}

// hang is a script that never answers.
func hang(_ http.ResponseWriter, r peers.Request) bool {
	<-r.HTTP.Context().Done()
	return true
}

func TestAHangingServerHoldsUpNoOther(t *testing.T) {
	r := newTestPool(t, upstream.Options{})
	stuck := peers.ServeRaw(t, handshake)
	stuck.Script(hang)
	ctx, cancel := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() {
		_, err := r.Connect(ctx, stuck.Config, callerOf("bot", handshake))
		failed <- err
	}()
	peers.Eventually(t, "the handshake began", func() bool { return len(stuck.Received(wire.MethodInitialize)) == 1 })
	r.connect(peers.Serve(t, handshake).Config, callerOf("bot", handshake)).about()
	r.connect(peers.Child(peers.SDK, handshake), callerOf("bot", handshake)).about()
	cancel()
	expectNotSent(t, receive(t, failed), "canceled")
	stuck.Close()
}

func TestAServerMayPingDuringItsHandshake(t *testing.T) {
	site := peers.ServeRaw(t, handshake)
	site.On(wire.MethodInitialize, func(w http.ResponseWriter, r peers.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set(wire.HeaderSession, "early")
		_, _ = fmt.Fprintf(w, "data: %s\n\ndata: %s\n\n", `{"jsonrpc":"2.0","id":"p","method":"ping"}`,
			r.Result(`{"protocolVersion":"`+string(handshake)+`","capabilities":{}}`))
	})
	connect(t, site.Config, handshake)
	peers.Eventually(t, "the ping's answer", func() bool { return len(site.Received("")) == 1 })
	assert.Equal(t, site.Received("")[0].HTTP.Header.Get(wire.HeaderSession), "early", "its session")
}

func TestHealthFollowsAServerThatHangsAndRecovers(t *testing.T) {
	inEachEra(t, func(t *testing.T, version wire.Version) {
		site := peers.ServeRaw(t, version)
		r := newTestPool(t, upstream.Options{})
		site.Config.Timeout = config.Duration(time.Second)
		assert.Equal(t, r.Health(site.Config).State, upstream.Untried, "at first")
		c := r.connect(site.Config, callerOf("bot", version))
		up := r.Health(site.Config)
		assert.Equal(t, up.Version, version, "version")

		site.Script(hang)
		r.advance(time.Minute)
		_, err := c.try("pay", "{}")
		expectUnknown(t, err, "did not answer within 1s")
		assert.Equal(t, r.Health(site.Config).State, upstream.Up, "after one slow call")
		expectNotSent(t, c.Check(t.Context()), "did not answer within 1s")
		down := r.Health(site.Config)
		assert.Equal(t, down.State, upstream.Down, "after a check")
		assert.Equal(t, down.Since.Sub(up.Since), time.Minute, "since")

		site.Script(nil)
		c.call("pay", "{}")
		assert.Equal(t, r.Health(site.Config).State, upstream.Up, "after an answer")
		assert.Equal(t, r.Health(site.Config).LastError, "the server did not answer within 1s", "the last error")
	})
}

func TestErrorsHoldNoConfiguredSecret(t *testing.T) {
	for _, status := range []int{http.StatusUnauthorized, http.StatusInternalServerError, http.StatusOK} {
		site := peers.ServeRaw(t, handshake)
		r := newTestPool(t, upstream.Options{})
		site.Config.URL.Value += "/?key=secret-in-query"
		site.Config.Headers = map[string]config.Secret{"Authorization": {Value: "Bearer secret-in-header"}}
		site.Script(func(w http.ResponseWriter, r peers.Request) bool {
			peers.Reply(w, status, r.Refusal(1, r.HTTP.URL.String()+" "+r.HTTP.Header.Get("Authorization")))
			return true
		})
		_, err := r.Connect(t.Context(), site.Config, callerOf("bot", handshake))
		expectNotSent(t, err, "the server")
		if shown := fmt.Sprint(err, r.Health(site.Config)); strings.Contains(shown, "secret-in") {
			t.Errorf("HTTP %d: %s", status, shown)
		}
	}
}

func TestAStreamFollowsItsServerThroughARestart(t *testing.T) {
	inEachEra(t, func(t *testing.T, version wire.Version) {
		site := peers.Serve(t, version)
		c := connect(t, site.Config, handshake)
		f := c.subscribe(t.Context())
		c.callUntilNotified(f, "touch", wire.NotifyResourceUpdated)
		site.Restart(version)
		site.Cut()
		peers.Eventually(t, "it subscribed again", func() bool {
			response, err := c.try("about", "{}")
			return err == nil && valueOf[peers.About](response).Subscribed == 1
		})
		for len(f.received) > 0 {
			<-f.received
		}
		c.callUntilNotified(f, "touch", wire.NotifyResourceUpdated)
	})
}

func TestADroppedServerFinishesItsCalls(t *testing.T) {
	site := peers.Serve(t, handshake)
	r := newTestPool(t, upstream.Options{})
	c := r.connect(site.Config, callerOf("bot", handshake))
	f := c.start(t.Context(), c.toolCall("wait", `{"Text":"done"}`))
	f.next(wire.NotifyProgress)
	r.Retain(nil)
	r.connect(site.Config, callerOf("other", handshake)).call("step", "{}")
	assert.Equal(t, valueOf[string](f.result()), "done", "result")
	peers.Eventually(t, "the old session ended", func() bool { return site.Sessions() == 1 })
}

func TestACallIsCancelledBeforeItsSessionEnds(t *testing.T) {
	site := peers.Serve(t, handshake)
	r := newTestPool(t, upstream.Options{})
	c := r.connect(site.Config, callerOf("bot", handshake))
	ctx, cancel := context.WithCancel(t.Context())
	c.start(ctx, c.toolCall("wait", "{}")).next(wire.NotifyProgress)
	r.EndSession(c.caller.Session)
	cancel()
	other := r.connect(site.Config, callerOf("other", handshake))
	peers.Eventually(t, "the tool was cancelled", func() bool { return other.about().Cancelled == 1 })
}

func TestBackoffDoublesUpToHalfAMinute(t *testing.T) {
	for failures, want := range map[int]time.Duration{
		1:    250 * time.Millisecond,
		3:    time.Second,
		8:    30 * time.Second,
		1000: 30 * time.Second,
	} {
		assert.Equal(t, upstream.Backoff(failures), want, fmt.Sprint("after ", failures))
	}
}
