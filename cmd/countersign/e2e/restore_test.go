package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests check that a restore keeps stopped what was stopped after the backup, and where a backup may be written.

// statusWith returns the HTTP status that a ping with a token gets.
func (in *installation) statusWith(token string) int {
	in.t.Helper()
	r, err := http.NewRequestWithContext(in.t.Context(), http.MethodPost, in.url+"/mcp",
		strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	assert.NoError(in.t, err)
	response, err := (&http.Client{Transport: bearer(token), Timeout: patience}).Do(r)
	assert.NoError(in.t, err)
	assert.NoError(in.t, response.Body.Close())
	return response.StatusCode
}

func TestARestoreKeepsStoppedWhatWasStoppedSince(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	revoked, night, patient := o.token("support-bot"), o.token("night-bot"), o.token("patient-bot")
	operator := o.enrol(admin)
	file := filepath.Join(o.home, "backup")
	o.run("backup", file)

	o.apply(o.yaml(
		"name: night-bot,", "name: night-bot, disabled: true,",
		"name: Treasurer,", "name: Treasurer, disabled: true,",
	))
	o.connect(client{token: revoked}).call("refund", small).is("pending")
	agent := "/agents/" + o.log().where("event", "mcp.tool.held").column("agentId")
	revoke := regexp.MustCompile(`/agents/\w+/tokens/\w+/revoke`).FindString(operator.get(agent).is(http.StatusOK))
	operator.post(revoke, nil).accepted()
	o.process.stop()

	said := o.run("restore", file)
	o.serve()
	assert.Equal(t, o.statusWith(revoked), http.StatusUnauthorized, "the revoked token")
	assert.Equal(t, o.statusWith(night), http.StatusUnauthorized, "the disabled agent")
	o.connect(client{token: patient}).call("refund", small).is("pending")
	assert.Contains(t, o.exported(treasurer), "disabled: true")
	for _, text := range []string{said, o.log().where("event", "installation.kept_stopped").column("subject")} {
		assert.Contains(t, text, "agent night-bot", "person "+treasurer, revoked[len(revoked)-4:])
		omits(t, "what was kept stopped", text, "patient-bot")
	}
	o.run("audit", "verify")
}

func TestARestoreSaysWhenItCannotCompare(t *testing.T) {
	t.Parallel()
	for cause, spoil := range map[string]func(*installation){
		"holds no database": func(in *installation) { assert.NoError(in.t, os.RemoveAll(in.data)) },
		"not a database":    func(in *installation) { in.write("data/countersign.db", "this is no longer a database file") },
		"cannot decrypt":    func(in *installation) { in.sql(`UPDATE config_items SET sealed = x'00'`) },
		"another key":       func(in *installation) { in.sql(`UPDATE installation SET key_check = 'other'`) },
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			in := install(t)
			in.apply("users: [{email: ops@example.com, role: admin}]")
			file := filepath.Join(in.home, "backup")
			in.run("backup", file)
			spoil(in)
			assert.Contains(t, in.run("restore", file), "Could not check", cause)
			assert.Contains(t, in.log().where("event", "installation.stops_unchecked").column("reason"), cause)
			omits(t, "the configuration", in.run("export"), "disabled")
		})
	}
}

func TestARestoreComparesWithDataThatIsElsewhere(t *testing.T) {
	t.Parallel()
	old, fresh := install(t), install(t)
	const users = "users: [{email: ops@example.com, role: admin}, {email: left@example.com, role: manager%s}]"
	old.apply(fmt.Sprintf(users, ""))
	file := filepath.Join(old.home, "backup")
	old.run("backup", file)
	old.apply(fmt.Sprintf(users, ", disabled: true"))

	assert.Contains(t, fresh.try("restore", file, "--replaces", old.data+"s").stderr, "holds no database")
	assert.Contains(t, fresh.run("restore", file, "--replaces", old.data), "person left@example.com")
	assert.Contains(t, fresh.exported("left@example.com"), "disabled: true")
}

func TestABackupOrAnArchiveIsRefusedWhereAServerCouldReadIt(t *testing.T) {
	t.Parallel()
	node, script := npmPeer(t, "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js")
	in := install(t)
	for _, name := range []string{"argument/deeper", "variable", "working", "linked", "safe"} {
		assert.NoError(t, os.MkdirAll(filepath.Join(in.home, name), 0o700))
	}
	assert.NoError(t, os.Symlink(filepath.Join(in.home, "argument"), filepath.Join(in.home, "to-argument")))
	assert.NoError(t, os.Symlink(filepath.Join(in.home, "linked"), filepath.Join(in.home, "to-linked")))
	in.apply(fmt.Sprintf(`
tenant: other
users: [{email: ops@example.com, role: admin}]
servers:
  - {name: files, command: [%q, %q, ../argument, ../to-linked], cwd: working, env: {NOTES: %q}}
`, node, script, filepath.Join(in.home, "variable")))

	for _, folder := range []string{"argument", "argument/deeper", "to-argument/deeper", "linked", "variable", "working"} {
		ended := in.try("backup", filepath.Join(in.home, folder, "backup"))
		assert.Contains(t, ended.stderr, "the server files", "holds the key")
		files, err := filepath.Glob(filepath.Join(in.home, folder, "*backup*"))
		assert.NoError(t, err)
		assert.Equal(t, len(files), 0, "files left in "+folder)
		ended = in.try("audit", "archive", "--before", "2999-01-01", "--to", filepath.Join(in.home, folder, "old"))
		assert.Contains(t, ended.stderr, "the server files", "the only copy")
	}
	in.run("backup", filepath.Join(in.home, "safe", "backup"))
	in.run("backup", filepath.Join(in.data, "backup"))
}
