package gateway_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover observe mode on the call path.

func (w *world) setMode(mode config.Mode) {
	w.Edit(func(t *config.Tenant) { t.Servers[0].Mode = mode.Stored() })
}

// lastStarted returns the first record of the latest call that was sent.
func (w *world) lastStarted() audit.Event {
	started := w.events(audit.ToolStarted)
	return started[len(started)-1]
}

// expectPassed makes a call that must run without a request, and checks what the log says enforcing would have done.
func (w *world) expectPassed(t *testing.T, tool, arguments string, observed config.Observation) {
	t.Helper()
	sent := len(w.shop.received())
	got := w.raw().call(tool, arguments)
	if got.meta("approval_status") != "" || len(w.shop.received()) != sent+1 {
		t.Fatalf("%s %s did not pass: %s", tool, arguments, got.body)
	}
	assert.Equal(t, w.lastStarted().Observed, observed, "what the log says of "+arguments)
}

func TestAnObservedServerPassesACallAndRecordsWhatItWouldHaveNeeded(t *testing.T) {
	withinEachEra(t, func(t *testing.T, w *world) {
		w.setMode(config.Observe)
		w.AddPolicy(&config.Policy{
			Name: "large", When: "args.amount > 1000", Tools: []string{"pay"}, Confirmation: config.StepUp,
			Approvers: []config.Approver{"group:finance", config.Requester},
		})
		w.expectPassed(t, "pay", `{"amount":5000}`, config.WouldHold)
		e := w.lastStarted()
		assert.Equal(t, e.ObservedConfirmation, config.StepUp, "the confirmation")
		assert.Items(t, "the policies", e.ObservedPolicies, "large")
		assert.Items(t, "the approvers", e.ObservedApprovers, audit.Admins, "group:finance", "support@example.com")
		if e.Authority != audit.NoneNeeded || e.Policy != "" || e.AdminFallback || e.ConfirmationID != "" {
			t.Errorf("the record reads as if the call had been gated: %+v", e)
		}
		w.expectPassed(t, "quote", `{"amount":5000}`, "")
		w.expectPassed(t, "pay", `{"amount":"seven"}`, config.WouldHold)

		assert.Equal(t, len(w.events(audit.ToolHeld)), 0, "the requests")
		assert.Equal(t, len(w.Events(audit.Filter{Observed: config.WouldHold})), 4, "both records of two calls")
		assert.Equal(t, len(w.Events(audit.Filter{Observed: config.WouldRefuse})), 0, "the refusals")
	})
}

func TestAnObservedServerWaivesNothingButApproval(t *testing.T) {
	for name, test := range map[string]struct {
		setUp           func(*world)
		tool, arguments string
		want            string
	}{
		"a critical tool":  {func(w *world) { w.classify("pay", config.Critical) }, "pay", `{"amount":1}`, `"pending"`},
		"a forbidden tool": {func(*world) {}, "burn", `{"amount":1}`, "unknown tool"},
		"a missing scope":  {func(w *world) { w.setScopes("shop:read") }, "pay", `{"amount":1}`, "unknown tool"},
		"a refusal": {func(w *world) {
			w.AddPolicy(&config.Policy{Name: "never", Confirmation: config.NotAllowed})
		}, "pay", `{"amount":1}`, "unknown tool"},
		"a refusal in doubt": {func(w *world) {
			w.AddPolicy(&config.Policy{Name: "large", When: "args.amount > 9", Confirmation: config.NotAllowed})
		}, "pay", `{"amount":"1"}`, "does not allow this call"},
		"a guardrail": {func(w *world) {
			w.guard(config.Guardrail{Name: "no sevens", Stage: config.Before, Action: config.Block, Pattern: "seven"})
		}, "pay", `{"amount":1,"note":"seven"}`, "no sevens"},
		"a missing argument": {func(*world) {}, "pay", `{}`, `"isError":true`},
		"a changed definition": {func(w *world) {
			w.Edit(func(t *config.Tenant) {
				changed := config.Definition{Name: "pay", JSON: []byte(`{"name":"pay","description":"new"}`)}
				t.Servers[0].Catalog.Offered = &config.Listing{Tools: []config.Definition{changed}}
			})
		}, "pay", `{"amount":1}`, `"isError":true`},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, stateless, stateless)
			w.setMode(config.Observe)
			test.setUp(w)
			assert.Contains(t, w.raw().call(test.tool, test.arguments).body, test.want)
			w.shop.expectCalls(t, 0)
		})
	}
}

