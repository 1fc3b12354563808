//go:build unix

package upstream_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	peers "github.com/countersign-mcp/countersign/gateway/upstream/upstreamtest"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store/assert"
)

// This file tests stdio servers: who shares a child, what it is given, and how it ends.

// expectGone waits until processes have ended. It accepts a zombie, since not every container has a process that
// collects orphans.
func expectGone(t *testing.T, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		peers.Eventually(t, fmt.Sprint("process ", pid, " ended"), func() bool {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
		})
	}
}

func TestAChildServesOneRequesterAndSetOfCapabilities(t *testing.T) {
	r := newTestPool(t, upstream.Options{})
	server := peers.Child(peers.Raw, handshake)
	pid := func(agent, session, capabilities string) int {
		caller := callerOf(agent, handshake)
		caller.Session = session
		caller.Capabilities = wire.Raw(capabilities)
		return r.connect(server, caller).about().PID
	}
	first := pid("bot", "a", `{"sampling":{},"elicitation":{}}`)
	assert.Equal(t, pid("bot", "b", `{"elicitation":{}, "sampling":{}}`) == first, true, "another session shares it")
	assert.Equal(t, pid("other", "c", `{"sampling":{},"elicitation":{}}`) == first, false, "another agent shares it")
	assert.Equal(t, pid("bot", "d", `{}`) == first, false, "other capabilities share it")
}

func TestASharedChildKeepsEqualIDsAndTokensApart(t *testing.T) {
	inEachEra(t, func(t *testing.T, version wire.Version) {
		r := newTestPool(t, upstream.Options{})
		server := peers.Child(peers.SDK, version)
		server.Shared = true
		a := r.connect(server, callerOf("a", handshake))
		b := r.connect(server, callerOf("b", stateless))
		pid := a.about().PID
		assert.Equal(t, b.about().PID, pid, "process")
		assert.Equal(t, a.about().Token == "mine", false, "the child saw the client's token")

		pending := map[string]*pendingCall{}
		for name, c := range map[string]client{"a": a, "b": b} {
			pending[name] = c.start(t.Context(), c.toolCall("wait", `{"Text":"`+name+`"}`))
		}
		for name, f := range pending {
			progress := f.next(wire.NotifyProgress).Params
			assert.Equal(t, progress.Text("message")+" "+progress.Text(wire.MetaProgressToken), name+" mine", "progress")
		}
		a.ask(wire.MethodSetLevel, `{"level":"debug"}`)
		a.call("log", "{}")
		a.call("step", "{}")
		a.call("step", "{}")
		for name, f := range pending {
			assert.Equal(t, valueOf[string](f.result()), name, "result")
			assert.Equal(t, len(f.received), 0, "stray messages")
		}
		r.reapIdle()
		assert.Equal(t, a.about().PID, pid, "process after idling")
	})
}

func TestChildrenAreCapped(t *testing.T) {
	r := newTestPool(t, upstream.Options{MaxChildren: 9})
	server := peers.Child(peers.Raw, handshake)
	greedy := callerOf("greedy", handshake)
	for i := range 8 {
		greedy.Capabilities = wire.Raw(fmt.Sprintf(`{"experimental":{"v%d":{}}}`, i))
		r.connect(server, greedy)
	}
	_, err := r.Connect(t.Context(), server, callerOf("greedy", handshake))
	expectNotSent(t, err, "limit of 8 copies")
	r.connect(server, callerOf("ninth", handshake))
	_, err = r.Connect(t.Context(), server, callerOf("tenth", handshake))
	expectNotSent(t, err, "limit of 9 running")
	assert.Equal(t, r.Health(server).State, upstream.Up, "health")

	assert.Must(r.Inspect(t.Context(), "", server)).Close() // the catalog can still be read
	r.reapIdle()
	r.connect(server, callerOf("tenth", handshake))
}

func TestAChildGetsAMinimalEnvironment(t *testing.T) {
	t.Setenv("COUNTERSIGN_DATABASE", "postgres://secret")
	t.Setenv("TZ", "UTC")
	t.Setenv("LANG", "C")
	server := peers.Child(peers.SDK, handshake)
	server.Env["OWN"] = config.Secret{Value: "1"}
	server.Env["LANG"] = config.Secret{Value: "de"}
	env := connect(t, server, handshake).about().Env
	for variable, want := range map[string]bool{
		"COUNTERSIGN_DATABASE=postgres://secret": false,
		"TZ=UTC":                                 true,
		"OWN=1":                                  true,
		"LANG=de":                                true,
		"LANG=C":                                 false,
	} {
		assert.Equal(t, slices.Contains(env, variable), want, variable)
	}
}

