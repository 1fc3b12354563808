package identity

import (
	"context"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// After freeGuesses wrong guesses in a row, each further one must wait twice as long as the last.
const (
	freeGuesses = 5
	firstWait   = 30 * time.Second
	longestWait = 15 * time.Minute
	guessMemory = 24 * time.Hour
)

// A target is one secret that can be guessed at. Each has its own count, so
// that strangers at the sign-in page cannot lock an approver out of deciding,
// and knowing one secret does not reset the count on another.
type target struct{ tenantID, name string }

// blocked fails while the target must wait.
func (t target) blocked(ctx context.Context, db *store.Queries, now time.Time) error {
	wrong, err := optional(db.GetWrongGuesses(ctx, t.tenantID, t.name))
	if err != nil || wrong.Total < freeGuesses {
		return err
	}
	wait := min(firstWait<<min(wrong.Total-freeGuesses, 10), longestWait)
	if left := store.Time(wrong.LastAt).Add(wait).Sub(now); left > 0 {
		return fault.New(fault.Throttled, "Too many wrong tries. Wait %s, or use a passkey.", inWords(left))
	}
	return nil
}

func (t target) forget(ctx context.Context, tx *store.Tx) error {
	return tx.ForgetWrongGuesses(ctx, t.tenantID, t.name)
}

// guess reports whether check passed, and counts and records it if not. Right or wrong,
// the answer is released through the writer, one at a time, so parallel guesses gain nothing.
func (s *Service) guess(ctx context.Context, t target, wrong audit.Event, check func() (bool, error)) (right bool, err error) {
	if err = t.blocked(ctx, s.db.Read, s.db.Now()); err == nil {
		right, err = check()
	}
	if err == nil {
		// Hanging up must not save a guess from being counted.
		err = s.db.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
			if err := t.blocked(ctx, tx.Queries, tx.Now); err != nil || right {
				return err
			}
			// The wait bounds the events of one account, but nothing bounds made-up addresses.
			if wrong.UserID != "" || s.beforeFlood(wrong, tx.Now) {
				if err := audit.Append(tx, wrong); err != nil {
					return err
				}
			}
			return tx.CountWrongGuess(ctx, t.tenantID, t.name, tx.Now.UnixMilli())
		})
	}
	if fault.CodeOf(err) == fault.Throttled {
		wrong.Reason = "too many wrong tries"
		return false, s.refuse(ctx, wrong, err)
	}
	return right && err == nil, err
}
