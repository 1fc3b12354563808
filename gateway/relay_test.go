package gateway_test

import (
	"context"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover listings, prompts, resources, log messages and notification streams.

func toolsOf(t *testing.T, client *mcp.ClientSession) map[string]*mcp.Tool {
	tools := map[string]*mcp.Tool{}
	for _, tool := range assert.Must(client.ListTools(t.Context(), nil)).Tools {
		tools[tool.Name] = tool
	}
	return tools
}

func TestListingsComeFromThePinnedCatalog(t *testing.T) {
	inEachEra(t, func(t *testing.T, w *world) {
		w.shop.add("unpinned", payment, echo)
		client := w.connect(nil)
		greeting := client.InitializeResult()
		if greeting.Instructions != "Mind the prices." || greeting.ServerInfo.Name != "the shop" ||
			greeting.Capabilities.Prompts == nil {
			t.Errorf("got %+v", greeting)
		}
		tools := toolsOf(t, client)
		if len(tools) != 6 || tools["burn"] != nil || tools["unpinned"] != nil {
			t.Errorf("listed %v", tools)
		}
		want := mcp.Meta{"risk_level": "high", "confirmation": "confirmation_required", "shop/aisle": "7"}
		if !reflect.DeepEqual(tools["pay"].Meta, want) {
			t.Errorf("got %v, want %v", tools["pay"].Meta, want)
		}
		if tools["pay"].OutputSchema != nil || tools["quote"].OutputSchema == nil {
			t.Error("only a tool whose calls may be held loses its output schema")
		}

		w.AddPolicy(&config.Policy{
			Name:         "large",
			Server:       "shop",
			Tools:        []string{"quote"},
			When:         "args.amount > 1000",
			Confirmation: config.Confirm,
		})
		if quote := toolsOf(t, client)["quote"]; quote.OutputSchema != nil || quote.Meta["confirmation_conditional"] != true {
			t.Errorf("under a condition: %+v", quote)
		}
		w.editAgent(func(a *config.Agent) { a.PendingAsError = true })
		if toolsOf(t, client)["pay"].OutputSchema == nil {
			t.Error("an agent with pending_as_error keeps the schemas")
		}
	})
}

func TestPromptsAndResourcesAreRelayedAndRecorded(t *testing.T) {
	inEachEra(t, func(t *testing.T, w *world) {
		client := w.connect(nil)
		ctx := t.Context()
		prompts := assert.Must(client.ListPrompts(ctx, nil))
		prompt := assert.Must(
			client.GetPrompt(
				ctx,
				&mcp.GetPromptParams{Name: prompts.Prompts[0].Name, Arguments: map[string]string{"to": "private words"}},
			),
		)
		resources := assert.Must(client.ListResources(ctx, nil))
		prices := assert.Must(client.ReadResource(ctx, &mcp.ReadResourceParams{URI: resources.Resources[0].URI}))
		completed := assert.Must(client.Complete(ctx, &mcp.CompleteParams{
			Ref: &mcp.CompleteReference{
				Type: "ref/prompt",
				Name: "greet",
			},
			Argument: mcp.CompleteParamsArgument{Name: "to", Value: "a"},
		}))
		if len(prompt.Messages) != 1 || prices.Contents[0].Text != "apples: 3" || completed.Completion.Values[0] != "apples" {
			t.Errorf("got %+v, %+v, %+v", prompt, prices, completed)
		}
		if w.version.Stateless() {
			tools := assert.Must(client.ListTools(ctx, nil))
			for _, scope := range []string{prompts.CacheScope, resources.CacheScope, prices.CacheScope, tools.CacheScope} {
				if scope != "private" {
					t.Errorf("cacheScope is %q", scope)
				}
			}
		}
		w.raw().ask(wire.MethodReadResource, `{"uri":"shop://clerk:hunter2@stock/a?key=hunter2"}`)

		read := w.events("mcp.resource.executed")
		if len(read) != 3 || read[1].Subject != "resources/read "+priceList ||
			read[2].Subject != "resources/read shop://stock/a" || read[2].Result != "failed" ||
			len(w.events("mcp.prompt.started")) != 2 ||
			w.events("mcp.completion.executed")[0].Subject != "completion/complete greet" {
			t.Errorf("got %+v", read)
		}
		w.expectNotLogged(t, "private words", "hunter2")
	})
}

func TestAServerIsClosedUntilShared(t *testing.T) {
	withinEachEra(t, func(t *testing.T, w *world) {
		w.editAgent(func(a *config.Agent) { a.Scopes = nil })
		changed := make(chan struct{}, 10)
		client := w.connect(&mcp.ClientOptions{
			ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed <- struct{}{} },
		})
		ctx := t.Context()
		greeting := client.InitializeResult()
		if strings.Contains(greeting.Instructions, "prices") || greeting.ServerInfo.Name != "countersign" ||
			greeting.Capabilities.Resources != nil {
			t.Errorf("got %+v", greeting)
		}
		prompts := assert.Must(client.ListPrompts(ctx, nil)).Prompts
		resources := assert.Must(client.ListResources(ctx, nil)).Resources
		if len(toolsOf(t, client))+len(prompts)+len(resources) > 0 {
			t.Error("something is listed")
		}
		_, readErr := client.ReadResource(ctx, &mcp.ReadResourceParams{URI: priceList})
		_, promptErr := client.GetPrompt(ctx, &mcp.GetPromptParams{Name: "greet"})
		if readErr == nil || promptErr == nil || len(w.events("mcp.resource.refused")) != 2 ||
			len(w.events("mcp.resource.started")) != 0 {
			t.Errorf("got %v and %v", readErr, promptErr)
		}

		eventually(t, "the client listens", func() bool { return len(w.events("mcp.stream.opened")) == 1 })
		w.editAgent(func(a *config.Agent) { a.Scopes = []string{"shop:write"} })
		receive(t, changed)
		if tools := toolsOf(t, client); len(tools) != 2 || tools["pay"] == nil || tools["countersign_resume"] == nil {
			t.Errorf("listed %v", tools)
		}
	})
}

