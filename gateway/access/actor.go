// Package access says who may do what: people in the console, and agents on tools. It does no I/O.
package access

import (
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
)

// This file says what each role lets a person do in the console.

// A Permission is something that a role lets a person do in the console.
type Permission string

// The permissions.
const (
	// SignedIn is held by every role: one's own account, and the status of one's own requests.
	SignedIn Permission = "signed_in"
	// Decide lets a person decide the requests that name them, and see the arguments of those and of their own.
	Decide Permission = "decide"
	// OwnAgents lets a person manage the agents that act for them, within their own scopes.
	OwnAgents Permission = "own_agents"
	// ReadAudit covers the log and the ledger.
	ReadAudit Permission = "read_audit"
	// Administer covers everything in the tenant.
	Administer Permission = "administer"
	// Operate covers the installation. No role has it: an admin who is marked as an operator does.
	Operate Permission = "operate"
)

var permissions = map[config.Role][]Permission{
	config.Admin:          {SignedIn, Decide, OwnAgents, ReadAudit, Administer},
	config.Manager:        {SignedIn, Decide, OwnAgents, ReadAudit},
	config.Employee:       {SignedIn, Decide, OwnAgents},
	config.Viewer:         {SignedIn, ReadAudit},
	config.ExternalClient: {SignedIn},
}

// Can reports whether a user, who may be missing or disabled, holds a permission.
func Can(user *config.User, p Permission) bool {
	if p == Operate {
		return Can(user, Administer) && user.Operator
	}
	return user != nil && !user.Disabled && slices.Contains(permissions[user.Role], p)
}

// StepUpLasts is how long a step-up counts for administration.
const StepUpLasts = 5 * time.Minute

// An Actor is the person behind an action: somebody signed in, whoever runs a command, or the admin for whom
// an API token acts. No Actor is ever made from an agent's credential.
type Actor struct {
	TenantID string
	User     *config.User
	// SteppedUpAt is when they last showed a passkey or code.
	SteppedUpAt time.Time
	// Token is set if a script acts for them.
	Token *APIToken

	command bool
}

// Command returns the actor of a command: an operator, recorded under the system user's name.
func Command(tenantID, systemUser string) Actor {
	user := &config.User{
		Meta: config.Meta{ID: "cli:" + systemUser}, Name: systemUser,
		Role: config.Admin, Operator: true,
	}
	return Actor{TenantID: tenantID, User: user, command: true}
}

// IsCommand reports whether the actor is a command, and so not one of the tenant's users.
func (a Actor) IsCommand() bool { return a.command }

// IsOperator reports whether the actor also runs the installation.
func (a Actor) IsOperator() bool { return a.Can(Operate) }

// Can reports whether the actor holds a permission.
func (a Actor) Can(p Permission) bool {
	return Can(a.User, p) && (!a.IsToken() || slices.Contains(tokenPermissions, p))
}

// Need fails unless the actor holds a permission.
func (a Actor) Need(p Permission) error {
	if !a.Can(p) {
		return fault.New(fault.Forbidden, "Your role does not allow this.")
	}
	return nil
}

// NeedFresh fails unless the actor holds a permission and has stepped up lately. An API token never has.
func (a Actor) NeedFresh(p Permission, now time.Time) error {
	if a.IsToken() {
		return ErrNeedsPerson
	}
	if err := a.Need(p); err != nil {
		return err
	}
	if !a.command && now.Sub(a.SteppedUpAt) > StepUpLasts {
		return fault.New(fault.StepUp, "Confirm that it is you, with a passkey or a code.")
	}
	return nil
}
