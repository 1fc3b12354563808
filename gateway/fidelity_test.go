package gateway_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/upstream/upstreamtest"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests check that the gateway passes messages on unchanged, including fields that it does not know.

// novel is JSON that no version of MCP defines.
const novel = upstreamtest.Novel

// inEachEraRaw is inEachEra with a raw server in the shop's place, under the shop's catalog.
func inEachEraRaw(t *testing.T, test func(*testing.T, *world, *upstreamtest.Site, wire.Version)) {
	for _, client := range []wire.Version{handshake, stateless} {
		for _, server := range []wire.Version{handshake, stateless} {
			t.Run(string(client+" to "+server), func(t *testing.T) {
				w := newWorld(t, client, server)
				test(t, w, w.serveRaw(server), server)
			})
		}
	}
}

// serveRaw replaces the shop with a server whose exact bytes the test controls.
func (w *world) serveRaw(version wire.Version) *upstreamtest.Site {
	site := upstreamtest.ServeRaw(w.t, version)
	w.Edit(func(t *config.Tenant) { t.Servers[0].URL = site.Config.URL })
	return site
}

func (a answer) expectBody(t *testing.T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(a.body, part) {
			t.Errorf("got %d %s\nwant it to hold %s", a.status, a.body, part)
		}
	}
}

func TestUnknownFieldsSurviveEveryRelayedMethod(t *testing.T) {
	inEachEraRaw(t, func(t *testing.T, w *world, _ *upstreamtest.Site, _ wire.Version) {
		c := w.raw()
		for method, params := range map[string]string{
			wire.MethodCallTool:     `"name":"work","arguments":` + novel,
			wire.MethodGetPrompt:    `"name":"greet","arguments":{"to":"Zoë"}`,
			wire.MethodReadResource: `"uri":"shop://prices/ä b"`,
			wire.MethodComplete: `"ref":{"type":"ref/resource","uri":"shop://{aisle}"},` +
				`"argument":{"name":"aisle","value":"7"},"context":{"arguments":{"floor":"1"}}`,
			wire.MethodListPrompts:   `"cursor":"a+/="`,
			wire.MethodListResources: `"cursor":"0"`,
			wire.MethodListTemplates: `"cursor":"2"`,
		} {
			params += `,"future":` + novel
			// The raw server answers with the params that it got, and with a field of its own.
			got := c.ask(method, `{`+params+`,"_meta":{"example.com/trace":`+novel+`}}`)
			got.expectBody(t, `"got":{`+params, `"example.com/trace":`+novel, `"novel":`+novel)
			if hasType := got.Result.Get(wire.ResultType) != nil; hasType != w.version.Stateless() {
				t.Errorf("%s is not answered in the client's era: %s", method, got.body)
			}
		}
	})
}

func TestEveryKindOfContentSurvivesPassedOrApproved(t *testing.T) {
	const content = `"content":[{"type":"image","data":"AA==","mimeType":"image/png","annotations":{"priority":0.50}},` +
		`{"type":"audio","data":"AA==","mimeType":"audio/wav"},{"type":"resource_link","uri":"shop://a","name":"a"},` +
		`{"type":"resource","resource":{"uri":"shop://b","blob":"AA=="}},` + novel + `],"structuredContent":` + novel
	inEachEraRaw(t, func(t *testing.T, w *world, site *upstreamtest.Site, _ wire.Version) {
		const progress = `"progress":0.50,"future":` + novel
		site.On(wire.MethodCallTool, func(rw http.ResponseWriter, r upstreamtest.Request) {
			token := r.Params.Object(wire.Meta).Get(wire.MetaProgressToken)
			sendEvents(
				rw,
				`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":`+string(token)+`,`+progress+`}}`,
				r.Result(`{`+content+`,"_meta":{"example.com/receipt":`+novel+`}}`),
			)
		})
		c := w.raw()
		w.approve(c.call("pay", `{"amount":1}`).expectStatus(t, "pending"))
		for _, tool := range []string{"quote", "pay"} {
			params := `{"name":"` + tool + `","arguments":{"amount":1},"_meta":{"progressToken":9007199254740993}}`
			c.ask(wire.MethodCallTool, params).
				expectBody(t, `"progressToken":9007199254740993,`+progress, content, `"example.com/receipt":`+novel)
		}
	})
}

