package admin

import (
	"context"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// ReferredError is what Apply returns for a change that it has kept for a second admin, and not made.
type ReferredError struct{ *config.Referral }

func (ReferredError) Error() string { return "the change awaits a second admin" }

const maxReferrals = 50

// refer returns a ReferredError if the result of a draft needs an agreement that it does not have.
// Commands need none: whoever runs them holds the data folder, and must be able to help a tenant that lost an admin.
func (d *Draft) refer(result *Result, extras []extra) error {
	if !d.Stored.Settings.SecondAdmin || d.Actor.IsCommand() {
		return nil
	}
	reasons := loosenings(d.Stored, result.Snapshot, d.author().User)
	for _, e := range extras {
		reasons = append(reasons, e.reason)
	}
	if d.agreed != nil {
		if slices.ContainsFunc(reasons, func(reason string) bool { return !slices.Contains(d.agreed.Reasons, reason) }) {
			return errOvertaken
		}
		return nil
	}
	if len(reasons) == 0 {
		return nil
	}
	r := &config.Referral{Meta: config.Meta{ID: store.NewID("ref")}, AuthorID: d.Actor.User.ID, CreatedAt: d.now, Reasons: reasons, Extras: d.extras}
	for _, change := range result.Changes {
		r.Shown = append(r.Shown, config.Shown{Title: change.title(), Edits: change.Edits()})
	}
	for _, e := range extras {
		r.Shown = append(r.Shown, e.shown)
	}
	for _, saved := range result.saved {
		patch, err := saved.Patch()
		if err != nil {
			return err
		}
		r.Patches = append(r.Patches, patch)
	}
	return ReferredError{r}
}

// separateAdmins does what turning the rule on takes. In the console, where no admin can be invited from then on, two must have enrolled.
func (d *Draft) separateAdmins(ctx context.Context, tx *store.Tx) error {
	if !d.Settings.SecondAdmin || d.Stored.Settings.SecondAdmin {
		return nil
	}
	enrolled, err := identity.SeparateAdmins(ctx, tx, d.Tenant)
	if err == nil && enrolled < 2 && !d.Actor.IsCommand() {
		return fault.New(fault.Invalid, "Two admins must have enrolled first. Send the other one their link, from People.").On("second_admin")
	}
	return err
}

// keep stores a referral, in a transaction of its own since that of the change was undone.
func (s *Service) keep(ctx context.Context, actor access.Actor, r *config.Referral) error {
	return s.db.Write(ctx, func(tx *store.Tx) error {
		draft, err := s.cache.Draft(ctx, tx, actor.TenantID)
		if err != nil {
			return err
		}
		draft.Referrals = slices.DeleteFunc(draft.Referrals, func(old *config.Referral) bool { return tx.Now.After(old.ExpiresAt()) })
		if len(draft.Referrals) >= maxReferrals {
			return fault.New(fault.Throttled, "%d changes await a second admin already: have some of them decided first", maxReferrals)
		}
		draft.Referrals = append(draft.Referrals, r)
		_, err = s.commit(ctx, tx, audit.ByActor("", actor), draft)
		return err
	})
}

var errOvertaken = fault.New(fault.Conflict, "The configuration has moved on since this change was asked for. Discard it, and ask again.")

// Obstacle returns why a person cannot agree to a referral, or nil.
func Obstacle(tenant *snapshot.Snapshot, r *config.Referral, user *config.User, now time.Time) *fault.Error {
	switch {
	case now.After(r.ExpiresAt()):
		return fault.New(fault.Conflict, "Nobody agreed in time.")
	case !isAdmin(tenant.User(r.AuthorID)):
		return fault.New(fault.Conflict, "The person who asked for this is no longer an admin.")
	case user.ID == r.AuthorID:
		return fault.New(fault.Conflict, "You asked for this, so another admin must agree. Send them this page's address.")
	case user.Since.After(r.CreatedAt):
		return fault.New(fault.Conflict, "Your account was set up or recovered after this was asked for, so it cannot be the second admin.")
	default:
		return nil
	}
}

// Agree makes the change that a referral holds.
func (d *Draft) Agree(id string) {
	r := d.Discard(id)
	if r == nil {
		return
	}
	obstacle := Obstacle(d.Stored, r, d.Actor.User, d.now)
	for _, patch := range r.Patches {
		if obstacle == nil && !snapshot.Apply(d.Tenant, patch) {
			obstacle = errOvertaken
		}
	}
	if d.agreed, d.extras = r, r.Extras; obstacle != nil {
		d.Refuse(Path{""}, "%v", obstacle)
	}
	for _, user := range d.Users {
		if d.Stored.User(user.ID) == nil {
			user.Since = d.now
		}
	}
}

// Discard removes a referral, and returns it.
func (d *Draft) Discard(id string) *config.Referral {
	r := config.Find(d.Referrals, id)
	if r == nil {
		d.Refuse(Path{""}, "this change has been agreed to or discarded already")
	}
	d.Referrals = slices.DeleteFunc(d.Referrals, func(other *config.Referral) bool { return other == r })
	return r
}

// author is whose change the draft is.
func (d *Draft) author() access.Actor {
	if d.agreed == nil {
		return d.Actor
	}
	return access.Actor{TenantID: d.ID, User: d.Stored.User(d.agreed.AuthorID)}
}

// recordAgreement names both admins. The records of the change itself follow, under the second one's name.
func (d *Draft) recordAgreement(tx *store.Tx) error {
	if d.agreed == nil {
		return nil
	}
	e := audit.ByActor("referral.agreed", d.Actor)
	e.Subject, e.Reason = "referral "+d.agreed.ID, "asked for by "+d.author().User.Email
	return audit.Append(tx, e)
}
