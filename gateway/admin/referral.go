package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file has the second-admin rule. A change that loosens something is not made, but stored as a referral until
// another admin agrees to it. What an API token asks for is stored in the same way, with or without that rule.

// ReferredError is what Apply returns for a change that it has kept for a second admin, and not made.
type ReferredError struct {
	*config.Referral
	// Result is what the change would do.
	Result *Result
}

func (ReferredError) Error() string { return "the change awaits a second admin" }

const maxReferrals = 50

// needsAgreement reports whether a change must wait if it loosens something. A command's need not: whoever runs it
// holds the data folder, and must be able to help a tenant that has lost an admin. A token that stops something at once
// is treated as its admin would be.
func (d *Draft) needsAgreement(p *Proposal) bool {
	return d.Stored.Settings.SecondAdmin && !d.Actor.IsCommand() || d.author().IsToken() && !p.urgent
}

// loosenings returns what about a saved draft needs an agreement, apart from its extras.
func (d *Draft) loosenings(p *Proposal, result *Result) *impact.Loosenings {
	found := impact.FindLoosenings(d.Stored, result.Snapshot, d.author().User)
	if d.author().IsToken() && !p.urgent {
		found.AddWidenings(d.Stored, result.Snapshot)
		found.AddArgumentTests(d.Stored, result.Snapshot)
	}
	return found
}

// referIfNeeded returns a ReferredError if a change loosens something that needs an agreement, and has none.
func (d *Draft) referIfNeeded(p *Proposal, result *Result, extras []extra) error {
	if !d.needsAgreement(p) {
		return nil
	}
	found := d.loosenings(p, result)
	for _, e := range extras {
		found.Add(e.reason, e.subject, e.values...)
	}
	if d.agreed != nil {
		beyond := found.Beyond(d.agreed.Loosenings)
		if len(beyond) > 0 {
			return fault.New(fault.Conflict, "Because of other changes since this was asked for, "+
				"it would now loosen %s in a way that this page does not show. Discard it, and ask again.",
				impact.FirstTen(beyond))
		}
		return nil
	}
	if len(found.Reasons) == 0 {
		return nil
	}
	r := &config.Referral{
		Meta: config.Meta{ID: store.NewID("ref")}, AuthorID: d.Actor.User.ID, CreatedAt: d.now,
		Reasons: found.Reasons, Loosenings: found.Stored(), Extras: d.extras,
		Origins: changedOrigins(&d.Stored.Tenant, &result.Snapshot.Tenant),
	}
	if d.Actor.IsToken() {
		r.TokenID = d.Actor.Token.ID
		r.Fingerprint = fingerprintOfChanges(result.Changes, found.Reasons)
	}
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
	result.WaitsFor = found.Reasons
	result.hidesRevoked = d.Actor.IsToken()
	return ReferredError{Referral: r, Result: result}
}

// storeReferral saves a referral, in a transaction of its own since that of the change was undone. It also removes the
// expired ones. If a token has asked for the same change before, it saves nothing and returns that earlier referral.
func (s *Service) storeReferral(
	ctx context.Context, actor access.Actor, r *config.Referral,
) (stored *config.Referral, err error) {
	err = s.db.WriteTenant(ctx, actor.TenantID, func(tx *store.Tx) error {
		draft, err := s.cache.Draft(ctx, tx, actor.TenantID)
		if err != nil {
			return err
		}
		if r.TokenID != "" && config.ByID(draft.APITokens, r.TokenID) == nil {
			return snapshot.ErrUnknownAPIToken
		}
		stored = sameReferral(draft, r, tx.Now)
		if stored != nil {
			return nil
		}
		expired := func(old *config.Referral) bool { return tx.Now.After(old.ExpiresAt()) }
		draft.Referrals = slices.DeleteFunc(draft.Referrals, expired)
		if err := makeRoomFor(draft, r); err != nil {
			return err
		}
		if len(draft.Referrals) >= maxReferrals {
			return fault.New(fault.Throttled,
				"%d changes await a second admin already: have some of them decided first", maxReferrals)
		}
		draft.Referrals = append(draft.Referrals, r)
		stored = r
		return s.commit(ctx, tx, audit.ByActor("", actor), draft)
	})
	return stored, err
}