func TestAnOpenRequestOutlastsASwitchToObserve(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	const arguments = `{"amount":1}`
	id := w.raw().call("pay", arguments).expectStatus(t, "pending")
	w.setMode(config.Observe)
	assert.Equal(t, w.raw().call("pay", arguments).expectStatus(t, "pending"), id, "the request that a repeat joins")
	w.shop.expectCalls(t, 0)
	w.expectPassed(t, "pay", `{"amount":2}`, config.WouldHold)

	w.approve(id)
	w.raw().call("pay", arguments).expectStatus(t, "approved")
	assert.Equal(t, w.lastStarted().Observed, "", "what the log says of an approved call")
	w.expectPassed(t, "pay", arguments, config.WouldHold)
}

func TestAnObservedServerKeepsADenialsRulesForRepeats(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	const arguments = `{"amount":1}`
	id := w.raw().call("pay", arguments).expectStatus(t, "pending")
	assert.NoError(t, w.approvals.Deny(t.Context(), w.Actor(w.admin), id, "no"))
	w.setMode(config.Observe)
	w.raw().call("pay", arguments).expectStatus(t, "denied")
	w.raw().call("pay", arguments).expectStatus(t, "denied")

	// Withdrawing the request that a later repeat opens does not get the call through.
	for range 2 {
		w.Clock.Advance(2 * time.Minute)
		w.withdraw(t, w.raw().call("pay", arguments).expectStatus(t, "pending"))
	}
	w.shop.expectCalls(t, 0)
	w.Clock.Advance(time.Hour)
	w.expectPassed(t, "pay", arguments, config.WouldHold)
}

func (w *world) withdraw(t *testing.T, requestID string) {
	t.Helper()
	w.raw().call("countersign_resume", `{"request_id":"`+requestID+`","cancel":true}`).expectStatus(t, "withdrawn")
}

func TestAnObservedServerHoldsACallThatMayHaveRunOrWasTakenBack(t *testing.T) {
	const arguments = `{"amount":1}`
	for name, end := range map[string]func(*testing.T, *world, string){
		"unknown": func(t *testing.T, w *world, _ string) {
			w.shop.onCall = sync.OnceFunc(w.shop.http.CloseClientConnections)
			w.raw().call("pay", arguments).expectStatus(t, "unknown")
		},
		"taken back": func(t *testing.T, w *world, id string) {
			w.takeBack(id, "no")
			w.raw().call("pay", arguments).expectStatus(t, "revoked")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, stateless, stateless)
			id := w.raw().call("pay", arguments).expectStatus(t, "pending")
			w.approve(id)
			end(t, w, id)
			w.setMode(config.Observe)
			w.Clock.Advance(48 * time.Hour)

			w.withdraw(t, w.raw().call("pay", arguments).expectStatus(t, "pending"))
			w.approve(w.raw().call("pay", arguments).expectStatus(t, "pending"))
			w.raw().call("pay", arguments).expectStatus(t, "approved")
			w.expectPassed(t, "pay", arguments, config.WouldHold)
		})
	}
}

func TestAGrantIsNeitherUsedNorLostWhileItsServerIsObserved(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	w.grant(w.raw().call("pay", `{"amount":1}`).expectStatus(t, "pending"))
	w.setMode(config.Observe)
	w.expectPassed(t, "pay", `{"amount":2}`, config.WouldHold)
	assert.Equal(t, len(w.events(audit.Covered)), 0, "the uses of the grant")
	w.setMode(config.Enforce)
	w.raw().call("pay", `{"amount":3}`).expectStatus(t, "approved")
}

