// Package identity knows who a person is.
package identity

import (
	"context"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/fault"
)

// Service has no accounts yet, so it lets nobody in.
type Service struct{}

// A Session is a signed-in browser.
type Session struct{ Actor access.Actor }

// A Proof is what a person offers as step-up. The zero Proof is none.
type Proof struct {
	TOTP, Password, ChallengeID string
	Assertion                   []byte
}

// Authenticate returns the session that a browser's token stands for.
func (*Service) Authenticate(context.Context, string) (Session, error) {
	return Session{}, fault.New(fault.Unauthenticated, "Sign in to go on.")
}

// OffersPasskeys reports whether the public URL is one that passkeys work at.
func (*Service) OffersPasskeys() bool { return false }
