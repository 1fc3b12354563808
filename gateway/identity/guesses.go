package identity

import (
	"context"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/store"
)

// This file counts wrong guesses at passwords and codes, and makes the guesser wait.

const (
	// freeGuesses is how many wrong guesses in a row need no wait.
	freeGuesses = 5
	// guessMemory is how long a count is kept after the last wrong guess.
	guessMemory = 24 * time.Hour
)

// guessBackoff gives the wait after each further wrong guess.
var guessBackoff = throttle.Backoff{First: 30 * time.Second, Longest: 15 * time.Minute}

// addressSlots is how many addresses can have a count at once.
const addressSlots = 4096

// A target is one secret that can be guessed at. Each has its own count, so
// that visitors to the sign-in page cannot lock an approver out of deciding,
// and knowing one secret does not reset the count on another.
//
// A public target has two counts. The address's count decides what the visitor is told. It works the same for
// made-up addresses, so it reveals no account, and another address can push it out, so storage is bounded.
// The account's count decides whether a guess can succeed, and nothing pushes it out.
type target struct {
	// tenantID is empty for an address that nobody has.
	tenantID, name string
	// public is set if anybody can guess, by typing an address.
	public bool
}

// forDevice returns the target for guesses at the same secret from a browser that has signed in before.
func (t target) forDevice(deviceID string) target {
	return target{tenantID: t.tenantID, name: t.name + " " + deviceID}
}

// slot returns the row that holds an address's count. A visitor cannot predict it, because the name of a public
// target holds a keyed hash.
func (t target) slot() int64 { return int64(crc32.ChecksumIEEE([]byte(t.name)) % addressSlots) }

// waitLeft returns how long the next guess must wait. It is not positive if the guess may go ahead.
func waitLeft(total, lastAt int64, now time.Time) time.Duration {
	if total < freeGuesses {
		return 0
	}
	wait := guessBackoff.Doubled(int(total - freeGuesses))
	return store.Time(lastAt).Add(wait).Sub(now)
}

// accountWait returns the wait that follows from the account's count.
func (t target) accountWait(ctx context.Context, db *store.Queries, now time.Time) (time.Duration, error) {
	wrong, err := optional(db.GetWrongGuesses(ctx, t.tenantID, t.name))
	return waitLeft(wrong.Total, wrong.LastAt, now), err
}

// addressWait returns the wait that follows from the address's count.
func (t target) addressWait(ctx context.Context, db *store.Queries, now time.Time) (time.Duration, error) {
	wrong, err := optional(db.GetAddressGuesses(ctx, t.slot(), t.name))
	return waitLeft(wrong.Total, wrong.LastAt, now), err
}

// blocked fails while the visitor is to be told to wait.
func (t target) blocked(ctx context.Context, db *store.Queries, now time.Time) error {
	readWait := t.accountWait
	if t.public {
		readWait = t.addressWait
	}
	left, err := readWait(ctx, db, now)
	if err != nil || left <= 0 {
		return err
	}
	return fault.New(fault.Throttled, "Too many wrong tries. Wait %s, or use a passkey.", inWords(left))
}

// countAtAddress adds a wrong guess to the address's count, and replaces any other address's count in its slot.
func (t target) countAtAddress(ctx context.Context, tx *store.Tx) error {
	wrong, err := optional(tx.GetAddressGuesses(ctx, t.slot(), t.name))
	if err != nil {
		return err
	}
	return tx.PutAddressGuesses(ctx, t.slot(), t.name, wrong.Total+1, tx.Now.UnixMilli())
}

// forget clears the target's counts, as after a right guess.
func (t target) forget(ctx context.Context, tx *store.Tx) error {
	if err := tx.ForgetWrongGuesses(ctx, t.tenantID, t.name); err != nil {
		return fmt.Errorf("clearing an account's wrong guesses: %w", err)
	}
	if !t.public {
		return nil
	}
	if err := tx.ForgetAddressGuesses(ctx, t.slot(), t.name); err != nil {
		return fmt.Errorf("clearing an address's wrong guesses: %w", err)
	}
	return nil
}

// guess reports whether check passed, and counts the guess and records the event wrong if not. Every answer, right or
// wrong, is decided in a transaction. Those of one target run one at a time, so guessing in parallel gains nothing.
func (s *Service) guess(ctx context.Context, t target, wrong audit.Event, check func() (bool, error)) (bool, error) {
	accepted, err := s.runGuess(ctx, t, wrong, check)
	if fault.CodeOf(err) == fault.Throttled {
		wrong.Reason = tooManyTries
		return false, s.refuse(ctx, wrong, err)
	}
	if err != nil {
		return false, err
	}
	return accepted, nil
}

// runGuess is guess, except that it does not record a guess that comes before its wait is over.
func (s *Service) runGuess(
	ctx context.Context, t target, wrong audit.Event, check func() (bool, error),
) (accepted bool, err error) {
	if err := t.blocked(ctx, s.db.Read, s.db.Now()); err != nil {
		return false, err
	}
	right, err := check()
	if err != nil {
		return false, err
	}
	// All guesses at one target have the same scope. An address that nobody has belongs to the first tenant, if any.
	scope := store.TenantScope(wrong.TenantID)
	if wrong.TenantID == "" {
		scope = store.SharedScope
	}
	// The guess is counted even if the visitor has closed the connection.
	err = s.db.WriteIn(context.WithoutCancel(ctx), scope, func(tx *store.Tx) (err error) {
		accepted, err = s.acceptOrCountGuess(ctx, tx, t, wrong, right)
		return err
	})
	return accepted, err
}

const tooManyTries = "too many wrong tries"

// waitAdvice ends the answer to every wrong guess at a public target. While only the account waits, a right guess
// must get the same answer as a wrong one, so the answer has to cover both cases.
const waitAdvice = "If you are sure of them, the account may have had too many wrong tries: wait 15 minutes."

// acceptOrCountGuess reports whether a checked guess is accepted, and counts and records it if not.
func (s *Service) acceptOrCountGuess(
	ctx context.Context, tx *store.Tx, t target, wrong audit.Event, right bool,
) (bool, error) {
	if err := t.blocked(ctx, tx.Queries, tx.Now); err != nil {
		return false, err
	}
	// The account can still have to wait here, if another address has pushed out the count of this one.
	left, err := t.accountWait(ctx, tx.Queries, tx.Now)
	if err != nil {
		return false, err
	}
	accountWaits := left > 0
	if right && !accountWaits {
		return true, nil
	}

	if t.public {
		if err := t.countAtAddress(ctx, tx); err != nil {
			return false, err
		}
	}
	if t.tenantID != "" && !accountWaits {
		// The account's wait bounds these records, so each guess gets one.
		if err := audit.Append(tx, wrong); err != nil {
			return false, err
		}
		return false, tx.CountWrongGuess(ctx, t.tenantID, t.name, tx.Now.UnixMilli())
	}
	if accountWaits {
		wrong.Reason = tooManyTries
	}
	ownRecord := s.countRefusal(wrong, tx.Now)
	if ownRecord {
		return false, audit.Append(tx, wrong)
	}
	return false, nil
}
