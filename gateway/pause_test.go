package gateway_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/gateway"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests check what a pause stops on the call path, and what it leaves alone.

const pauseReason = `A key has leaked <b>"%s"</b>`

// otherProcess changes the configuration behind the gateway's back, as a command or another replica does.
func (w *world) otherProcess() *admin.Service { return admin.New(w.DB, snapshot.NewCache(w.DB), nil) }

func (w *world) pause(server string) {
	assert.Must(w.otherProcess().Pause(w.t.Context(), w.Actor(w.admin), server, pauseReason))
}

func (w *world) unpause(server string) {
	actor := w.Actor(w.admin)
	actor.SteppedUpAt = w.DB.Now()
	assert.Must(w.otherProcess().Unpause(w.t.Context(), actor, server, ""))
}

func TestAPauseStopsAllThatWouldReachTheServer(t *testing.T) {
	withinEachEra(t, func(t *testing.T, w *world) {
		for _, paused := range []string{"", "shop"} {
			w.pause(paused)
			sent := len(w.events("mcp.resource.started")) + len(w.events(audit.ToolStarted))
			c := w.raw()
			c.call("quote", `{"amount":1}`).expectResult(t, true, "NOT RUN", "paused", pauseReason)
			c.call("pay", `{"amount":1}`).expectResult(t, true, "NOT RUN", pauseReason)
			for method, params := range map[string]string{
				wire.MethodReadResource: `{"uri":"shop://prices"}`,
				wire.MethodGetPrompt:    `{"name":"greet"}`,
				wire.MethodComplete:     `{"ref":{"type":"ref/prompt","name":"greet"},"argument":{"name":"a","value":""}}`,
			} {
				c.ask(method, params).expectError(t, http.StatusOK, wire.CodeInvalidRequest, pauseReason)
			}

			client := w.connect(nil)
			assert.Equal(t, toolsOf(t, client)["pay"] != nil, true, "whether tools are listed")
			assert.Equal(t, len(assert.Must(client.ListResources(t.Context(), nil)).Resources), 0)
			assert.Equal(t, len(assert.Must(client.ListPrompts(t.Context(), nil)).Prompts), 0)
			assert.Equal(t, len(w.events("mcp.resource.started"))+len(w.events(audit.ToolStarted)), sent)
			assert.Equal(t, len(w.events("mcp.prompt.started"))+len(w.events(audit.ToolHeld)), 0)

			w.unpause(paused)
			c.call("quote", `{"amount":1}`).expectResult(t, false, "done")
			assert.Contains(t, c.ask(wire.MethodReadResource, `{"uri":"shop://prices"}`).body, "apples")
		}
		w.shop.expectCalls(t, 2)
	})
}

func TestAPauseHoldsAtTheVeryNextCall(t *testing.T) {
	for _, tool := range []string{"quote", "pay"} {
		w := newWorld(t, stateless, stateless)
		w.pause("shop")
		w.raw().call(tool, `{"amount":1}`).expectResult(t, true, pauseReason)
		w.shop.expectCalls(t, 0)
		assert.Equal(t, len(w.events(audit.ToolHeld)), 0)
		refused := w.events(audit.ToolRefused)[0]
		assert.Equal(t, refused.Tool+": "+refused.Reason, tool+": an admin has paused calls to the server shop")
	}
}

func TestAPauseOfOneServerIsToldOnlyToItsUsers(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	w.AddServer(&config.Server{Name: "vault", Catalog: gatewaytest.Catalog("open")})
	w.editAgent(func(a *config.Agent) { a.Scopes = []string{"shop:*"} })
	w.pause("vault")
	w.raw().call("quote", `{"amount":1}`).expectResult(t, false, "done")

	w.url = strings.TrimSuffix(w.url, "shop") + "vault"
	w.raw().call("open", `{}`).expectError(t, http.StatusOK, wire.CodeInvalidParams, "unknown tool")
	w.raw().ask(wire.MethodGetPrompt, `{"name":"a"}`).expectError(t, http.StatusOK, wire.CodeInvalidParams, "unknown")
}