// sendEvents writes messages as server-sent events, and flushes them.
func sendEvents(rw http.ResponseWriter, messages ...string) {
	rw.Header().Set("Content-Type", "text/event-stream")
	for _, m := range messages {
		fmt.Fprintf(rw, "data: %s\n\n", m)
	}
	_ = http.NewResponseController(rw).Flush()
}

func TestAServersErrorKeepsItsCodeAndData(t *testing.T) {
	const refusal = `"error":{"code":-31999,"message":"out of apples","data":` + novel + `}`
	inEachEraRaw(t, func(t *testing.T, w *world, site *upstreamtest.Site, _ wire.Version) {
		site.On(wire.MethodCallTool, func(rw http.ResponseWriter, r upstreamtest.Request) {
			upstreamtest.Reply(rw, http.StatusOK, `{"jsonrpc":"2.0","id":`+string(r.ID)+`,`+refusal+`}`)
		})
		c := w.raw()
		w.approve(c.call("pay", `{"amount":1}`).expectStatus(t, "pending"))
		c.call("quote", `{"amount":1}`).expectBody(t, `"id":1,`, refusal)
		c.call("pay", `{"amount":1}`).expectBody(t, `"id":1,`, refusal)
	})
}

func TestAStatelessServerGetsHeadersMadeFromTheBody(t *testing.T) {
	inEachEraRaw(t, func(t *testing.T, w *world, site *upstreamtest.Site, server wire.Version) {
		region := "=?base64?" + base64.StdEncoding.EncodeToString([]byte("Zürich")) + "?="
		c := w.raw().with("Mcp-Param-Unchecked", "unseen")
		if w.version.Stateless() {
			c = c.with("Mcp-Param-Region", region)
		}
		c.call("ship", `{"region":"Zürich"}`)
		w.classify("ship", config.High)
		w.approve(c.call("ship", `{"region":"Zürich"}`).expectStatus(t, "pending"))
		c.call("ship", `{"region":"Zürich"}`).expectStatus(t, "approved")

		want := http.Header{wire.HeaderVersion: {string(server)}, wire.HeaderSession: {"raw"}}
		if server.Stateless() {
			want = http.Header{
				wire.HeaderVersion: {string(server)},
				wire.HeaderMethod:  {"tools/call"},
				wire.HeaderName:    {"ship"},
				"Mcp-Param-Region": {region},
			}
		}
		calls := site.Received(wire.MethodCallTool)
		if len(calls) != 2 {
			t.Fatalf("the server got %d calls", len(calls))
		}
		for _, call := range calls {
			got := http.Header{}
			for name, values := range call.HTTP.Header {
				if strings.HasPrefix(name, "Mcp-") {
					got[name] = values
				}
			}
			if fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("got %v, want %v", got, want)
			}
		}
	})
}

func TestTheClientsFirstChoiceOfReplyIsHonoured(t *testing.T) {
	withinEachEra(t, func(t *testing.T, w *world) {
		for _, test := range []struct{ accept, method, want string }{
			{"application/json, text/event-stream", wire.MethodListTools, "application/json"},
			{"Text/Event-Stream , application/json", wire.MethodListTools, "text/event-stream"},
			{"text/event-stream;q=0.1, application/json", wire.MethodListTools, "application/json"},
			// This notification has an id, so its status is 400.
			{"text/event-stream, application/json", wire.NotifyInitialized, "application/json"},
		} {
			c, body := w.raw().prepare(test.method, `{}`)
			r := assert.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, c.url, strings.NewReader(body)))
			r.Header = c.with("Accept", test.accept).header
			response, err := http.DefaultClient.Do(r)
			if err != nil {
				t.Fatal(err)
			}
			_ = response.Body.Close()
			if got := response.Header.Get("Content-Type"); got != test.want {
				t.Errorf("%+v: got %s", test, got)
			}
		}
	})
}

