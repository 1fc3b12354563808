package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file sets up and runs the Countersign installations that are measured.

// A shape is what an installation is configured with.
type shape struct {
	policies, tools int
	// requests is how many held calls it has agents for.
	requests int
	// wait is how long a held call waits for its decision.
	wait time.Duration
	// database is a PostgreSQL URL, or empty for SQLite.
	database string
}

// usual is the shape that most measures use.
var usual = shape{policies: 100, tools: 100}

// holding returns the usual shape, with enough agents for some held calls.
func holding(requests int, wait time.Duration) shape {
	return shape{policies: usual.policies, tools: usual.tools, requests: requests, wait: wait}
}

// requestsPerAgent is the default limit of pending requests.
const requestsPerAgent = 100

// agents returns how many agents it takes to make the shape's requests.
func (s shape) agents() int { return max(1, (s.requests+requestsPerAgent-1)/requestsPerAgent) }

const (
	approver = "ops@example.com"
	// An approval of heldTool takes one click, since a one-time code can be used only twice a minute.
	heldTool = "tool_0001_write"
)

// An installation is the binary under test, a folder for its files, and a stub behind it.
type installation struct {
	binary, dir, database string
	stub                  *process
	// env has further variables for the binary.
	env []string
	// tokens has one for each agent.
	tokens []string
	// gateway is set by serve.
	gateway *process
}

// install configures a folder. The caller stops the installation.
func (b *bench) install(ctx context.Context, dir string, s shape) (in *installation, err error) {
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(b.scratch, dir)
	}
	in = &installation{binary: b.binary, dir: dir, database: s.database}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	in.stub, err = startPeer(ctx, stubRole, strconv.Itoa(s.tools))
	if err != nil {
		return nil, err
	}
	if err := in.configure(ctx, s); err != nil {
		in.stop()
		return nil, err
	}
	return in, nil
}

// launch installs and serves.
func (b *bench) launch(ctx context.Context, dir string, s shape) (*installation, error) {
	in, err := b.install(ctx, dir, s)
	if err != nil {
		return nil, err
	}
	if err := in.serve(ctx); err != nil {
		in.stop()
		return nil, err
	}
	return in, nil
}

func (in *installation) serve(ctx context.Context) (err error) {
	in.gateway, err = start(in.command(ctx, "serve", "--listen", "127.0.0.1:0"))
	return err
}

func (in *installation) stop() {
	if in.gateway != nil {
		in.gateway.stop()
	}
	in.stub.stop()
}

// caller returns one of the agents, about to call a tool.
func (in *installation) caller(agent int, tool string) *target {
	return newTarget("countersign", in.gateway.url+"/mcp/stub", in.tokens[agent], tool)
}

// data returns the path of the data folder.
func (in *installation) data() string { return filepath.Join(in.dir, "data") }

// open runs a job on the database itself.
func (in *installation) open(
	ctx context.Context,
	clock func() time.Time,
	job func(*store.Store, *snapshot.Cache, *snapshot.Snapshot) error,
) error {
	db, err := store.Open(ctx, store.Location{Dir: in.data(), Postgres: in.database}, clock)
	if err != nil {
		return err
	}
	cache := snapshot.NewCache(db)
	tenant, err := cache.Named(ctx, config.DefaultTenant)
	if err == nil {
		err = job(db, cache, tenant)
	}
	return errors.Join(err, db.Close())
}

// command prepares a run of the binary on the installation's data folder.
func (in *installation) command(ctx context.Context, args ...string) *exec.Cmd {
	args = append(args, "--data", in.data())
	if in.database != "" {
		args = append(args, "--database", in.database)
	}
	cmd := exec.CommandContext(ctx, in.binary, args...) //nolint:gosec // the binary to measure
	cmd.Env = append(os.Environ(), in.env...)
	return cmd
}

// run runs a command of the binary to its end, and returns its output.
func (in *installation) run(ctx context.Context, args ...string) (string, error) {
	output, err := in.command(ctx, args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("countersign %s: %w\n%s%s", args[0], err, output, exit.Stderr)
	}
	return string(bytes.TrimSpace(output)), err
}