func TestAPauseKeepsRequestsAndApprovals(t *testing.T) {
	withinEachEra(t, func(t *testing.T, w *world) {
		w.toAllServers()
		c := w.raw()
		pay := w.Snapshot().Server("shop").Tool("pay").Qualified()
		id := c.call(pay, `{"amount":1}`).expectStatus(t, "pending")
		unwanted := c.call(pay, `{"amount":2}`).expectStatus(t, "pending")
		w.waitOnRepeats()
		w.pause("shop")
		c.resume(id).expectResult(t, true, "NOT RUN", pauseReason, "stays open", id)

		w.approve(id)
		deadline := w.view(id).ExpiresAt
		c.call(pay, `{"amount":1}`).expectResult(t, true, "NOT RUN", pauseReason, "approval is kept", id)
		c.resume(id).expectResult(t, true, pauseReason, "approval is kept")
		c.call("countersign_resume", `{"request_id":"`+unwanted+`","cancel":true}`).expectStatus(t, "withdrawn")
		w.shop.expectCalls(t, 0)

		w.Clock.Advance(time.Minute)
		w.unpause("shop")
		assert.Equal(t, w.view(id).ExpiresAt, deadline, "the deadline that the approver agreed to")
		c.resume(id).expectStatus(t, "approved")
		w.shop.expectCalls(t, 1)
	})
}

func TestAnApprovalStillExpiresDuringAPause(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	id := w.raw().call("pay", `{"amount":1}`).expectStatus(t, "pending")
	w.approve(id)
	w.pause("")
	w.Clock.Advance(25 * time.Hour)
	w.raw().resume(id).expectStatus(t, "expired")
	w.shop.expectCalls(t, 0)
}

func TestAWaitingCallerHearsOfAPauseAndRunsNothing(t *testing.T) {
	for _, wake := range []string{"an approval", "the next step"} {
		w := newWorld(t, stateless, stateless)
		steps := w.stepWaits()
		id := w.raw().call("pay", `{"amount":1}`).expectStatus(t, "pending")
		w.waitOnRepeats()
		waiting := inBackground(func() answer { return w.raw().resume(id) })
		steps <- time.Time{} // It is waiting now.
		w.pause("")
		if wake == "an approval" {
			w.approve(id)
		} else {
			go func() {
				select {
				case steps <- time.Time{}:
				case <-t.Context().Done():
				}
			}()
		}
		receive(t, waiting).expectResult(t, true, "NOT RUN", pauseReason)
		w.shop.expectCalls(t, 0)
	}
}

func TestAPauseThatBeginsWhileConnectingStopsAnApprovedCall(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	id := w.raw().call("pay", `{"amount":1}`).expectStatus(t, "pending")
	w.approve(id)
	connect := func(context.Context, *snapshot.Tool) (approval.Send, error) {
		w.pause("shop")
		return func(context.Context, approval.Dispatch) (approval.Response, error) {
			t.Error("the call was sent")
			return approval.Response{}, context.Canceled
		}, nil
	}
	_, err := w.approvals.Resume(t.Context(), approval.Caller{Principal: w.Principal(w.token), Connect: connect}, id)
	assert.Contains(t, err.Error(), "paused")
	assert.Equal(t, w.view(id).State, approval.Approved)
}

func TestAPauseSpendsNoGrant(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	c := w.raw()
	w.grant(c.call("pay", `{"amount":1}`).expectStatus(t, "pending"))
	c.call("pay", `{"amount":1}`).expectStatus(t, "approved")
	w.pause("shop")
	c.call("pay", `{"amount":2}`).expectResult(t, true, pauseReason)
	assert.Equal(t, len(w.events(audit.Covered)), 0)
	w.unpause("shop")
	c.call("pay", `{"amount":2}`).expectStatus(t, "approved")
	w.shop.expectCalls(t, 2)
}

