package upstream_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	peers "github.com/countersign-mcp/countersign/gateway/upstream/upstreamtest"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

func TestAPrivateAddressNeedsAnOperator(t *testing.T) {
	site, r := peers.ServeRaw(t, stateless), newRig(t, upstream.Options{})
	r.connect(site.Config, callerOf("bot", stateless)) // leaves a connection open, which must not be borrowed
	for _, host := range []string{"127.0.0.1", "localhost", "[::ffff:127.0.0.1]"} {
		server := *site.Config
		server.AllowPrivate, server.URL.Value = false, strings.Replace(server.URL.Value, "127.0.0.1", host, 1)
		_, err := r.Connect(t.Context(), &server, callerOf("bot", stateless))
		expectNotSent(t, err, "only an operator can allow")
	}
	expect(t, "probes", len(site.Received(wire.MethodDiscover)), 1)
}

func TestARedirectIsFollowedOnlyWithinTheServersOrigin(t *testing.T) {
	site, elsewhere := peers.ServeRaw(t, handshake), peers.ServeRaw(t, handshake)
	redirectTo := func(location string) {
		site.Script(func(w http.ResponseWriter, r peers.Request) bool {
			if r.HTTP.URL.Path == "/" {
				http.Redirect(w, r.HTTP, location, http.StatusTemporaryRedirect)
			}
			return r.HTTP.URL.Path == "/"
		})
	}
	redirectTo(elsewhere.Config.URL.Value)
	_, err := newRig(t, upstream.Options{}).Connect(t.Context(), site.Config, callerOf("bot", handshake))
	expectNotSent(t, err, "redirects are not followed")
	expect(t, "requests elsewhere", len(elsewhere.Received(wire.MethodInitialize)), 0)

	redirectTo("/mcp/")
	connect(t, site.Config, handshake).call("pay", "{}")
	expectCalls(t, site, 1)
}

func TestEachClientSessionHasItsOwnAtTheServer(t *testing.T) {
	site, r := peers.Serve(t, handshake), newRig(t, upstream.Options{})
	first, second := callerOf("bot", handshake), callerOf("bot", handshake)
	second.Session = "another"
	seen := map[string]bool{}
	for _, caller := range []upstream.Caller{first, second, first, callerOf("bot", stateless), callerOf("other", stateless)} {
		seen[r.connect(site.Config, caller).about().Session] = true
	}
	expect(t, "sessions", len(seen), 4)
	expect(t, "the client's own session id was sent", seen[first.Session], false)
	r.EndSession(first.Session)
	peers.Eventually(t, "one session ended", func() bool { return site.Sessions() == 3 })
}

func TestAbandonedSessionsReturnToBaseline(t *testing.T) {
	site, r := peers.Serve(t, handshake), newRig(t, upstream.Options{})
	baseline := goleak.IgnoreCurrent()
	for i := range 1000 {
		r.connect(site.Config, callerOf(fmt.Sprint(i), handshake))
	}
	r.advance(idle - time.Second)
	r.Reap(t.Context())
	expect(t, "sessions before they are idle", site.Sessions(), 1000)
	r.reapIdle()
	peers.Eventually(t, "the server's sessions ended", func() bool { return site.Sessions() == 0 })
	peers.Eventually(t, "the goroutines ended", func() bool { return goleak.Find(baseline) == nil })
}

func hang(_ http.ResponseWriter, r peers.Request) bool {
	<-r.HTTP.Context().Done()
	return true
}

func TestAHangingServerHoldsUpNoOther(t *testing.T) {
	r, stuck := newRig(t, upstream.Options{}), peers.ServeRaw(t, handshake)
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
	expect(t, "its session", site.Received("")[0].HTTP.Header.Get(wire.HeaderSession), "early")
}

func TestHealthFollowsAServerThatHangsAndRecovers(t *testing.T) {
	inEachEra(t, func(t *testing.T, version wire.Version) {
		site, r := peers.ServeRaw(t, version), newRig(t, upstream.Options{})
		site.Config.Timeout = config.Duration(time.Second)
		expect(t, "at first", r.Health(site.Config).State, upstream.Untried)
		c := r.connect(site.Config, callerOf("bot", version))
		up := r.Health(site.Config)
		expect(t, "version", up.Version, version)

		site.Script(hang)
		r.advance(time.Minute)
		_, err := c.try("pay", "{}")
		expectUnknown(t, err, "did not answer within 1s")
		expect(t, "after one slow call", r.Health(site.Config).State, upstream.Up)
		expectNotSent(t, c.Check(t.Context()), "did not answer within 1s")
		down := r.Health(site.Config)
		expect(t, "after a check", down.State, upstream.Down)
		expect(t, "since", down.Since.Sub(up.Since), time.Minute)

		site.Script(nil)
		c.call("pay", "{}")
		expect(t, "after an answer", r.Health(site.Config).State, upstream.Up)
		expect(t, "the last error", r.Health(site.Config).LastError, "the server did not answer within 1s")
	})
}

func TestErrorsHoldNoConfiguredSecret(t *testing.T) {
	for _, status := range []int{http.StatusUnauthorized, http.StatusInternalServerError, http.StatusOK} {
		site, r := peers.ServeRaw(t, handshake), newRig(t, upstream.Options{})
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
		c.provoke(f, "touch", wire.NotifyResourceUpdated)
		site.Restart(version)
		site.Cut()
		peers.Eventually(t, "it subscribed again", func() bool {
			response, err := c.try("about", "{}")
			return err == nil && valueOf[peers.About](response).Subscribed == 1
		})
		for len(f.heard) > 0 {
			<-f.heard
		}
		c.provoke(f, "touch", wire.NotifyResourceUpdated)
	})
}

func TestADroppedServerFinishesItsCalls(t *testing.T) {
	site, r := peers.Serve(t, handshake), newRig(t, upstream.Options{})
	c := r.connect(site.Config, callerOf("bot", handshake))
	f := c.start(t.Context(), c.toolCall("wait", `{"Text":"done"}`))
	f.next(wire.NotifyProgress)
	r.Retain(nil)
	r.connect(site.Config, callerOf("other", handshake)).call("step", "{}")
	expect(t, "result", valueOf[string](f.result()), "done")
	peers.Eventually(t, "the old session ended", func() bool { return site.Sessions() == 1 })
}

func TestACallIsCancelledBeforeItsSessionEnds(t *testing.T) {
	site, r := peers.Serve(t, handshake), newRig(t, upstream.Options{})
	c := r.connect(site.Config, callerOf("bot", handshake))
	ctx, cancel := context.WithCancel(t.Context())
	c.start(ctx, c.toolCall("wait", "{}")).next(wire.NotifyProgress)
	r.EndSession(c.caller.Session)
	cancel()
	other := r.connect(site.Config, callerOf("other", handshake))
	peers.Eventually(t, "the tool was cancelled", func() bool { return other.about().Cancelled == 1 })
}

func TestBackoffDoublesUpToHalfAMinute(t *testing.T) {
	for failures, want := range map[int]time.Duration{1: 250 * time.Millisecond, 3: time.Second, 8: 30 * time.Second, 1000: 30 * time.Second} {
		expect(t, fmt.Sprint("after ", failures), upstream.Backoff(failures), want)
	}
}
