package identity

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/store"
)

// This file has recovery codes, with which a person who has lost their factors gets a link to enrol new ones.

const (
	recoveryCodes = 10
	// recoveryCodeLength is in base32 digits, so a code has 80 bits.
	recoveryCodeLength = 16
	// shortLinkLifetime is how long somebody who has used a code, or first signed on, has to enrol.
	shortLinkLifetime = 30 * time.Minute

	byRecoveryCode config.Method = "recovery code"
)

var errWrongRecoveryCode = fault.New(fault.Invalid,
	"The address or the recovery code is not right, or the code has been used. "+waitAdvice)

// NewRecoveryCodes returns a person's new codes, which end their earlier ones. They cannot be shown again.
func (s *Service) NewRecoveryCodes(ctx context.Context, session Session) ([]string, error) {
	who := session.Actor
	codes := make([]string, recoveryCodes)
	err := s.changeFactors(ctx, session, FactorAdded, func(tx *store.Tx) (string, error) {
		if err := tx.DeleteRecoveryCodes(ctx, who.TenantID, who.User.ID); err != nil {
			return "", fmt.Errorf("deleting old recovery codes: %w", err)
		}
		for i := range codes {
			codes[i] = newToken()[:recoveryCodeLength]
			hash := s.hashRecoveryCode(who.User.ID, codes[i])
			if err := tx.InsertRecoveryCode(ctx, who.TenantID, who.User.ID, hash); err != nil {
				return "", fmt.Errorf("storing a recovery code: %w", err)
			}
		}
		return "recovery codes", nil
	})
	if err != nil {
		return nil, err
	}
	return codes, nil
}

// hashRecoveryCode is keyed, so that writing to the database cannot plant a code.
func (s *Service) hashRecoveryCode(userID, code string) string {
	return s.db.Keys.HashCredential("recovery code " + userID + " " + code)
}

// parseRecoveryCode takes a code as it is copied from paper. Base32 has no 0 or 1, so those are misread letters.
func parseRecoveryCode(typed string) (string, error) {
	code := strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, strings.NewReplacer("0", "o", "1", "l").Replace(typed))
	if len(code) != recoveryCodeLength {
		return "", fault.New(fault.Invalid, "A recovery code has %d letters and digits.", recoveryCodeLength).On("code")
	}
	return code, nil
}

// UseRecoveryCode spends a code, and returns the token of a link that recovers the account. It signs nobody in.
// The answer and the throttling are the same whether or not the account exists.
func (s *Service) UseRecoveryCode(ctx context.Context, email, typed string, devices DeviceTokens) (string, error) {
	code, err := parseRecoveryCode(typed)
	if err != nil {
		return "", err
	}
	who, err := s.personAt(ctx, email)
	if err != nil {
		return "", err
	}
	userID := ""
	reason := "unknown or disabled account"
	if who.Can(access.SignedIn) {
		userID = who.User.ID
		reason = "wrong recovery code"
	}
	hash := s.hashRecoveryCode(userID, code)
	t := s.recoveryTarget(who, email)
	if device, known := s.knownDevice(who, devices); known {
		throttle.ConfirmCredential(ctx)
		t = t.forDevice(device)
	}
	right, err := s.guess(ctx, t, failureEvent(SignInFailed, who, byRecoveryCode, reason), func() (bool, error) {
		return s.db.Read.HasRecoveryCode(ctx, who.TenantID, userID, hash)
	})
	if err != nil {
		return "", err
	}
	if !right {
		return "", errWrongRecoveryCode
	}
	token := newToken()
	err = s.db.WriteTenant(ctx, who.TenantID, func(tx *store.Tx) error {
		spent, err := tx.SpendRecoveryCode(ctx, who.TenantID, userID, hash)
		if err != nil {
			return fmt.Errorf("spending a recovery code: %w", err)
		}
		if spent == 0 {
			return errWrongRecoveryCode
		}
		if err := putShortLink(ctx, tx, who, token); err != nil {
			return err
		}
		if err := t.forget(ctx, tx); err != nil {
			return err
		}
		return record(tx, RecoveryCodeUsed, who, string(byRecoveryCode))
	})
	if err != nil {
		return "", err
	}
	return token, nil
}

// recoveryTarget counts wrong recovery codes for an address, separately from wrong passwords.
func (s *Service) recoveryTarget(who access.Actor, email string) target {
	t := s.signInTarget(who, email)
	t.name = "recovery " + t.name
	return t
}

// OffersRecoveryCodes reports whether the person has only just enrolled, and has no codes yet.
func (s *Service) OffersRecoveryCodes(ctx context.Context, session Session) (bool, error) {
	fresh := s.needFresh(session) == nil
	if !fresh {
		return false, nil
	}
	account, err := s.Account(ctx, session)
	if err != nil {
		return false, err
	}
	isOld := func(added time.Time) bool { return !added.IsZero() && s.db.Now().Sub(added) > access.StepUpLasts }
	enrolledEarlier := isOld(account.AppAddedAt) || len(account.Passkeys) > 0 && isOld(account.Passkeys[0].CreatedAt)
	return account.RecoveryCodes == 0 && !enrolledEarlier, nil
}
