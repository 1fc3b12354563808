package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/network"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// A Draft is a copy of a tenant's configuration, for a proposal to edit.
type Draft struct {
	*config.Tenant
	// Actor is who edits it.
	Actor access.Actor
	// Stored is the configuration before the edit.
	Stored *snapshot.Snapshot

	now time.Time
	// agreed is the referral whose change this is, if a second admin is agreeing to one.
	agreed *config.Referral
	extras config.Extras
	// notOperators are the users of whom the edit says explicitly that they are no operators.
	notOperators []*config.User
	problems     Problems
	// groupNames is GroupNames of the edited tenant, while it is validated.
	groupNames []string
	// offeringOAuth becomes Result.OfferingOAuth.
	offeringOAuth []string

	// listed has the items for which the file that is editing the draft has an entry.
	listed     map[config.Item]bool
	pruned     pruneNotes
	findOrigin originFinder
	// failure is an error during the edit that is no problem with the draft, such as that of reading the log.
	failure error
}

// newDraft checks again that the actor may make the proposal, and returns a copy of their tenant to edit.
func (s *Service) newDraft(ctx context.Context, tx *store.Tx, actor access.Actor, p *Proposal) (*Draft, error) {
	stored, err := s.cache.In(ctx, tx, actor.TenantID)
	if err != nil {
		return nil, err
	}
	if stored.Deleted {
		return nil, errDeletedTenant(stored.Name)
	}
	// The person may have lost their role since their request began.
	if !actor.IsCommand() && stored.Version > 0 {
		actor.User = stored.User(actor.User.ID)
	}
	if actor.IsToken() {
		if err := stored.CheckAPIToken(actor.Token.ID, tx.Now); err != nil {
			return nil, err
		}
	}
	if err := p.permit(actor, tx.Now); err != nil {
		return nil, err
	}
	tenant, err := s.cache.Draft(ctx, tx, actor.TenantID)
	if err != nil {
		return nil, err
	}
	finder := newOriginFinder(ctx, s.db, actor.TenantID)
	return &Draft{Tenant: tenant, Actor: actor, Stored: stored, now: tx.Now, findOrigin: finder}, nil
}

// Refuse notes a problem. A draft that has one is not saved.
func (d *Draft) Refuse(at config.Path, format string, args ...any) {
	d.problems = append(d.problems, config.Problem{At: at, Message: fmt.Sprintf(format, args...)})
}

// SetOperator says explicitly whether a user is an operator. Without that, an installation's first admin becomes one.
func (d *Draft) SetOperator(user *config.User, operator bool) {
	user.Operator = operator
	if !operator {
		d.notOperators = append(d.notOperators, user)
	}
}

// NewID returns the id for a new item that others in the draft must refer to.
func (*Draft) NewID(prefix string) string { return store.NewID(prefix) }

// applyConsequences makes the changes that follow from any edit, such as removing the tokens of a removed agent.
// If the installation has no admin yet, the first one becomes its operator.
func (d *Draft) applyConsequences(noAdminYet bool) {
	if noAdminYet {
		d.appointFirstOperator()
	}
	for _, agent := range d.Agents {
		agent.DisabledByUser = agent.DisabledByUser && agent.Disabled
	}
	d.cleanUpAfterPeople()
	agents := byID(d.Agents)
	d.Tokens = slices.DeleteFunc(d.Tokens, func(t *config.Token) bool { return agents[t.AgentID] == nil })
}

// appointFirstOperator makes the first admin an operator, unless the draft has one.
func (d *Draft) appointFirstOperator() {
	if slices.ContainsFunc(d.Users, func(user *config.User) bool { return user.Operator }) {
		return
	}
	for _, user := range d.Users {
		if isAdmin(user) && !slices.Contains(d.notOperators, user) {
			user.Operator = true
			return
		}
	}
}

// ImpliesPrivate reports whether an address may be private without the setting that allows it. That is so if an
// operator gave the address, and it is obviously private, like localhost.
func (d *Draft) ImpliesPrivate(address string) bool {
	return d.Actor.IsOperator() && network.PlainlyPrivate(address)
}

func isAdmin(user *config.User) bool { return access.Can(user, access.Administer) }
