package catalog_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/gateway/upstream/catalog"
	peers "github.com/countersign-mcp/countersign/gateway/upstream/upstreamtest"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file tests reading a catalog once.

const (
	handshake = wire.LatestHandshake
	stateless = wire.V20260728
)

func TestMain(m *testing.M) {
	peers.RunChild()
	goleak.VerifyTestMain(m)
}

func newPool(t *testing.T) *upstream.Pool {
	pool := upstream.NewPool(upstream.Options{})
	t.Cleanup(pool.Close)
	return pool
}

// withEachServer runs a test with an SDK server of each era, over each transport.
func withEachServer(t *testing.T, test func(*testing.T, *config.Server)) {
	for _, version := range []wire.Version{handshake, stateless} {
		t.Run("http "+string(version), func(t *testing.T) { test(t, peers.Serve(t, version).Config) })
		t.Run("stdio "+string(version), func(t *testing.T) { test(t, peers.Child(peers.SDK, version)) })
	}
}

// serveListing makes a raw server answer tools/list with result.
func serveListing(site *peers.Site, result string) {
	site.On(wire.MethodListTools, func(w http.ResponseWriter, r peers.Request) {
		peers.Reply(w, http.StatusOK, r.Result(result))
	})
}

func TestEveryPageIsRead(t *testing.T) {
	withEachServer(t, func(t *testing.T, server *config.Server) {
		got, err := catalog.Read(t.Context(), newPool(t), server)
		if err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, tool := range got.Tools {
			names = append(names, tool.Name)
		}
		if fmt.Sprint(names) != "[about describe log repeat roots step touch wait]" || got.Instructions != "Ask nicely." ||
			!strings.Contains(string(got.Info), "peer") || !strings.Contains(string(got.Capabilities), "resources") {
			t.Errorf("got %v, %q, %s, %s", names, got.Instructions, got.Info, got.Capabilities)
		}
	})
}

func TestDefinitionsAreKeptExactlyAndThoseThatCannotBeCalledLeftOut(t *testing.T) {
	const kept = `{"z":` + peers.Novel + `,"name":"kept","execution":{"taskSupport":"optional"},` +
		`"inputSchema":{"properties":{"a":{"x-mcp-header":"A"}}}}`
	site := peers.ServeRaw(t, handshake)
	serveListing(site, `{"tools":[`+kept+`,
		{"name":"task","execution":{"taskSupport":"required"}},
		{"name":"bad header","inputSchema":{"properties":{"a":{"x-mcp-header":"A: b"}}}},
		{"name":"same header","inputSchema":{"properties":{"a":{"x-mcp-header":"To"},"b":{"x-mcp-header":"TO"}}}}]}`)
	got, err := catalog.Read(t.Context(), newPool(t), site.Config)
	if err != nil || len(got.Tools) != 1 || string(got.Tools[0].JSON) != kept {
		t.Errorf("got %s, %v", got.Tools, err)
	}
}

func TestAFlawedCatalogIsRefusedWithItsCause(t *testing.T) {
	var many []string
	for i := range 10_001 {
		many = append(many, fmt.Sprintf(`{"name":"t%d"}`, i))
	}
	for cause, result := range map[string]string{
		`no array of "tools"`:  `{}`,
		"duplicate key":        `{"tools":[{"name":"a","name":"b"}]}`,
		"limit of 10000 tools": `{"tools":[` + strings.Join(many, ",") + `]}`,
	} {
		site := peers.ServeRaw(t, stateless)
		serveListing(site, result)
		_, err := catalog.Read(t.Context(), newPool(t), site.Config)
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error naming %q", err, cause)
		}
	}
}

func TestOnlyAServerThatClaimsToolsMustListThem(t *testing.T) {
	for capabilities, fails := range map[string]bool{`{"tools":{}}`: true, `{"prompts":{}}`: false} {
		site := peers.ServeRaw(t, stateless)
		site.Script(func(w http.ResponseWriter, r peers.Request) bool {
			if r.Method == wire.MethodDiscover {
				peers.Reply(w, http.StatusOK, r.Result(`{"supportedVersions":["2026-07-28"],"capabilities":`+capabilities+`}`))
			} else {
				peers.Reply(w, http.StatusNotFound, r.Refusal(wire.CodeMethodNotFound, "no tools here"))
			}
			return true
		})
		if _, err := catalog.Read(t.Context(), newPool(t), site.Config); (err != nil) != fails {
			t.Errorf("with %s: %v", capabilities, err)
		}
	}
}

func TestReadingLeavesNothingBehind(t *testing.T) {
	site := peers.Serve(t, handshake)
	if _, err := catalog.Read(t.Context(), newPool(t), site.Config); err != nil {
		t.Fatal(err)
	}
	peers.Eventually(t, "the session ended", func() bool { return site.Sessions() == 0 })
}

// The watcher keeps dropping the connections of servers that are not configured, as this one is not.
func TestAChildThatFailsIsQuotedWhileTheWatcherRuns(t *testing.T) {
	w := startWatcher(t, 0)
	server := peers.Child(peers.Broken, handshake)
	server.Env["TOKEN"] = config.Secret{Value: "secret-token"}
	_, err := catalog.Read(t.Context(), w.pool, server)
	if err == nil || !strings.HasSuffix(err.Error(), `(exit status 3); it last wrote "cannot sign in with [hidden]"`) {
		t.Errorf("got %v", err)
	}
}
