package admin

import (
	"context"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file keeps a tenant with the second-admin rule from being left with fewer than two admins.

// ensureTwoAdmins makes sure that a tenant with the second-admin rule has two admins who act independently.
// Turning the rule on ends the links that one admin may hold, and in the console it needs two admins who have enrolled.
// While the rule is on, only a command can leave fewer than two.
func (d *Draft) ensureTwoAdmins(ctx context.Context, tx *store.Tx) error {
	if !d.Settings.SecondAdmin {
		return nil
	}
	if d.Stored.Settings.SecondAdmin {
		if d.Actor.IsCommand() {
			return nil
		}
		return d.keepTwoAdmins(ctx, tx)
	}
	enrolled, err := identity.EndLinksHeldByAdmins(ctx, tx, d.Tenant)
	if err != nil {
		return fmt.Errorf("ending the links that admins hold: %w", err)
	}
	if enrolled < 2 && !d.Actor.IsCommand() {
		const message = "Two admins must have enrolled first. Send the other one their link, from People."
		return fault.New(fault.Invalid, message).On("second_admin")
	}
	return nil
}

// keepTwoAdmins refuses a change that costs the tenant an admin, unless two remain who can agree to changes.
// With fewer, no change that needs a second admin could be made in the console, including the one that undoes this.
// An admin who has yet to enrol or has lapsed does not count as remaining, but losing one does count as a loss.
func (d *Draft) keepTwoAdmins(ctx context.Context, tx *store.Tx) error {
	var lost *config.User
	for _, old := range d.Stored.Users {
		if !isAdmin(old) {
			continue
		}
		loses, err := d.losesAdmin(ctx, tx, old)
		if err != nil {
			return err
		}
		if loses {
			lost = old
			break
		}
	}
	if lost == nil {
		return nil
	}
	remaining, err := countAbleAdmins(ctx, tx, d.Stored, d.Tenant, "")
	if err != nil || remaining >= 2 {
		return err
	}
	return fault.New(fault.Invalid, "Without %s there would be fewer than two admins who can agree to changes, "+
		"and nobody could undo that here. "+
		"First make another enrolled person an admin, or turn off the second-admin rule. "+
		"To stop an admin at once, whoever runs the server can disable them with countersign apply.", lost.Email)
}

// losesAdmin reports whether the draft takes away an admin's role, their account, or their only way to sign in.
func (d *Draft) losesAdmin(ctx context.Context, tx *store.Tx, old *config.User) (bool, error) {
	edited := config.ByID(d.Users, old.ID)
	if !isAdmin(edited) {
		return true, nil
	}
	could, err := identity.CanSignInAndStepUp(ctx, tx, &d.Stored.Tenant, old)
	if err != nil || !could {
		return false, err
	}
	can, err := identity.CanSignInAndStepUp(ctx, tx, d.Tenant, edited)
	return !can, err
}

// countAbleAdmins counts the admins of a tenant who could agree to a change now, leaving out the one with exceptID.
// Stored is the tenant before any edit, which knows whose sign-on has lapsed.
func countAbleAdmins(
	ctx context.Context, tx *store.Tx, stored *snapshot.Snapshot, tenant *config.Tenant, exceptID string,
) (int, error) {
	count := 0
	for _, user := range tenant.Users {
		if !isAdmin(user) || user.ID == exceptID || stored.Lapse(user).Begun(tx.Now) {
			continue
		}
		able, err := identity.CanSignInAndStepUp(ctx, tx, tenant, user)
		if err != nil {
			return 0, fmt.Errorf("counting the admins who can agree to a change: %w", err)
		}
		if able {
			count++
		}
	}
	return count, nil
}

// mustStayAdmin reports whether a person keeps the role admin, whatever the sign-on provider's claims give them.
// The last admin does. Under the second-admin rule so do the last two, unless a claim can make somebody an admin again.
func mustStayAdmin(ctx context.Context, tx *store.Tx, stored *snapshot.Snapshot, user *config.User) (bool, error) {
	last, err := identity.IsLastAdmin(ctx, tx, stored, user)
	if err != nil || last {
		return last, err
	}
	providerMakesAdmins := len(stored.SignOn.Roles[string(config.Admin)]) > 0
	if !stored.Settings.SecondAdmin || providerMakesAdmins || !isAdmin(stored.User(user.ID)) {
		return false, nil
	}
	others, err := countAbleAdmins(ctx, tx, stored, &stored.Tenant, user.ID)
	return others < 2, err
}
