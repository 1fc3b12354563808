package admin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// BecomesAdmin ends the reason that is given for a new admin.
const BecomesAdmin = " becomes an admin"

// loosenings returns what about a change needs a second admin, where the tenant requires one.
func loosenings(before, after *snapshot.Snapshot, author *config.User) []string {
	return slices.Concat(
		settingLoosenings(before, after), signOnLoosenings(before, after), clientLoosenings(before, after), personLoosenings(before, after),
		agentLoosenings(before, after), tokenLoosenings(before, after, author), gateLoosenings(before, after),
	)
}

func settingLoosenings(before, after *snapshot.Snapshot) (reasons []string) {
	if before.Settings.SecondAdmin && !after.Settings.SecondAdmin {
		reasons = append(reasons, "no second admin is needed any more")
	}
	for _, risk := range config.Risks {
		if after.Settings.RetentionFor(risk) < before.Settings.RetentionFor(risk) {
			reasons = append(reasons, fmt.Sprintf("the arguments of calls whose risk is %s are erased sooner", risk))
		}
	}
	return reasons
}

func clientLoosenings(before, after *snapshot.Snapshot) (reasons []string) {
	if before.Settings.ListedClientsOnly && !after.Settings.ListedClientsOnly {
		reasons = append(reasons, "people can connect clients that are not listed")
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(Names(before.Clients), Names(after.Clients))))) {
		old, now := config.Find(before.Clients, id), config.Find(after.Clients, id)
		switch {
		case !after.Admits(id):
		case !before.Admits(id):
			reasons = append(reasons, "people can connect the client "+id)
		case old != nil && now != nil && lacking(now.RedirectURIs, old.RedirectURIs) != nil:
			reasons = append(reasons, "people's consents to the client "+id+" can go to another address")
		}
	}
	return reasons
}

// personLoosenings counts any new account, whatever its role: an admin who held it could ask as one person and approve as another.
func personLoosenings(before, after *snapshot.Snapshot) (reasons []string) {
	for _, user := range after.Users {
		switch old := before.User(user.ID); {
		case user.Disabled:
		case isAdmin(user) && (!isAdmin(old) || old.Email != user.Email):
			reasons = append(reasons, user.Email+BecomesAdmin)
		case isOperator(user) && !old.Operator:
			reasons = append(reasons, user.Email+" becomes an operator")
		case old == nil || old.Email != user.Email:
			reasons = append(reasons, user.Email+" gets an account")
		case old.Disabled:
			reasons = append(reasons, user.Email+" can sign in again")
		}
	}
	return reasons
}

func agentLoosenings(before, after *snapshot.Snapshot) (reasons []string) {
	for _, agent := range after.Agents {
		old := cmp.Or(before.Agent(agent.ID), &config.Agent{})
		if agent.Role == config.Admin && old.Role != config.Admin {
			reasons = append(reasons, fmt.Sprintf("the agent %s gets the role admin", agent.Name))
		}
		if old.Disabled && !old.DisabledByUser && (!agent.Disabled || agent.DisabledByUser) {
			reasons = append(reasons, fmt.Sprintf("the agent %s, which an admin disabled, can call again", agent.Name))
		}
		if (old.Name != agent.Name || old.UserID != agent.UserID) && singledOut(&after.Tenant, agent.Name) {
			reasons = append(reasons, fmt.Sprintf("%s gets the agent %s, whose name a policy's condition uses", after.User(agent.UserID).Email, agent.Name))
		}
	}
	return reasons
}

// tokenLoosenings finds the tokens with which the author could call as somebody else, and then approve those calls or use their grants.
// One whose agent gets another user or role is as good as new.
func tokenLoosenings(before, after *snapshot.Snapshot, author *config.User) (reasons []string) {
	stored := byID(before.Tokens)
	for _, token := range after.Tokens {
		agent := after.Agent(token.AgentID)
		whose := fmt.Sprintf("the agent %s of %s", agent.Name, after.User(agent.UserID).Email)
		switch old := before.Agent(agent.ID); {
		case stored[token.ID] == nil && (agent.UserID != author.ID || agent.Role != ""):
			reasons = append(reasons, fmt.Sprintf("%s gets a token for %s", author.Email, whose))
		case stored[token.ID] != nil && (old.UserID != agent.UserID || old.Role != agent.Role):
			reasons = append(reasons, fmt.Sprintf("the tokens of %s call with another user or role", whose))
		}
	}
	return lacking(reasons, nil)
}

func gateLoosenings(before, after *snapshot.Snapshot) (reasons []string) {
	for _, server := range after.Servers {
		if old := config.ByID(before.Servers, server.ID); old != nil && old.Catalog.Pinned.Instructions != server.Catalog.Pinned.Instructions {
			reasons = append(reasons, "what "+server.Name+" tells agents to do changes")
		}
	}
	// One policy can loosen thousands of tools, all for one reason.
	tools := map[string][]string{}
	for _, shift := range Shifts(before, after) {
		for _, reason := range shift.Looser {
			tools[reason] = append(tools[reason], cmp.Or(shift.Tool, "prompts and resources")+" on "+shift.Server)
		}
	}
	const named = 10
	for _, reason := range slices.Sorted(maps.Keys(tools)) {
		names := tools[reason]
		if len(names) > named {
			names = append(names[:named], fmt.Sprintf("and %d more", len(names)-named))
		}
		reasons = append(reasons, strings.Join(names, ", ")+": "+reason)
	}
	return reasons
}
