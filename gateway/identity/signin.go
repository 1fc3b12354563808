package identity

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/go-webauthn/webauthn/protocol"
	"github.com/go-webauthn/webauthn/webauthn"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/store"
)

// This file signs people in with a password and a code, or with a passkey.

const signInStatement = "sign in"

// SignIn returns a session token for an address and a Proof with its password and code.
// The answer, the work and the throttling are the same whether or not the account exists.
// A browser that has signed in to the account before has its own count of wrong guesses, and a separate queue.
func (s *Service) SignIn(ctx context.Context, email string, p Proof, userAgent string) (token string, err error) {
	code, err := parseCode(p.TOTP)
	if err != nil {
		return "", err
	}
	who, err := s.personAt(ctx, email)
	if err != nil {
		return "", err
	}
	var (
		hash   string
		app    app
		reason = "unknown or disabled account"
	)
	if who.Can(access.SignedIn) {
		reason = "wrong password or code"
		hash, err = optional(s.db.Read.GetPassword(ctx, who.TenantID, who.User.ID))
		if err != nil {
			return "", fmt.Errorf("reading a password's hash: %w", err)
		}
		app, err = s.authenticatorApp(ctx, who)
		if err != nil {
			return "", err
		}
	}

	t := s.signInTarget(who, email)
	hasher := s.anonymousHasher
	if device, known := s.knownDevice(who, p.Devices); known {
		throttle.ConfirmCredential(ctx)
		t = t.forDevice(device)
		hasher = s.hasher
	}
	step := app.secret.match(code, s.db.Now()) // the 30-second period that the code belongs to, or 0 if it is wrong
	right, err := s.guess(ctx, t, failureEvent(SignInFailed, who, config.TOTP, reason), func() (bool, error) {
		matches, err := hasher.matches(ctx, hash, p.Password)
		return matches && step != 0, err
	})
	switch {
	case err != nil:
		return "", err
	case !right:
		return "", fault.New(fault.Invalid, "The address, password or code is not right. "+waitAdvice)
	case step <= app.SpentStep:
		event := failureEvent(SignInFailed, who, config.TOTP, "spent code")
		return "", s.refuse(ctx, event, errSpentCode(app.SpentStep, s.db.Now()))
	}
	err = s.db.WriteTenant(ctx, who.TenantID, func(tx *store.Tx) (err error) {
		if err := samePassword(ctx, tx, who, hash); err != nil {
			return err
		}
		if err := app.spend(ctx, tx, step); err != nil {
			return err
		}
		if err := t.forget(ctx, tx); err != nil {
			return err
		}
		token, err = s.startSession(ctx, tx, who, config.TOTP, userAgent)
		return err
	})
	return token, s.recordRefusal(ctx, SignInFailed, who, config.TOTP, err)
}

// signInTarget returns the target under which wrong sign-ins for an address are counted. It names the address by a
// keyed hash, since what was typed may be a password.
func (s *Service) signInTarget(who access.Actor, email string) target {
	name := hex.EncodeToString(s.db.Keys.DeriveLasting("sign-in " + config.NormalEmail(email)))
	if who.User == nil {
		return target{name: name, public: true}
	}
	return target{tenantID: who.TenantID, name: name, public: true}
}

// SignInChallenge asks for any passkey of this site, for SignInWithPasskey.
func (s *Service) SignInChallenge() (PasskeyChallenge, error) {
	if !s.OffersPasskeys() {
		return PasskeyChallenge{}, errNoPasskeys
	}
	c, id := s.newChallenge(access.Actor{})
	toSign := c.bytesToSign([]byte(signInStatement))
	options, _, err := s.relyingParty.BeginDiscoverableLogin(webauthn.WithChallenge(toSign))
	if err != nil {
		return PasskeyChallenge{}, err
	}
	return PasskeyChallenge{ID: id, Options: options.Response}, nil
}

// SignInWithPasskey returns a session token for the owner of the passkey that answered.
func (s *Service) SignInWithPasskey(ctx context.Context, p Proof, userAgent string) (token string, err error) {
	who, stepUp, err := s.checkSignInPasskey(ctx, p)
	if err != nil {
		return "", s.recordRefusal(ctx, SignInFailed, who, config.Passkey, err)
	}
	err = s.db.WriteTenant(ctx, who.TenantID, func(tx *store.Tx) (err error) {
		if err := stepUp.Spend(tx); err != nil {
			return err
		}
		token, err = s.startSession(ctx, tx, who, config.Passkey, userAgent)
		return err
	})
	return token, s.recordRefusal(ctx, SignInFailed, who, config.Passkey, err)
}

// checkSignInPasskey finds the owner of the passkey that answered, and verifies the answer. When it fails, the actor
// is the one to record the refusal under.
func (s *Service) checkSignInPasskey(ctx context.Context, p Proof) (access.Actor, StepUp, error) {
	nobody, err := s.personAt(ctx, "") // an actor with no user, in the first tenant
	if err != nil {
		return nobody, StepUp{}, err
	}
	answer, err := protocol.ParseCredentialRequestResponseBytes(p.Assertion)
	if err != nil {
		return nobody, StepUp{}, errUnreadable
	}
	row, err := s.db.Read.FindPasskey(ctx, answer.RawID)
	if errors.Is(err, store.ErrNotFound) {
		err = errUnknownPasskey
	}
	if err != nil {
		return nobody, StepUp{}, err
	}
	who, err := s.person(ctx, row.TenantID, row.UserID)
	if err != nil {
		return nobody, StepUp{}, err
	}
	if who.User == nil {
		return who, StepUp{}, errUnknownPasskey
	}
	stepUp, err := s.checkPasskey(ctx, who, access.Actor{}, p, []byte(signInStatement))
	return who, stepUp, err
}
