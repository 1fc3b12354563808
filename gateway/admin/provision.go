package admin

import (
	"context"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file brings a person's user, role and groups in line with their claims when they sign on.

var (
	errLinkedToAnother = fault.New(fault.Forbidden,
		"The account with your address is linked to somebody else at the provider. An admin can unlink it.")
	errOperatorSignOn = fault.New(fault.Forbidden,
		"An operator signs in with a passkey, or a password and a code. No provider can speak for one.")
	errEnrolledBefore = fault.New(fault.Forbidden,
		"Your first sign-on would make an admin of an account that already has a passkey or an "+
			"authenticator app. If that is yours, ask two admins to give you the role first. If not, tell them.")
)

// ProvisionUser is the identity.Provisioner. It finds or adds the person whom a tenant's provider vouches for, and
// gives them the role and groups that their claims are mapped to. It needs no second admin, since the mappings did.
// If the claims change nothing, as is usual, it neither reads nor writes the stored configuration.
func (s *Service) ProvisionUser(
	ctx context.Context, tx *store.Tx, stored *snapshot.Snapshot, claims identity.Claims,
) (userID string, err error) {
	if user := alreadyProvisioned(stored, claims); user != nil {
		return user.ID, nil
	}
	tenant, err := s.cache.Draft(ctx, tx, stored.ID)
	if err != nil {
		return "", err
	}
	d := &Draft{Tenant: tenant, Stored: stored, now: tx.Now}
	role := d.SignOn.RoleFor(claims.Values)
	user, account, err := d.linkAccount(claims, role)
	if err != nil {
		return "", err
	}
	if err := d.refuseSignOn(ctx, tx, user, role); err != nil {
		return user.ID, err
	}
	if err := d.needOwnFactor(ctx, tx, user, claims); err != nil {
		return user.ID, err
	}
	staysAdmin, err := mustStayAdmin(ctx, tx, stored, user)
	if err != nil {
		return "", err
	}
	if account.AdmittedAt.IsZero() {
		account.AdmittedAt = tx.Now
	}
	if role == config.Admin || !staysAdmin {
		giveMappedRole(d.SignOn, role, user, account)
	}
	user.Groups = d.SignOn.GroupsFor(claims.Values, user.Groups)
	author := audit.Event{TenantID: d.ID, UserID: signOnAuthor, UserName: d.SignOn.DisplayName()}
	return user.ID, s.commit(ctx, tx, author, d.Tenant)
}

// alreadyProvisioned returns the user whom the claims are about, if that user may sign on and the claims change
// nothing about them. Otherwise it returns nil.
func alreadyProvisioned(stored *snapshot.Snapshot, claims identity.Claims) *config.User {
	account := accountOfSubject(&stored.Tenant, claims.Subject)
	if account == nil || account.AdmittedAt.IsZero() {
		return nil
	}
	user := stored.User(account.UserID)
	if user == nil || user.Disabled || user.Operator {
		return nil
	}
	nextUser, nextAccount := *user, *account
	giveMappedRole(stored.SignOn, stored.SignOn.RoleFor(claims.Values), &nextUser, &nextAccount)
	sameGroups := slices.Equal(stored.SignOn.GroupsFor(claims.Values, user.Groups), user.Groups)
	if nextUser.Role != user.Role || nextAccount != *account || !sameGroups {
		return nil
	}
	return user
}

// giveMappedRole gives a user the role that their claims are mapped to. If there is none, and their present role
// came from a claim, they lose it and are no longer let in.
func giveMappedRole(signOn *config.SignOn, role config.Role, user *config.User, account *config.ProviderAccount) {
	switch {
	case role != "":
		user.Role = role
		account.GaveRole = true
	case account.GaveRole && len(signOn.Roles) > 0:
		user.Role = config.ExternalClient
		account.AdmittedAt = time.Time{}
	}
}

// refuseSignOn returns why a user may not sign on with this mapped role, or nil.
func (d *Draft) refuseSignOn(ctx context.Context, tx *store.Tx, user *config.User, role config.Role) error {
	if user.Disabled {
		return fault.New(fault.Forbidden, "This account is disabled. Ask an admin.")
	}
	if user.Operator {
		return errOperatorSignOn
	}
	// One admin can add any address and enrol a factor for it. If its first sign-on then made that account an admin,
	// one person could act as both admins.
	becomesAdmin := role == config.Admin && user.Role != config.Admin
	if !d.Settings.SecondAdmin || !d.isFirstSignOn(user) || !becomesAdmin {
		return nil
	}
	enrolled, err := identity.HasEnrolled(ctx, tx, d.ID, user)
	if err != nil {
		return err
	}
	if enrolled {
		return errEnrolledBefore
	}
	return nil
}

// needOwnFactor keeps an address that nobody has verified from linking an enrolled account, unless the person has
// shown that account's passkey or code. At some providers, people can change their own address to a colleague's.
func (d *Draft) needOwnFactor(ctx context.Context, tx *store.Tx, user *config.User, claims identity.Claims) error {
	if !claims.Address.Declared || !d.isFirstSignOn(user) || claims.ProvedUserID == user.ID {
		return nil
	}
	enrolled, err := identity.HasEnrolled(ctx, tx, d.ID, user)
	if err != nil {
		return err
	}
	if enrolled {
		return identity.ErrProofNeeded
	}
	return nil
}

// isFirstSignOn reports whether a user was not linked to the present provider before this sign-on.
func (d *Draft) isFirstSignOn(user *config.User) bool {
	linked := d.Stored.ProviderAccount(user)
	return linked == nil || linked.Issuer != d.SignOn.Issuer
}

// accountOfSubject returns the account that is linked to a subject at the tenant's present provider, or nil.
func accountOfSubject(t *config.Tenant, subject string) *config.ProviderAccount {
	for _, account := range t.ProviderAccounts {
		if account.Issuer == t.SignOn.Issuer && account.Subject == subject {
			return account
		}
	}
	return nil
}

// linkAccount returns the draft's user and provider account for the claims, and adds either if it is missing.
// People are known by issuer and subject. The address is used only once, to link the two, and only in this tenant.
func (d *Draft) linkAccount(claims identity.Claims, role config.Role) (*config.User, *config.ProviderAccount, error) {
	if account := accountOfSubject(d.Tenant, claims.Subject); account != nil {
		return config.ByID(d.Users, account.UserID), account, nil
	}
	user, err := d.findOrAddClaimedUser(claims, role)
	if err != nil {
		return nil, nil, err
	}
	account := config.Find(d.ProviderAccounts, user.ID)
	if account == nil {
		account = &config.ProviderAccount{UserID: user.ID}
		d.ProviderAccounts = append(d.ProviderAccounts, account)
	} else if account.Issuer == d.SignOn.Issuer {
		return nil, nil, errLinkedToAnother
	}
	account.Issuer = d.SignOn.Issuer
	account.Subject = claims.Subject
	return user, account, nil
}

// findOrAddClaimedUser returns the user with the claims' address. It adds one if the claims give a role.
func (d *Draft) findOrAddClaimedUser(claims identity.Claims, role config.Role) (*config.User, error) {
	if claims.Address.Email == "" {
		return nil, errNoAddress(claims.Address.Problem)
	}
	if user := config.Find(d.Users, claims.Address.Email); user != nil {
		return user, nil
	}
	if role == "" {
		return nil, errNoAccount(d.SignOn, claims)
	}
	user := &config.User{Meta: config.Meta{ID: d.NewID("usr")}, Email: claims.Address.Email, Role: role}
	user.Origin.Source = config.FromSignOn
	d.checkUser(nil, user)
	if len(d.problems) > 0 {
		return nil, errNoAddress("its claim email is not a plain address. Ask an admin to correct it there.")
	}
	// A name that is not valid is left out, and does not keep the person from signing on.
	d.checkName(nil, claims.Name)
	if len(d.problems) == 0 {
		user.Name = claims.Name
	}
	d.Users = append(d.Users, user)
	return user, nil
}

func errNoAddress(problem string) error {
	return fault.New(fault.Forbidden, "The provider gave no email address that it has verified: %s", problem)
}

// errNoAccount says why the claims of somebody who has no account give them no role.
func errNoAccount(s *config.SignOn, claims identity.Claims) error {
	const start = "You have no account here, and "
	switch {
	case len(s.Roles) == 0:
		return fault.New(fault.Forbidden, start+"signing on makes none. Ask an admin.")
	case !claims.HasClaim:
		return fault.New(fault.Forbidden, start+"the provider sent no claim %q to give you a role. Ask an admin.",
			s.ClaimName())
	default:
		return fault.New(fault.Forbidden, start+"the provider’s claim %q gives you no role. Ask an admin.", s.ClaimName())
	}
}
