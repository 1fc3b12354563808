package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file says in words who must approve a call.

// A Requirement says who must approve a call, with all of its demands taken together.
// Every sentence about that, for people and for agents, comes from here.
type Requirement struct {
	// People is the smallest number of different people who can approve the call.
	People int
	// Impossible is whether too few people qualify. People is then 0.
	Impossible bool
	// Refused is whether no approval could let the call run.
	Refused bool
	// Demands leaves out each demand that is met whenever another one is.
	Demands []Demand

	// clauses say who can meet each of Demands.
	clauses []string
}

// AnyRequester stands for the user of an agent, where no agent in particular is meant. No policy names this person.
var AnyRequester = &config.User{Meta: config.Meta{ID: "any requester"}, Role: config.Employee}

// endOfTime is after every account was created.
var endOfTime = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// Requirement is Quorum.Requirement for a future call by an agent whose user has no part in the policies.
func (v Verdict) Requirement(people []*config.User) Requirement {
	q := Quorum{Demands: v.Demands, RequesterID: AnyRequester.ID, OpenedAt: endOfTime}
	if slices.ContainsFunc(v.Demands, Demand.NamesRequester) {
		people = append(slices.Clip(people), AnyRequester)
	}
	return q.Requirement(people)
}

// NamesRequester reports whether the agent's own user is named as such, as an approver or a backup.
func (d Demand) NamesRequester() bool {
	return slices.Contains(d.Approvers, config.Requester) || slices.Contains(d.Backups, config.Requester)
}

// Requirement works out who must approve, among these people. If it takes backups, it counts them too.
func (q Quorum) Requirement(people []*config.User) Requirement {
	if slices.ContainsFunc(q.Demands, func(d Demand) bool { return d.Confirmation == config.NotAllowed }) {
		return Requirement{Refused: true}
	}
	q.Demands = slices.DeleteFunc(slices.Clone(q.Demands), func(d Demand) bool { return !d.Confirmation.Holds() })
	fewest, possible := q.Fewest(people, nil)
	if !possible {
		q = q.Eventually()
		fewest, possible = q.Fewest(people, nil)
	}
	r := Requirement{People: fewest, Impossible: !possible, Demands: q.withoutImplied(people)}
	for _, d := range r.Demands {
		r.clauses = append(r.clauses, q.clause(d, people))
	}
	return r
}

// withoutImplied drops each demand that is met by whatever meets another one.
func (q Quorum) withoutImplied(people []*config.User) []Demand {
	var kept []Demand
	for _, d := range q.Demands {
		// Where a policy and the default ask the same, the policy is the one to keep.
		implied := func(other Demand) bool {
			return q.implies(other, d, people) && (other.Policy != "" || !q.implies(d, other, people))
		}
		if slices.ContainsFunc(kept, implied) {
			continue
		}
		kept = slices.DeleteFunc(kept, func(other Demand) bool { return q.implies(d, other, people) })
		kept = append(kept, d)
	}
	return kept
}

// implies reports whether any approvals by these people that meet d also meet the other demand.
func (q Quorum) implies(d, other Demand, people []*config.User) bool {
	if d.People() < other.People() || !subset(d.Methods, other.Methods) {
		return false
	}
	return !slices.ContainsFunc(people, func(user *config.User) bool {
		return q.Qualifies(d, user) && !q.Qualifies(other, user)
	})
}

// Stacked reports whether several demands must each be met by their own approvers.
func (r Requirement) Stacked() bool { return len(r.Demands) > 1 }

// Includes reports whether the demand is one of Demands.
func (r Requirement) Includes(d Demand) bool {
	return slices.ContainsFunc(r.Demands, func(own Demand) bool { return own.Key() == d.Key() })
}

// Sentence says who must approve, in full.
func (r Requirement) Sentence() string {
	if len(r.Demands) == 0 {
		return r.Headline()
	}
	clauses := slices.Clone(r.clauses)
	separately := 0
	for i, d := range r.Demands {
		separately += d.People()
		if !r.allStepUp() && d.Confirmation != config.Confirm {
			clauses[i] += " (with step-up)"
		}
	}
	who := strings.Join(clauses, ", as well as ")

	switch {
	case r.Impossible:
		return r.opening() + ". It takes " + who + "."
	case r.People < separately:
		return r.opening() + ": " + who + "." + r.stepUpWords() + " Somebody who fits several of these counts for each."
	default:
		return r.opening() + ": " + who + "." + r.stepUpWords()
	}
}

