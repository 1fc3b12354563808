package admin

import (
	"slices"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/upstream"
)

// This file says who may change what. It compares a draft with what is stored,
// so it does not matter which form or file made the edit.

// Rate limits and queues apply to each agent, so somebody who is no admin may have only so many agents and tokens.
const (
	maxOwnAgents = 20
	maxOwnTokens = 20
)

// authorize fails unless the draft's author may make its changes. Only an operator may change
// what reaches beyond the tenant: the machine, its network, and other operators.
func (d *Draft) authorize() error {
	if d.Actor.IsToken() {
		if err := d.authorizeToken(); err != nil {
			return err
		}
	}
	if d.author().IsOperator() {
		return nil
	}
	if !d.Actor.Can(access.Administer) {
		return d.authorizeOwn()
	}
	if fingerprintOfOperators(d.Users) != fingerprintOfOperators(d.Stored.Users) {
		return forbidden("operator", "Only an operator can make, change or remove an operator.")
	}
	stored := byID(d.Stored.Servers)
	for _, server := range d.Servers {
		old := stored[server.ID]
		if old != nil && upstream.SameConnection(old, server) {
			continue
		}
		if len(server.Command) > 0 {
			return forbidden("command", "Only an operator can set a command to run, or change how it runs.")
		}
		if server.AllowPrivate {
			return forbidden("url", "Only an operator can point a server at a private, loopback or link-local address.")
		}
	}
	known := privateServices(&d.Stored.Tenant)
	for service := range privateServices(d.Tenant) {
		if !known[service] {
			return forbidden("url", "Only an operator can point anything at a private, loopback or link-local address.")
		}
	}
	return nil
}

// forbidden returns a refusal that is tied to a form's field.
func forbidden(field, format string, args ...any) error {
	return fault.New(fault.Forbidden, format, args...).On(field)
}

func fingerprintOfOperators(users []*config.User) string {
	operators := slices.DeleteFunc(slices.Clone(users), func(user *config.User) bool { return !user.Operator })
	return config.Fingerprint(operators)
}

// privateServices returns the fingerprints of the services that may be reached at a private address.
func privateServices(t *config.Tenant) map[string]bool {
	private := map[string]bool{}
	if t.SignOn != nil && t.SignOn.AllowPrivate {
		private[config.Fingerprint(t.SignOn.Issuer)] = true
	}
	for _, g := range t.Guardrails {
		if g.AllowPrivate {
			private[config.Fingerprint(g.ID, g.Service)] = true
		}
	}
	for _, c := range t.Channels {
		if c.AllowPrivate {
			private[config.Fingerprint(c.ID, c.Type, c.Service, c.OAuth.TokenURL)] = true
		}
	}
	for _, c := range t.Clients {
		if c.AllowPrivate {
			private[config.Fingerprint(c.ClientID)] = true
		}
	}
	return private
}

// authorizeOwn lets somebody who is no admin change only their own agents and those agents' tokens.
func (d *Draft) authorizeOwn() error {
	me := d.Actor.User.ID
	if fingerprintWithoutAgentsOf(*d.Tenant, me) != fingerprintWithoutAgentsOf(d.Stored.Tenant, me) {
		return fault.New(fault.Forbidden, "Your role lets you change only your own agents.")
	}
	own := 0
	added := false
	for _, agent := range d.Agents {
		if agent.UserID != me {
			continue
		}
		own++
		old := d.Stored.Agent(agent.ID)
		if old == nil {
			added = true
			old = config.NewAgent(agent.Name, me) // a new agent is compared with the defaults
			if impact.IsSingledOut(d.Tenant, agent.Name) {
				return forbidden("name",
					"A policy's condition uses this name, so only an admin can give it to an agent.")
			}
		}
		if err := d.authorizeOwnAgent(old, agent); err != nil {
			return err
		}
	}
	if added && own > maxOwnAgents {
		return fault.New(fault.Invalid,
			"You have %d agents, which is the limit. Remove one, or ask an admin.", maxOwnAgents)
	}
	kept := byID(d.Agents)
	for _, old := range d.Stored.Agents {
		if kept[old.ID] == nil && (old.Role != "" || old.Disabled && !old.DisabledByUser) {
			return fault.New(fault.Forbidden,
				"Only an admin can remove a service agent, or one that an admin has disabled.")
		}
	}
	return nil
}

// authorizeOwnAgent checks a change that somebody who is no admin makes to one of their agents.
func (d *Draft) authorizeOwnAgent(old, agent *config.Agent) error {

	switch {
	case agent.Name != old.Name:
		return forbidden("name", "Only an admin can rename an agent.")
	case agent.Role != old.Role:
		return forbidden("role", "Only an admin can give an agent a role of its own.")
	case agent.RateLimit != old.RateLimit:
		return forbidden("rate_limit", "Only an admin can change a rate limit.")
	case old.Disabled && !old.DisabledByUser && (!agent.Disabled || agent.DisabledByUser):
		return forbidden("disabled", "Only an admin can enable an agent that an admin has disabled.")
	}
	// A service agent's scopes are not bounded by its user's when it calls, so a token for it would reach beyond them.
	held := d.Stored.ScopesOf(d.Actor.User)
	for _, scope := range agent.Scopes {
		switch {
		case slices.Contains(old.Scopes, scope):
			continue
		case agent.Role != "":
			return forbidden("scopes", "Only an admin can give scopes to a service agent.")
		case !access.Holds(held, scope):
			return forbidden("scopes",
				"You do not hold the scope %s, so your agent cannot. Ask an admin for it.", scope)
		}
	}
	stored := byID(d.Stored.Tokens)
	tokens := TokensOf(d.Tenant, agent.ID)
	isNew := func(t *config.Token) bool { return config.Fingerprint(stored[t.ID]) != config.Fingerprint(t) }
	bearers := slices.DeleteFunc(slices.Clone(tokens), func(t *config.Token) bool { return t.OAuth != nil })
	switch {
	case agent.Role != "" && slices.ContainsFunc(tokens, isNew):
		return forbidden("token", "Only an admin can create a token for a service agent.")
	case len(bearers) > maxOwnTokens && slices.ContainsFunc(bearers, isNew):
		return fault.New(fault.Invalid, "The agent has %d tokens, which is the limit. Revoke one first.", maxOwnTokens)
	}
	return nil
}

// fingerprintWithoutAgentsOf fingerprints all of the configuration except one user's agents and their tokens.
func fingerprintWithoutAgentsOf(t config.Tenant, userID string) string {
	agents := byID(t.Agents)
	t.Agents = slices.DeleteFunc(slices.Clone(t.Agents), func(a *config.Agent) bool { return a.UserID == userID })
	isTheirs := func(token *config.Token) bool { return agents[token.AgentID].UserID == userID }
	t.Tokens = slices.DeleteFunc(slices.Clone(t.Tokens), isTheirs)
	return config.Fingerprint(t)
}
