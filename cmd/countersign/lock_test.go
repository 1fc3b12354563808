package main

import (
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests run lock, and apply beside a lock.

// A checkout is a folder of configuration files.
type checkout struct {
	t   *testing.T
	dir string
}

// newCheckout returns a folder with one file, c.yaml.
func newCheckout(t *testing.T, yaml string) checkout {
	c := checkout{t, t.TempDir()}
	c.write("c.yaml", yaml)
	return c
}

func (c checkout) path(name string) string { return filepath.Join(c.dir, name) }

func (c checkout) write(name, text string) {
	c.t.Helper()
	assert.NoError(c.t, os.WriteFile(c.path(name), []byte(text), 0o600))
}

func (c checkout) read(name string) string { return string(assert.Must(os.ReadFile(c.path(name)))) }

// failsWith runs a command, checks that it fails, and returns all that it printed.
func (sh shell) failsWith(args ...string) string {
	sh.t.Helper()
	j := sh.start(nil, args...)
	return j.exits(exitFailed) + j.stderr.String()
}

func TestLockIsStableAndShowsWhatChanged(t *testing.T) {
	t.Parallel()
	sh, bank := newShell(t), newBank(t)
	c := newCheckout(t, bank.yaml())
	assert.Contains(t, sh.run("lock", c.path("c.yaml")), "added    bank: 3 tools")
	first := c.read("countersign.lock")
	assert.Contains(t, first, `  "description": "Pays.",`+"\n")
	assert.Contains(t, sh.run("lock", c.dir), "same     bank: 3 tools")
	assert.Equal(t, c.read("countersign.lock"), first)

	bank.offer("pay", "Pays twice.")
	bank.offer("close", "Closes the account.")
	assert.Contains(t, sh.run("lock", c.dir),
		"updated  bank: 4 tools", "tool close (new)", "tool pay (changed)", `+  "description": "Pays twice."`)

	c.write("c.yaml", "groups: [{name: finance}]")
	assert.Contains(t, sh.run("lock", c.path("c.yaml")), "kept     bank")
	assert.Contains(t, sh.run("lock", c.dir), "removed  bank", "has 0 servers")
	assert.Equal(t, len(assert.Must(os.ReadDir(c.dir))), 2)
	sh.untouched()
}

func TestLockHoldsNoSecretThatAServerRepeats(t *testing.T) {
	t.Setenv("LOCK_TEST_KEY", "k3y/with+signs-0123")
	sh, bank := newShell(t), newBank(t)
	bank.offer("pay", "Pays in production with k3y/with+signs-0123, first-secret and in-the-query.")
	c := newCheckout(t, `servers:
  - name: bank
    url: `+bank.url+`?key=in-the-query
    headers: {Authorization: Bearer first-secret, X-Api-Key: "${LOCK_TEST_KEY}", X-Stage: production,
      X-Password: postgres, X-Auth-Mode: read_only, X-Secret: hunter2}`)
	bank.offer("read_only_query", "Asks postgres. Signs in with hunter2.")
	printed := sh.run("lock", c.dir)
	omits(t, printed+c.read("countersign.lock"), "k3y", "signs-0123", "first-secret", "in-the-query", "hunter2",
		bank.url)
	assert.Contains(t, c.read("countersign.lock"), "Pays in production with <hidden>, <hidden> and <hidden>.")
	assert.Contains(t, c.read("countersign.lock"), `"read_only_query"`, "Asks postgres.")
	omits(t, sh.run("apply", c.dir), "lock")
}

func TestLockKeepsWhatItCannotRead(t *testing.T) {
	t.Parallel()
	sh, bank := newShell(t), newBank(t)
	down := httptest.NewServer(httputil.NewSingleHostReverseProxy(assert.Must(url.Parse(bank.url))))
	c := newCheckout(t, bank.yaml()+"  - {name: down, url: "+down.URL+"}\n")
	sh.run("lock", c.dir)
	down.Close()

	bank.offer("close", "Closes the account.")
	c.write("more.yaml", `servers: [{name: keyless, url: "${LOCK_TEST_UNSET}"}]
channels: [{name: chat, type: slack, url: "${LOCK_TEST_ALSO_UNSET}"}]`)
	printed := sh.failsWith("lock", c.dir)
	assert.Contains(t, printed, "updated  bank: 4 tools", "failed   down", "2 servers could not be read",
		`c.yaml:11: server "down": its tools cannot be read`, "more.yaml:1:", "LOCK_TEST_UNSET is not set")
	omits(t, printed, "ALSO_UNSET")
	assert.NoError(t, os.Remove(c.path("more.yaml")))
	assert.Contains(t, sh.run("check", c.dir), "of 4 tools", "down: 3 of 3 tools")

	before := c.read("countersign.lock")
	c.write("c.yaml", strings.Replace(bank.yaml(), "servers:", "server:", 1))
	assert.Contains(t, sh.fails(exitFailed, "lock", c.dir), `c.yaml:6: there is no key "server"`)
	assert.Equal(t, c.read("countersign.lock"), before)
}

func TestLockTakesPinnedToolsFromAnInstallation(t *testing.T) {
	t.Parallel()
	sh, bank := newShell(t), newBank(t)
	c := newCheckout(t, bank.yaml())
	assert.Contains(t, sh.fails(exitFailed, "lock", c.dir, "--pinned"), "nothing is set up")
	sh.run("lock", c.dir)
	live := c.read("countersign.lock")
	sh.run("apply", c.dir)

	bank.offer("close", "Is not pinned.")
	exported := newCheckout(t, sh.run("export"))
	assert.Contains(t, sh.failsWith("lock", exported.dir), "<stored>")
	sh.run("lock", exported.dir, "--pinned")
	assert.Equal(t, exported.read("countersign.lock"), live)
	assert.Contains(t, sh.run("check", exported.dir, "--against", c.dir), "Nothing is looser")
}

func TestLockAndCheckOfAServerBehindOAuth(t *testing.T) {
	t.Parallel()
	sh, bank := newShell(t), newBank(t)
	open := bank.yaml() + "policies: [{name: p, server: bank, tools: [pay], confirmation: admin_approval_required}]\n"
	guarded := strings.Replace(open, "headers: {Authorization: Bearer first-secret}", "oauth: {connect: shared}", 1)
	const tests = "tests: [{agent: bot, server: bank, tool: balance, expect: no_confirmation_required}]"

	c := newCheckout(t, guarded)
	assert.Contains(t, sh.run("lock", c.dir), "skipped  bank: 0 tools", "--pinned")
	assert.Contains(t, sh.run("check", c.dir), "warning: ", "its tools are not checked")
	assert.Contains(t, sh.run("check", c.edited(t).dir, "--against", c.dir), "Nothing is looser")
	weaker := c.edited(t, "admin_approval_required", "confirmation_required")
	assert.Contains(t, sh.failsWith("check", weaker.dir, "--against", c.dir), "bank: its gates may change")
	c.write("tests.yaml", tests)
	assert.Contains(t, sh.fails(exitFailed, "check", c.dir), "tests.yaml:1: the lock has no tools of bank")

	c.write("c.yaml", open)
	sh.run("lock", c.dir)
	c.write("c.yaml", guarded)
	assert.Contains(t, sh.run("lock", c.dir), "skipped  bank: 3 tools")
	assert.Contains(t, sh.run("check", c.dir), "1 test passed")
}

func TestADamagedLockIsNamedAndLeftAlone(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	c := newCheckout(t, "groups: [{name: finance}]")
	for text, want := range map[string]string{
		"{\n<<<<<<< HEAD\n":                        "unresolved merge conflict",
		"{\n\"version\": 1,\n\"servers\": {,":      "line 3 is not valid JSON",
		`{"version": 2, "other": true}`:            "needs a newer Countersign",
		`{}`:                                       "lacks its version",
		`{"version": 1, "servers": {"bank":null}}`: `its entry for "bank" is incomplete`,
	} {
		c.write("countersign.lock", text)
		for _, command := range []string{"lock", "check", "apply"} {
			assert.Contains(t, sh.fails(exitFailed, command, c.dir), c.path("countersign.lock"), want)
		}
		assert.Equal(t, c.read("countersign.lock"), text)
	}
}

func TestApplyPinsNothingThatTheLockLacks(t *testing.T) {
	t.Parallel()
	sh, bank := newShell(t), newBank(t)
	c := newCheckout(t, bank.yaml()+"tests: [{agent: nobody, expect: nonsense}]\nassume: {users: [{email: a@b.c}]}")
	sh.run("lock", c.dir)
	bank.offer("close", "Closes the account.")
	assert.Contains(t, sh.fails(exitFailed, "apply", c.dir), "c.yaml:7:", "tool close (new)", "countersign lock")
	sh.untouched()

	sh.run("lock", c.dir)
	omits(t, sh.run("apply", c.dir), "lock", "a@b.c")

	bank.offer("pay", "Pays twice.")
	offer := sh.run("apply", c.dir, "--refresh")
	_, fingerprint, _ := strings.Cut(offer, "--accept ")
	accept := []string{"apply", c.dir, "--accept", strings.Fields(fingerprint)[0]}
	assert.Contains(t, sh.fails(exitFailed, accept...), "tool pay (changed)")

	sh.run("lock", c.dir)
	assert.Contains(t, sh.run("apply", c.dir), "warning: ", "its pinned tools differ from", "tool pay (changed)")
	omits(t, sh.run(accept...), "lock")

	c.write("other.yaml", "servers: [{name: other, url: "+bank.url+"}]")
	assert.Contains(t, sh.run("apply", c.dir), `other.yaml:1: server "other": `, "has no entry for it")
}
