package policy_test

import (
	"testing"

	"github.com/countersign-mcp/countersign/gateway/policy"
)

// This test checks which conditions treat an agent specially because of its name.

func TestAConditionSinglesOutTheNamesThatItTests(t *testing.T) {
	for condition, want := range map[string][2]bool{ // for ci-build, and for mine
		`args.amount < 10`: {false, false},
		`requester.agent.fits("ci-*") && args.amount < 10`:  {true, false},
		`!requester.agent.startsWith("ci-")`:                {true, false},
		`requester.agent.split("-")[0] in ["ci", "cd"]`:     {true, false},
		`requester.agent == "ci-" + "build"`:                {true, false},
		`args.to.all(a, requester.agent.matches("^ci"))`:    {true, false},
		`["ci-"].exists(p, requester.agent.startsWith(p))`:  {true, true},
		`args.path.isUnder("/srv/out/" + requester.agent)`:  {true, true},
		`requester.user == "ops@example.com" || args.agent`: {false, false},
	} {
		singlesOut := policy.SinglesOut(condition)
		if got := [2]bool{singlesOut("ci-build"), singlesOut("mine")}; got != want {
			t.Errorf("%s: got %v, want %v", condition, got, want)
		}
	}
}
