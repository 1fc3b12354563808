package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The stub and the proxy are this program again, each in its own process, as the gateway is.
const (
	roleVariable = "COUNTERSIGN_BENCH_ROLE"
	stubRole     = "stub"
	proxyRole    = "proxy"
)

func startPeer(ctx context.Context, role, behind string) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self, behind) //nolint:gosec // this very program
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	return start(cmd)
}

func servePeer(ctx context.Context, role, behind string) error {
	server := &http.Server{Handler: http.HandlerFunc(stub), ReadHeaderTimeout: time.Minute}
	if role == proxyRole {
		to, err := url.Parse(behind)
		if err != nil {
			return err
		}
		server.Handler = &httputil.ReverseProxy{
			Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(to) },
			Transport:  &http.Transport{MaxIdleConns: 256, MaxIdleConnsPerHost: 256, DisableCompression: true},
			BufferPool: &buffers{sync.Pool{New: func() any { return new(buffer) }}},
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "listening on", listener.Addr())
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

type buffer = [32 << 10]byte

// buffers spares the proxy an allocation for each reply.
type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte     { return b.pool.Get().(*buffer)[:] }
func (b *buffers) Put(used []byte) { b.pool.Put((*buffer)(used)) }

// stub is the least that a server of 2026-07-28 can be, so that it hides little of what stands in front of it.
func stub(w http.ResponseWriter, r *http.Request) {
	var request struct {
		ID     jsontext.Value `json:"id"`
		Method string         `json:"method"`
		Params struct {
			Arguments struct {
				Text jsontext.Value `json:"text"`
			} `json:"arguments"`
		} `json:"params"`
	}
	if err := json.UnmarshalRead(r.Body, &request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	const cacheable = `"resultType":"complete","ttlMs":0,"cacheScope":"public"`
	var outcome string
	w.Header().Set("Content-Type", "application/json")
	switch request.Method {
	case "tools/call":
		outcome = `"result":{"resultType":"complete","content":[{"type":"text","text":` + string(request.Params.Arguments.Text) + `}]}`
	case "server/discover":
		outcome = `"result":{` + cacheable + `,"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`
	case "tools/list":
		outcome = `"result":{` + cacheable + `,"tools":[` + stubTools() + `]}`
	default:
		w.WriteHeader(http.StatusNotFound)
		outcome = `"error":{"code":-32601,"message":"Method not found"}`
	}
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%s}`, request.ID, outcome)
}

// stubTools lists echo, and a tool for each other policy.
func stubTools() string {
	const format = `{"name":%q,"inputSchema":{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}}`
	tools := []string{fmt.Sprintf(format, "echo")}
	for i := 1; i < policies; i++ {
		tools = append(tools, fmt.Sprintf(format, otherTool(i)))
	}
	return strings.Join(tools, ",")
}

func otherTool(i int) string { return fmt.Sprintf("tool_%03d_write", i) }
