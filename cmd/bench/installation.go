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
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const policies = 100

// An installation is the binary under test and a folder for its files.
type installation struct{ binary, dir string }

func (in installation) command(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, in.binary, append(args, "--data", filepath.Join(in.dir, "data"))...) //nolint:gosec // the binary to measure
}

func (in installation) run(ctx context.Context, args ...string) (string, error) {
	output, err := in.command(ctx, args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("countersign %s: %w\n%s%s", args[0], err, output, exit.Stderr)
	}
	return string(bytes.TrimSpace(output)), err
}

// configure sets up the stub, an agent and the policies, and returns the agent's token.
// Only the agent's rate limit differs from the defaults.
func (in installation) configure(ctx context.Context, stubURL string) (string, error) {
	var yaml strings.Builder
	fmt.Fprintf(&yaml, `
users:
  - {email: ops@example.com, role: admin}
  - {email: support@example.com, role: employee, scopes: ["stub:*"]}
agents:
  - {name: bench, user: support@example.com, scopes: ["stub:*"], rate_limit: 0}
servers:
  - {name: stub, url: %q}
policies:
  - {name: echo, server: stub, tools: [echo], confirmation: no_confirmation_required}
`, stubURL)
	for i := 1; i < policies; i++ {
		selector := []string{
			fmt.Sprintf(`server: stub, tools: [%s]`, otherTool(i)),
			fmt.Sprintf(`tools: ["%s*"]`, strings.TrimSuffix(otherTool(i), "write")),
			fmt.Sprintf(`server: stub, tools: [%s], when: "size(args.text) > 100"`, otherTool(i)),
		}[i%3]
		fmt.Fprintf(&yaml, "  - {name: policy %d, %s, confirmation: step_up_auth_required}\n", i, selector)
	}
	file := filepath.Join(in.dir, "countersign.yaml")
	if err := os.WriteFile(file, []byte(yaml.String()), 0o600); err != nil {
		return "", err
	}
	if _, err := in.run(ctx, "apply", file); err != nil {
		return "", err
	}
	return in.run(ctx, "token", "create", "bench")
}

// checkLog checks that the log verifies, and holds both records of each call.
func (in installation) checkLog(ctx context.Context, calls int64) error {
	if _, err := in.run(ctx, "audit", "verify"); err != nil {
		return err
	}
	export := in.command(ctx, "audit", "export", "--format", "jsonl")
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
	if started, executed := counts["mcp.tool.started"], counts["mcp.tool.executed"]; started != calls || executed != calls {
		return fmt.Errorf("%d calls were made, but the log has %d started and %d executed", calls, started, executed)
	}
	return nil
}

func countEvents(lines io.Reader) (map[string]int64, error) {
	counts := map[string]int64{}
	for decoder := jsontext.NewDecoder(lines); ; {
		var record struct {
			Event string `json:"event"`
		}
		if err := json.UnmarshalDecode(decoder, &record); errors.Is(err, io.EOF) {
			return counts, nil
		} else if err != nil {
			return nil, err
		}
		counts[record.Event]++
	}
}
