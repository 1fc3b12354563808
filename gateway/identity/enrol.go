package identity

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file enrols a person's first factor through a link. Set-up, invitation, first sign-on and recovery all end
// here.

// An enrolmentDraft is an enrolment that has its password and awaits its first code. It grants nothing.
type enrolmentDraft struct {
	Applicant    Applicant
	PasswordHash string
	Secret       totpSecret
}

var errNoDraft = fault.New(fault.Invalid, "Choose a password first.").On("password")

// openDraft returns an invitation's draft, or the zero draft if it has none.
func (s *Service) openDraft(row store.Invitation) (enrolmentDraft, error) {
	var draft enrolmentDraft
	if len(row.SealedDraft) == 0 {
		return draft, nil
	}
	plain, err := s.db.Keys.Open(row.SealedDraft, row.TenantID, "invitation", row.TokenHash)
	if err != nil {
		return draft, fmt.Errorf("unsealing an unfinished enrolment: %w", err)
	}
	if err := json.Unmarshal(plain, &draft); err != nil {
		return draft, fmt.Errorf("reading an unfinished enrolment: %w", err)
	}
	return draft, nil
}

// ChoosePassword is the first step of enrolling an authenticator app, and EnrolApp is the second. It returns what to
// copy into the app. Somebody who uses single sign-on may leave the password empty.
func (s *Service) ChoosePassword(
	ctx context.Context,
	invitation Invitation,
	applicant Applicant,
	password string,
) (AppSetup, error) {
	who, err := s.invitee(ctx, invitation, applicant)
	if err != nil {
		return AppSetup{}, err
	}
	draft, err := s.openDraft(invitation.row)
	if err != nil {
		return AppSetup{}, err
	}
	draft, err = s.draftFor(ctx, draft, password, invitation.SignsOn)
	if err != nil {
		return AppSetup{}, err
	}
	draft.Applicant = Applicant{Email: who.User.Email, Name: applicant.Name}
	plain, err := json.Marshal(draft) //nolint:gosec // it is sealed before it is stored
	if err != nil {
		return AppSetup{}, err
	}
	row := invitation.row
	sealed := s.db.Keys.Seal(plain, row.TenantID, "invitation", row.TokenHash)
	err = s.db.WriteTenant(ctx, row.TenantID, func(tx *store.Tx) error {
		return tx.SetInvitationDraft(ctx, row.TokenHash, sealed)
	})
	if err != nil {
		return AppSetup{}, fmt.Errorf("storing an unfinished enrolment: %w", err)
	}
	return newAppSetup(draft.Secret, who.User.Email)
}

// draftFor returns the draft for a password. It keeps the old one if the password is the same, because a phone often
// reloads the page on the way back from the app, which by then holds the old draft's secret.
func (s *Service) draftFor(
	ctx context.Context, old enrolmentDraft, password string, passwordOptional bool,
) (enrolmentDraft, error) {
	if passwordOptional && password == "" {
		if old.Secret != nil && old.PasswordHash == "" {
			return old, nil
		}
		return enrolmentDraft{Secret: newTOTPSecret()}, nil
	}
	same, err := s.hasher.matches(ctx, old.PasswordHash, password)
	if err != nil || same {
		return old, err
	}
	hash, err := s.hasher.hash(ctx, password)
	return enrolmentDraft{PasswordHash: hash, Secret: newTOTPSecret()}, err
}

// PendingApp returns again what ChoosePassword returned.
func (s *Service) PendingApp(invitation Invitation) (AppSetup, error) {
	draft, err := s.openDraft(invitation.row)
	if err != nil {
		return AppSetup{}, err
	}
	if draft.Secret == nil {
		return AppSetup{}, errNoDraft
	}
	return newAppSetup(draft.Secret, draft.Applicant.Email)
}

// EnrolApp takes the app's first code, uses the invitation up, and returns a session token.
func (s *Service) EnrolApp(ctx context.Context, invitation Invitation, code, userAgent string) (string, error) {
	draft, err := s.openDraft(invitation.row)
	if err != nil {
		return "", err
	}
	if draft.Secret == nil {
		return "", errNoDraft
	}
	who, err := s.invitee(ctx, invitation, draft.Applicant)
	if err != nil {
		return "", err
	}
	return s.enrol(ctx, invitation, who, config.TOTP, userAgent, func(tx *store.Tx) error {
		if err := s.putApp(ctx, tx, who, draft.Secret, code); err != nil {
			return err
		}
		if draft.PasswordHash == "" {
			return nil
		}
		return tx.PutPassword(ctx, who.TenantID, who.User.ID, draft.PasswordHash)
	})
}

// EnrolmentChallenge asks a device to make the passkey for EnrolPasskey.
func (s *Service) EnrolmentChallenge(
	ctx context.Context,
	invitation Invitation,
	applicant Applicant,
) (PasskeyChallenge, error) {
	who, err := s.invitee(ctx, invitation, applicant)
	if err != nil {
		return PasskeyChallenge{}, err
	}
	// Recovery ends the old passkeys, so a device that holds one may make another.
	return s.creationChallenge(who, passkeyUser{user: who.User})
}

