package identity

import (
	"context"
	"fmt"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file checks a step-up: the proof that a signed-in person gives for a decision, or before a change.

var errNoApp = fault.New(fault.Invalid, "You have no authenticator app. Add one on your Account page.").On("totp")

// A Proof is what a person offers as step-up. The zero Proof is none.
type Proof struct {
	TOTP, Password, ChallengeID string
	Assertion                   []byte
	// Devices are the browser's. They prove nothing, and only SignIn reads them.
	Devices DeviceTokens
}

// Method returns the strongest kind of proof that p holds, which is the one that Check checks.
func (p Proof) Method() config.Method {
	switch {
	case len(p.Assertion) > 0:
		return config.Passkey
	case strings.TrimSpace(p.TOTP) != "":
		return config.TOTP
	case p.Password != "":
		return config.Password
	default:
		return config.Manual
	}
}

// A StepUp is a Proof that has been checked, and counts once it is spent.
type StepUp struct {
	Method config.Method
	// Passkey is the evidence to keep, if Method is config.Passkey.
	Passkey *audit.Assertion

	spend func(*store.Tx) error
}

// Spend uses the proof up. It fails if it was used meanwhile, or its factor was removed.
func (u StepUp) Spend(tx *store.Tx) error {
	if u.spend == nil {
		return nil
	}
	return u.spend(tx)
}

// Check verifies a proof. A passkey must have answered a Challenge for the same actor and statement.
// Wrong proofs are counted and recorded, so Check cannot run inside a transaction.
// The zero Proof passes, as config.Manual: the caller decides which methods are enough.
func (s *Service) Check(ctx context.Context, actor access.Actor, p Proof, statement []byte) (StepUp, error) {
	if err := actor.Need(access.SignedIn); err != nil {
		return StepUp{}, err
	}
	switch p.Method() {
	case config.Passkey:
		stepUp, err := s.checkPasskey(ctx, actor, actor, p, statement)
		return stepUp, s.recordRefusal(ctx, StepUpFailed, actor, config.Passkey, err)
	case config.TOTP:
		return s.checkCode(ctx, actor, p.TOTP, stepUpTarget(actor, config.TOTP), StepUpFailed)
	case config.Password:
		return s.checkPassword(ctx, actor, p.Password)
	default:
		return StepUp{Method: config.Manual}, nil
	}
}

// stepUpTarget counts a person's wrong step-ups by one method.
func stepUpTarget(who access.Actor, method config.Method) target {
	return target{tenantID: who.TenantID, name: string(method) + " " + who.User.ID}
}

// checkCode verifies a code from the person's authenticator app. A wrong one is counted under the target, and
// recorded as the event named failure.
func (s *Service) checkCode(
	ctx context.Context, who access.Actor, typed string, t target, failure string,
) (StepUp, error) {
	code, err := parseCode(typed)
	if err != nil {
		return StepUp{}, err
	}
	app, err := s.authenticatorApp(ctx, who)
	if err != nil {
		return StepUp{}, err
	}
	if app.secret == nil {
		return StepUp{}, errNoApp
	}
	step := app.secret.match(code, s.db.Now())
	wrong := failureEvent(failure, who, config.TOTP, "wrong code")
	right, err := s.guess(ctx, t, wrong, func() (bool, error) { return step != 0, nil })
	switch {
	case err != nil:
		return StepUp{}, err
	case !right:
		return StepUp{}, errWrongCode
	case step <= app.SpentStep:
		event := failureEvent(failure, who, config.TOTP, "spent code")
		return StepUp{}, s.refuse(ctx, event, errSpentCode(app.SpentStep, s.db.Now()))
	}
	return StepUp{Method: config.TOTP, spend: func(tx *store.Tx) error {
		if err := app.spend(ctx, tx, step); err != nil {
			return err
		}
		return t.forget(ctx, tx)
	}}, nil
}

// checkPassword verifies the person's password. Spending it fails if the password has been changed meanwhile.
func (s *Service) checkPassword(ctx context.Context, who access.Actor, password string) (StepUp, error) {
	hash, err := optional(s.db.Read.GetPassword(ctx, who.TenantID, who.User.ID))
	if err != nil {
		return StepUp{}, err
	}
	t := stepUpTarget(who, config.Password)
	wrong := failureEvent(StepUpFailed, who, config.Password, "wrong password")
	right, err := s.guess(ctx, t, wrong, func() (bool, error) {
		return s.hasher.matches(ctx, hash, password)
	})
	if err != nil {
		return StepUp{}, err
	}
	if !right {
		return StepUp{}, fault.New(fault.Invalid, "That password is not right.").On("password")
	}
	return StepUp{Method: config.Password, spend: func(tx *store.Tx) error {
		if err := samePassword(ctx, tx, who, hash); err != nil {
			return err
		}
		return t.forget(ctx, tx)
	}}, nil
}

// samePassword fails if the password has changed since its hash was read.
func samePassword(ctx context.Context, tx *store.Tx, who access.Actor, hash string) error {
	current, err := optional(tx.GetPassword(ctx, who.TenantID, who.User.ID))
	if err == nil && current != hash {
		return fault.New(fault.Invalid, "Your password has just been changed.").On("password")
	}
	return err
}

// statement is what a passkey signs to step a session up. It names the browser, and is unlike any decision's statement.
func (session Session) statement() []byte { return []byte("step up " + session.browserID) }

// SessionChallenge asks a passkey for the answer that StepUpSession takes.
func (s *Service) SessionChallenge(ctx context.Context, session Session) (PasskeyChallenge, error) {
	return s.Challenge(ctx, session.Actor, session.statement())
}

// StepUpSession opens administration to one browser for access.StepUpLasts. It takes a passkey or a code.
func (s *Service) StepUpSession(ctx context.Context, session Session, p Proof) error {
	if method := p.Method(); method != config.Passkey && method != config.TOTP {
		return errNoCode
	}
	// A form can carry a step-up and still save nothing, so these records must not mark it as done.
	ctx, _ = store.WatchRecords(ctx)
	who := session.Actor
	stepUp, err := s.Check(ctx, who, p, session.statement())
	if err != nil {
		return err
	}
	return s.db.WriteTenant(ctx, who.TenantID, func(tx *store.Tx) error {
		if err := stepUp.Spend(tx); err != nil {
			return err
		}
		err := tx.SetBrowserSteppedUp(ctx, who.TenantID, who.User.ID, session.browserID, tx.Now.UnixMilli())
		if err != nil {
			return fmt.Errorf("storing the time of a step-up: %w", err)
		}
		return record(tx, SteppedUp, who, string(stepUp.Method))
	})
}
