package e2e

import (
	"context"
	"database/sql"
	"encoding/csv"
	"errors"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// This file runs the built program: its commands, its server and its clock.

// An installation is the program with a data folder of its own.
type installation struct {
	t      *testing.T
	binary string
	// home holds the data folder and whatever else a test writes.
	home, data string
	env        []string
	// ahead is how far the program's clock has been moved.
	ahead time.Duration

	// url and process are those of the latest serve.
	url     string
	process *process
}

// install returns an installation whose clock can be moved.
func install(t *testing.T) *installation {
	t.Helper()
	in := installFrom(t, clockedBinary)
	in.advance(0)
	return in
}

// installFrom returns an installation of a binary, such as shippedBinary, in a new temporary folder.
func installFrom(t *testing.T, binary func() (string, error)) *installation {
	t.Helper()
	path, err := binary()
	assert.NoError(t, err)
	home := t.TempDir()
	in := &installation{t: t, binary: path, home: home, data: filepath.Join(home, "data")}
	in.env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "COUNTERSIGN_") })
	in.env = append(in.env, "COUNTERSIGN_DATA="+in.data, "COUNTERSIGN_TEST_CLOCK="+filepath.Join(home, "clock"),
		"GORACE=halt_on_error=1 atexit_sleep_ms=0")
	return in
}

func (in *installation) now() time.Time { return time.Now().Add(in.ahead) }

// advance moves the program's clock.
func (in *installation) advance(by time.Duration) {
	in.t.Helper()
	in.ahead += by
	assert.NoError(in.t, os.Rename(in.write("clock.next", in.ahead.String()), filepath.Join(in.home, "clock")))
}

