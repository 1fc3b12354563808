package gateway_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/capture"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover what is captured of real calls, and how a transcript shows those calls.

func (w *world) capture(period time.Duration) {
	w.Edit(func(t *config.Tenant) { t.Servers[0].Capture = config.Duration(period) })
}

// captured returns a captured value as text. It is empty if the value is not kept.
func (w *world) captured(id string, part capture.Part) string {
	return string(assert.Must(capture.Read(w.t.Context(), w.DB, w.ID, id, part)))
}

// lastCallID returns the id of the latest call that ended without a request.
func (w *world) lastCallID(noun string) string {
	ended := w.events("mcp." + noun + ".executed")
	return ended[len(ended)-1].CallID
}

// transcript returns the bot's calls as the admin sees them, oldest first, with their summaries.
func (w *world) transcript() []query.TranscriptRow {
	queries := query.New(w.DB, w.Cache, w.approvals, nil, nil)
	search := query.TranscriptQuery{AgentID: w.Principal(w.token).Agent.ID, Order: audit.OldestFirst, Values: true}
	return assert.Must(queries.Transcript(w.t.Context(), w.Actor(w.admin), search)).Calls
}

func TestNothingIsCapturedByDefault(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	c := w.raw()
	c.call("quote", `{"amount":1}`).expectResult(t, false, "done")
	w.approve(c.call("pay", `{"amount":1}`).expectStatus(t, "pending"))
	c.call("pay", `{"amount":1}`).expectStatus(t, "approved")
	assert.Equal(t, len(assert.Must(w.DB.Read.ListCaptureUsageOver(t.Context(), -1))), 0)

	// The reply is stored for the agent, and is no part of the transcript.
	rows := w.transcript()
	assert.Equal(t, rows[0].HasValues(), false)
	assert.Equal(t, rows[1].Arguments.Kept, true)
	assert.Equal(t, rows[1].Result.Kept, false)
}

func TestCaptureIsTakenAfterTheGuardrails(t *testing.T) {
	withinEachEra(t, func(t *testing.T, w *world) {
		w.capture(time.Hour)
		w.guard(config.Guardrail{Name: "in", Stage: config.Before, Action: config.Mask, Detect: addresses})
		w.guard(config.Guardrail{Name: "out", Stage: config.After, Action: config.Mask, Pattern: "PIN-[0-9]+"})
		const sent = `{"amount":9007199254740993,"note":"a@example.com PIN-1234"}`
		client := w.connect(nil)
		assert.Must(client.CallTool(t.Context(), callOf("quote", sent)))
		passed := w.lastCallID("tool")
		held := assert.Must(client.CallTool(t.Context(), callOf("pay", sent))).Meta["approval_request_id"].(string)
		w.approve(held)
		assert.Must(client.CallTool(t.Context(), callOf("pay", sent)))

		kept := map[string]string{}
		visit := func(id string, arguments []byte) error {
			kept[id] += string(arguments)
			return nil
		}
		assert.NoError(t, approval.EachKeptArguments(t.Context(), w.DB, w.ID, []string{passed, held, "call_x"}, visit))
		assert.Equal(t, len(kept), 2)
		for _, id := range []string{passed, held} {
			assert.Equal(t, kept[id], `{"amount":9007199254740993,"note":"[masked] PIN-1234"}`)
			assert.Contains(t, w.captured(id, capture.Result), `"note":"[masked] [masked]"`, "9007199254740993")
		}
		assert.Equal(t, w.captured(held, capture.Arguments), "", "a second copy of what the request keeps for longer")
		assert.Equal(t, strings.Contains(fmt.Sprint(w.Events(audit.Filter{})), "PIN-1234"), false, "a value in the log")
	})
}

func TestAWithheldResultAndARefusedCallAreNotCaptured(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	w.capture(time.Hour)
	w.guard(config.Guardrail{Name: "in", Stage: config.Before, Action: config.Block, Detect: addresses})
	w.guard(config.Guardrail{Name: "out", Stage: config.After, Action: config.Block, Pattern: "PIN-[0-9]+"})
	w.raw().call("quote", `{"amount":1,"note":"a@example.com"}`).expectResult(t, true)
	assert.Equal(t, len(assert.Must(w.DB.Read.ListCaptureUsageOver(t.Context(), -1))), 0)

	w.raw().call("quote", `{"amount":1,"note":"PIN-1234"}`).expectResult(t, true, "WITHHELD")
	result := w.captured(w.lastCallID("tool"), capture.Result)
	assert.Contains(t, result, "WITHHELD")
	assert.Equal(t, strings.Contains(result, "PIN-1234"), false)
}

