package approval

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/store"
)

// This file has a person's decisions on requests: approving and denying.

// Challenge starts a passkey step-up that is good for this one choice.
func (s *Service) Challenge(ctx context.Context, actor access.Actor, choice Choice) (identity.PasskeyChallenge, error) {
	p, err := s.propose(ctx, actor.TenantID, actor.User.ID, choice)
	if err != nil {
		return identity.PasskeyChallenge{}, err
	}
	return s.identity.Challenge(ctx, actor, p.statement)
}

// Approve records a person's consent to each request of a choice, or to none.
// A request is approved when that meets the last of its demands.
func (s *Service) Approve(ctx context.Context, actor access.Actor, choice Choice, proof identity.Proof) error {
	if actor.IsToken() {
		return access.ErrNeedsPerson
	}
	p, err := s.propose(ctx, actor.TenantID, actor.User.ID, choice)
	if err != nil {
		return err
	}
	if err := checkMethod(p.methods, proof.Method()); err != nil {
		return err
	}
	stepUp, err := s.identity.Check(ctx, actor, proof, p.statement)
	if err != nil {
		return err
	}
	return s.write(ctx, actor.TenantID, func(c change) error {
		err := c.decide(ctx, actor, p.requestIDs, func(c change, v View) error {
			if v.Obstacle != nil {
				return batchError(v.Obstacle, v.Request, p.requestIDs)
			}
			if err := checkMethod(v.Methods, stepUp.Method); err != nil {
				return err
			}
			if err := c.storeBounds(ctx, v.Request, p.bounds); err != nil {
				return err
			}
			return c.approve(ctx, v, p.limits, &audit.Consent{
				ID:        store.NewID("con"),
				Method:    stepUp.Method,
				Validity:  choice.Validity,
				Statement: string(p.statement),
				Passkey:   stepUp.Passkey,
			})
		})
		if err != nil {
			return err
		}
		return stepUp.Spend(c.tx)
	})
}

// decide settles each request, and calls do with the actor's view of it, inside the transaction.
func (c change) decide(
	ctx context.Context,
	actor access.Actor,
	requestIDs []string,
	do func(change, View) error,
) error {
	user := c.snap.User(actor.User.ID)
	c.token = actor.Token
	for _, id := range requestIDs {
		r, err := c.loadAndSettle(ctx, id)
		if err != nil {
			return err
		}
		v, err := c.view(ctx, user, r, c.now)
		if err != nil {
			return err
		}
		if err := do(c.as(user), v); err != nil {
			return err
		}
	}
	return nil
}

// approve stores one person's approval. If that meets the last demand, the request becomes approved, and a time box
// becomes a grant.
func (c change) approve(ctx context.Context, v View, limits audit.Limits, consent *audit.Consent) error {
	r := v.Request
	decision := Decision{
		UserID:   c.by.ID,
		User:     c.by,
		Approved: true,
		Method:   consent.Method,
		Validity: consent.Validity,
		Limits:   limits,
	}
	decision.demands = r.Quorum().Covered(policy.Approval{User: c.by})
	if err := c.storeDecision(ctx, r, decision); err != nil {
		return err
	}
	decisions := append(slices.Clone(v.Decisions), decision)
	met := r.Quorum().Met(approvals(decisions))
	decided := c.now
	if !met {
		decided = r.ExpiresAt // the last approver may come as late as that
	}
	consent.RunBy = r.Verdict.Terms.UsableUntil(decided, r.ExpiresAt)
	consent.RequesterUserID = r.UserID
	consent.RequesterUserName = c.snap.User(r.UserID).DisplayName()
	consent.ExpiresAt = consent.RunBy
	if consent.Validity != config.Once {
		consent.ExpiresAt = c.now.Add(time.Duration(consent.Validity))
	}
	e := c.event(audit.Approved, r)
	e.Result = string(Approved)
	e.Consent = consent
	e.Limits = limits
	if met {
		e.WaitedMS = c.waitedMillis(r)
	}
	if err := c.record(e); err != nil {
		return err
	}

	if !met {
		c.signalChange(r)
		return notify.CloseRequestFor(ctx, c.tx, r.TenantID, c.by.ID, r.ID)
	}
	r.DecidedAt = c.now
	r.ExpiresAt = consent.RunBy
	if err := c.move(ctx, r, Approved); err != nil {
		return err
	}
	// The grant must stay within everybody's consent. So it ends with the first time box to end, each counted from its
	// own decision, and it has everybody's limits.
	validity := consent.Validity
	for _, earlier := range v.Decisions {
		validity = min(validity, earlier.Validity-config.Validity(max(0, c.now.Sub(earlier.CreatedAt))))
		limits = limits.And(earlier.Limits)
	}
	if validity <= config.Once {
		return nil
	}
	return c.grant(ctx, r, validity, limits)
}

