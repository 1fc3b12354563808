// Package identity proves who a person is: enrolment, sign-in, browser sessions and step-up.
//
// A person signs in with a passkey, with a password and a code from an authenticator app, or through their tenant's
// provider. A factor is a passkey, an app or a password. A step-up is a fresh proof with a factor, which decisions
// and changes need.
//
// Every proof is used in two parts. The slow check runs outside any transaction. Spending the proof, after which it
// cannot be used again, runs inside the transaction of whatever it allows.
package identity

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	"github.com/go-webauthn/webauthn/webauthn"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/store"
)

// productName is what passkey prompts and authenticator apps call this service.
const productName = "Countersign"

// The events that this package records.
const (
	Invited          = "account.invited"
	Enrolled         = "account.enrolled"
	Recovered        = "account.recovered"
	RecoveryCodeUsed = "account.recovery_code_used"
	SignedIn         = "account.signed_in"
	SignInFailed     = "account.sign_in_failed"
	SignedOut        = "account.signed_out"
	SteppedUp        = "account.stepped_up"
	StepUpFailed     = "account.step_up_failed"
	FactorAdded      = "account.factor_added"
	FactorRenamed    = "account.factor_renamed"
	FactorRemoved    = "account.factor_removed"
	PasswordChanged  = "account.password_changed"
)

// Service carries out all actions on accounts.
type Service struct {
	db        *store.Store
	cache     *snapshot.Cache
	publicURL *url.URL
	// relyingParty is nil if passkeys cannot work at the public URL.
	relyingParty *webauthn.WebAuthn
	// anonymousHasher checks the passwords of browsers that have not signed in before, and hasher all others.
	// So a flood of sign-ins fills only the first one's queue.
	hasher, anonymousHasher *hasher
	floods                  throttle.Floods[floodKind]
	// providers holds the *provider last discovered for each tenant's id.
	providers sync.Map
	// apiTokenUses holds, for each API token's id, the period in which its use was last recorded.
	apiTokenUses sync.Map
}

// New returns a Service whose links and passkeys belong to publicURL.
func New(db *store.Store, cache *snapshot.Cache, publicURL *url.URL) (*Service, error) {
	relyingParty, err := newRelyingParty(publicURL)
	if err != nil {
		return nil, fmt.Errorf("setting up passkeys for %s: %w", publicURL, err)
	}
	return &Service{
		db:              db,
		cache:           cache,
		publicURL:       publicURL,
		relyingParty:    relyingParty,
		hasher:          newHasher(),
		anonymousHasher: newHasher(),
	}, nil
}

// Sweep deletes what has expired, and records the floods of refusals. Things expire on time without it.
func (s *Service) Sweep(ctx context.Context) error {
	tenantsErr := s.db.WriteEachTenant(ctx, func(tx *store.Tx, tenantID string) error {
		return deleteExpired(ctx, tx, tenantID)
	})
	sharedErr := s.db.WriteShared(ctx, func(tx *store.Tx) error { return deleteExpiredShared(ctx, tx) })
	floodsErr := s.recordFloods(ctx, s.db.Now())
	return errors.Join(tenantsErr, sharedErr, floodsErr)
}

// deleteExpired deletes what has expired in one tenant.
func deleteExpired(ctx context.Context, tx *store.Tx, tenantID string) error {
	ago := func(d time.Duration) int64 { return tx.Now.Add(-d).UnixMilli() }
	if err := tx.SweepChallenges(ctx, tenantID, tx.SteadyNow().Add(-challengeLifetime).UnixMilli()); err != nil {
		return fmt.Errorf("deleting expired challenges: %w", err)
	}
	if err := tx.SweepBrowsers(ctx, tenantID, ago(sessionIdle), ago(sessionLifetime)); err != nil {
		return fmt.Errorf("deleting expired sessions: %w", err)
	}
	if err := tx.SweepInvitations(ctx, tenantID, ago(0)); err != nil {
		return fmt.Errorf("deleting expired links: %w", err)
	}
	if err := tx.SweepWrongGuesses(ctx, tenantID, ago(guessMemory)); err != nil {
		return fmt.Errorf("deleting old wrong guesses at accounts: %w", err)
	}
	return nil
}

// deleteExpiredShared deletes what has expired and belongs to no tenant.
func deleteExpiredShared(ctx context.Context, tx *store.Tx) error {
	steadyAgo := func(d time.Duration) int64 { return tx.SteadyNow().Add(-d).UnixMilli() }
	if err := tx.SweepAddressGuesses(ctx, tx.Now.Add(-guessMemory).UnixMilli()); err != nil {
		return fmt.Errorf("deleting old wrong guesses at addresses: %w", err)
	}
	if err := tx.SweepSubmissions(ctx, steadyAgo(0)); err != nil {
		return fmt.Errorf("deleting expired posts of forms: %w", err)
	}
	if err := tx.SweepSubmissionAnswers(ctx, steadyAgo(answerLifetime)); err != nil {
		return fmt.Errorf("erasing old answers to forms: %w", err)
	}
	return nil
}

// person returns a user as an actor, whose User is nil if there is no such user.
func (s *Service) person(ctx context.Context, tenantID, userID string) (access.Actor, error) {
	tenant, err := s.cache.Current(ctx, tenantID)
	if err != nil {
		return access.Actor{}, err
	}
	return access.Actor{TenantID: tenantID, User: tenant.User(userID)}, nil
}

// personAt returns the person who has an email address, in any tenant. If nobody has it, the actor has no User, and
// its tenant is the first one, so that a refusal has a log to go to.
func (s *Service) personAt(ctx context.Context, email string) (access.Actor, error) {
	tenants, err := s.cache.All(ctx)
	if err != nil || len(tenants) == 0 {
		return access.Actor{}, err
	}
	for _, tenant := range tenants {
		if user := tenant.UserByEmail(email); user != nil {
			return access.Actor{TenantID: tenant.ID, User: user}, nil
		}
	}
	return access.Actor{TenantID: tenants[0].ID}, nil
}

// record appends the event of an action that succeeded.
func record(tx *store.Tx, name string, who access.Actor, subject string) error {
	event := audit.ByActor(name, who)
	event.Result, event.Subject = "succeeded", subject
	return audit.Append(tx, event)
}

// optional wraps a query, so that a missing row gives the zero row and no error.
func optional[Row any](row Row, err error) (Row, error) {
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return row, err
}

// inWords rounds a wait up to whole seconds or minutes.
func inWords(wait time.Duration) string {
	seconds := int((wait + time.Second - 1) / time.Second)
	switch {
	case seconds <= 1:
		return "a second"
	case seconds <= 90:
		return fmt.Sprintf("%d seconds", seconds)
	default:
		return fmt.Sprintf("%d minutes", (seconds+59)/60)
	}
}