func TestLongListsArriveWhole(t *testing.T) {
	const more = mcp.DefaultPageSize + 1
	inEachEra(t, func(t *testing.T, w *world) {
		for i := range more {
			name := fmt.Sprint("item", i)
			w.shop.AddPrompt(&mcp.Prompt{Name: name}, nil)
			w.shop.AddResource(&mcp.Resource{Name: name, URI: "shop://" + name}, nil)
			w.shop.AddResourceTemplate(&mcp.ResourceTemplate{Name: name, URITemplate: "shop://" + name + "/{size}"}, nil)
		}
		client := w.connect(nil)
		ctx := t.Context()
		prompts := count(client.Prompts(ctx, nil))
		resources := count(client.Resources(ctx, nil))
		templates := count(client.ResourceTemplates(ctx, nil))
		if prompts != more+1 || resources != more+1 || templates != more || len(w.events("mcp.prompt.executed")) != 2 {
			t.Errorf("got %d prompts, %d resources and %d templates", prompts, resources, templates)
		}
	})
}

// count returns the number of items in a paged listing.
func count[T any](items func(func(T, error) bool)) (n int) {
	for item, err := range items {
		assert.Must(item, err)
		n++
	}
	return n
}

func TestListChangesReachTheClient(t *testing.T) {
	inEachEra(t, func(t *testing.T, w *world) {
		tools := make(chan bool, 1000)
		prompts := make(chan bool, 1000)
		resources := make(chan bool, 1000)
		w.connect(&mcp.ClientOptions{
			ToolListChangedHandler:     func(context.Context, *mcp.ToolListChangedRequest) { tools <- true },
			PromptListChangedHandler:   func(context.Context, *mcp.PromptListChangedRequest) { prompts <- true },
			ResourceListChangedHandler: func(context.Context, *mcp.ResourceListChangedRequest) { resources <- true },
		})
		// The server drops its notifications until the stream to it is open. It also waits for a pause, so changes must not
		// come too often.
		tries := 0
		eventually(t, "each change is received", func() bool {
			tries++
			if tries%25 == 1 {
				w.shop.add("new", payment, echo)
				w.shop.AddPrompt(&mcp.Prompt{Name: "new"}, nil)
				w.shop.AddResource(&mcp.Resource{Name: "new", URI: "shop://new"}, nil)
			}
			return len(tools) > 0 && len(prompts) > 0 && len(resources) > 0
		})
	})
}

func TestAClientsCancellationReachesTheServer(t *testing.T) {
	inEachEra(t, func(t *testing.T, w *world) {
		client := w.connect(nil)
		ctx, cancel := context.WithCancel(t.Context())
		go client.CallTool(ctx, callOf("work", `{}`)) //nolint:errcheck // it is never answered
		receive(t, w.shop.working)
		cancel()
		receive(t, w.shop.cancelled)
		if got := textOf(assert.Must(client.CallTool(t.Context(), callOf("quote", `{"amount":1}`)))); got != "done" {
			t.Errorf("the next call got %q", got)
		}
	})
}

func TestLogMessagesBelowTheLevelStayAway(t *testing.T) {
	inEachEra(t, func(t *testing.T, w *world) {
		c := w.raw()
		for _, level := range []string{"debug", "error", "info"} {
			params := `{"name":"work","_meta":{"io.modelcontextprotocol/logLevel":"` + level + `"}}`
			if !w.version.Stateless() {
				c.ask(wire.MethodSetLevel, `{"level":"`+level+`"}`)
				params = `{"name":"work"}`
			}
			w.shop.proceed <- false
			got := c.ask(wire.MethodCallTool, params)
			if strings.Contains(got.body, wire.NotifyLog) != (level != "error") ||
				!strings.Contains(got.body, "worked") {
				t.Errorf("at %s, of a message at info: %s", level, got.body)
			}
		}
	})
}

func TestUnsubscribingReachesTheServer(t *testing.T) {
	inEachEra(t, func(t *testing.T, w *world) {
		client := w.connect(
			&mcp.ClientOptions{ResourceUpdatedHandler: func(context.Context, *mcp.ResourceUpdatedNotificationRequest) {}},
		)
		if err := client.Subscribe(t.Context(), &mcp.SubscribeParams{URI: priceList}); err != nil {
			t.Fatal(err)
		}
		receive(t, w.shop.subscribed)
		if err := client.Unsubscribe(t.Context(), &mcp.UnsubscribeParams{URI: priceList}); err != nil {
			t.Fatal(err)
		}
		receive(t, w.shop.unsubscribed)
	})
}