func TestARepeatOfACallThatNoLongerNeedsApprovalIsPausedToo(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	w.raw().call("pay", `{"amount":1}`).expectStatus(t, "pending")
	w.pause("shop")
	w.classify("pay", config.Low)
	w.raw().call("pay", `{"amount":1}`).expectResult(t, true, pauseReason)
	w.shop.expectCalls(t, 0)
}

func TestAPauseStopsAnObservedServerToo(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	w.raw().call("pay", `{"amount":1}`).expectStatus(t, "pending")
	w.Edit(func(t *config.Tenant) { t.Servers[0].Mode = config.Observe })
	w.raw().call("pay", `{"amount":2}`).expectResult(t, false, "done")
	w.pause("shop")
	w.raw().call("pay", `{"amount":1}`).expectResult(t, true, pauseReason)
	w.raw().call("pay", `{"amount":2}`).expectResult(t, true, pauseReason)
	w.shop.expectCalls(t, 1)
}

func TestARunningCallFinishesDuringAPause(t *testing.T) {
	withinEachEra(t, func(t *testing.T, w *world) {
		c := w.raw()
		running := inBackground(func() answer { return c.call("work", `{}`) })
		receive(t, w.shop.working)
		w.pause("")
		w.shop.proceed <- false
		assert.Contains(t, receive(t, running).body, "worked")
	})
}

func TestARepeatDuringAPauseLearnsThatItsCallRan(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	w.classify("work", config.High)
	id := w.raw().call("work", `{}`).expectStatus(t, "pending")
	w.approve(id)
	c, body := w.raw().prepare(wire.MethodCallTool, `{"name":"work","arguments":{}}`)
	ctx, leave := context.WithCancel(t.Context())
	left := inBackground(func() answer {
		if response, err := c.send(ctx, http.MethodPost, strings.NewReader(body)); err == nil {
			<-ctx.Done()
			_ = response.Body.Close()
		}
		return answer{}
	})
	receive(t, w.shop.working)
	leave()
	receive(t, left)
	receive(t, w.abandoned)
	w.pause("")
	w.shop.proceed <- false
	eventually(t, "the call ended", func() bool { return w.view(id).State == approval.Succeeded })
	w.raw().call("work", `{}`).expectResult(t, false, "worked")
	w.raw().call("work", `{}`).expectResult(t, true, "NOT RUN", pauseReason)
	w.shop.expectCalls(t, 1)
}

func TestALaterRoundWaitsForTheEndOfAPause(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	w.classify("confirm", config.High)
	c := w.raw()
	c.capabilities = `{"elicitation":{}}`
	w.approve(c.call("confirm", `{}`).expectStatus(t, "pending"))
	ticket := c.call("confirm", `{}`).Result.Text("requestState")
	next := `{"name":"confirm","arguments":{},"requestState":"` + ticket +
		`","inputResponses":{"sure":{"action":"accept"}}}`
	w.pause("")
	c.ask(wire.MethodCallTool, next).expectResult(t, true, "NOT FINISHED", pauseReason)
	w.shop.expectCalls(t, 1)
	w.unpause("")
	c.ask(wire.MethodCallTool, next).expectResult(t, false, "accept")
}

func TestATaskOutlastsAPause(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	c := w.taskClient()
	id := c.call("pay", `{"amount":1}`).expectTask(t, wire.ResultTask, "working")
	unwanted := c.call("pay", `{"amount":2}`).expectTask(t, wire.ResultTask, "working")
	w.pause("shop")
	assert.Contains(t, c.task("get", id).Result.Text("statusMessage"), pauseReason, "needs a person's approval")
	w.approve(id)
	polled := c.task("get", id)
	polled.expectTask(t, wire.ResultComplete, "working")
	assert.Contains(t, polled.Result.Text("statusMessage"), pauseReason, "Approved")
	c.task("cancel", unwanted)
	assert.Equal(t, w.view(unwanted).State, approval.Withdrawn)
	w.shop.expectCalls(t, 0)
	w.unpause("shop")
	c.task("get", id).expectTask(t, wire.ResultComplete, "completed")
	w.shop.expectCalls(t, 1)
}

