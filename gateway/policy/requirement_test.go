package policy_test

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
)

// These tests check the sentence that says who must approve.

func member(name string, role config.Role, groups ...string) *config.User {
	return &config.User{
		Meta: config.Meta{ID: name}, Email: name + "@example.com", Name: name, Role: role, Groups: groups,
	}
}

func approvedBy(approvers ...config.Approver) func(*config.Policy) {
	return func(p *config.Policy) { p.ID, p.Approvers = fmt.Sprint(p.Name, approvers), approvers }
}

func TestTheSentenceCoversEveryDemand(t *testing.T) {
	people := []*config.User{
		member("Ops", config.Admin),
		member("Controller", config.Manager, "finance"),
		member("Treasurer", config.Manager, "finance"),
	}
	finance, large := approvedBy("group:finance"), when("args.n > 10")
	type policies = []*config.Policy
	for want, given := range map[string]policies{
		"Nobody needs to approve.":                       {rule(named, nobody)},
		"No agent may do this.":                          {rule(named, config.NotAllowed)},
		"One person must approve: an admin.":             nil,
		"One person must approve: the agent's own user.": {rule(named, config.Confirm, approvedBy(config.Requester))},
		"Two people must approve: an admin, as well as anybody in finance.": {
			rule(named, config.Confirm, large, finance),
		},
		"Three people must approve: any two from finance (with step-up), as well as an admin.": {
			rule(named, config.FourEyes, large, finance),
		},
		"Two people must approve: any two from finance. Each must confirm who they are.": {
			rule(named, config.FourEyes, replacing, finance),
		},
		"Two people must approve: any two from Ops and Controller. Each must confirm who they are.": {
			rule(named, config.FourEyes, replacing,
				approvedBy(config.Requester, "Ops@example.com", "Controller@example.com")),
		},
		"One person must approve: Ops or Controller, as well as anybody in finance. " +
			"Somebody who fits several of these counts for each.": {
			rule(named, config.Confirm, approvedBy("Ops@example.com", "Controller@example.com")),
			rule(named, config.Confirm, finance),
		},
		"One person must approve: an admin in finance or Ops. They must confirm who they are.": {
			rule(named, config.AdminApproval, approvedBy("group:finance", "Ops@example.com", "Controller@example.com")),
		},
		"Too few people can approve. It takes any two admins.": {rule(named, config.FourEyes)},
	} {
		if got := judge(config.High, `{"n":11}`, given...).Requirement(people).Sentence(); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

// The number of people that is stated must be that of the smallest set whose approvals the quorum accepts.
func TestTheStatedNumberIsTheFewestThatTheQuorumAccepts(t *testing.T) {
	random := rand.New(rand.NewPCG(12, 0))
	groups := []string{"a", "b", "c", "d"}
	confirmations := []config.Confirmation{config.Confirm, config.StepUp, config.AdminApproval, config.FourEyes}
	for round := range 500 {
		var people []*config.User
		for i := range 7 {
			role := config.Roles[random.IntN(4)]
			user := member(fmt.Sprint("user", i), role, groups[random.IntN(4)], groups[random.IntN(4)])
			people = append(people, user)
		}
		var policies []*config.Policy
		for i := range 1 + random.IntN(5) {
			p := rule(named, confirmations[random.IntN(4)], when(fmt.Sprint("args.n > ", i)))
			p.ID, p.ReplacesDefault = fmt.Sprint("policy", i), random.IntN(2) == 0
			for range random.IntN(3) {
				named := []string{
					"group:" + groups[random.IntN(4)], people[random.IntN(7)].Email, string(config.Requester),
				}
				p.Approvers = append(p.Approvers, config.Approver(named[random.IntN(3)]))
			}
			policies = append(policies, p)
		}
		demands := judge(config.High, `{"n":11}`, policies...).Demands
		quorum := policy.Quorum{Demands: demands, RequesterID: people[0].ID}

		smallest := 0
		for set := range uint(1) << len(people) {
			var approvals []policy.Approval
			for i, user := range people {
				if set&(1<<i) != 0 {
					approvals = append(approvals, policy.Approval{User: user, Method: config.Passkey})
				}
			}
			if quorum.Met(approvals) && (smallest == 0 || bits.OnesCount(set) < smallest) {
				smallest = bits.OnesCount(set)
			}
		}
		got := quorum.Requirement(people)
		if got.People != smallest || got.Impossible != (smallest == 0) {
			t.Fatalf("round %d: it takes %d people, but the sentence is: %s", round, smallest, got.Sentence())
		}
		// The demands that the sentence leaves out must make no difference.
		quorum.Demands = got.Demands
		if fewest, _ := quorum.Fewest(people, nil); fewest != smallest {
			t.Fatalf("round %d: it takes %d people, but those named take %d: %s",
				round, smallest, fewest, got.Sentence())
		}
	}
}
