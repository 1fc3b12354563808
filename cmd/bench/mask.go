package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// This file measures what guardrails cost on a large result.

// maskedSize is the size of each result.
const maskedSize = 30 << 20

// maskSettings are what the guardrails look for. Each has a server of its name. The first server has no guardrail.
var maskSettings = []struct{ server, keys string }{
	{"none", ""},
	{"detectors", "detect: [secrets, personal_data]"},
	{"pattern", `pattern: '\b[A-Z]{3}-\d{6}\b'`},
	{"words", `pattern: '(?i)\b(confidential|internal only|project falcon|do not forward|privileged|секретно)\b'`},
	{"fields", "fields: [salary, email, password]"},
}

// mask takes the gateway's processor time for one call, for each kind of result and each of maskSettings.
func (b *bench) mask(ctx context.Context) error {
	var result atomic.Pointer[string]
	server := httptest.NewServer(resultStub(&result))
	defer server.Close()
	in := &installation{binary: b.binary, dir: filepath.Join(b.scratch, "mask")}
	token, err := in.configureMasks(ctx, server.URL)
	if err != nil {
		return err
	}
	if err := in.serve(ctx); err != nil {
		return err
	}
	defer in.gateway.stop()

	fmt.Printf("\nSeconds of CPU for a call with a result of %d MiB, by what is masked\n%-20s", maskedSize>>20, "")
	for _, setting := range maskSettings {
		fmt.Printf(" %9s", setting.server)
	}
	fmt.Printf(" %18s\n", "masks by detectors")
	for _, kind := range resultKinds {
		result.Store(new(kind.members(maskedSize)))
		fmt.Printf("%-20s", kind.name)
		masks := map[string]int{}
		for _, setting := range maskSettings {
			caller := newTarget("countersign", in.gateway.url+"/mcp/"+setting.server, token, "echo")
			var took time.Duration
			took, masks[setting.server], err = caller.timeLargeResult(ctx, in.gateway.pid)
			if err != nil {
				return fmt.Errorf("%s with %s: %w", kind.name, setting.server, err)
			}
			fmt.Printf(" %9.2f", took.Seconds())
		}
		fmt.Printf(" %18d\n", masks["detectors"])
	}
	memory, err := mebibytes(in.gateway.pid, peak)
	fmt.Printf("peak memory: %.0f MiB\n", memory)
	return err
}

// resultStub is the stub, but answers each call with a result that has the stored members.
func resultStub(members *atomic.Pointer[string]) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Method") != "tools/call" {
			stub{tools: stubTools(1)}.ServeHTTP(w, r)
			return
		}
		var request struct {
			ID jsontext.Value `json:"id"`
		}
		if err := json.UnmarshalRead(r.Body, &request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete",%s}}`, request.ID, *members.Load())
	}
}

// configureMasks sets up the servers and guardrails of maskSettings, and returns an agent's token.
func (in *installation) configureMasks(ctx context.Context, stubURL string) (string, error) {
	var servers, guardrails strings.Builder
	for _, s := range maskSettings {
		fmt.Fprintf(&servers, "  - {name: %s, url: %q, tools: {echo: {risk: low}}}\n", s.server, stubURL)
		if s.keys != "" {
			fmt.Fprintf(&guardrails, "  - {name: %s, server: %[1]s, stage: after, action: mask, %s}\n", s.server, s.keys)
		}
	}
	yaml := fmt.Sprintf(`
users: [{email: %s, role: admin, scopes: ["*"]}]
agents: [{name: agent, user: %[1]s, scopes: ["*"]}]
servers:
%sguardrails:
%s`, approver, &servers, &guardrails)
	if err := os.MkdirAll(in.dir, 0o700); err != nil {
		return "", err
	}
	file := filepath.Join(in.dir, "countersign.yaml")
	if err := os.WriteFile(file, []byte(yaml), 0o600); err != nil {
		return "", err
	}
	if _, err := in.run(ctx, "apply", file); err != nil {
		return "", err
	}
	return in.run(ctx, "token", "create", "agent")
}

// timeLargeResult makes one call. It returns a process's processor time for it, and the number of masks in the reply.
func (t *target) timeLargeResult(ctx context.Context, pid int) (took time.Duration, masks int, err error) {
	const format = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":{"text":""}%s}}`
	began := cpuTime(pid)
	_, reply, err := t.post(ctx, fmt.Appendf(nil, format, t.tool, t.meta))
	took = cpuTime(pid) - began
	if err == nil && len(reply) < maskedSize/2 {
		err = fmt.Errorf("the result did not come through: %.500s", reply)
	}
	return took, bytes.Count(reply, []byte("[masked]")), err
}