// storeDecision stores a decision in its own row, and a note of it in the request's row.
func (c change) storeDecision(ctx context.Context, r *Request, d Decision) error {
	limits, err := json.Marshal(d.Limits)
	if err != nil {
		return fmt.Errorf("encoding the limits of a decision on %s: %w", r.ID, err)
	}
	note := decisionNote{userID: d.UserID, at: c.now, demands: d.demands}
	r.decidedBy = append(r.decidedBy, note)
	if err := c.AddRequestDecider(ctx, r.TenantID, r.ID, note.String()); err != nil {
		return fmt.Errorf("noting the decision on its request: %w", err)
	}
	return c.InsertDecision(ctx, store.InsertDecisionParams{
		TenantID: r.TenantID, RequestID: r.ID, UserID: d.UserID, Approved: d.Approved, Method: string(d.Method),
		Validity: time.Duration(d.Validity).Milliseconds(), Limits: string(limits), CreatedAt: store.Millis(c.now),
	})
}

// MaxReason is the most characters that a denial's reason may have.
const MaxReason = 500

// Deny ends a pending request, with a reason for the agent. On one that is approved and
// not yet run, it revokes the approval, and any grant that came of it. It needs no step-up.
func (s *Service) Deny(ctx context.Context, actor access.Actor, requestID, reason string) error {
	return s.deny(ctx, actor, []string{requestID}, reason, Pending, Approved)
}

// DenyAll denies each of some pending requests for one reason, or none of them.
func (s *Service) DenyAll(ctx context.Context, actor access.Actor, requestIDs []string, reason string) error {
	ids, err := batch(requestIDs)
	if err != nil {
		return err
	}
	return s.deny(ctx, actor, ids, reason, Pending)
}

// deny ends requests, which must all be in one of the given states.
func (s *Service) deny(
	ctx context.Context,
	actor access.Actor,
	requestIDs []string,
	reason string,
	from ...State,
) error {
	reason, err := parseReason(reason)
	if err != nil {
		return err
	}
	return s.write(ctx, actor.TenantID, func(c change) error {
		return c.decide(ctx, actor, requestIDs, func(c change, v View) error {
			r := v.Request
			switch {
			case !r.CanBeReviewedBy(c.by):
				return batchError(fault.New(fault.Forbidden, "You are not one of this request's approvers."), r, requestIDs)
			case r.State == Pending && !r.Due(c.now) && !slices.Contains(from, Pending):
				return fault.New(fault.Conflict, "This request is still pending, so it has no approval to revoke.")
			case !slices.Contains(from, r.State):
				return batchError(notPendingError(r, c.now), r, requestIDs)
			default:
				return c.deny(ctx, r, reason)
			}
		})
	})
}

// deny stores a refusal. It denies a pending request, and revokes an approved one.
func (c change) deny(ctx context.Context, r *Request, reason string) error {
	if err := c.storeDecision(ctx, r, Decision{UserID: c.by.ID, Method: config.Manual}); err != nil {
		return err
	}
	if r.State == Pending {
		r.DecidedAt = c.now
		return c.end(ctx, r, Denied, reason)
	}
	return c.takeBack(ctx, r, reason)
}