func TestResourceUpdatesReachSubscribers(t *testing.T) {
	inEachEra(t, func(t *testing.T, w *world) {
		updated := make(chan string, 1000)
		client := w.connect(&mcp.ClientOptions{
			ResourceUpdatedHandler: func(_ context.Context, r *mcp.ResourceUpdatedNotificationRequest) {
				updated <- r.Params.URI
			},
		})
		if err := client.Subscribe(t.Context(), &mcp.SubscribeParams{URI: priceList}); err != nil {
			t.Fatal(err)
		}
		receive(t, w.shop.subscribed)
		// The server drops an update until the stream to it is open, and nothing says when that is.
		eventually(t, "an update arrives", func() bool {
			return w.shop.ResourceUpdated(t.Context(), &mcp.ResourceUpdatedNotificationParams{URI: priceList}) == nil &&
				len(updated) > 0
		})
		if got := <-updated; got != priceList {
			t.Errorf("got %q", got)
		}
	})
}

// openStream opens the era's stream of notifications, and returns all that it carried once it ends.
func (w *world) openStream(t *testing.T) <-chan string {
	t.Helper()
	c := w.raw()
	method := http.MethodGet
	body := ""
	if w.version.Stateless() {
		method = http.MethodPost
		c, body = c.prepare(
			wire.MethodListen, `{"notifications":{"toolsListChanged":true,"resourceSubscriptions":["shop://prices"]}}`,
		)
	}
	response, err := c.send(t.Context(), method, strings.NewReader(body))
	if err != nil || response.Header.Get("Content-Type") != "text/event-stream" {
		t.Fatalf("got %v, %v", response, err)
	}
	return inBackground(func() string {
		defer response.Body.Close()
		return string(assert.Must(io.ReadAll(response.Body)))
	})
}

