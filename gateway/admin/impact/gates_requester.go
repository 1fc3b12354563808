package impact

import (
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
)

// This file finds the changes to people and agents that make a condition read something else about the requester.

// A requesterChange is a new value that conditions would read for one agent, or for one person's next agent.
type requesterChange struct{ fact, whose, value string }

// requesterFacts are the fields of requester in a condition.
var requesterFacts = []string{"agent", "groups", "role", "user"}

// requesterChanges returns the facts that the conditions read and that change for an agent.
// A person without an ordinary agent counts too, since they may create one.
func (c comparison) requesterChanges(conditions []string) []requesterChange {
	var factsRead []string
	for _, fact := range requesterFacts {
		reads := func(condition string) bool { return policy.ReadsRequester(condition, fact) }
		if slices.ContainsFunc(conditions, reads) {
			factsRead = append(factsRead, fact)
		}
	}
	if len(factsRead) == 0 {
		return nil
	}
	return cached(c.byFacts, strings.Join(factsRead, " "), func() []requesterChange { return c.changesOf(factsRead) })
}

// changesOf returns the changes of some facts, for all agents.
func (c comparison) changesOf(factsRead []string) []requesterChange {
	var changes []requesterChange
	compare := func(whose string, before, after access.Principal) {
		if before.User == after.User && before.Agent == after.Agent { // Snapshots share what is unchanged.
			return
		}
		was, is := factsOf(before), factsOf(after)
		for _, fact := range factsRead {
			if was[fact] != is[fact] {
				changes = append(changes, requesterChange{fact: fact, whose: whose, value: is[fact]})
			}
		}
	}
	comparedUsers := map[string]bool{}
	for _, agent := range c.to.Agents {
		before, existed := c.from.Requester(agent.ID)
		after, exists := c.to.Requester(agent.ID)
		if !existed || !exists {
			continue
		}
		compare(agent.Name, before, after)
		if agent.Role == "" && before.User.ID == agent.UserID {
			comparedUsers[agent.UserID] = true
		}
	}
	for _, user := range c.to.Users {
		old := c.from.User(user.ID)
		if old == nil || comparedUsers[user.ID] {
			continue
		}
		if old.Role != user.Role || !slices.Equal(old.Groups, user.Groups) {
			next := &config.Agent{}
			compare(user.Email, access.Principal{User: old, Agent: next}, access.Principal{User: user, Agent: next})
		}
	}
	return changes
}

// factsOf returns the value of each of requesterFacts, as text.
func factsOf(requester access.Principal) map[string]string {
	return map[string]string{
		"agent":  requester.Agent.Name,
		"groups": strings.Join(slices.Sorted(slices.Values(requester.User.Groups)), "\n"),
		"role":   string(requester.Role()),
		"user":   requester.User.Email,
	}
}