// Headline is Sentence without any names, for those who may not know who the approvers are.
func (r Requirement) Headline() string { return r.opening() + "." + r.stepUpWords() }

// opening says how many people must approve.
func (r Requirement) opening() string {
	switch {
	case r.Refused:
		return "No agent may do this"
	case len(r.Demands) == 0:
		return "Nobody needs to approve"
	case r.Impossible:
		return "Too few people can approve"
	case r.People == 1:
		return "One person must approve"
	default:
		return countWord(r.People) + " people must approve"
	}
}

// stepUpWords returns a sentence, with a space before it, if all who approve must confirm who they are.
func (r Requirement) stepUpWords() string {
	switch {
	case len(r.Demands) == 0 || r.Impossible || !r.allStepUp():
		return ""
	case r.People == 1:
		return " They must confirm who they are."
	default:
		return " Each must confirm who they are."
	}
}

// allStepUp reports whether every demand needs its approvers to confirm who they are.
func (r Requirement) allStepUp() bool {
	return !slices.ContainsFunc(r.Demands, func(d Demand) bool { return d.Confirmation == config.Confirm })
}

// Brief says what it takes beyond one ordinary approver, and names nobody. It is for agents, and may be empty.
func (r Requirement) Brief() string {
	needsAdmin := slices.ContainsFunc(r.Demands, func(d Demand) bool {
		return d.Confirmation == config.AdminApproval
	})
	switch {
	case r.People > 1 && needsAdmin:
		return countWord(r.People) + " different people must approve, among them an admin."
	case r.People > 1:
		return countWord(r.People) + " different people must approve."
	case needsAdmin:
		return "An admin must approve."
	default:
		return ""
	}
}

// countWord spells out a number of at least two, for the start of a sentence.
func countWord(n int) string {
	words := []string{"Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine"}
	if n-2 < len(words) {
		return words[n-2]
	}
	return strconv.Itoa(n)
}

// clause says who can meet a demand, such as "any two from finance".
func (q Quorum) clause(d Demand, people []*config.User) string {
	approvers := d.Approvers
	if q.Escalated(d) {
		approvers = slices.Concat(approvers, d.Backups)
	}
	admins, beforeGroup := "an admin", "anybody in "
	switch {
	case d.People() > 1:
		admins, beforeGroup = "the admins", ""
	case d.Confirmation == config.AdminApproval:
		beforeGroup = "an admin in "
	}

	var names []string
	if len(d.Approvers) == 0 {
		names = append(names, admins)
	}
	for _, approver := range approvers {
		group, isGroup := approver.Group()
		counts := func(user *config.User) bool {
			return approver.Includes(user, q.RequesterID) && q.Qualifies(d, user)
		}
		switch {
		case isGroup:
			names = append(names, beforeGroup+group)
		case slices.ContainsFunc(people, counts):
			names = append(names, personName(approver, people))
		}
	}

	switch {
	case len(names) == 0:
		return "an approver other than those named"
	case d.People() == 1:
		return joinNames(names, "or")
	case len(d.Approvers) == 0 && len(names) == 1:
		return "any two admins"
	default:
		return "any two from " + joinNames(names, "and")
	}
}

// personName names an approver that is not a group.
func personName(approver config.Approver, people []*config.User) string {
	if approver == config.Requester {
		return "the agent's own user"
	}
	return config.Find(people, string(approver)).DisplayName()
}

// joinNames lists the first few names, and counts the rest.
func joinNames(names []string, conjunction string) string {
	const most = 6
	if len(names) > most {
		names = append(slices.Clone(names[:most-1]), fmt.Sprintf("%d others", len(names)-most+1))
	}
	last := len(names) - 1
	if last == 0 {
		return names[0]
	}
	return strings.Join(names[:last], ", ") + " " + conjunction + " " + names[last]
}
