package identity

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file finishes a first sign-on that would link an enrolled account by an address at a declared domain. Nobody
// has verified that address, so the person must also show the account's own passkey or code.

// ErrProofNeeded is how a Provisioner says that it links an account only once Claims.ProvedUserID is that account's.
var ErrProofNeeded = fault.New(fault.Forbidden,
	"The account with your address has changed since you signed on. Start again.")

// A PendingLink is a sign-on that waits for a passkey or a code. Nothing is stored or changed until then.
type PendingLink struct {
	// Token goes to the browser and back. It works only in that browser, once, and until the sign-on expires.
	Token string
	// Email and Factors are the account's, and Provider is the provider's name.
	Email, Provider string
	Factors         Factors
}

// A LinkRequest is a browser's request about a PendingLink.
type LinkRequest struct{ TenantName, BrowserMark, UserAgent, Token string }

// linkState is what a PendingLink's token holds, sealed.
type linkState struct {
	Flow   flow
	Claims Claims
	UserID string
}

// linkPlace is what a PendingLink's token is bound to.
func linkPlace(tenant *snapshot.Snapshot, browserMark string) []string {
	return append(flowPlace(tenant, browserMark), "link")
}

// statement is what a passkey signs to link its account. It names the sign-on, and is unlike any other statement.
func (l linkState) statement() []byte { return append([]byte("link "), l.Flow.ID...) }

// pendLink returns the PendingLink for a sign-on that met ErrProofNeeded.
func (s *Service) pendLink(
	ctx context.Context, tenant *snapshot.Snapshot, who access.Actor, state linkState, browserMark string,
) (*PendingLink, error) {
	plain, err := json.Marshal(state)
	if err != nil {
		return nil, fmt.Errorf("encoding a sign-on that waits for a proof: %w", err)
	}
	token := base64.RawURLEncoding.EncodeToString(s.db.Keys.Seal(plain, linkPlace(tenant, browserMark)...))
	return s.describeLink(ctx, tenant, who, token)
}

func (s *Service) describeLink(
	ctx context.Context, tenant *snapshot.Snapshot, who access.Actor, token string,
) (*PendingLink, error) {
	factors, err := s.Factors(ctx, who)
	if err != nil {
		return nil, err
	}
	return &PendingLink{Token: token, Email: who.User.Email, Provider: tenant.SignOn.DisplayName(), Factors: factors}, nil
}

// openLink returns what a PendingLink's token holds, and the account that it is about.
func (s *Service) openLink(ctx context.Context, r LinkRequest) (*snapshot.Snapshot, access.Actor, linkState, error) {
	var state linkState
	tenant, err := s.signOnTenant(ctx, r.TenantName)
	if err != nil {
		return nil, access.Actor{}, state, err
	}
	plain, ok := s.openSealedField(r.Token, linkPlace(tenant, r.BrowserMark)...)
	if !ok || json.Unmarshal(plain, &state) != nil {
		return nil, access.Actor{}, state, errStaleSignOn
	}
	who := access.Actor{TenantID: tenant.ID, User: tenant.User(state.UserID)}
	if !who.Can(access.SignedIn) {
		return nil, access.Actor{}, state, ErrProofNeeded
	}
	return tenant, who, state, s.checkFlowIsLive(ctx, state.Flow)
}

// LinkChallenge asks one of the account's passkeys for the answer that ConfirmLink takes.
func (s *Service) LinkChallenge(ctx context.Context, r LinkRequest) (PasskeyChallenge, error) {
	_, who, state, err := s.openLink(ctx, r)
	if err != nil {
		return PasskeyChallenge{}, err
	}
	return s.Challenge(ctx, who, state.statement())
}

// ConfirmLink finishes a sign-on that waited for a passkey or a code. If only the proof is refused, the result has
// the PendingLink again.
func (s *Service) ConfirmLink(ctx context.Context, r LinkRequest, p Proof, provision Provisioner) (SignedOn, error) {
	tenant, who, state, err := s.openLink(ctx, r)
	if err != nil {
		return SignedOn{}, err
	}
	stepUp, refusal := s.checkLinkProof(ctx, who, p, state)
	if refusal != nil {
		pending, err := s.describeLink(ctx, tenant, who, r.Token)
		if err != nil {
			return SignedOn{}, err
		}
		return SignedOn{Pending: pending, Next: state.Flow.Next}, refusal
	}

	state.Claims.ProvedUserID = who.User.ID
	result := SignedOn{Next: state.Flow.Next}
	err = s.db.WriteTenant(ctx, tenant.ID, func(tx *store.Tx) error {
		current, err := s.spendFlow(ctx, tx, tenant, state.Flow)
		if err != nil {
			return err
		}
		if err := stepUp.Spend(tx); err != nil {
			return err
		}
		user, admitted, err := s.applyClaims(ctx, tx, current, state.Claims, provision)
		if err != nil {
			return err
		}
		if user == nil || user.ID != who.User.ID {
			return ErrProofNeeded // The claims now lead to another account than the one that gave the proof.
		}
		if !admitted {
			return errNoRole
		}
		result.Session, err = s.startSession(ctx, tx, who, stepUp.Method, r.UserAgent)
		return err
	})
	return result, s.recordRefusal(ctx, SignInFailed, who, bySignOn, err)
}

// checkLinkProof verifies a passkey or a code. Wrong codes have a count of their own, so that somebody who only
// claims the address cannot keep its owner from signing in or deciding.
func (s *Service) checkLinkProof(ctx context.Context, who access.Actor, p Proof, state linkState) (StepUp, error) {
	switch p.Method() {
	case config.Passkey:
		stepUp, err := s.checkPasskey(ctx, who, who, p, state.statement())
		return stepUp, s.recordRefusal(ctx, SignInFailed, who, config.Passkey, err)
	case config.TOTP:
		return s.checkCode(ctx, who, p.TOTP, stepUpTarget(who, bySignOn), SignInFailed)
	default:
		return StepUp{}, errNoCode
	}
}
