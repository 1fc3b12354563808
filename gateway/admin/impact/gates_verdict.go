package impact

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file is the part of comparing gates that looks at verdicts: who must approve a call, how, and for how long.

// rulesLoosenings compares the verdicts of two versions of a tool on each kind of call. It gives each reason once,
// for the simplest kind of call that shows it. Rare kinds of call count only if no other kind differs.
func (c comparison) rulesLoosenings(was, is *snapshot.Tool) []string {
	if c.samePeople && was.Rules().Same(is.Rules()) {
		return nil
	}
	pair := rulesPair{was: was.Rules(), is: is.Rules()}
	var undeclared []string
	for _, condition := range conditionsOf(was, is) {
		undeclared = append(undeclared, policy.Undeclared(condition, is.Declares)...)
	}
	if undeclared != nil {
		slices.Sort(undeclared)
		pair.undeclared = fmt.Sprintf("%q", slices.Compact(undeclared))
	}
	return cached(c.byRules, pair, func() []string { return c.casesLoosenings(c.casesOf(pair, is)) })
}

// A rulesPair has all that rulesLoosenings reads of two versions of a tool.
type rulesPair struct {
	was, is *policy.Rules
	// undeclared lists the arguments that the conditions need and that the tool does not have.
	undeclared string
}

// casesOf returns the kinds of call on which two versions of a tool are compared, the simplest first.
func (c comparison) casesOf(pair rulesPair, tool *snapshot.Tool) []policy.Case {
	if !c.isUndo {
		return c.forwardCases(pair, tool)
	}
	pair.was, pair.is = pair.is, pair.was
	cases := slices.Clone(c.forwardCases(pair, tool))
	for i := range cases {
		cases[i].From, cases[i].To = cases[i].To, cases[i].From
	}
	return cases
}

// forwardCases is casesOf for the direction of the change itself.
func (c comparison) forwardCases(pair rulesPair, tool *snapshot.Tool) []policy.Case {
	return cached(c.cases, pair, func() []policy.Case {
		cases := policy.Cases(pair.was, pair.is)
		if usual, ok := policy.WithoutUndeclared(pair.was, pair.is, tool.Declares); ok {
			cases = slices.Insert(cases, 1, usual)
		}
		return cases
	})
}

func (c comparison) casesLoosenings(cases []policy.Case) []string {
	var reasons []string
	given := map[string]bool{}
	for _, call := range cases {
		if call.Rare && reasons != nil {
			break
		}
		for _, reason := range c.verdictLoosenings(call.From, call.To) {
			if given[reason] {
				continue
			}
			given[reason] = true
			if call.When != "" {
				reason = "when " + call.When + ", " + reason
			}
			reasons = append(reasons, reason)
		}
	}
	return reasons
}

// verdictLoosenings returns the ways in which a verdict on one kind of call asks less than it did.
func (c comparison) verdictLoosenings(was, is policy.Verdict) []string {
	if is.Refuses() || was.Confirmation() == config.NoConfirmation {
		return nil
	}
	if was.Refuses() {
		return []string{c.reason("a call is no longer refused", "a call is now refused")}
	}
	isUnconditional := func(d policy.Demand) bool { return d.When == "" }
	defaultIsReplaced := is.Holds() && !slices.ContainsFunc(is.Demands, isUnconditional)

	var reasons []string
	for _, asked := range was.Demands {
		lost := c.lostFromDemand(asked, is.Demands)
		if lost != nil && asked.Policy == "" && defaultIsReplaced {
			reasons = append(reasons,
				c.reason("the server's approvers are no longer asked", "the server's approvers are now asked"))
		}
		reasons = append(reasons, lost...)
	}
	// Another kind of approval has other time limits by default, which would only lengthen the list of reasons.
	if is.Holds() && (reasons == nil || was.Confirmation() == is.Confirmation()) {
		reasons = append(reasons, c.termsLoosenings(was.Terms, is.Terms)...)
	}
	return reasons
}

// lostFromDemand returns nil if one of the remaining demands asks all that was asked. Otherwise it returns
// how the demand of the same policy asks less or, if that policy no longer applies, how the strictest demand does.
func (c comparison) lostFromDemand(asked policy.Demand, remaining []policy.Demand) []string {
	var lost []string
	for i, other := range remaining {
		reasons := c.demandLoosenings(asked, other)
		if reasons == nil {
			return nil
		}
		if i == 0 || other.PolicyID == asked.PolicyID {
			lost = reasons
		}
	}
	return lost
}

var confirmationWords = map[config.Confirmation]string{
	config.NoConfirmation: "no approval",
	config.Confirm:        "one approver",
	config.StepUp:         "one approver with step-up",
	config.AdminApproval:  "an admin",
	config.FourEyes:       "two approvers",
}

var methodWords = map[config.Method]string{
	config.TOTP:     "a code from an app",
	config.Password: "a password",
	config.Manual:   "being signed in",
}

// demandLoosenings returns the ways in which a demand is easier to meet than an earlier one.
func (c comparison) demandLoosenings(was, is policy.Demand) []string {
	key := [2]string{was.PeopleKey(), is.PeopleKey()}
	return cached(c.byDemands, key, func() []string { return c.findDemandLoosenings(was, is) })
}

