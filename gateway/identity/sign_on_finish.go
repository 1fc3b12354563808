package identity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file has the second half of single sign-on: checking the provider's answer, and letting the person in.

var (
	errStaleSignOn = fault.New(fault.Invalid,
		"That sign-in was started in another browser, has been used, or is too old. Start again.")
	errDeclined = fault.New(fault.Forbidden, "The provider did not sign you in.")
	errNoRole   = fault.New(fault.Forbidden, "The provider no longer gives you a role here. Ask an admin.")
)

// A ProviderReturn is the request of a browser that the provider has sent back.
type ProviderReturn struct {
	TenantName, BrowserMark, UserAgent string
	Query                              url.Values
}

// A SignedOn is the result of a sign-on.
type SignedOn struct {
	// Session is the token for somebody who has a factor. Anybody else gets the token of an Invitation, to enrol one.
	Session, Invitation string
	// Pending is set in place of both if the person must first show a passkey or a code to ConfirmLink.
	Pending *PendingLink
	// Next is the page that the browser was on its way to. It is set after a refusal too, if it is known.
	Next string
}

// A Provisioner changes a tenant's configuration as a person's claims call for, and returns the id of their user.
// It returns the id with a refusal too, if it knows it.
type Provisioner func(context.Context, *store.Tx, *snapshot.Snapshot, Claims) (userID string, err error)

// FinishSignOn takes the provider's answer. A sign-on does not count as a step-up.
func (s *Service) FinishSignOn(ctx context.Context, r ProviderReturn, provision Provisioner) (SignedOn, error) {
	tenant, err := s.signOnTenant(ctx, r.TenantName)
	if err != nil {
		return SignedOn{}, err
	}
	who := access.Actor{TenantID: tenant.ID}
	f, err := s.openFlow(ctx, tenant, r)
	if err != nil {
		return SignedOn{Next: f.Next}, s.recordSignOnRefusal(ctx, who, Claims{}, r, err)
	}
	claims, err := s.fetchClaims(ctx, tenant, f, r)
	if err != nil {
		return SignedOn{Next: f.Next}, s.recordSignOnRefusal(ctx, who, claims, r, err)
	}

	var result SignedOn
	var admitted bool
	err = s.db.WriteTenant(ctx, tenant.ID, func(tx *store.Tx) error {
		current, err := s.spendFlow(ctx, tx, tenant, f)
		if err != nil {
			return err
		}
		who.User, admitted, err = s.applyClaims(ctx, tx, current, claims, provision)
		if err != nil {
			return err
		}
		if !admitted {
			// This returns no error, so that the loss of their role is committed.
			return audit.Append(tx, failureEvent(SignInFailed, who, bySignOn, errNoRole.Message))
		}
		result, err = s.startSessionOrEnrolment(ctx, tx, who, r.UserAgent)
		return err
	})
	if errors.Is(err, ErrProofNeeded) {
		state := linkState{Flow: f, Claims: claims, UserID: who.User.ID}
		pending, err := s.pendLink(ctx, tenant, who, state, r.BrowserMark)
		return SignedOn{Pending: pending, Next: f.Next}, err
	}
	if err != nil {
		return SignedOn{Next: f.Next}, s.recordSignOnRefusal(ctx, who, claims, r, err)
	}
	result.Next = f.Next
	if !admitted {
		return result, errNoRole
	}
	return result, nil
}

// openFlow returns the flow in a Return's state parameter. It fails unless the flow is this browser's, and is
// neither too old nor spent. It returns what it could read of the flow even then.
func (s *Service) openFlow(ctx context.Context, tenant *snapshot.Snapshot, r ProviderReturn) (flow, error) {
	var f flow
	plain, ok := s.openSealedField(r.Query.Get("state"), flowPlace(tenant, r.BrowserMark)...)
	if !ok || r.BrowserMark == "" {
		return f, errStaleSignOn
	}
	if err := json.Unmarshal(plain, &f); err != nil {
		return f, errStaleSignOn
	}
	return f, s.checkFlowIsLive(ctx, f)
}

// checkFlowIsLive fails if a flow is too old or is spent.
func (s *Service) checkFlowIsLive(ctx context.Context, f flow) error {
	if s.db.SteadyNow().UnixMilli() >= f.Expires {
		return errStaleSignOn
	}
	spent, err := s.db.Read.IsChallengeSpent(ctx, f.ID)
	if err != nil {
		return fmt.Errorf("checking whether a sign-on was finished before: %w", err)
	}
	if spent {
		return errStaleSignOn
	}
	return nil
}