// AgreementObstacle returns why a person cannot agree to a referral, or nil.
// Whether it would now loosen more than it says is known only when they try.
func AgreementObstacle(tenant *snapshot.Snapshot, r *config.Referral, user *config.User, now time.Time) *fault.Error {
	switch {
	case now.After(r.ExpiresAt()):
		return fault.New(fault.Conflict, "Nobody agreed in time.")
	case !isAdmin(tenant.User(r.AuthorID)):
		return fault.New(fault.Conflict, "The person who asked for this is no longer an admin.")
	case len(r.Loosenings) == 0:
		return fault.New(fault.Conflict, "This was asked for under an earlier version of Countersign, "+
			"which did not store enough to check that it still does only what this page says. "+
			"Discard it, and ask again.")
	}
	rebased, err := snapshot.Rebase(&tenant.Tenant, r.Patches)
	if err != nil {
		return cannotApply(err)
	}
	// A server that a token moves is contacted before the change is compared with what the admin was shown.
	// A header that was added for its present address would by then have gone to the new one.
	mixed := snapshot.MixedTarget(r.Patches, rebased)
	if r.TokenID != "" && mixed != "" {
		return fault.New(fault.Conflict, "Since this was asked for, another change has also set how the server %s "+
			"is reached. Discard it, and ask again.", mixed)
	}
	isOtherAdmin := func(u *config.User) bool { return isAdmin(u) && u.ID != user.ID }
	switch {
	case tenant.AnyAdminMayAgree(r):
		return nil
	case user.ID == r.AuthorID && !slices.ContainsFunc(tenant.Users, isOtherAdmin):
		return fault.New(fault.Conflict, "You asked for this, and there is no other admin to agree. "+
			"Whoever runs the server can add or enable one with countersign apply.")
	case user.ID == r.AuthorID:
		return fault.New(fault.Conflict,
			"You asked for this, so another admin must agree. Send them this page's address.")
	case user.Since.After(r.CreatedAt):
		return fault.New(fault.Conflict,
			"Your account was set up or recovered after this was asked for, so it cannot be the second admin.")
	default:
		return nil
	}
}

// cannotApply turns an error from applying a referral's patches into a message for an admin.
func cannotApply(err error) *fault.Error {
	conflict, ok := errors.AsType[*snapshot.ConflictError](err)
	if !ok {
		return fault.New(fault.Conflict, "This change cannot be read. Discard it, and ask again.")
	}
	return fault.New(fault.Conflict, "Since this was asked for, %v. Discard it, and ask again.", conflict)
}

// Agree makes the change that a referral holds, and keeps what else has changed since it was asked for.
// If it cannot, it edits nothing else, so that validating the draft reports no problem that a half-made change caused.
func (d *Draft) Agree(id string) {
	r := d.Discard(id)
	if r == nil {
		return
	}
	if obstacle := AgreementObstacle(d.Stored, r, d.Actor.User, d.now); obstacle != nil {
		d.Refuse(config.Path{""}, "%v", obstacle)
		return
	}
	if err := snapshot.Apply(d.Tenant, r.Patches); err != nil {
		d.Refuse(config.Path{""}, "%v", cannotApply(err))
		return
	}
	d.setOrigins(r.Origins)
	d.agreed = r
	d.extras = r.Extras
	// A new account dates from the agreement, so that it cannot decide what was asked for before it existed.
	for _, user := range d.Users {
		if d.Stored.User(user.ID) == nil {
			user.Since = d.now
		}
	}
	// A server that a token has asked for is still to be read, as one that has never been saved.
	for _, server := range d.Servers {
		if config.ByID(d.Stored.Servers, server.ID) == nil {
			server.Version = 0
		}
	}
}

// Discard removes a referral, and returns it.
func (d *Draft) Discard(id string) *config.Referral {
	r := config.Find(d.Referrals, id)
	if r == nil {
		d.Refuse(config.Path{""}, "this change has been agreed to or discarded already")
	}
	d.Referrals = slices.DeleteFunc(d.Referrals, func(other *config.Referral) bool { return other == r })
	return r
}

// author returns who asked for the change. That is the actor, unless the actor is agreeing to a referral.
func (d *Draft) author() access.Actor {
	if d.agreed == nil {
		return d.Actor
	}
	user := d.Stored.User(d.agreed.AuthorID)
	if d.agreed.TokenID != "" {
		return access.ByAPIToken(d.ID, user, config.ByID(d.Stored.APITokens, d.agreed.TokenID))
	}
	return access.Actor{TenantID: d.ID, User: user}
}

// recordAgreement logs that a second admin has agreed, and who asked. The events of the change itself follow, under
// the second admin's name.
func (d *Draft) recordAgreement(tx *store.Tx) error {
	if d.agreed == nil {
		return nil
	}
	e := audit.ByActor("referral.agreed", d.Actor)
	e.Subject = "referral " + d.agreed.ID
	e.Reason = "asked for by " + d.author().User.Email
	if d.author().IsToken() {
		e.Reason += ", with the API token " + d.author().Token.Name
	}
	return audit.Append(tx, e)
}
