package impact

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file lists the kinds of change that need a second admin. Referrals store fingerprints of the values that are
// given to Add, so neither those values nor their order may change.

// BecomesAdmin ends the reason that is given for a new admin.
const BecomesAdmin = " becomes an admin"

// FindLoosenings returns what about a change needs a second admin, where the tenant requires one.
func FindLoosenings(before, after *snapshot.Snapshot, author *config.User) *Loosenings {
	l := &Loosenings{}
	l.addSettings(before, after)
	l.addSignOn(before, after)
	l.addClients(before, after)
	l.addPeople(before, after)
	l.addAgents(before, after)
	l.addTokens(before, after, author)
	l.addInstructions(before, after)
	l.addCapture(before, after)
	l.addFeeds(before, after)
	l.addGates(before, after, GateDiffs(before, after))
	l.addWithheldGates(before, after)
	return l
}

func (l *Loosenings) addSettings(before, after *snapshot.Snapshot) {
	const subject = "the settings"
	if before.Settings.SecondAdmin && !after.Settings.SecondAdmin {
		l.Add("no second admin is needed any more", subject, "second admin")
	}
	for _, risk := range config.Risks {
		kept := after.Settings.RetentionFor(risk)
		if kept < before.Settings.RetentionFor(risk) {
			reason := fmt.Sprintf("the arguments of calls whose risk is %s are erased sooner", risk)
			l.Add(reason, subject, "retention", risk, config.Duration(kept))
		}
	}
	if before.Settings.ListedClientsOnly && !after.Settings.ListedClientsOnly {
		l.Add("people can connect clients that are not listed", subject, "unlisted clients")
	}
}

// addSignOn counts every change to single sign-on except that of its name. Even taking a mapping away can loosen,
// since its group then keeps the people who leave.
func (l *Loosenings) addSignOn(before, after *snapshot.Snapshot) {
	was, is := *cmp.Or(before.SignOn, &config.SignOn{}), *cmp.Or(after.SignOn, &config.SignOn{})
	was.Meta = is.Meta
	was.Name = is.Name
	if config.Fingerprint(was) != config.Fingerprint(is) {
		// A mapping means something else under another provider or claim, so the agreement depends on those.
		l.Add("the sign-on provider, or what its claims give, changes", "sign-on",
			"provider", is.Issuer, is.ClientID, is.ClientSecret.Value, is.Scopes, is.Claim, is.Domains)
		return
	}
	for _, user := range after.Users {
		if before.ProviderAccount(user) != nil && after.ProviderAccount(user) == nil {
			l.Add("the provider need no longer confirm "+user.Email, user.Email, "unlinked", RightsOf(user))
		}
	}
}

// addClients counts the OAuth clients that people can newly connect, and new redirect URIs.
func (l *Loosenings) addClients(before, after *snapshot.Snapshot) {
	ids := slices.Concat(config.Names(before.Clients), config.Names(after.Clients))
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		if !after.Admits(id) {
			continue
		}
		subject := "the client " + id
		old, now := config.Find(before.Clients, id), config.Find(after.Clients, id)
		if !before.Admits(id) {
			l.Add("people can connect "+subject, subject, "admitted", cmp.Or(now, &config.Client{}).RedirectURIs)
			continue
		}
		if old == nil || now == nil {
			continue
		}
		for _, uri := range without(now.RedirectURIs, old.RedirectURIs) {
			l.Add("people's consents to "+subject+" can go to another address", subject, "redirect", uri)
		}
	}
}

// RightsOf fingerprints who a person is and what they may approve.
func RightsOf(user *config.User) string {
	return config.Fingerprint(user.ID, user.Email, user.Role, user.Operator, slices.Sorted(slices.Values(user.Groups)))
}

