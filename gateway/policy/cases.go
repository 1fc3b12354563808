package policy

import (
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file works out verdicts without a real call, by supposing that some conditions hold. It serves to compare two
// versions of a tool's rules, and to say what a policy requires.

// A Case is one kind of call, with the verdicts that two sets of rules give it.
type Case struct {
	// When says in words what sets it apart. It is empty for the calls for which no condition holds.
	When string
	// Rare is whether it takes a condition that cannot be evaluated, or two conditions at once.
	// There may be no such call.
	Rare     bool
	From, To Verdict
}

// A truth is the result of a condition: it fails, it cannot be evaluated (doubted), or it holds.
type truth int

const (
	fails truth = iota
	doubted
	holding
)

// Cases returns enough kinds of call to show every way in which two sets of rules differ, the simplest first.
// A condition adds a demand, and an exception or a replacement of the default takes some away,
// so one of each at a time is enough.
func Cases(from, to *Rules) []Case {
	var conditions, exceptions []*Condition
	for _, m := range slices.Concat(from.conditional, to.conditional) {
		if !slices.Contains(conditions, m.condition) {
			conditions = append(conditions, m.condition)
		}
		if (m.Exception || m.ReplacesDefault) && !slices.Contains(exceptions, m.condition) {
			exceptions = append(exceptions, m.condition)
		}
	}
	cases := []Case{{From: from.usual, To: to.usual}}
	for _, exception := range append([]*Condition{nil}, exceptions...) {
		for _, outcome := range []truth{holding, doubted} {
			for _, condition := range conditions {
				suppose := func(c *Condition) truth {
					switch {
					case exception != nil && exception.implies(c):
						return holding
					case condition.implies(c):
						return outcome
					default:
						return fails
					}
				}
				c := Case{When: condition.words, From: from.supposing(suppose), To: to.supposing(suppose)}
				if outcome == doubted {
					c.When = "it cannot be checked whether " + c.When
					c.Rare = true
				}
				if exception != nil {
					c.When = exception.words + ", and " + c.When
					c.Rare = true
				}
				cases = append(cases, c)
			}
		}
	}
	return cases
}

// WithoutUndeclared returns the case of a call that has only the arguments which its tool declares.
// It reports false if no condition needs any other.
func WithoutUndeclared(from, to *Rules, declares func(argument string) bool) (Case, bool) {
	var missing []string
	for _, m := range slices.Concat(from.conditional, to.conditional) {
		missing = append(missing, m.condition.undeclared(declares)...)
	}
	slices.Sort(missing)
	names := strings.Join(slices.Compact(missing), " or ")
	none := &config.Policy{}
	return Case{
		When: "a call has no " + names + ", which is no argument of this tool",
		From: from.Under(none, declares),
		To:   to.Under(none, declares),
	}, missing != nil
}

// supposing returns the verdict on a call for which each condition has the given outcome.
func (r *Rules) supposing(outcome func(*Condition) truth) Verdict {
	var triggered []match
	for _, m := range r.conditional {
		result := outcome(m.condition)
		if m.applies(result) {
			m.inDoubt = result == doubted
			triggered = append(triggered, m)
		}
	}
	return r.verdict(triggered)
}

// Under returns the verdict on the simplest call that a policy applies to: its own condition holds, and so do only
// those that follow from it. A condition that needs an argument which the tool does not declare cannot be evaluated.
func (r *Rules) Under(p *config.Policy, declares func(argument string) bool) Verdict {
	return r.supposing(func(c *Condition) truth {
		switch {
		case len(c.undeclared(declares)) > 0:
			return doubted
		case p.When != "" && compiled(p.When).implies(c):
			return holding
		default:
			return fails
		}
	})
}

// applies reports whether the policy applies. If its condition cannot be evaluated, a restriction applies and an
// exception does not.
func (m match) applies(t truth) bool { return t == holding || t == doubted && !m.Exception }

// NeedsArguments reports whether the verdict on a requester's calls can depend on their arguments. It cannot if every
// condition has a result even though no argument can be read.
func (r *Rules) NeedsArguments(requester access.Principal) bool {
	_, doubts := r.evaluate(requester, nil)
	return len(doubts) > 0
}

// Conditions returns the conditions that the rules have.
func (r *Rules) Conditions() []string {
	sources := make([]string, len(r.conditional))
	for i, m := range r.conditional {
		sources[i] = m.When
	}
	return sources
}

// implies reports whether the other condition is certain to hold when this one holds, and not to fail when this one
// cannot be evaluated.
func (c *Condition) implies(other *Condition) bool {
	return c == other || c.rows.List != nil && other.rows.List != nil && c.rows.Implies(other.rows)
}