func (c comparison) findDemandLoosenings(was, is policy.Demand) []string {
	if is.Confirmation.Rank() < was.Confirmation.Rank() {
		return []string{c.reason("a call needs %[2]s instead of %[1]s", "a call needs %[1]s instead of %[2]s",
			confirmationWords[was.Confirmation], confirmationWords[is.Confirmation])}
	}
	var reasons []string
	before, after := c.from.approversOf(was, 0), c.to.approversOf(is, 0)
	if names := after.others.namesNotIn(before.others); names != "" {
		reasons = append(reasons, c.reason("%s can now approve", "an approval by %s is no longer enough", names))
	}
	// Where two approvers take the place of one, one of them is somebody else, so self-approval loosens nothing.
	newSelfApprovers := after.own.namesNotIn(before.own)
	if newSelfApprovers != "" && is.People() == was.People() && (reasons == nil || !was.SelfApproval) {
		reasons = append(reasons, c.reason("%s can now approve their own agents' calls",
			"%s can no longer approve their own agents' calls", newSelfApprovers))
	}
	if reasons == nil {
		reasons = c.backupLoosenings(was, is)
	}
	for _, method := range is.Methods {
		if !slices.Contains(was.Methods, method) {
			reasons = append(reasons,
				c.reason("%s now counts as step-up", "%s no longer counts as step-up", methodWords[method]))
		}
	}
	return reasons
}

// backupLoosenings names the people who can approve once a request has escalated, and could not at that time before.
func (c comparison) backupLoosenings(was, is policy.Demand) []string {
	if len(is.Backups) == 0 {
		return nil
	}
	before, after := c.from.approversOf(was, is.EscalateAfter), c.to.approversOf(is, is.EscalateAfter)
	names := cmp.Or(after.others.namesNotIn(before.others), after.own.namesNotIn(before.own))
	if names == "" {
		return nil
	}
	return []string{
		c.reason("%s can now stand in after %s", "%s can no longer stand in after %s", names, is.EscalateAfter),
	}
}

// termsLoosenings returns the time limits that have become longer.
func (c comparison) termsLoosenings(was, is policy.Terms) []string {
	var reasons []string
	if is.Validity > was.Validity {
		reasons = append(reasons, c.reason("the longest time box goes from %s to %s",
			"the longest time box goes from %[2]s to %[1]s", was.Validity, is.Validity))
	}
	if is.DecideWithin > was.DecideWithin {
		reasons = append(reasons, c.reason("a request waits %[2]s instead of %[1]s",
			"a request waits %[1]s instead of %[2]s", was.DecideWithin, is.DecideWithin))
	}
	// An approval is usable for longest if it comes at once, and for shortest if it comes at the deadline.
	var decided time.Time
	for _, deadline := range []time.Time{decided, decided.Add(time.Duration(was.DecideWithin))} {
		if is.UsableUntil(decided, deadline).After(was.UsableUntil(decided, deadline)) {
			return append(reasons,
				c.reason("an approval waits longer for its agent", "an approval waits less long for its agent"))
		}
	}
	return reasons
}

// approvers are the people whose approval counts, on other people's calls and on their own agents' calls.
type approvers struct{ others, own people }

// people are users of one configuration, sorted by address.
type people []*config.User

type approversKey struct {
	demand    string
	escalated bool
}

// approversOf returns who can meet a demand on a request that has waited for so long.
func (s side) approversOf(d policy.Demand, waited config.Duration) approvers {
	key := approversKey{demand: d.PeopleKey(), escalated: d.EscalateAfter <= waited}
	if known, ok := s.approvers[key]; ok {
		return known
	}
	found := approvers{}
	candidates := s.Named(d)
	if d.NamesRequester() {
		candidates = s.Users
	}
	for _, user := range candidates {
		othersRequest := policy.Quorum{Waited: waited}
		if othersRequest.Names(d, user) {
			found.others = append(found.others, user)
		}
		ownRequest := policy.Quorum{RequesterID: user.ID, Waited: waited}
		if d.SelfApproval && ownRequest.Names(d, user) {
			found.own = append(found.own, user)
		}
	}
	s.approvers[key] = found
	return found
}

// notIn returns the people who are not among the others. Both the id and the address must agree, since whoever is given
// an account's address can be given the account.
func (p people) notIn(others people) people {
	var missing people
	for _, user := range p {
		for len(others) > 0 && others[0] != user && others[0].Email < user.Email {
			others = others[1:]
		}
		if len(others) == 0 || others[0].Email != user.Email || others[0].ID != user.ID {
			missing = append(missing, user)
		}
	}
	return missing
}

// namesNotIn names the first few people who are not among the others. It is empty if there are none.
func (p people) namesNotIn(others people) string {
	const most = 4
	var names []string // the first in alphabetical order, and one more if there are too many
	for _, user := range p.notIn(others) {
		name := user.DisplayName()
		if len(names) <= most || name < names[most] {
			place, _ := slices.BinarySearch(names, name)
			names = slices.Insert(names, place, name)
			names = names[:min(len(names), most+1)]
		}
	}
	if len(names) > most {
		return strings.Join(names[:most-1], ", ") + " and others"
	}
	return strings.Join(names, ", ")
}
