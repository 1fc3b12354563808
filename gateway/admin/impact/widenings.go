package impact

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/network"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file lists the changes that one admin may make alone, but an API token may not: those that send data to
// another place, or give somebody more access. Referrals store fingerprints of the values that are given to Add, so
// neither those values nor their order may change.

// AddWidenings adds what about a change, beyond what FindLoosenings finds, needs an admin if an API token asks for it.
func (l *Loosenings) AddWidenings(before, after *snapshot.Snapshot) {
	l.addServerAddresses(before, after)
	l.addGuardrailServices(before, after)
	l.addChannels(before, after)
	l.addLaterGates(before, after)
	l.addPolicyChannels(before, after)
	l.addPeopleAccess(before, after)
	l.addRemovedLeavers(before, after)
	l.addAgentAccess(before, after)
}

// placeOf says where a service is, for the admin who decides. The settings that the admin is shown hide any part of a
// URL that may be a secret, and for some channels all of it. An address that stays as it was is not repeated.
func placeOf(was, is config.Service) string {
	u, err := url.Parse(is.URL.Value)
	if err != nil || u.Host == "" || was.URL.Value == is.URL.Value {
		return ""
	}
	return ", at " + network.Origin(u)
}

// addServerAddresses counts new servers and other ways to reach one. The gates do not show these for a server whose
// tools have not been read, or are all closed.
func (l *Loosenings) addServerAddresses(before, after *snapshot.Snapshot) {
	for _, server := range after.Servers {
		subject := "the server " + server.Name
		old := config.ByID(before.Servers, server.ID)
		// Reading the server at the agreement fills in who connects it, and the exact spelling of its issuer.
		oauth := server.OAuth
		address := config.Fingerprint(server.ID, server.Service(), oauth.ClientID, oauth.ClientSecret, oauth.Endpoints)
		switch {
		case old == nil:
			l.Add(subject+" is added"+placeOf(config.Service{}, server.Service()), subject, "address", address)
			continue
		case old.Target() != server.Target():
			reason := subject + " is reached in another way" + placeOf(old.Service(), server.Service())
			l.Add(reason, subject, "address", address)
		}
		if server.TrustAnnotations && !old.TrustAnnotations {
			l.Add(subject+" is trusted to say which of its tools are safe", subject, "annotations", server.ID)
		}
		l.addNotified(subject, old.Notify, server.Notify)
	}
}

// addNotified counts each further channel that is told of requests.
func (l *Loosenings) addNotified(subject string, was, is []string) {
	for _, channel := range without(is, was) {
		l.Add("the channel "+channel+" is told of the requests of "+subject, subject, "notify", channel)
	}
}

// addGuardrailServices counts a guardrail's service even if the guardrail selects no tool yet.
func (l *Loosenings) addGuardrailServices(before, after *snapshot.Snapshot) {
	for _, guardrail := range after.Guardrails {
		old := config.ByID(before.Guardrails, guardrail.ID)
		if guardrail.URL.Value == "" || sameSettings(old, guardrail) {
			continue
		}
		subject := "the guardrail “" + guardrail.Name + "”"
		place := placeOf(cmp.Or(old, &config.Guardrail{}).Service, guardrail.Service)
		l.Add(subject+" sends calls to a service"+place, subject, "service", guardrail.ID, guardrail.Service)
	}
}

// addChannels counts every change to a channel. One that adds no recipient may still keep alerts from admins.
func (l *Loosenings) addChannels(before, after *snapshot.Snapshot) {
	for _, channel := range after.Channels {
		old := config.ByID(before.Channels, channel.ID)
		if sameSettings(old, channel) {
			continue
		}
		subject := "the channel " + channel.Name
		reason := subject + " is added" + placeOf(config.Service{}, channel.Service)
		if old != nil {
			reason = subject + " changes" + placeOf(old.Service, channel.Service)
		}
		l.Add(reason, subject, "channel", channel.ID, channel.Service, channel.Secret, channel.OAuth, channel.To)
	}
	for _, old := range before.Channels {
		if config.ByID(after.Channels, old.ID) == nil {
			subject := "the channel " + old.Name
			l.Add(subject+" is removed, and reports nothing more", subject, "removed", old.ID)
		}
	}
}

