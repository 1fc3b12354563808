package identity

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file has the changes that a signed-in person makes to their own factors.

const (
	maxPasskeys   = 20
	maxNameLength = 80
)

var errNoSuchPasskey = fault.New(fault.NotFound, "You have no such passkey. It may have been removed already.")

// needFresh fails unless the session has had a step-up within access.StepUpLasts.
func (s *Service) needFresh(session Session) error {
	return session.Actor.NeedFresh(access.SignedIn, s.db.Now())
}

// changeFactors runs every change that a person makes to their own factors. It needs a fresh step-up, undoes a change
// that leaves no way to sign in, and records the event with the subject that change returns.
func (s *Service) changeFactors(
	ctx context.Context,
	session Session,
	event string,
	change func(*store.Tx) (subject string, err error),
) error {
	if err := s.needFresh(session); err != nil {
		return err
	}
	who := session.Actor
	return s.db.WriteTenant(ctx, who.TenantID, func(tx *store.Tx) error {
		// A recovery may have ended the session since it was read.
		_, err := tx.GetBrowser(ctx, who.TenantID, who.User.ID, session.browserID)
		if errors.Is(err, store.ErrNotFound) {
			return errSignedOut
		}
		if err != nil {
			return fmt.Errorf("reading a session: %w", err)
		}
		subject, err := change(tx)
		if err != nil {
			return err
		}
		factors, err := factorsOf(ctx, tx.Queries, who)
		if err != nil {
			return err
		}
		tenant, err := s.cache.In(ctx, tx, who.TenantID)
		if err != nil {
			return err
		}
		signsOn := tenant.ProviderAccount(who.User) != nil
		if signsOn && !factors.enrolled() {
			return fault.New(
				fault.Invalid,
				"That would leave you no way to confirm that it is you. First add a passkey or an authenticator app.",
			)
		}
		if !signsOn && !factors.Passkey && (!factors.TOTP || !factors.Password) {
			return fault.New(
				fault.Invalid,
				"That would leave you no way to sign in. First add a passkey, or both a password and an authenticator app.",
			)
		}
		return record(tx, event, who, subject)
	})
}

// AddPasskeyChallenge asks a device to make the passkey for AddPasskey.
func (s *Service) AddPasskeyChallenge(ctx context.Context, session Session) (PasskeyChallenge, error) {
	// Refusing now spares the device a passkey that would never be enrolled.
	if err := s.needFresh(session); err != nil {
		return PasskeyChallenge{}, err
	}
	user, err := s.passkeyUser(ctx, session.Actor)
	if err != nil {
		return PasskeyChallenge{}, err
	}
	if len(user.rows) >= maxPasskeys {
		return PasskeyChallenge{}, fault.New(
			fault.Invalid,
			"You have %d passkeys, which is the limit. Remove one first.",
			maxPasskeys,
		)
	}
	return s.creationChallenge(session.Actor, user)
}

// AddPasskey enrols another passkey. It is named after the browser until the person renames it.
func (s *Service) AddPasskey(ctx context.Context, session Session, p NewPasskey, userAgent string) error {
	name := browserName(userAgent)
	add, err := s.checkNewPasskey(ctx, session.Actor, p, name)
	if err != nil {
		return err
	}
	return s.changeFactors(ctx, session, FactorAdded, func(tx *store.Tx) (string, error) {
		return "passkey " + name, add(tx)
	})
}

// RenamePasskey changes what a passkey is called on the Account page.
func (s *Service) RenamePasskey(ctx context.Context, session Session, id, name string) error {
	name, err := parseName(name)
	if err != nil {
		return err
	}
	if name == "" {
		return fault.New(fault.Invalid, "Give the passkey a name.").On("name")
	}
	return s.changeFactors(ctx, session, FactorRenamed, func(tx *store.Tx) (string, error) {
		renamed, err := tx.RenamePasskey(ctx, session.Actor.TenantID, session.Actor.User.ID, id, name)
		if err == nil && renamed == 0 {
			err = errNoSuchPasskey
		}
		return "passkey " + name, err
	})
}

// RemovePasskey ends a passkey. What it has signed stays in the audit log, with its public key.
func (s *Service) RemovePasskey(ctx context.Context, session Session, id string) error {
	return s.changeFactors(ctx, session, FactorRemoved, func(tx *store.Tx) (string, error) {
		name, err := tx.DeletePasskey(ctx, session.Actor.TenantID, session.Actor.User.ID, id)
		if errors.Is(err, store.ErrNotFound) {
			err = errNoSuchPasskey
		}
		return "passkey " + name, err
	})
}

// NewAppDraft returns a sealed secret for DraftApp and AddApp, which only this session can use.
func (s *Service) NewAppDraft(session Session) string {
	return base64.RawURLEncoding.EncodeToString(s.db.Keys.Seal(newTOTPSecret(), "totp draft", session.browserID))
}

// openAppDraft returns the secret in what NewAppDraft gave the same session. It needs a fresh step-up.
func (s *Service) openAppDraft(session Session, draft string) (totpSecret, error) {
	secret, ok := s.openSealedField(draft, "totp draft", session.browserID)
	if !ok {
		return nil, fault.New(fault.Conflict, "That form is from an earlier sign-in. Start again from your Account page.")
	}
	return secret, s.needFresh(session)
}

// DraftApp returns what to copy into the app.
func (s *Service) DraftApp(session Session, draft string) (AppSetup, error) {
	secret, err := s.openAppDraft(session, draft)
	if err != nil {
		return AppSetup{}, err
	}
	return newAppSetup(secret, session.Actor.User.Email)
}

// AddApp enrols a draft's secret, in place of any earlier app, given its first code.
func (s *Service) AddApp(ctx context.Context, session Session, draft, code string) error {
	secret, err := s.openAppDraft(session, draft)
	if err != nil {
		return err
	}
	return s.changeFactors(ctx, session, FactorAdded, func(tx *store.Tx) (string, error) {
		return "authenticator app", s.putApp(ctx, tx, session.Actor, secret, code)
	})
}

// RemoveApp ends the authenticator app.
func (s *Service) RemoveApp(ctx context.Context, session Session) error {
	return s.changeFactors(ctx, session, FactorRemoved, func(tx *store.Tx) (string, error) {
		return "authenticator app", tx.DeleteAuthenticatorApp(ctx, session.Actor.TenantID, session.Actor.User.ID)
	})
}

// SetPassword sets or changes the password, and signs the person's other browsers out.
func (s *Service) SetPassword(ctx context.Context, session Session, password string) error {
	if err := s.needFresh(session); err != nil {
		return err
	}
	hash, err := s.hasher.hash(ctx, password)
	if err != nil {
		return err
	}
	return s.changeFactors(ctx, session, PasswordChanged, func(tx *store.Tx) (string, error) {
		if err := tx.PutPassword(ctx, session.Actor.TenantID, session.Actor.User.ID, hash); err != nil {
			return "", fmt.Errorf("storing a password: %w", err)
		}
		return "password", signOutOthers(ctx, tx, session)
	})
}

// parseName tidies the name of a person or a passkey, which may be empty.
func parseName(typed string) (string, error) {
	name := strings.Join(strings.Fields(typed), " ")
	unprintable := func(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }
	if !utf8.ValidString(name) || utf8.RuneCountInString(name) > maxNameLength || strings.ContainsFunc(name, unprintable) {
		return "", fault.New(fault.Invalid, "Use a name of at most %d printable characters.", maxNameLength).On("name")
	}
	return name, nil
}
