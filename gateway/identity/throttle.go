package identity

import (
	"context"
	"errors"
	"sync"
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
			if wrong.UserID != "" || s.floods.first(wrong) {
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

// refuse records a refusal that no wait bounds, and returns the answer for it.
func (s *Service) refuse(ctx context.Context, event audit.Event, answer error) error {
	if s.floods.first(event) {
		if err := s.db.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error { return audit.Append(tx, event) }); err != nil {
			return err
		}
	}
	return answer
}

// floods keeps repeated refusals from filling the permanent log: between two
// sweeps, the first of a kind is recorded and the others are counted.
type floods struct {
	mu      sync.Mutex
	repeats map[floodKind]*audit.Event
}

type floodKind struct{ event, tenantID, userID, subject, reason string }

// first reports whether the caller should record the event.
func (f *floods) first(e audit.Event) bool {
	if e.TenantID == "" {
		return false // before set-up there is no log
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	kind := floodKind{e.Event, e.TenantID, e.UserID, e.Subject, e.Reason}
	if repeat := f.repeats[kind]; repeat != nil {
		repeat.Count++
		return false
	}
	if f.repeats == nil {
		f.repeats = map[floodKind]*audit.Event{}
	}
	f.repeats[kind] = &e
	return true
}

func (f *floods) flush(tx *store.Tx) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, repeat := range f.repeats {
		if repeat.Count > 0 {
			err = errors.Join(err, audit.Append(tx, *repeat))
		}
	}
	clear(f.repeats)
	return err
}