// addPolicyChannels counts each further channel of a policy, and all its channels if it reaches a further server.
func (l *Loosenings) addPolicyChannels(before, after *snapshot.Snapshot) {
	for _, p := range after.Policies {
		subject := "the policy “" + p.Name + "”"
		old := config.ByID(before.Policies, p.ID)
		if old == nil || old.Server != "" && old.Server != p.Server {
			old = &config.Policy{}
		}
		l.addNotified(subject, old.Notify, p.Notify)
	}
}

// addPeopleAccess counts a role that can do more, and each further group and scope. FindLoosenings has new accounts.
func (l *Loosenings) addPeopleAccess(before, after *snapshot.Snapshot) {
	for _, group := range after.Groups {
		old := cmp.Or(config.Find(before.Groups, group.Name), &config.Group{})
		l.addScopes("the group "+group.Name, old.Scopes, group.Scopes)
	}
	for _, user := range after.Users {
		old := before.User(user.ID)
		if old == nil {
			// One that is added as disabled would get its role and groups when somebody enables it.
			l.Add(user.Email+" gets an account", user.Email, "account", RightsOf(user))
			continue
		}
		if !access.RoleCovers(old.Role, user.Role) {
			l.Add(fmt.Sprintf("%s gets the role %s", user.Email, user.Role), user.Email, "role", user.Role)
		}
		for _, group := range without(user.Groups, old.Groups) {
			l.Add(user.Email+" joins the group "+group, user.Email, "group", group)
		}
		l.addScopes(user.Email, old.Scopes, user.Scopes)
	}
}

// addRemovedLeavers counts the removal of a disabled account, if that is all that keeps its person from signing on.
func (l *Loosenings) addRemovedLeavers(before, after *snapshot.Snapshot) {
	if after.SignOn == nil || len(after.SignOn.Roles) == 0 {
		return
	}
	for _, old := range before.Users {
		if old.Disabled && after.User(old.ID) == nil {
			reason := old.Email + ", who is disabled, is removed, and may get a new account by signing on"
			l.Add(reason, old.Email, "removed", old.ID)
		}
	}
}

// addAgentAccess counts a new agent, and all that lets an agent make more calls.
func (l *Loosenings) addAgentAccess(before, after *snapshot.Snapshot) {
	for _, agent := range after.Agents {
		subject := "the agent " + agent.Name
		email := after.User(agent.UserID).Email
		old := before.Agent(agent.ID)
		if old == nil {
			l.Add(email+" gets "+subject, subject, "added", agent.ID, agent.UserID, agent.Role, agent.Scopes)
			continue
		}
		if old.UserID != agent.UserID || old.Role != agent.Role {
			l.Add(subject+" gets another user or role", subject, "acts as", agent.UserID, agent.Role)
		}
		if old.Disabled && !agent.Disabled && old.DisabledByUser {
			l.Add(subject+", which its user disabled, can call again", subject, "enabled", agent.ID)
		}
		if old.RateLimit != 0 && (agent.RateLimit == 0 || agent.RateLimit > old.RateLimit) {
			l.Add(subject+" may call more often", subject, "rate", agent.RateLimit)
		}
		l.addScopes(subject, old.Scopes, agent.Scopes)
	}
}

// addScopes counts each scope that the earlier ones do not cover.
func (l *Loosenings) addScopes(subject string, was, is []string) {
	for _, scope := range is {
		if !slices.Contains(was, scope) && !access.Holds(was, scope) {
			l.Add(subject+" gets the scope "+scope, subject, "scope", scope)
		}
	}
}

// sameSettings reports whether an item is as it was. The old one is nil for a new item.
func sameSettings(old, item config.Item) bool {
	return config.Fingerprint(old) == config.Fingerprint(item)
}
