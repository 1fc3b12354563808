package gateway_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This test makes the same calls under random configurations, each in three forms: as it is, without its observed
// policies, and with everything enforced.

// A setUp is one configuration of the shop.
type setUp struct {
	mode     config.Mode
	risk     config.Risk
	policies []config.Policy
}

func randomSetUp(random *rand.Rand) setUp {
	s := setUp{
		mode: oneOf(random, "", config.Observe),
		risk: oneOf(random, config.Low, config.Medium, config.High, config.High, config.Critical),
	}
	for i := range 1 + random.IntN(4) {
		p := config.Policy{
			Meta:   config.Meta{ID: fmt.Sprint("pol_", i)},
			Name:   fmt.Sprint("policy ", i),
			Mode:   oneOf(random, "", config.Observe),
			Server: oneOf(random, "", "shop", "shop"),
			Tools:  oneOf(random, nil, []string{"p*"}, []string{"pay"}, []string{"pay"}),
			When:   oneOf(random, "", "args.amount > 100", "args.amount < 10", `args.note == "a"`),
			Confirmation: oneOf(random,
				config.NoConfirmation, config.NoConfirmation, config.Confirm, config.StepUp, config.NotAllowed),
			DecideWithin: config.Duration(time.Duration(1+i) * time.Hour),
		}
		if p.When != "" && p.Server != "" {
			p.Exception = len(p.Tools) == 1 && p.Tools[0] == "pay" && random.IntN(2) == 0
			p.ReplacesDefault = !p.Exception && random.IntN(2) == 0
		}
		s.policies = append(s.policies, p)
	}
	return s
}

// changed returns the set-up with another mode for its server, and with the policies that keep returns true for.
func (s setUp) changed(mode config.Mode, keep func(*config.Policy) bool) setUp {
	next := setUp{mode: mode, risk: s.risk}
	for _, p := range s.policies {
		if keep(&p) {
			next.policies = append(next.policies, p)
		}
	}
	return next
}

// A fate is what became of one call, and how snapshot.Judge saw it.
type fate struct {
	// became is "held" or "refused", or empty for a call that passed.
	became, observed config.Observation
	judgement        snapshot.Judgement
}

// fatesUnder configures the shop, and makes each call.
func (w *world) fatesUnder(t *testing.T, s setUp, calls []string) []fate {
	w.Edit(func(tenant *config.Tenant) {
		tenant.Servers[0].Mode = s.mode
		tenant.Servers[0].Tools["pay"] = config.ToolRule{Risk: s.risk}
		tenant.Policies = nil
		for _, p := range s.policies {
			tenant.Policies = append(tenant.Policies, &p)
		}
	})
	w.Clock.Advance(time.Minute) // for the rate limit
	tool := w.Snapshot().Server("shop").Tool("pay")
	fates := make([]fate, len(calls))
	for i, arguments := range calls {
		fates[i].judgement = snapshot.Judge(w.Principal(w.token), tool, []byte(arguments))
		for d := range fates[i].judgement.Verdict.Demands {
			fates[i].judgement.Verdict.Demands[d].PolicyVersion = 0
		}
		sent := len(w.shop.received())
		got := w.raw().call("pay", arguments)
		switch {
		case len(w.shop.received()) > sent:
			fates[i].observed = w.lastStarted().Observed
		case got.meta("approval_status") == "pending":
			fates[i].became = config.WouldHold
			w.withdraw(t, got.expectStatus(t, "pending"))
		default:
			fates[i].became = config.WouldRefuse
		}
	}
	return fates
}

func TestObservingChangesNothingElseAndPredictsEnforcing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, stateless, stateless)
	// The last two disagree with the schema, and lack a required argument.
	calls := []string{`{"amount":1,"note":"a"}`, `{"amount":50,"note":"b"}`, `{"amount":500}`, `{"amount":"5"}`, `{}`}
	seen := map[config.Observation]int{}
	for seed := range uint64(80) {
		s := randomSetUp(rand.New(rand.NewPCG(seed, 16)))
		asItIs := w.fatesUnder(t, s, calls)
		without := w.fatesUnder(t, s.changed(s.mode, func(p *config.Policy) bool { return p.Mode == "" }), calls)
		enforced := w.fatesUnder(t, s.changed("", func(p *config.Policy) bool {
			p.Mode = ""
			return true
		}), calls)

		for i, got := range asItIs {
			about := fmt.Sprintf("seed %d, %s, %+v", seed, calls[i], s)
			if got.became != without[i].became || !reflect.DeepEqual(got.judgement.Verdict, without[i].judgement.Verdict) {
				t.Errorf("%s: the observed policies change %+v to %+v", about, without[i], got)
			}
			if got.became == "" && got.observed != enforced[i].became {
				t.Errorf("%s: the log says %q, and enforcing gives %q", about, got.observed, enforced[i].became)
			}
			predicted, actual := got.judgement.IfEnforced(), enforced[i].judgement
			if predicted.Outcome != actual.Outcome || actual.Refusal == nil && !predicted.Verdict.Same(actual.Verdict) {
				t.Errorf("%s: Judge predicts %+v, and enforcing gives %+v", about, predicted, actual)
			}
			if s.risk == config.Critical && got.became == "" {
				t.Errorf("%s: a critical call passed", about)
			}
			seen[got.observed]++
		}
	}
	if seen[config.WouldHold] < 20 || seen[config.WouldRefuse] < 20 {
		t.Errorf("too few calls were observed to show anything: %v", seen)
	}
}