// fetchClaims exchanges a ProviderReturn's code for what the provider says of the person.
func (s *Service) fetchClaims(
	ctx context.Context, tenant *snapshot.Snapshot, f flow, r ProviderReturn,
) (Claims, error) {
	code := r.Query.Get("code")
	if code == "" {
		return Claims{}, errDeclined
	}
	p, err := s.discover(ctx, tenant)
	if err != nil {
		return Claims{}, err
	}
	if r.Query.Has("iss") && r.Query.Get("iss") != p.issuer {
		return Claims{}, fault.New(fault.Forbidden, "That answer comes from another provider.")
	}
	return p.redeem(ctx, s.RedirectURI(tenant), code, s.flowSecret(f, "verifier"), s.flowSecret(f, "nonce"), s.db.Now)
}

// spendFlow uses a flow up, and returns the tenant as the transaction sees it. It fails if the flow was spent, or if
// the provider's settings are no longer those in the snapshot that the answer was checked under.
func (s *Service) spendFlow(
	ctx context.Context, tx *store.Tx, checkedUnder *snapshot.Snapshot, f flow,
) (*snapshot.Snapshot, error) {
	tenant, err := s.cache.In(ctx, tx, checkedUnder.ID)
	if err != nil {
		return nil, err
	}
	rows, err := tx.SpendChallenge(ctx, tenant.ID, f.ID, f.Expires)
	if err != nil {
		return nil, fmt.Errorf("marking a sign-on as finished: %w", err)
	}
	if rows == 0 || tenant.SignOn == nil || tenant.SignOn.Meta != checkedUnder.SignOn.Meta {
		return nil, errStaleSignOn
	}
	return tenant, nil
}

// applyClaims provisions the person and, if their claims let them in, stores the time of this sign-on.
// It returns their user with an error too, if it is known.
func (s *Service) applyClaims(
	ctx context.Context, tx *store.Tx, tenant *snapshot.Snapshot, claims Claims, provision Provisioner,
) (user *config.User, admitted bool, err error) {
	userID, err := provision(ctx, tx, tenant, claims)
	if err != nil {
		return tenant.User(userID), false, err
	}
	tenant, err = s.cache.In(ctx, tx, tenant.ID)
	if err != nil {
		return nil, false, err
	}
	user = tenant.User(userID)
	account := tenant.ProviderAccount(user)
	if account == nil || account.AdmittedAt.IsZero() {
		return user, false, nil
	}
	return user, true, tx.RecordSignOn(ctx, tenant.ID, account.ID)
}

// startSessionOrEnrolment signs in somebody who has a factor, and gives anybody else a link to enrol one.
// It never gives that link to the former, because enrolling would replace their factors.
func (s *Service) startSessionOrEnrolment(
	ctx context.Context, tx *store.Tx, who access.Actor, userAgent string,
) (SignedOn, error) {
	factors, err := factorsOf(ctx, tx.Queries, who)
	if err != nil {
		return SignedOn{}, err
	}
	if factors.enrolled() {
		token, err := s.startSession(ctx, tx, who, bySignOn, userAgent)
		return SignedOn{Session: token}, err
	}
	token := newToken()
	if err := putShortLink(ctx, tx, who, token); err != nil {
		return SignedOn{}, err
	}
	return SignedOn{Invitation: token}, record(tx, Invited, who, "user "+who.User.Email+", by signing on")
}

// recordSignOnRefusal records a refusal, and returns the answer for the person. That says more than the log does,
// whose reasons must be few so that floods can be counted.
func (s *Service) recordSignOnRefusal(
	ctx context.Context, who access.Actor, claims Claims, r ProviderReturn, err error,
) error {
	err = s.recordRefusal(ctx, SignInFailed, who, bySignOn, err)
	code := errorCode.FindString(r.Query.Get("error"))
	switch {
	case errors.Is(err, errDeclined) && code != "":
		return fault.New(fault.Forbidden, "%v It answered %s.", err, code)
	case fault.CodeOf(err) == fault.Forbidden && claims.Address.Email != "":
		return fault.New(fault.Forbidden, "The provider knows you as %s. %v", claims.Address.Email, err)
	default:
		return err
	}
}