func TestAPauseStopsAPreviewThatHasNotBeenSent(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	w.previewWith("quote")
	w.gateway.BeforeEachTimer(func() { w.pause("shop") }) // A preview starts its timer first.
	w.raw().call("pay", `{"amount":1}`)
	id := w.events(audit.ToolHeld)[0].ConfirmationID
	assert.Contains(t, w.endedPreview(t, id), "missing", "paused")
	w.shop.expectCalls(t, 0)
}

func TestASubscriptionIsSilentDuringAPauseAndGoesOnAfterIt(t *testing.T) {
	withinEachEra(t, func(t *testing.T, w *world) {
		const stock = "shop://stock"
		updates := make(chan string, 10_000)
		listChanged := make(chan struct{}, 100)
		client := w.connect(&mcp.ClientOptions{
			ResourceUpdatedHandler: func(_ context.Context, r *mcp.ResourceUpdatedNotificationRequest) {
				updates <- r.Params.URI
			},
			ResourceListChangedHandler: func(context.Context, *mcp.ResourceListChangedRequest) { listChanged <- struct{}{} },
		})
		update := func(uri string) {
			assert.Must(0, w.shop.ResourceUpdated(t.Context(), &mcp.ResourceUpdatedNotificationParams{URI: uri}))
		}
		for _, uri := range []string{priceList, stock} {
			assert.Must(0, client.Subscribe(t.Context(), &mcp.SubscribeParams{URI: uri}))
			receive(t, w.shop.subscribed)
		}
		eventually(t, "an update arrives", func() bool { update(priceList); return len(updates) > 0 })

		w.pause("shop")
		receive(t, listChanged)
		for range 20 { // The round trips give an update time to arrive.
			update(stock)
			assert.Must(client.ListTools(t.Context(), nil))
		}
		for len(updates) > 0 {
			assert.Equal(t, <-updates, priceList, "an update from before the pause")
		}
		w.unpause("shop")
		receive(t, listChanged)
		eventually(t, "updates go on", func() bool { update(priceList); return len(updates) > 0 })
	})
}

func TestAStreamThatOpensDuringAPauseReachesNoServer(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	w.pause("shop")
	stream := w.openStream(t)
	w.unpause("shop")
	assert.Contains(t, receive(t, stream), `"id":1,"result"`) // It ends normally, so that the client opens another.
	assert.Equal(t, len(w.shop.subscribed), 0)
}

func TestRefusalsDuringAPauseAreCounted(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	w.editAgent(func(a *config.Agent) { a.RateLimit = 0 })
	id := w.raw().call("pay", `{"amount":1}`).expectStatus(t, "pending")
	w.pause("")
	before := len(w.Events(audit.Filter{}))
	for range 2 * throttle.FloodAfter {
		w.raw().call("quote", `{"amount":1}`)
		w.raw().call("pay", `{"amount":1}`)
		w.raw().resume(id)
	}
	assert.Equal(t, len(w.Events(audit.Filter{}))-before, 3*throttle.FloodAfter)
}

func TestTryACallReportsAPause(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	w.pause("shop")
	tenant := w.Snapshot()
	trial := assert.Must(gateway.Try(t.Context(), gateway.TrialCall{
		Snapshot: tenant, Principal: w.Principal(w.token), Tool: tenant.Server("shop").Tool("quote"),
		Arguments: wire.Raw(`{"amount":1}`), Now: w.DB.Now(),
	}))
	assert.Equal(t, trial.Outcome, snapshot.Refused)
	assert.Equal(t, trial.Reason, "an admin has paused calls to the server shop")
}