// addPeople counts new admins and operators, and any new or enabled account whatever its role: an admin who held that
// account could ask as one person and approve as another.
func (l *Loosenings) addPeople(before, after *snapshot.Snapshot) {
	for _, user := range after.Users {
		old := before.User(user.ID)
		// Since moves when an account is enrolled or recovered, and so may have changed hands.
		since := cmp.Or(old, &config.User{}).Since
		switch {
		case user.Disabled:
		case isAdmin(user) && (!isAdmin(old) || old.Email != user.Email):
			l.Add(user.Email+BecomesAdmin, user.Email, "admin", user.ID, user.Operator, since)
		case access.Can(user, access.Operate) && !old.Operator:
			l.Add(user.Email+" becomes an operator", user.Email, "operator", user.ID, since)
		case old == nil || old.Email != user.Email:
			l.Add(user.Email+" gets an account", user.Email, "account", RightsOf(user))
		case old.Disabled:
			l.Add(user.Email+" can sign in again", user.Email, "enabled", RightsOf(user), since)
		}
	}
}

// addAgents counts an agent that gets the role admin, is enabled after an admin disabled it, or gets a name that a
// condition treats specially.
func (l *Loosenings) addAgents(before, after *snapshot.Snapshot) {
	for _, agent := range after.Agents {
		old := cmp.Or(before.Agent(agent.ID), &config.Agent{})
		subject := "the agent " + agent.Name
		if agent.Role == config.Admin && old.Role != config.Admin {
			l.Add(subject+" gets the role admin", subject, "admin", agent.ID, agent.UserID)
		}
		if old.Disabled && !old.DisabledByUser && (!agent.Disabled || agent.DisabledByUser) {
			reason := subject + ", which an admin disabled, can call again"
			l.Add(reason, subject, "enabled", agent.ID, agent.UserID, agent.Role)
		}
		if (old.Name != agent.Name || old.UserID != agent.UserID) && IsSingledOut(&after.Tenant, agent.Name) {
			email := after.User(agent.UserID).Email
			reason := fmt.Sprintf("%s gets %s, whose name a policy's condition uses", email, subject)
			l.Add(reason, subject, "named", agent.ID, agent.UserID)
		}
	}
}

// addTokens finds the tokens with which the author could call as somebody else, and then approve those calls or use
// their grants. A token whose agent gets another user or role counts as a new one.
func (l *Loosenings) addTokens(before, after *snapshot.Snapshot, author *config.User) {
	stored := map[string]bool{}
	for _, token := range before.Tokens {
		stored[token.ID] = true
	}
	for _, token := range after.Tokens {
		old, agent := before.Agent(token.AgentID), after.Agent(token.AgentID)
		user := after.User(agent.UserID)
		subject := "the agent " + agent.Name
		var reason string
		switch {
		case !stored[token.ID] && (agent.UserID != author.ID || agent.Role != ""):
			reason = fmt.Sprintf("%s gets a token for %s of %s", author.Email, subject, user.Email)
		case stored[token.ID] && (old.UserID != agent.UserID || old.Role != agent.Role):
			reason = fmt.Sprintf("the tokens of %s of %s call with another user or role", subject, user.Email)
		default:
			continue
		}
		l.Add(reason, subject, "token", token.ID, agent.ID, agent.Role, RightsOf(user))
	}
}

// addInstructions counts a change to a server's instructions, which agents follow.
func (l *Loosenings) addInstructions(before, after *snapshot.Snapshot) {
	for _, server := range after.Servers {
		old := config.ByID(before.Servers, server.ID)
		instructions := server.Catalog.Pinned.Instructions
		if old != nil && old.Catalog.Pinned.Instructions != instructions {
			reason := "what " + server.Name + " tells agents to do changes"
			l.Add(reason, "the server "+server.Name, "instructions", server.ID, instructions)
		}
	}
}

// addGates counts those of the gates that become looser.
func (l *Loosenings) addGates(before, after *snapshot.Snapshot, diffs []GateDiff) {
	fingerprinter := newGateFingerprinter(before, after)
	// One policy can loosen thousands of tools, all for one reason.
	gatesByReason := map[string][]string{}
	for _, diff := range diffs {
		if len(diff.Looser) == 0 {
			continue
		}
		gate := cmp.Or(diff.Tool, "prompts and resources") + " on " + diff.Server
		l.addFingerprints(gate, fingerprinter.differences(diff)...)
		for _, reason := range diff.Looser {
			gatesByReason[reason] = append(gatesByReason[reason], gate)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(gatesByReason)) {
		l.Reasons = append(l.Reasons, FirstTen(gatesByReason[reason])+": "+reason)
	}
}

func isAdmin(user *config.User) bool { return access.Can(user, access.Administer) }
