//go:build postgres

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/countersign-mcp/countersign/store/assert"
)

// This file starts PostgreSQL, several replicas and nginx, for the tests of replicas.

// launch starts any program, and ends it with the test.
func launch(t *testing.T, command ...string) *process {
	t.Helper()
	return (&installation{t: t, binary: command[0]}).start(command[1:]...)
}

// A cluster is a PostgreSQL server that one test has to itself.
type cluster struct {
	t       *testing.T
	address string
	command []string
	process *process
}

// startCluster creates and starts a PostgreSQL server in a temporary folder.
func startCluster(t *testing.T) *cluster {
	t.Helper()
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		t.Fatal("needs Debian's package postgresql")
	}
	dir, err := os.MkdirTemp("", "countersign-postgres-") //nolint:usetesting // another user must be able to reach it
	assert.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	as := []string{"env", "--chdir", dir, "LC_ALL=C"}
	if os.Getuid() == 0 { // PostgreSQL refuses to run as root
		tool(t, "chown", "nobody", dir)
		as = append(as, "setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups")
	}
	tool(t, append(as, found[0], "--no-sync", "--auth=trust", "--username=countersign", "--encoding=UTF8", "data")...)
	c := &cluster{t: t, address: ownAddress(t)}
	host, port, _ := net.SplitHostPort(c.address)
	// What a crashed process wrote is not lost without fsync, as long as the machine lives.
	postgres := filepath.Join(filepath.Dir(found[0]), "postgres")
	c.command = slices.Concat(as, []string{postgres, "-D", "data", "-F", "-h", host, "-p", port, "-k", ""})
	c.start()
	return c
}

func (c *cluster) url() string { return "postgres://countersign@" + c.address + "/postgres" }

func (c *cluster) sql(statements string) {
	c.t.Helper()
	tool(c.t, "psql", "--no-psqlrc", "--command", statements, c.url())
}

func (c *cluster) start() {
	c.t.Helper()
	c.process = launch(c.t, c.command...)
	c.process.await(`(ready to accept connections)`)
}

// crash ends the server with no checkpoint, so that its next start must recover.
func (c *cluster) crash() {
	c.t.Helper()
	assert.NoError(c.t, c.process.cmd.Process.Signal(syscall.SIGQUIT))
	<-c.process.ended
}

// A replica is an installation that serves at the same address each time that it is started.
type replica struct {
	*installation
	address, publicURL string
}

// revive starts the replica.
func (r *replica) revive() {
	r.t.Helper()
	r.serve("--listen", r.address, "--public-url", r.publicURL)
}

// at returns the same signed-in person, whose requests go straight to one replica.
func (p person) at(r *replica) *person {
	p.in = r.installation
	return &p
}

// A fleet is an office whose URL is that of nginx, in front of two replicas.
type fleet struct {
	*office
	database *cluster
	replicas [2]*replica
}

// openFleet starts PostgreSQL, two replicas and nginx, configured by officeYAML.
func openFleet(t *testing.T) *fleet {
	t.Helper()
	o, database := plainOffice(t, shippedBinary), startCluster(t)
	o.env = append(o.env, "COUNTERSIGN_DATABASE="+database.url())
	o.apply(o.yaml())
	return o.replicate(database)
}

// replicate serves a configured database as docs/operations.md says, with that page's own lines for nginx.
// The replicas have the office's binary and clock.
func (o *office) replicate(database *cluster) *fleet {
	t := o.t
	t.Helper()
	f, front := &fleet{office: o, database: database}, ownAddress(t)
	o.url = "http://" + strings.Replace(front, "127.0.0.1", "localhost", 1)
	key, err := os.ReadFile(filepath.Join(o.data, "countersign.key"))
	assert.NoError(t, err)
	sameBinary := func() (string, error) { return o.binary, nil }
	sameClock := "COUNTERSIGN_TEST_CLOCK=" + filepath.Join(o.home, "clock")
	for i := range f.replicas {
		r := &replica{installFrom(t, sameBinary), ownAddress(t), o.url}
		r.env = append(r.env, "COUNTERSIGN_DATABASE="+database.url(), sameClock)
		assert.NoError(t, os.Mkdir(r.data, 0o700))
		r.write("data/countersign.key", string(key))
		r.revive()
		f.replicas[i] = r
	}

	blocks := codeBlocks(t, "docs/operations.md", "nginx")
	assert.Equal(t, len(blocks), 2, "nginx blocks in the manual")
	next := 0
	upstream := regexp.MustCompile(`server [^\s;]+`).ReplaceAllStringFunc(blocks[1], func(string) string {
		next++
		return "server " + f.replicas[next-1].address
	})
	config := o.write("nginx.conf", fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	%s
	server { listen %s; add_header X-Replica $upstream_addr; %s }
}`, upstream, front, blocks[0]))
	launch(t, "/usr/sbin/nginx", "-e", "stderr", "-p", o.home, "-c", config)
	eventually(t, "nginx", func() bool { return f.routeOf("") != "" })
	return f
}

// routeOf returns the address of the ready replica to which nginx sends a token's requests.
func (f *fleet) routeOf(token string) string {
	r, err := http.NewRequestWithContext(f.t.Context(), http.MethodGet, f.url+"/readyz", nil)
	assert.NoError(f.t, err)
	response, err := (&http.Client{Transport: bearer(token), Timeout: patience}).Do(r)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	return response.Header.Get("X-Replica")
}

// tokenFor returns a new token of an agent that nginx routes to one replica.
func (f *fleet) tokenFor(agent string, r *replica) (token string) {
	f.t.Helper()
	eventually(f.t, "a token that is routed to "+r.address, func() bool {
		token = f.token(agent)
		return f.routeOf(token) == r.address
	})
	return token
}