// EnrolPasskey takes a new passkey, uses the invitation up, and returns a session token.
func (s *Service) EnrolPasskey(
	ctx context.Context,
	invitation Invitation,
	applicant Applicant,
	p NewPasskey,
	userAgent string,
) (string, error) {
	who, err := s.invitee(ctx, invitation, applicant)
	if err != nil {
		return "", err
	}
	addPasskey, err := s.checkNewPasskey(ctx, who, p, browserName(userAgent))
	if err != nil {
		return "", err
	}
	return s.enrol(ctx, invitation, who, config.Passkey, userAgent, addPasskey)
}

// enrol uses a link up and returns a session token. The account is left with only that session and what addFactor
// adds.
func (s *Service) enrol(
	ctx context.Context,
	invitation Invitation,
	who access.Actor,
	method config.Method,
	userAgent string,
	addFactor func(*store.Tx) error,
) (token string, err error) {
	scope := store.TenantScope(who.TenantID)
	if invitation.row.IsSetup {
		scope = store.InstallationScope // An admin who enrols in any tenant ends the set-up link.
	}
	err = s.db.WriteIn(ctx, scope, func(tx *store.Tx) error {
		if _, err := findInvitation(ctx, tx.Queries, invitation.row.TokenHash, tx.Now); err != nil {
			return err
		}
		old, err := factorsOf(ctx, tx.Queries, who)
		if err != nil {
			return err
		}
		mayHaveNewOwner := old.enrolled() || invitation.row.ByAdmin
		if err := s.saveEnrolled(ctx, tx, who, invitation.row.IsSetup, mayHaveNewOwner); err != nil {
			return err
		}
		if err := s.resetAccount(ctx, tx, who); err != nil {
			return err
		}
		if err := addFactor(tx); err != nil {
			return err
		}
		event := Enrolled
		if old.enrolled() {
			event = Recovered
		}
		subject := string(method)
		if invitation.row.IsSetup {
			subject += ", as the operator " + who.User.Email + " by the set-up link"
		}
		if err := record(tx, event, who, subject); err != nil {
			return err
		}
		token, err = s.startSession(ctx, tx, who, method, userAgent)
		return err
	})
	return token, err
}

// saveEnrolled makes the changes to the configuration that an enrolment brings. An account that another person may
// now control counts as new, and loses its consents. That is so after a recovery, and after a link that an admin
// made. A first enrolment by a command's link is exempt, because whoever can run the command holds the data folder
// anyway.
func (s *Service) saveEnrolled(
	ctx context.Context, tx *store.Tx, who access.Actor, setup, mayHaveNewOwner bool,
) error {
	tenant, err := s.cache.Draft(ctx, tx, who.TenantID)
	if err != nil {
		return err
	}
	user := config.Find(tenant.Users, who.User.Email)
	if user == nil && setup {
		user = &config.User{Meta: config.Meta{ID: who.User.ID}, Email: who.User.Email, Role: config.Admin}
		tenant.Users = append(tenant.Users, user)
	}
	if !access.Can(user, access.SignedIn) || user.ID != who.User.ID || setup && user.Role != config.Admin {
		return errDeadLink
	}
	if user.Role == config.Admin {
		if err := tx.DeleteSetupInvitations(ctx); err != nil {
			return err
		}
	}
	if setup {
		user.Name = who.User.Name
		user.Operator = true
	}
	if mayHaveNewOwner {
		user.Since = tx.Now
		if err := endAuthorizations(tx, tenant, who); err != nil {
			return err
		}
		if err := endAPITokens(tx, tenant, who); err != nil {
			return err
		}
	}
	_, _, err = s.cache.Save(ctx, tx, tenant)
	return err
}

// endAuthorizations takes a person's consents out of a draft: whoever held their old factors may have given them.
func endAuthorizations(tx *store.Tx, draft *config.Tenant, who access.Actor) error {
	var kept []*config.Token
	for _, token := range draft.Tokens {
		if token.OAuth == nil || token.OAuth.UserID != who.User.ID {
			kept = append(kept, token)
			continue
		}
		event := audit.ByActor("token.deleted", who)
		event.Subject = "token " + token.ID
		event.ClientID = token.OAuth.ClientID
		event.Reason = "its person's account was recovered"
		if err := audit.Append(tx, event); err != nil {
			return err
		}
	}
	draft.Tokens = kept
	return nil
}

// resetAccount ends everything that could get somebody into an account, and clears its counts of wrong guesses.
func (s *Service) resetAccount(ctx context.Context, tx *store.Tx, who access.Actor) error {
	if err := eraseAccount(ctx, tx, who.TenantID, who.User.ID); err != nil {
		return err
	}
	targets := []target{
		s.recoveryTarget(who, who.User.Email),
		s.signInTarget(who, who.User.Email),
		stepUpTarget(who, config.TOTP),
		stepUpTarget(who, config.Password),
	}
	for _, t := range targets {
		if err := t.forget(ctx, tx); err != nil {
			return err
		}
	}
	return nil
}
