package gateway_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store/assert"
)

// This test checks "Try a call" against real calls.

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// reconfigure gives every check of a call to the tool "pay" a chance to be the one that stops it.
func reconfigure(random *rand.Rand, t *config.Tenant, now time.Time) {
	rarely := func() bool { return random.IntN(12) == 0 }
	user := config.Find(t.Users, "support@example.com")
	agent := t.Agents[0]
	server := t.Servers[0]
	user.Scopes = []string{"*"}
	agent.RateLimit = 0
	agent.Scopes = oneOf(
		random, []string{"*"}, []string{"shop:*", "account:5"}, []string{"shop:*", "account:5"}, []string{"shop:read"},
	)

	rule := config.ToolRule{
		Risk: oneOf(random, config.Low, config.Low, config.Low, config.High, config.High, config.Critical, config.Forbidden),
	}
	if random.IntN(4) == 0 {
		rule.Bind = map[string][]string{"account": {"amount"}}
	}
	server.Tools["pay"] = rule
	server.Catalog.Offered = nil
	if rarely() {
		server.Catalog.Offered = &config.Listing{Tools: []config.Definition{{Name: "pay", JSON: wire.Raw(`{"name":"pay"}`)}}}
	}

	t.Policies = nil
	for i := range random.IntN(3) {
		t.Policies = append(t.Policies, &config.Policy{
			Name:         fmt.Sprint("policy ", i),
			When:         oneOf(random, "", "args.amount > 100", "args.amount > 100", `args.note.contains("@")`),
			Confirmation: oneOf(random, config.Confirm, config.StepUp, config.FourEyes, config.NotAllowed),
		})
	}
	t.Guardrails = oneOf(
		random,
		nil,
		nil,
		[]*config.Guardrail{{Name: "block", Stage: config.Before, Action: config.Block, Detect: addresses}},
		[]*config.Guardrail{{Name: "mask", Stage: config.Before, Action: config.Mask, Detect: addresses}},
		[]*config.Guardrail{{Name: "keep", Stage: config.Before, Action: config.Keep, Fields: []string{"note"}}},
		[]*config.Guardrail{
			{Name: "set", Stage: config.Before, Action: config.Set, Fields: []string{"amount"}, Value: wire.Raw("500")},
		},
	)

	t.SignOn = nil
	t.ProviderAccounts = nil
	if rarely() {
		t.SignOn = &config.SignOn{Issuer: "https://login.example.com"}
		t.ProviderAccounts = []*config.ProviderAccount{
			{UserID: user.ID, Issuer: t.SignOn.Issuer, AdmittedAt: now.AddDate(-1, 0, 0)},
		}
	}
}

// Under random configurations, a trial must give the outcome and the reason that the real call then gets.
func TestATrialAgreesWithTheCall(t *testing.T) {
	w := newWorld(t, stateless, stateless)
	random := rand.New(rand.NewPCG(1, 2))
	queries := query.New(w.DB, w.Cache, w.approvals, nil, nil)
	c := w.raw()
	seen := map[query.TrialOutcome]int{}
	for range 100 {
		w.Edit(func(t *config.Tenant) { reconfigure(random, t, w.DB.Now()) })
		for range 4 {
			arguments := fmt.Sprintf(
				`{%s,"note":%q}`,
				oneOf(random, `"amount":5`, `"amount":5`, `"amount":500`, `"amount":"5"`, `"Amount":5`, `"lines":[]`),
				oneOf(random, "hello", "a@example.com"),
			)
			trial := assert.Must(queries.Try(t.Context(), w.Actor(w.admin), "bot", "shop__pay", arguments))
			sent := len(w.shop.received())
			got := c.call("pay", arguments)
			seen[trial.Outcome]++

			var agrees bool
			switch trial.Outcome {
			case query.TrialHidden:
				agrees = got.Error != nil && strings.Contains(got.Error.Message, "unknown tool")
			case query.TrialWithheld:
				agrees = got.Result.True("isError") && strings.Contains(got.body, "admin")
			case query.TrialRefused:
				agrees = got.Result.True("isError") && givesReason(got, trial.Reason)
			case query.TrialHeld:
				id := got.expectStatus(t, "pending")
				agrees = w.view(id).Verdict.Same(trial.Verdict)
				c.call("countersign_resume", `{"request_id":"`+id+`","cancel":true}`).expectStatus(t, "withdrawn")
			case query.TrialPassed:
				agrees = trial.Changed == nil || string(got.Result.Get("structuredContent")) == string(trial.Changed)
			}
			if ran := len(w.shop.received()) > sent; !agrees || ran != (trial.Outcome == query.TrialPassed) {
				t.Fatalf("%s: the trial says %v %+v, and the call got %s", arguments, trial.Outcome, trial.Levels, got.body)
			}
		}
	}
	if len(seen) != 5 {
		t.Errorf("the trials miss an outcome: %v", seen)
	}
}

// givesReason reports whether the agent's answer names the same check as the trial's reason. Two checks are worded
// differently for agents and admins, so only their key words are compared.
func givesReason(a answer, reason string) bool {
	for _, key := range []string{"lapsed", "too few people"} {
		if strings.Contains(reason, key) {
			reason = key
		}
	}
	return strings.Contains(a.body, strings.Trim(string(wire.String(reason)), `"`))
}