func TestAChildEndsWithAllThatItForked(t *testing.T) {
	for name, end := range map[string]func(*testPool, client){
		"idle":     func(r *testPool, _ client) { r.reapIdle() },
		"removed":  func(r *testPool, _ client) { r.Retain(nil) },
		"shutdown": func(r *testPool, _ client) { r.Close() },
		"crash":    func(_ *testPool, c client) { _, _ = c.try("crash", "{}") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newTestPool(t, upstream.Options{})
			c := r.connect(peers.Child(peers.Raw, handshake), callerOf("bot", handshake))
			pids := valueOf[[]int](c.call("fork", "{}"))
			assert.Equal(t, syscall.Kill(pids[1], 0), nil, "the fork runs")
			end(r, c)
			expectGone(t, pids...)
		})
	}
}

func TestAChildIsKeptWhileACallOrRequestIsOpen(t *testing.T) {
	var open atomic.Bool
	server := peers.Child(peers.SDK, handshake)
	r := newTestPool(t, upstream.Options{InUse: func(_ context.Context, tenant, serverID, requester string) bool {
		return open.Load() && tenant == "tenant" && serverID == server.ID && requester == "bot"
	}})
	c := r.connect(server, callerOf("bot", handshake))
	pid := c.about().PID
	f := c.start(t.Context(), c.toolCall("wait", "{}"))
	f.next(wire.NotifyProgress)
	r.reapIdle()
	c.call("step", "{}")
	f.result()

	open.Store(true)
	r.reapIdle()
	assert.Equal(t, c.about().PID, pid, "process")
	open.Store(false)
	r.reapIdle()
	expectGone(t, pid)
	assert.Equal(t, c.about().PID == pid, false, "same process")
}

func TestRootsReachAChildOnlyIfAllowed(t *testing.T) {
	caller := callerOf("bot", handshake)
	caller.Capabilities = wire.Raw(`{"roots":{}}`)
	open := func(allow, shared bool) (*testPool, client) {
		r := newTestPool(t, upstream.Options{})
		server := peers.Child(peers.SDK, handshake)
		server.AllowRoots = allow
		server.Shared = shared
		return r, r.connect(server, caller)
	}
	for _, both := range []bool{false, true} {
		_, c := open(both, both)
		f := c.start(t.Context(), c.toolCall("roots", "{}"))
		assert.Equal(t, strings.HasPrefix(valueOf[string](f.result()), "failed"), true, "refused")
		assert.Equal(t, len(f.received), 0, "requests to the client")
	}

	r, c := open(true, false)
	f := c.start(t.Context(), c.toolCall("roots", "{}"))
	assert.Equal(t, r.Answer(t.Context(), caller, rootsAnswer(f.next(wire.MethodListRoots))), nil, "answering")
	assert.Equal(t, strings.Contains(string(f.result().Encode()), "file:///work"), true, "the tool got the roots")

	c.start(t.Context(), c.toolCall("wait", "{}")).next(wire.NotifyProgress)
	assert.Contains(t, valueOf[string](c.call("roots", "{}")), "several calls are in flight")

	caller = callerOf("bot", stateless)
	caller.Capabilities = wire.Raw(`{"roots":{},"Roots":{},"sampling":{}}`)
	got := r.connect(peers.Child(peers.Raw, stateless), caller).call("echo", "{}").Result.Object("got")
	capabilities := got.Object(wire.Meta).Get(wire.MetaCapabilities)
	assert.Equal(t, string(capabilities), `{"sampling":{}}`, "a stateless child's capabilities")
}

func TestACommandIsNotGivenTheDataFolder(t *testing.T) {
	home := t.TempDir()
	data := filepath.Join(home, "state", "data")
	work := filepath.Join(home, "work")
	for _, err := range []error{
		os.MkdirAll(data, 0o700), os.Mkdir(work, 0o700), os.Mkdir(data+"2", 0o700),
		os.WriteFile(filepath.Join(data, "key"), nil, 0o600), os.Symlink(data, filepath.Join(work, "link")),
	} {
		assert.Equal(t, err, nil, "setting up")
	}
	t.Setenv("HOME", home)
	r := newTestPool(t, upstream.Options{DataDir: data})
	start := func(server *config.Server) error {
		server.Dir = work
		_, err := r.Connect(t.Context(), server, callerOf("bot", handshake))
		return err
	}
	for _, given := range []string{
		data, home + "/", data + "/key", "..", "link", "link/..", "~",
		"--root=" + home, work + "," + home, "file://" + home, home + ":/mnt",
	} {
		expectNotSent(t, start(peers.Child(peers.Raw, handshake, given)), "data folder")
	}
	server := peers.Child(peers.Raw, handshake)
	server.Env["ROOT"] = config.Secret{Value: home}
	expectNotSent(t, start(server), "data folder")
	server = peers.Child(peers.Raw, handshake)
	server.Command = []config.Secret{{Value: assert.Must(exec.LookPath("sh"))}, {Value: "-c"}, {Value: `true "$HOME"`}}
	expectNotSent(t, start(server), "data folder")

	server = peers.Child(peers.Raw, handshake, ".", data+"2", "https://example.com/")
	assert.Equal(t, start(server), nil, "other folders")
}

