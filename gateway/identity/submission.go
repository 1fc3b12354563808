package identity

import (
	"context"
	"crypto/cipher"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file makes the post of a form take effect only once, however often the browser sends it. A repeat gets the
// first post's answer.

const (
	// answerLifetime is how long a repeated post gets the first one's answer, with any secret or session in it.
	answerLifetime = time.Minute
	// formLifetime is how long a post that changed something is remembered. An older form is refused,
	// because it may have been posted and forgotten.
	formLifetime = 30 * 24 * time.Hour
	// A repeated post waits for the first one until that has run for runningWaitLimit.
	// After runningLifetime its process is taken to have died, and the form can be posted again.
	runningWaitLimit = time.Minute
	runningLifetime  = 10 * time.Minute

	// maxAnswerBytes is far more than any page with a new secret. Only pages that show stored data are larger.
	maxAnswerBytes = 2 << 20
	// Anybody can have a guess rejected, so few such answers are kept, and only small ones.
	maxRejections     = 100
	maxRejectionBytes = 16 << 10
)

// An Outcome says what became of a post, and so what a repeat of it gets.
type Outcome string

// The outcomes of a post.
const (
	// Changed means that it changed something. A repeat gets the same answer for a minute, and then ErrDoneAlready.
	Changed Outcome = "changed"
	// Answered means that it left no record. A repeat gets the same answer for a minute, and then runs.
	Answered Outcome = "answered"
	// Rejected is Answered for a visitor who is not signed in. The answer is kept only while there are few such.
	Rejected Outcome = "rejected"
	// Repeatable means that it had no effect. A repeat runs.
	Repeatable Outcome = "repeatable"

	running Outcome = "running"
)

var (
	// ErrDoneAlready is the answer to a repeated post whose first answer cannot be given again.
	ErrDoneAlready = fault.New(fault.Conflict, "This form was sent before, so nothing was done again.")

	errStillRunning = fault.New(fault.Conflict,
		"This form was sent before, and its result is not known yet. Check whether it took effect before you repeat it.")
	errOldForm = fault.New(fault.Conflict,
		"This page was opened more than 30 days ago, so its form was not accepted. Open the page again.")
	errBadNonce = fault.New(fault.Invalid, "This form has a nonce that no page gave out. Open the page again.")
)

// NewFormNonce returns the nonce for the forms of one page: the time, a dash, and a random text. Nothing is stored.
func (s *Service) NewFormNonce() string {
	return strconv.FormatInt(s.db.SteadyNow().Unix(), 10) + "-" + newToken()
}

// checkFormNonce fails if a nonce is malformed, or so old that an earlier post with it could have been forgotten.
func (s *Service) checkFormNonce(nonce string) error {
	drawnAt, _, _ := strings.Cut(nonce, "-")
	seconds, err := strconv.ParseInt(drawnAt, 10, 64)
	if err != nil {
		return errBadNonce
	}
	if s.db.SteadyNow().Sub(time.Unix(seconds, 0)) >= formLifetime {
		return errOldForm
	}
	return nil
}

// A Submission is one post of a form. Two are the same if they have the same person, nonce and content.
type Submission struct {
	// Session is zero on a page that needs none.
	Session Session
	// Cookie is a secret that only the posting browser holds. Without one, no answer is given twice.
	Cookie string
	Nonce  string
	// Content is the form's URL and fields. A corrected form is therefore a new submission.
	Content string
}

// A Claim is the right to run a submission. Its holder must call Finish.
type Claim struct {
	db *store.Store
	id string
	// cipher is nil if the browser sent no cookie. Its key needs the cookie, the nonce and the content,
	// so the database and the data folder's key together do not open a stored answer.
	cipher   cipher.AEAD
	recorded func() bool
}

// newClaim derives a submission's id, and the key that seals its answer. It stores nothing.
func (s *Service) newClaim(sub Submission) (*Claim, error) {
	userID := ""
	if user := sub.Session.Actor.User; user != nil {
		userID = user.ID
	}
	// The id leaves the cookie out, so that a page reloaded after a new sign-in is still a repeat.
	identity := fmt.Sprintf("%q %q %q", userID, sub.Nonce, sub.Content)
	claim := &Claim{db: s.db, id: hex.EncodeToString(s.db.Keys.DeriveLasting("submission " + identity))}
	if sub.Cookie == "" {
		return claim, nil
	}
	var err error
	claim.cipher, err = chacha20poly1305.NewX(s.db.Keys.Derive(fmt.Sprintf("answer %q %s", sub.Cookie, identity)))
	return claim, err
}

// Submit returns a Claim for a new submission, or the first one's answer for a repeat. If the first is
// still running, on any replica, Submit waits for it.
func (s *Service) Submit(ctx context.Context, sub Submission) (claim *Claim, answer []byte, err error) {
	if err := s.checkFormNonce(sub.Nonce); err != nil {
		return nil, nil, err
	}
	claim, err = s.newClaim(sub)
	if err != nil {
		return nil, nil, fmt.Errorf("deriving the key for a form's answer: %w", err)
	}
	finished, stop := s.db.Watch(claim.topic())
	defer stop()
	for {
		first, err := claim.take(ctx)
		if err != nil {
			return nil, nil, fmt.Errorf("looking for an earlier post of the form: %w", err)
		}
		if first == nil {
			return claim, nil, nil
		}
		if Outcome(first.State) != running {
			answer, ok := claim.open(first, s.db.SteadyNow())
			if !ok {
				return nil, nil, ErrDoneAlready
			}
			return nil, answer, nil
		}
		select {
		case <-finished:
		case <-time.After(store.Time(first.ChangedAt).Add(runningWaitLimit).Sub(s.db.SteadyNow())):
			return nil, nil, errStillRunning
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
}

func (c *Claim) topic() store.Topic { return store.Topic("submission/" + c.id) }

// take marks the submission as running and returns nil. If an earlier post is running, has changed something or has
// an answer to give again, it returns that post instead.
func (c *Claim) take(ctx context.Context) (first *store.Submission, err error) {
	err = c.db.WriteShared(ctx, func(tx *store.Tx) error {
		row, err := tx.GetSubmission(ctx, c.id, tx.SteadyNow().UnixMilli())
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		_, answered := c.open(&row, tx.SteadyNow())
		if answered || Outcome(row.State) == running || Outcome(row.State) == Changed {
			first = &row
			return nil
		}
		return c.put(ctx, tx, running, nil, runningLifetime)
	})
	return first, err
}

// Context returns the context to run the submission in. It is not cancelled when the browser closes the connection,
// because a second click closes that of the first post, and then waits for the first post's answer.
func (c *Claim) Context(ctx context.Context) context.Context {
	ctx, c.recorded = store.WatchRecords(context.WithoutCancel(ctx))
	return ctx
}

// Recorded reports whether anything that ran in the claim's Context added to the log.
func (c *Claim) Recorded() bool { return c.recorded != nil && c.recorded() }

// Finish stores what a repeat of the submission needs, and wakes the repeats that wait.
func (c *Claim) Finish(ctx context.Context, outcome Outcome, answer []byte) error {
	sealed := c.seal(answer)
	return c.db.WriteShared(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		tx.Signal(c.topic())
		if outcome == Changed {
			return c.put(ctx, tx, Changed, sealed, formLifetime)
		}
		keep := outcome == Answered
		if outcome == Rejected && len(sealed) <= maxRejectionBytes {
			var err error
			keep, err = canKeepRejection(ctx, tx)
			if err != nil {
				return err
			}
		}
		if keep && sealed != nil {
			return c.put(ctx, tx, outcome, sealed, answerLifetime)
		}
		return tx.DeleteSubmission(ctx, c.id)
	})
}

// canKeepRejection reports whether fewer than maxRejections answers to rejected posts are stored.
func canKeepRejection(ctx context.Context, tx *store.Tx) (bool, error) {
	if err := tx.SweepSubmissions(ctx, tx.SteadyNow().UnixMilli()); err != nil {
		return false, err
	}
	// The time only keeps the count from reading the many rows that are kept for longer.
	soon := tx.SteadyNow().Add(runningLifetime)
	kept, err := tx.CountExpiringSubmissions(ctx, string(Rejected), soon.UnixMilli())
	return kept < maxRejections, err
}

// put stores the state of the submission, for a lifetime.
func (c *Claim) put(ctx context.Context, tx *store.Tx, state Outcome, sealed []byte, lifetime time.Duration) error {
	return tx.PutSubmission(ctx, store.PutSubmissionParams{
		ID:           c.id,
		State:        string(state),
		SealedAnswer: sealed,
		ChangedAt:    tx.SteadyNow().UnixMilli(),
		ExpiresAt:    tx.SteadyNow().Add(lifetime).UnixMilli(),
	})
}

// seal encrypts an answer for the browser that posted. It returns nil for an answer that cannot be given again.
func (c *Claim) seal(answer []byte) []byte {
	if c.cipher == nil || len(answer) == 0 || len(answer) > maxAnswerBytes {
		return nil
	}
	nonce := make([]byte, c.cipher.NonceSize())
	rand.Read(nonce)
	return c.cipher.Seal(nonce, nonce, answer, nil)
}

// open returns a stored answer, if it is recent and was given to the same browser.
func (c *Claim) open(row *store.Submission, now time.Time) (answer []byte, ok bool) {
	age := now.Sub(store.Time(row.ChangedAt))
	if c.cipher == nil || age >= answerLifetime || len(row.SealedAnswer) < c.cipher.NonceSize() {
		return nil, false
	}
	nonce, sealed := row.SealedAnswer[:c.cipher.NonceSize()], row.SealedAnswer[c.cipher.NonceSize():]
	answer, err := c.cipher.Open(nil, nonce, sealed, nil)
	return answer, err == nil
}