// configure sets up the stub, the agents with their tokens, and the policies. Only the agents' rate limit is lifted.
func (in *installation) configure(ctx context.Context, s shape) error {
	var yaml strings.Builder
	fmt.Fprintf(&yaml, `
users:
  - {email: %s, role: admin}
  - {email: support@example.com, role: employee, scopes: ["stub:*"]}
servers:
  - {name: stub, url: %q, tools: {%[3]s: {risk: low}}}
policies:
  - {name: echo, server: stub, tools: [echo], confirmation: no_confirmation_required}
  - {name: held, server: stub, tools: [%[3]s], confirmation: confirmation_required, approvers: [%[1]s],
     decide_within: 1h}
`, approver, in.stub.url, heldTool)
	for i := 2; i < s.policies; i++ {
		selectors := []string{
			fmt.Sprintf(`server: stub, tools: [%s]`, otherTool(i)),
			fmt.Sprintf(`tools: ["%s*"]`, strings.TrimSuffix(otherTool(i), "write")),
			fmt.Sprintf(`server: stub, tools: [%s], when: "size(args.text) > 100"`, otherTool(i)),
		}
		selector := selectors[i%len(selectors)]
		fmt.Fprintf(&yaml, "  - {name: policy %d, %s, confirmation: step_up_auth_required}\n", i, selector)
	}
	yaml.WriteString("agents:\n")
	for i := range s.agents() {
		fmt.Fprintf(&yaml,
			`  - {name: agent-%d, user: support@example.com, scopes: ["stub:*"], rate_limit: 0, wait: {first: %s}}`+"\n",
			i, config.Duration(s.wait))
	}
	file := filepath.Join(in.dir, "countersign.yaml")
	if err := os.WriteFile(file, []byte(yaml.String()), 0o600); err != nil {
		return err
	}
	if _, err := in.run(ctx, "apply", file); err != nil {
		return err
	}
	// A command for each token would take longer than the measures.
	return in.open(ctx, time.Now, func(db *store.Store, cache *snapshot.Cache, tenant *snapshot.Snapshot) error {
		service := admin.New(db, cache, nil)
		for i := range s.agents() {
			token, err := service.CreateToken(ctx, access.Command(tenant.ID, "bench"), fmt.Sprint("agent-", i))
			if err != nil {
				return err
			}
			in.tokens = append(in.tokens, token)
		}
		return nil
	})
}

// checkLog checks that the log verifies, and holds both records of each call. The flags are for its export.
func (in *installation) checkLog(ctx context.Context, calls int64, flags ...string) error {
	if _, err := in.run(ctx, "audit", "verify"); err != nil {
		return err
	}
	export := in.command(ctx, append([]string{"audit", "export", "--format", "jsonl"}, flags...)...)
	lines, err := export.StdoutPipe()
	if err != nil {
		return err
	}
	if err := export.Start(); err != nil {
		return err
	}
	counts, err := countEvents(lines)
	if err := errors.Join(err, lines.Close(), export.Wait()); err != nil {
		return fmt.Errorf("countersign audit export: %w", err)
	}
	started, executed := counts["mcp.tool.started"], counts["mcp.tool.executed"]
	if started != calls || executed != calls {
		return fmt.Errorf("%d calls were made, but the log has %d started and %d executed", calls, started, executed)
	}
	return nil
}

// countEvents counts the records of a JSON Lines export by their event's name.
func countEvents(lines io.Reader) (map[string]int64, error) {
	counts := map[string]int64{}
	decoder := jsontext.NewDecoder(lines)
	for {
		var record struct {
			Event string `json:"event"`
		}
		err := json.UnmarshalDecode(decoder, &record)
		if errors.Is(err, io.EOF) {
			return counts, nil
		}
		if err != nil {
			return nil, err
		}
		counts[record.Event]++
	}
}