func TestCaptureOutlastsAShorterRetentionAndIgnoresLaterChanges(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	const day = 24 * time.Hour
	w.Edit(func(t *config.Tenant) { t.Settings.Retention = map[config.Risk]config.Duration{config.High: 1} })
	w.capture(30 * day)
	held := w.raw().call("pay", `{"amount":1}`).expectStatus(t, "pending")
	w.capture(0)
	w.raw().call("quote", `{"amount":2}`).expectResult(t, false, "done")
	assert.Equal(t, w.captured(w.lastCallID("tool"), capture.Arguments), "")
	w.Edit(func(t *config.Tenant) { t.Servers = nil })

	sweepAfter := func(wait time.Duration) {
		w.Clock.Advance(wait)
		assert.NoError(t, w.approvals.Sweep(t.Context()))
		assert.NoError(t, capture.NewKeeper(w.DB, config.DefaultLimits()).Sweep(t.Context(), w.Cache))
	}
	sweepAfter(29 * day)
	request := w.view(held)
	assert.Equal(t, len(assert.Must(w.approvals.WithArguments(t.Context(), request.TenantID, request.ID))), 0)
	assert.Equal(t, w.transcript()[0].Arguments.Summary.Line.String(), "amount: 1")
	sweepAfter(day)
	assert.Equal(t, w.transcript()[0].HasValues(), false)
}

func TestATranscriptHasOneRowForEachCall(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	w.capture(time.Hour)
	c := w.raw()
	c.call("quote", `{"amount":1}`)
	held := c.call("pay", `{"amount":2}`).expectStatus(t, "pending")
	c.call("burn", `{"amount":3}`)
	w.editAgent(func(a *config.Agent) { a.Wait.Repeat = new(config.Duration(0)) })
	c.call("pay", `{"amount":2}`).expectStatus(t, "pending")
	choice := approval.Choice{Requests: []string{held}, Validity: config.Validity(time.Hour)}
	assert.NoError(t, w.approvals.Approve(t.Context(), w.Actor(w.admin), choice, identity.Proof{}))
	c.resume(held).expectStatus(t, "approved")
	c.resume(held)
	c.call("pay", `{"amount":4}`).expectStatus(t, "approved")
	c.ask(wire.MethodListResources, `{}`)
	c.ask(wire.MethodReadResource, `{"uri":"`+priceList+`"}`)
	c.ask(wire.MethodGetPrompt, `{"name":"greet"}`)
	w.classify("ship", config.High)
	w.Edit(func(t *config.Tenant) { t.Servers[0].Mode = config.Observe })
	c.call("ship", `{}`).expectResult(t, false, "done")

	var got []string
	for _, row := range w.transcript() {
		line := fmt.Sprintf("%s%s: %s", row.Tool, row.Subject, row.Outcome)
		for _, decision := range row.Decisions {
			line += fmt.Sprintf(", by %s, grant %t", decision.User.Email, row.ByGrant)
		}
		if row.Observed != "" {
			line += ", would be " + string(row.Observed)
		}
		if row.HasValues() {
			line += fmt.Sprintf(" (%s → %s)", row.Arguments.Summary.Line, row.Result.Summary.Line)
		}
		got = append(got, line)
	}
	assert.Items(t, "the transcript", got,
		"quote: succeeded (amount: 1 → done)",
		"pay: succeeded, by ops@example.com, grant false (amount: 2 → done)",
		"burn: refused",
		"pay: succeeded, by ops@example.com, grant true (amount: 4 → done)",
		"resources/read shop://prices: succeeded (uri: shop://prices → apples: 3)",
		"prompts/get greet: succeeded (name: greet → Hello)",
		"ship: succeeded, would be held ( → done)",
	)
}

func TestOnlyTheLastRoundOfARequestIsCaptured(t *testing.T) {
	withinEachEra(t, func(t *testing.T, w *world) {
		w.capture(time.Hour)
		w.classify("confirm", config.High)
		client := w.connect(accepts)
		id := assert.Must(client.CallTool(t.Context(), callOf("confirm", `{}`))).Meta["approval_request_id"].(string)
		w.approve(id)
		assert.Must(client.CallTool(t.Context(), callOf("confirm", `{}`)))
		assert.Contains(t, w.captured(id, capture.Result), "accept at step 2")
		assert.Equal(t, len(w.transcript()), 1)
	})
}
