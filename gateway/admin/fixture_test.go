package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/admin/manifest"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/store/assert"
)

// This file has the example configuration and the fixture that most tests of this package share.

const paymentsToken = "sk-payments-51e8d27f3a9c"

// example uses most keys. Its stdio server is this test program.
const example = `tenant: default
groups:
  - {name: everyone, scopes: ["files:*"]}
users:
  - {email: ops@example.com, name: Operations, role: admin}
  - {email: support@example.com, role: employee, scopes: ["payments:*"]}
  - {email: controller@example.com, role: manager, groups: [finance]}
  - {email: treasurer@example.com, role: manager, groups: [finance]}
agents:
  - name: support-bot
    user: support@example.com
    scopes: ["files:*", "payments:*"]
    wait: {first: 0s, repeat: 20s}
    pending_as_error: false
servers:
  - name: files
    command: ["${SELF}", serve-files, ./sandbox]
    env: {}
    trust_annotations: true
    approvers: [requester]
  - name: payments
    url: PAYMENTS_URL
    headers: {Authorization: "Bearer ${PAYMENTS_TOKEN}"}
    approvers: ["group:finance"]
    timeout: 10m
    tools:
      "list_*": {risk: low}
      refund: {risk: high, reversible: false, effects: Sends money to a customer.}
policies:
  - name: large refunds
    server: payments
    tools: [refund]
    when: args.amount > 1000
    confirmation: four_eyes_required
    validity: once
`

// TestMain lets the test program also run as the stdio server of the example.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "serve-files" {
		m.Run()
		return
	}
	files := mcp.NewServer(&mcp.Implementation{Name: "files", Version: "1"}, nil)
	offer(files, &mcp.Tool{Name: "read_file", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}})
	offer(files, &mcp.Tool{Name: "write_file"})
	_ = files.Run(context.Background(), &mcp.StdioTransport{}) // until its input ends
}

// offer adds a tool to a server, or replaces the one of that name.
func offer(server *mcp.Server, tool *mcp.Tool) {
	tool.InputSchema = json.RawMessage(`{"type":"object","properties":{"amount":{"type":"integer"}}}`)
	server.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{}, nil
	})
}

// A fixture is an empty tenant, and a real server of payments to configure.
type fixture struct {
	*gatewaytest.Tenant
	*admin.Service
	t        *testing.T
	actor    access.Actor
	source   manifest.Source
	env      map[string]string
	payments *mcp.Server
	http     *httptest.Server
	// authorization is the header of the latest request to payments.
	authorization atomic.Value
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{t: t, payments: mcp.NewServer(&mcp.Implementation{Name: "payments", Version: "1"}, nil)}
	for _, name := range []string{"list_invoices", "refund", "close_account"} {
		offer(f.payments, &mcp.Tool{Name: name})
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return f.payments },
		&mcp.StreamableHTTPOptions{Stateless: true})
	f.http = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodOptions { // a probe of an idle connection has no credentials
			f.authorization.Store(r.Header.Get("Authorization"))
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(f.http.Close)
	self, err := os.Executable()
	assert.NoError(t, err)
	f.env = map[string]string{"SELF": self, "PAYMENTS_TOKEN": paymentsToken}
	getenv := func(name string) string { return f.env[name] }
	f.source = manifest.Source{Name: "c.yaml", Dir: t.TempDir(), Getenv: getenv}
	f.reinstall()
	return f
}

// reinstall starts again on an empty data folder.
func (f *fixture) reinstall() {
	pool := upstream.NewPool(upstream.Options{})
	f.t.Cleanup(pool.Close)
	f.Tenant = gatewaytest.New(f.t)
	f.Service = admin.New(f.DB, f.Cache, pool)
	f.actor = access.Command(f.ID, "root")
}

// edited returns the example, with each old text replaced by the new one after it.
func (f *fixture) edited(oldNew ...string) string {
	f.t.Helper()
	for i := 0; i < len(oldNew); i += 2 {
		assert.Contains(f.t, example, oldNew[i])
	}
	return strings.NewReplacer(oldNew...).Replace(example)
}

// flags are those of the command apply.
type flags struct {
	prune, dryRun bool
	accept        []string
}

// try applies a file, and words its problems as the command does.
func (f *fixture) try(yaml string, with flags) (*admin.Result, error) {
	file, err := manifest.Parse([]byte(strings.ReplaceAll(yaml, "PAYMENTS_URL", f.http.URL)), f.source)
	if err != nil {
		return nil, err
	}
	result, err := f.Apply(f.t.Context(), f.actor,
		&admin.Proposal{Edit: file.Edit(with.prune), Refresh: true, DryRun: with.dryRun, Accept: with.accept})
	if problems, ok := errors.AsType[admin.Problems](err); ok {
		return nil, errors.New(strings.Join(file.Explain(problems), "\n"))
	}
	return result, err
}

// apply applies a file that must be taken, and lists its changes.
func (f *fixture) apply(yaml string, with flags) string {
	f.t.Helper()
	result, err := f.try(yaml, with)
	assert.NoError(f.t, err)
	changes := make([]string, len(result.Changes))
	for i, c := range result.Changes {
		changes[i] = fmt.Sprintf("%s %s %s", c.Verb, c.Kind, c.Name)
	}
	return strings.Join(changes, "; ")
}

// refuse applies a file that must be refused and change nothing, and returns the reasons.
func (f *fixture) refuse(yaml string, with flags) string {
	f.t.Helper()
	before := f.state()
	_, err := f.try(yaml, with)
	if err == nil {
		f.t.Fatalf("this was taken:\n%s", yaml)
	}
	assert.Equal(f.t, f.state(), before)
	return err.Error()
}

// change edits the configuration as a form does.
func (f *fixture) change(actor access.Actor, edit func(*admin.Draft)) error {
	_, err := f.Apply(f.t.Context(), actor, &admin.Proposal{Edit: edit})
	return err
}

// as returns the actor for the user with this address.
func (f *fixture) as(email string) access.Actor { return f.Actor(f.Snapshot().UserByEmail(email)) }

func (f *fixture) export() string {
	f.t.Helper()
	yaml, err := manifest.Export(f.Snapshot())
	assert.NoError(f.t, err)
	return string(yaml)
}

// state differs whenever the configuration or the log does.
func (f *fixture) state() string {
	return fmt.Sprintf("version %d, %d events\n%s", f.Snapshot().Version, len(f.Events(audit.Filter{})), f.export())
}

func (f *fixture) policy(name string) *config.Policy { return config.Find(f.Snapshot().Policies, name) }
