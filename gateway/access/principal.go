package access

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
)

// This file says which tools an agent can reach, by its role and its scopes.

// A Principal is who a call comes from, resolved from its credential alone.
type Principal struct {
	TenantID   string
	TenantName string
	User       *config.User
	Agent      *config.Agent
	// TokenID names the credential. ClientID is the same, or the id of the OAuth client that holds it.
	TokenID, ClientID string
	// OnlyServer is set if the credential was issued for one server's endpoint.
	OnlyServer string
	// Expires is when the credential ends. It is zero for a bearer token that does not expire.
	Expires time.Time
	// UserScopes are those given to the user and to their groups.
	UserScopes []string
	// Lapse is the user's. Reach does not check it, so that requests and grants outlast a lapse.
	Lapse Lapse
}

// Role is the role that bounds the agent: its own if it is a service agent, else its user's.
func (p Principal) Role() config.Role {
	if p.Agent.Role != "" {
		return p.Agent.Role
	}
	return p.User.Role
}

// CheckExpiry fails if the credential has expired.
func (p Principal) CheckExpiry(now time.Time) error {
	if p.Expires.IsZero() || now.Before(p.Expires) {
		return nil
	}
	return fault.New(fault.Unauthenticated, "the agent's token expired at %s: create a new one on the agent's page, "+
		"or with countersign token create", p.Expires.UTC().Format(time.RFC3339))
}

// LimitExpiry makes the credential end no later than the deadline. A zero deadline sets no limit.
func (p *Principal) LimitExpiry(deadline time.Time) {
	if p.Expires.IsZero() || !deadline.IsZero() && deadline.Before(p.Expires) {
		p.Expires = deadline
	}
}

// ceilings has the highest risk that each role can reach.
var ceilings = map[config.Role]config.Risk{
	config.Admin: config.Critical, config.Manager: config.Critical, config.Employee: config.Critical,
	config.Viewer: config.Low, config.ExternalClient: config.Medium,
}

// A Refusal is why a check of access stops a call.
type Refusal struct{ Reason string }

func refuse(format string, args ...any) *Refusal {
	return &Refusal{Reason: fmt.Sprintf(format, args...)}
}

// Reach returns why the principal may not use something of this risk that needs these scopes, or nil.
func (p Principal) Reach(risk config.Risk, scopes ...string) *Refusal {
	role := p.Role()
	switch {
	case p.Agent.Disabled:
		return refuse("the agent %s is disabled", p.Agent.Name)
	case p.User.Disabled:
		return refuse("the agent's user is disabled")
	case risk == config.Forbidden:
		return refuse("the tool is forbidden")
	case risk.Rank() > ceilings[role].Rank():
		return refuse("the role %s reaches tools up to %s risk, and this one is %s", role, ceilings[role], risk)
	}
	for _, scope := range scopes {
		if refusal := p.needs(scope); refusal != nil {
			return refusal
		}
	}
	return nil
}

// needs returns a refusal unless both the agent and its user hold the scope.
func (p Principal) needs(scope string) *Refusal {
	switch {
	case p.Role() != config.Admin && strings.HasPrefix(scope, "admin:"):
		return refuse("only admins may hold the scope %s", scope)
	case !Holds(p.Agent.Scopes, scope):
		return refuse("the agent %s lacks the scope %s", p.Agent.Name, scope)
	case !Holds(p.ScopeLimit(), scope):
		return refuse("the agent's user lacks the scope %s", scope)
	default:
		return nil
	}
}

var everything = []string{"*"}

// ScopeLimit returns the scopes that the agent's own must be within. Those are its user's, except that an admin holds
// all scopes, and a service agent is not limited by its user.
func (p Principal) ScopeLimit() []string {
	if p.Agent.Role != "" || p.User.Role == config.Admin {
		return everything
	}
	return p.UserScopes
}

// Holds reports whether any of the held scopes covers the needed one, in any letter case. In a held scope, * matches
// any part.
func Holds(held []string, needed string) bool {
	needed = strings.ToLower(needed)
	return slices.ContainsFunc(held, func(pattern string) bool {
		return config.Match(strings.ToLower(pattern), needed)
	})
}
