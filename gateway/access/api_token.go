package access

import (
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
)

// This file says how an API token has less power than the admin for whom it acts.

// An APIToken is the token with which an Actor acts, without its hash.
type APIToken struct {
	ID, Name string
	Scopes   []config.APIScope
}

// tokenPermissions are all that a token can have of its admin's permissions. It never decides, and is no operator.
var tokenPermissions = []Permission{SignedIn, OwnAgents, ReadAudit, Administer}

// ErrNeedsPerson refuses an API token what only a person may do, which includes all that takes a step-up.
var ErrNeedsPerson = fault.New(fault.Forbidden, "No API token can do this. A person must do it in the console.")

// ByAPIToken returns the actor for a request that carries an API token. The user is the token's admin.
func ByAPIToken(tenantID string, user *config.User, token *config.APIToken) Actor {
	return Actor{TenantID: tenantID, User: user, Token: &APIToken{ID: token.ID, Name: token.Name, Scopes: token.Scopes}}
}

// IsToken reports whether the actor is a script with an API token.
func (a Actor) IsToken() bool { return a.Token != nil }

// NeedScope fails if the actor is an API token that lacks a scope. People and commands have no scopes, and pass.
func (a Actor) NeedScope(scope config.APIScope) error {
	if a.IsToken() && !slices.Contains(a.Token.Scopes, scope) {
		return fault.New(fault.Forbidden, "The API token %s lacks the scope %s.", a.Token.Name, scope)
	}
	return nil
}

// RoleCovers reports whether a role lets a person and their agents do all that another role does.
func RoleCovers(role, other config.Role) bool {
	isExtra := func(p Permission) bool { return !slices.Contains(permissions[role], p) }
	return !slices.ContainsFunc(permissions[other], isExtra) && ceilings[other].Rank() <= ceilings[role].Rank()
}
