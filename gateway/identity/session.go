package identity

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file starts, checks and ends the sessions of browsers.

const (
	sessionIdle     = 24 * time.Hour
	sessionLifetime = 7 * 24 * time.Hour
	// seenPrecision is how often the time of a session's last use is stored, so that most page loads write nothing.
	seenPrecision = time.Minute
)

var errSignedOut = fault.New(fault.Unauthenticated, "Sign in to go on.")

// A Session is a signed-in browser.
type Session struct {
	Actor access.Actor

	browserID string
}

// Authenticate returns the session that a browser's token stands for, with its user as configured now.
func (s *Service) Authenticate(ctx context.Context, token string) (Session, error) {
	browser, err := optional(s.db.Read.FindBrowser(ctx, config.HashToken(token)))
	if err != nil {
		return Session{}, fmt.Errorf("reading a session: %w", err)
	}
	now := s.db.Now()
	if !sessionIsLive(browser, now) {
		return Session{}, errSignedOut
	}
	tenant, err := s.cache.Current(ctx, browser.TenantID)
	if err != nil {
		return Session{}, err
	}
	who := access.Actor{TenantID: tenant.ID, User: tenant.User(browser.UserID)}
	if !who.Can(access.SignedIn) || tenant.Lapse(who.User).Begun(now) {
		return Session{}, errSignedOut
	}
	if now.Sub(store.Time(browser.SeenAt)) > seenPrecision {
		err := s.db.WriteTenant(ctx, browser.TenantID, func(tx *store.Tx) error {
			return tx.SetBrowserSeen(ctx, browser.TenantID, browser.UserID, browser.ID, tx.Now.UnixMilli())
		})
		if err != nil {
			return Session{}, fmt.Errorf("storing the use of a session: %w", err)
		}
	}
	who.SteppedUpAt = store.Time(browser.SteppedUpAt)
	return Session{Actor: who, browserID: browser.ID}, nil
}

// sessionIsLive reports whether a session has been neither idle nor open for too long. The zero row is not live.
func sessionIsLive(b store.Browser, now time.Time) bool {
	return now.Sub(store.Time(b.SeenAt)) < sessionIdle && now.Sub(store.Time(b.CreatedAt)) < sessionLifetime
}

// startSession signs in somebody who has just proved who they are. Any method but sign-on counts as a step-up.
// It reads the configuration inside the transaction, so that somebody who was disabled meanwhile gets no session.
func (s *Service) startSession(
	ctx context.Context,
	tx *store.Tx,
	who access.Actor,
	method config.Method,
	userAgent string,
) (token string, err error) {
	tenant, err := s.cache.In(ctx, tx, who.TenantID)
	if err != nil {
		return "", err
	}
	user := tenant.User(who.User.ID)
	if !access.Can(user, access.SignedIn) {
		return "", fault.New(fault.Invalid, "This account is disabled. Ask an admin.")
	}
	if tenant.Lapse(user).Begun(tx.Now) {
		return "", fault.New(fault.Invalid, "Your organisation has not confirmed you lately. Sign in with %s first: %s",
			tenant.SignOn.DisplayName(), s.publicURL.JoinPath(config.SignOnPath(tenant.Name)))
	}
	steppedUpAt := tx.Now.UnixMilli()
	if method == bySignOn {
		steppedUpAt = 0
	}
	token = newToken()
	name := browserName(userAgent)
	err = tx.InsertBrowser(ctx, store.InsertBrowserParams{
		TenantID:    who.TenantID,
		UserID:      who.User.ID,
		ID:          store.NewID("brw"),
		TokenHash:   config.HashToken(token),
		Name:        name,
		CreatedAt:   tx.Now.UnixMilli(),
		SteppedUpAt: steppedUpAt,
	})
	if err != nil {
		return "", fmt.Errorf("storing a session: %w", err)
	}
	return token, record(tx, SignedIn, who, string(method)+", "+name)
}

// SignOut ends the session of a token, if it has one.
func (s *Service) SignOut(ctx context.Context, token string) error {
	session, err := s.Authenticate(ctx, token)
	if errors.Is(err, errSignedOut) {
		return nil
	}
	if err != nil {
		return err
	}
	return s.SignOutBrowser(ctx, session, session.browserID)
}

// SignOutBrowser ends one of the person's own sessions, unless it has ended already.
func (s *Service) SignOutBrowser(ctx context.Context, session Session, browserID string) error {
	who := session.Actor
	return s.db.WriteTenant(ctx, who.TenantID, func(tx *store.Tx) error {
		if err := tx.DeleteBrowserDevices(ctx, who.TenantID, who.User.ID, browserID); err != nil {
			return fmt.Errorf("ending a browser's notifications: %w", err)
		}
		name, err := optional(tx.DeleteBrowser(ctx, who.TenantID, who.User.ID, browserID))
		if err != nil || name == "" {
			return err
		}
		return record(tx, SignedOut, who, name)
	})
}

// SignOutOthers ends all of the person's sessions but this one.
func (s *Service) SignOutOthers(ctx context.Context, session Session) error {
	return s.db.WriteTenant(ctx, session.Actor.TenantID, func(tx *store.Tx) error {
		return signOutOthers(ctx, tx, session)
	})
}

func signOutOthers(ctx context.Context, tx *store.Tx, session Session) error {
	who := session.Actor
	if err := tx.DeleteOtherBrowsersDevices(ctx, who.TenantID, who.User.ID, session.browserID); err != nil {
		return fmt.Errorf("ending other browsers' notifications: %w", err)
	}
	ended, err := tx.DeleteOtherBrowsers(ctx, who.TenantID, who.User.ID, session.browserID)
	if err != nil || ended == 0 {
		return err
	}
	return record(tx, SignedOut, who, "all other browsers")
}

// newToken returns a secret of 130 bits for a cookie or a link.
func newToken() string { return strings.ToLower(rand.Text()) }