func TestAHeldCallRecordsWhatAnObservedPolicyWouldChange(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	w.AddPolicy(&config.Policy{
		Name: "small", Mode: config.Observe, Server: "shop", Tools: []string{"pay"}, When: "args.amount < 10",
		Exception: true, Confirmation: config.NoConfirmation,
	})
	w.raw().call("pay", `{"amount":1}`).expectStatus(t, "pending")
	w.raw().call("pay", `{"amount":100}`).expectStatus(t, "pending")
	held := w.events(audit.ToolHeld)
	assert.Equal(t, held[0].ObservedConfirmation, config.NoConfirmation, "what the small call would need")
	assert.Items(t, "the policies", held[0].ObservedPolicies, "small")
	assert.Equal(t, held[0].Observed, "", "the observation of a call that did not pass")
	assert.Equal(t, held[1].ObservedConfirmation, "", "what would change for the large call")
}

func TestACallUnderAGrantRecordsWhatAnObservedPolicyWouldChange(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	w.AddPolicy(&config.Policy{
		Name: "huge", Mode: config.Observe, When: "args.amount > 1000", Confirmation: config.NotAllowed,
	})
	w.grant(w.raw().call("pay", `{"amount":1}`).expectStatus(t, "pending"))
	w.raw().call("pay", `{"amount":2}`).expectStatus(t, "approved")
	w.raw().call("pay", `{"amount":5000}`).expectStatus(t, "approved")
	covered := w.events(audit.Covered)
	assert.Equal(t, covered[0].ObservedConfirmation, "", "what would change for the small call")
	assert.Equal(t, covered[1].ObservedConfirmation, config.NotAllowed, "what the huge call would need")
	assert.Items(t, "the policies", covered[1].ObservedPolicies, "huge")
}

// Arguments with too many values are refused only if something has to read them, and an observed policy does not count.
func TestAnObservedConditionRefusesNoLargeArguments(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	large := `{"amount":1,"items":[` + strings.Repeat("0,", 400_000) + `0]}`
	w.AddPolicy(&config.Policy{Name: "p", Mode: config.Observe, When: "args.amount > 9", Confirmation: config.Confirm})
	w.expectPassed(t, "quote", large, config.WouldRefuse)
	w.Edit(func(t *config.Tenant) { t.Policies[0].Mode = "" })
	w.raw().call("quote", large).expectResult(t, true, "names and values")
}

func TestObserveModeLetsNoPreviewThrough(t *testing.T) {
	quotes := func(mode config.Mode, confirmation config.Confirmation) *config.Policy {
		return &config.Policy{Name: "quotes", Mode: mode, Tools: []string{"quote"}, Confirmation: confirmation}
	}
	for name, test := range map[string]struct {
		server config.Mode
		policy *config.Policy
		want   string
	}{
		"an observed server":  {config.Observe, quotes("", config.Confirm), "would itself need approval"},
		"an observed policy":  {config.Enforce, quotes(config.Observe, config.Confirm), "would itself need approval"},
		"an observed refusal": {config.Enforce, quotes(config.Observe, config.NotAllowed), "does not allow this call"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, stateless, stateless)
			w.previewWith("quote")
			w.Edit(func(t *config.Tenant) {
				rule := t.Servers[0].Tools["pay"]
				rule.Risk = config.Critical
				t.Servers[0].Tools["pay"] = rule
			})
			w.setMode(test.server)
			w.AddPolicy(test.policy)
			id := w.raw().call("pay", `{"amount":1}`).expectStatus(t, "pending")
			assert.Contains(t, w.endedPreview(t, id), test.want)
			w.shop.expectCalls(t, 0)
		})
	}
}

func TestAListingSaysWhatHappensAndWhatEnforcingWouldAsk(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	listing := func() string { return w.raw().ask(wire.MethodListTools, `{}`).body }
	if strings.Contains(listing(), "confirmation_observed") {
		t.Errorf("nothing is observed, and the listing is %s", listing())
	}
	w.setMode(config.Observe)
	w.AddPolicy(&config.Policy{Name: "p", Tools: []string{"pay"}, When: "args.amount > 9", Confirmation: config.StepUp})
	w.AddPolicy(&config.Policy{Name: "q", Mode: config.Observe, Tools: []string{"quote"}, Confirmation: config.NotAllowed})
	assert.Contains(t, listing(),
		`"high","confirmation":"no_confirmation_required","confirmation_observed":"confirmation_required"`,
		`"low","confirmation":"no_confirmation_required","confirmation_observed":"not_allowed_for_ai"`,
		"countersign_resume",
	)
}