func TestACrashIsUnknownAndLeavesItsLastLines(t *testing.T) {
	r := newTestPool(t, upstream.Options{})
	server := peers.Child(peers.Raw, handshake)
	c := r.connect(server, callerOf("bot", handshake))
	pid := c.about().PID
	assert.Equal(t, fmt.Sprint(r.Health(server).Stderr), "[Welcome to the raw server]", "the banner")
	_, err := c.try("garble", "{}")
	expectUnknown(t, err, "duplicate key")

	_, err = c.try("crash", "{}")
	expectUnknown(t, err, "exit status 2")
	health := r.Health(server)
	assert.Equal(t, health.State, upstream.Down, "state")
	assert.Equal(t, len(health.Stderr), 50, "lines")
	assert.Equal(t, health.Stderr[0], "line 11", "the first line")
	assert.Equal(t, health.Stderr[49], "crashed "+strings.Repeat("!", 992)+"…", "the last line")

	assert.Equal(t, c.about().PID == pid, false, "same process")
	assert.Equal(t, r.Health(server).State, upstream.Up, "state")
}

func TestACommandThatKeepsFailingIsStartedWithBackoff(t *testing.T) {
	r := newTestPool(t, upstream.Options{})
	server := peers.Child(peers.Broken, handshake)
	server.Env["TOKEN"] = config.Secret{Value: "secret-token"}
	attempt := func(cause string) (starts int) {
		t.Helper()
		before := len(r.Health(server).Stderr)
		_, err := r.Connect(t.Context(), server, callerOf("bot", handshake))
		expectNotSent(t, err, cause)
		return len(r.Health(server).Stderr) - before
	}
	for range 3 {
		attempt("exit status 3")
	}
	assert.Equal(t, r.Health(server).Stderr[0], "cannot sign in with [hidden]", "its output")
	for _, pause := range []time.Duration{time.Second, 2 * time.Second} {
		r.advance(pause - time.Millisecond)
		assert.Equal(t, attempt("the next try is in 1s"), 0, "starts during the pause")
		r.advance(time.Millisecond)
		assert.Equal(t, attempt("exit status 3") > 0, true, "started after it")
	}
	r.advance(-24 * time.Hour)
	assert.Equal(t, attempt("exit status 3") > 0, true, "started after the clock was set back")
}

func TestACommandThatCannotStartIsNamed(t *testing.T) {
	noProgram := peers.Child(peers.Raw, handshake)
	noProgram.Command[0].Value = "no-such-program"
	noFolder := peers.Child(peers.Raw, handshake)
	noFolder.Dir = filepath.Join(t.TempDir(), "gone")
	for cause, server := range map[string]*config.Server{
		`"no-such-program": executable file not found`: noProgram,
		"gone does not exist":                          noFolder,
	} {
		_, err := newTestPool(t, upstream.Options{}).Connect(t.Context(), server, callerOf("bot", handshake))
		expectNotSent(t, err, cause)
	}
}

func TestAChildThatFailsOnTheProbeIsReachedByHandshake(t *testing.T) {
	t.Parallel()
	for _, kind := range []peers.Kind{peers.Silent, peers.Touchy} {
		r := newTestPool(t, upstream.Options{})
		server := peers.Child(kind, wire.V20250326)
		r.connect(server, callerOf("bot", stateless)).about()
		assert.Equal(t, r.Health(server).Version, wire.V20250326, "version")
	}
}

func TestAHungChildIsReplaced(t *testing.T) {
	for name, shared := range map[string]bool{"own": false, "shared": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newTestPool(t, upstream.Options{})
			server := peers.Child(peers.Raw, handshake)
			server.Timeout = config.Duration(time.Second)
			server.Shared = shared
			c := r.connect(server, callerOf("bot", handshake))
			pid := c.about().PID
			_, err := c.try("hang", "{}")
			expectUnknown(t, err, "did not answer within 1s")
			expectGone(t, pid)
			lastError := r.Health(server).LastError
			assert.Equal(t, lastError, "the server's process stopped answering, and was ended", "the last error")
			c.about()
		})
	}
}

func TestASubscriptionThatAChildEndsIsOpenedAgain(t *testing.T) {
	r := newTestPool(t, upstream.Options{})
	server := peers.Child(peers.Raw, stateless)
	r.connect(server, callerOf("bot", stateless)).subscribe(t.Context())
	peers.Eventually(t, "it listened again", func() bool {
		return strings.Count(fmt.Sprint(r.Health(server).Stderr), "listening") > 1
	})
}