func TestANotificationStreamEndsWithItsTokenOrTheGateway(t *testing.T) {
	withinEachEra(t, func(t *testing.T, w *world) {
		revoked := w.openStream(t)
		w.Edit(func(t *config.Tenant) { t.Tokens = nil })
		receive(t, revoked)

		w.token = w.AddAgent("other", w.admin)
		drained := w.openStream(t)
		w.gateway.Drain()
		if got := receive(t, drained); w.version.Stateless() && !strings.Contains(got, `"id":1,"result"`) {
			t.Errorf("it should end with its result: %s", got)
		}
	})
}

func TestALapsedAgentsStreamCarriesNothingFromTheServer(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	subscribe := func() chan struct{} {
		received := make(chan struct{}, 10_000)
		client := w.connect(&mcp.ClientOptions{
			ResourceUpdatedHandler: func(context.Context, *mcp.ResourceUpdatedNotificationRequest) { received <- struct{}{} },
		})
		assert.Must(0, client.Subscribe(t.Context(), &mcp.SubscribeParams{URI: priceList}))
		receive(t, w.shop.subscribed)
		return received
	}
	userID := w.Principal(w.token).User.ID
	w.Edit(func(t *config.Tenant) {
		t.SignOn = &config.SignOn{}
		t.ProviderAccounts = []*config.ProviderAccount{{UserID: userID}}
	})
	lapsed := subscribe()
	w.token = w.AddAgent("other", w.admin)
	other := subscribe()
	eventually(t, "another agent hears ten updates", func() bool {
		return w.shop.ResourceUpdated(t.Context(), &mcp.ResourceUpdatedNotificationParams{URI: priceList}) == nil &&
			len(other) >= 10
	})
	if len(lapsed) > 0 {
		t.Errorf("the lapsed agent received %d", len(lapsed))
	}
}

func TestListeningToResourcesNeedsTheReadScope(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	allowed := w.openStream(t)
	w.editAgent(func(a *config.Agent) { a.Scopes = []string{"shop:write"} })
	if got := receive(t, allowed); !strings.Contains(got, priceList) {
		t.Errorf("got %s", got)
	}
	narrowed := w.openStream(t)
	w.gateway.Drain()
	if got := receive(t, narrowed); !strings.Contains(got, `"notifications":{"toolsListChanged":true}`) {
		t.Errorf("got %s", got)
	}
}

func TestLogMessagesAreRelayed(t *testing.T) {
	inEachEra(t, func(t *testing.T, w *world) {
		c := w.raw()
		params := `{"name":"work","_meta":{"io.modelcontextprotocol/logLevel":"info"}}`
		if !w.version.Stateless() {
			c.ask(wire.MethodSetLevel, `{"level":"info"}`)
			params = `{"name":"work"}`
		}
		w.shop.proceed <- false
		got := c.ask(wire.MethodCallTool, params)
		log, result, _ := strings.Cut(got.body, "\n\n")
		if !strings.Contains(log, wire.NotifyLog) || !strings.Contains(result, "worked") {
			t.Errorf("got %s", got.body)
		}
	})
}

// accepts makes a client accept whatever a server asks its user.
var accepts = &mcp.ClientOptions{
	ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: "accept"}, nil
	},
}

func TestAServerCanAskTheClient(t *testing.T) {
	withinEachEra(t, func(t *testing.T, w *world) {
		got := textOf(assert.Must(w.connect(accepts).CallTool(t.Context(), callOf("confirm", `{}`))))
		if got != "accept at step 2" {
			t.Errorf("got %q", got)
		}
		if w.version.Stateless() {
			if rounds := w.events("mcp.tool.executed"); len(rounds) != 2 || rounds[0].Result != "awaiting_input" {
				t.Errorf("got %+v", rounds)
			}
			return
		}
		asked := w.events("mcp.server.asked")
		if len(asked) != 1 || asked[0].Subject != wire.MethodElicit || len(w.events("mcp.client.told")) != 1 {
			t.Errorf("got %+v", asked)
		}
	})
}