// write puts a file beside the data folder, and returns its path.
func (in *installation) write(name, content string) string {
	in.t.Helper()
	path := filepath.Join(in.home, name)
	assert.NoError(in.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// An exit is how a command ended.
type exit struct {
	code           int
	stdout, stderr string
}

// try runs a command that may fail.
func (in *installation) try(args ...string) exit {
	in.t.Helper()
	ctx, cancel := context.WithTimeout(in.t.Context(), patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, in.binary, args...)
	cmd.Env = in.env
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if cmd.ProcessState == nil || ctx.Err() != nil {
		in.t.Fatalf("countersign %v: %v\n%s", args, err, &stderr)
	}
	return exit{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// run runs a command that must succeed, and returns its standard output.
func (in *installation) run(args ...string) string {
	in.t.Helper()
	ended := in.try(args...)
	if ended.code != 0 {
		in.t.Fatalf("countersign %v: exit %d\n%s%s", args, ended.code, ended.stdout, ended.stderr)
	}
	return strings.TrimSpace(ended.stdout)
}

func (in *installation) apply(yaml string) {
	in.t.Helper()
	in.run("apply", in.write("countersign.yaml", yaml))
}

// token creates a token for an agent.
func (in *installation) token(agent string, flags ...string) string {
	in.t.Helper()
	return in.run(append([]string{"token", "create", agent}, flags...)...)
}

// invite returns the path of a person's invitation.
func (in *installation) invite(email string) string {
	in.t.Helper()
	link, err := url.Parse(in.run("user", "invite", email))
	assert.NoError(in.t, err)
	return link.Path
}

// serve starts the gateway on a free port, which differs from one start to the next.
func (in *installation) serve(flags ...string) {
	in.t.Helper()
	in.process = in.start(append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	in.url = "http://localhost:" + in.process.await(`127\.0\.0\.1:([1-9]\d*)`)
}

// crash kills the gateway and starts it again. Agents must connect anew.
func (in *installation) crash() {
	in.t.Helper()
	in.process.kill()
	in.serve()
}

// log returns the default tenant's audit log, or another's.
func (in *installation) log(flags ...string) records {
	in.t.Helper()
	return parseCSV(in.t, in.run(append([]string{"audit", "export", "--format", "csv"}, flags...)...))
}

// sql runs statements on the database behind the program's back.
func (in *installation) sql(statements string) {
	in.t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(in.data, "countersign.db")+"?_pragma=busy_timeout(30000)")
	assert.NoError(in.t, err)
	_, err = db.ExecContext(in.t.Context(), statements)
	assert.NoError(in.t, errors.Join(err, db.Close()))
}

// number returns the result of a query for one number.
func (in *installation) number(query string) (n int) {
	in.t.Helper()
	db := assert.Must(sql.Open("sqlite", filepath.Join(in.data, "countersign.db")+"?_pragma=busy_timeout(30000)"))
	err := db.QueryRowContext(in.t.Context(), query).Scan(&n)
	assert.NoError(in.t, errors.Join(err, db.Close()))
	return n
}

// tamper is sql for statements that change the log, which they find with a row for each record.
func (in *installation) tamper(statements string) {
	in.t.Helper()
	storetest.Unguard(in.t, in.data)
	in.sql(statements)
}

// A process is a command that runs until it is ended, at the latest with its test.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	output transcript
	ended  chan struct{}
}

// start runs a command in the background. The test fails if its output shows a data race or a panic.
func (in *installation) start(args ...string) *process {
	in.t.Helper()
	return in.startWith(func(*exec.Cmd) {}, args...)
}

// startWith is start for a command that adjust changes first.
func (in *installation) startWith(adjust func(*exec.Cmd), args ...string) *process {
	in.t.Helper()
	p := &process{t: in.t, cmd: exec.CommandContext(in.t.Context(), in.binary, args...), ended: make(chan struct{})}
	p.cmd.Env = in.env
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	p.cmd.Cancel = func() error { return p.cmd.Process.Signal(os.Interrupt) }
	p.cmd.WaitDelay = patience
	adjust(p.cmd)
	assert.NoError(in.t, p.cmd.Start())
	go func() {
		defer close(p.ended)
		_ = p.cmd.Wait() // ProcessState has the outcome
	}()
	in.t.Cleanup(func() {
		<-p.ended
		omits(p.t, "the program's output", p.output.String(), "DATA RACE", "panic:")
		if p.t.Failed() {
			p.t.Logf("countersign %v:\n%s", args, &p.output)
		}
	})
	return p
}

// await waits for output that matches a pattern, and returns the pattern's first group.
func (p *process) await(pattern string) string {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	eventually(p.t, "output like "+pattern, func() bool {
		select {
		case <-p.ended:
			p.t.Fatalf("the program ended early: %v", p.cmd.ProcessState)
		default:
		}
		return re.MatchString(p.output.String())
	})
	return re.FindStringSubmatch(p.output.String())[1]
}

// kill ends the process as a crash would.
func (p *process) kill() {
	p.t.Helper()
	assert.NoError(p.t, p.cmd.Process.Kill())
	<-p.ended
}

// stop ends the process as Ctrl-C would.
func (p *process) stop() {
	p.t.Helper()
	assert.NoError(p.t, p.cmd.Process.Signal(os.Interrupt))
	<-p.ended
	assert.Equal(p.t, p.cmd.ProcessState.ExitCode(), 0, "exit code after an interrupt")
}

// records are the rows of an export, each by column name.
type records []map[string]string

func parseCSV(t *testing.T, text string) records {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	assert.NoError(t, err)
	var all records
	for _, row := range rows[1:] {
		record := map[string]string{}
		for i, name := range rows[0] {
			record[name] = row[i]
		}
		all = append(all, record)
	}
	return all
}

// where keeps the rows that have a value in a column.
func (r records) where(column, value string) records {
	return slices.DeleteFunc(slices.Clone(r), func(row map[string]string) bool { return row[column] != value })
}

// column joins a column's values with spaces.
func (r records) column(name string) string {
	values := make([]string, len(r))
	for i, row := range r {
		values[i] = row[name]
	}
	return strings.Join(values, " ")
}
