package approval

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/store"
)

// A statement is what an approver agrees to, and what their passkey signs.
type statement struct {
	Decision string          `json:"decision"`
	Tenant   string          `json:"tenantId"`
	Approver string          `json:"userId"`
	Validity config.Validity `json:"validity"`
	Requests []subject       `json:"requests"`
}

type subject struct {
	ID     string `json:"id"`
	Agent  string `json:"agentId"`
	Server string `json:"server"`
	Tool   string `json:"tool"`
	Digest string `json:"argumentsDigest"`
}

// propose checks that a person could approve a request for this long, and returns the statement for it.
func (v View) propose(userID string, validity config.Validity) ([]byte, error) {
	if v.Obstacle != nil {
		return nil, v.Obstacle
	}
	if limit := v.Verdict.Terms.Validity; limit == config.Once && validity != config.Once {
		return nil, fault.New(fault.Invalid, "This request can only be approved once, not for a time.").On("validity")
	} else if validity > limit {
		return nil, fault.New(fault.Invalid, "This request can be approved for at most %s.", limit).On("validity")
	}
	return json.Marshal(statement{
		Decision: "approve", Tenant: v.TenantID, Approver: userID, Validity: validity,
		Requests: []subject{{ID: v.ID, Agent: v.AgentID, Server: v.Server, Tool: v.Tool, Digest: v.digest}},
	})
}

// accepts fails unless an approval by this method would count.
func (v View) accepts(method config.Method) error {
	switch {
	case slices.Contains(v.Methods, method):
		return nil
	case slices.Contains(v.Methods, config.TOTP):
		return fault.New(fault.Invalid, "This approval needs your passkey, or a code from your authenticator app.").On("totp")
	default:
		return fault.New(fault.Invalid, "This approval needs your passkey.")
	}
}

// Challenge starts a passkey step-up that is good for this one decision.
func (s *Service) Challenge(ctx context.Context, actor access.Actor, requestID string, validity config.Validity) (identity.PasskeyChallenge, error) {
	v, err := s.View(ctx, actor, requestID)
	if err != nil {
		return identity.PasskeyChallenge{}, err
	}
	text, err := v.propose(actor.User.ID, validity)
	if err != nil {
		return identity.PasskeyChallenge{}, err
	}
	return s.identity.Challenge(ctx, actor, text)
}

// Approve records a person's consent. The request is approved when that meets the last of its demands.
func (s *Service) Approve(ctx context.Context, actor access.Actor, requestID string, validity config.Validity, proof identity.Proof) error {
	v, err := s.View(ctx, actor, requestID)
	if err != nil {
		return err
	}
	text, err := v.propose(actor.User.ID, validity)
	if err != nil {
		return err
	}
	if err := v.accepts(proof.Method()); err != nil {
		return err
	}
	stepUp, err := s.identity.Check(ctx, actor, proof, text)
	if err != nil {
		return err
	}
	return s.decide(ctx, actor, requestID, func(c change, v View) error {
		if v.Obstacle != nil {
			return v.Obstacle
		}
		if err := v.accepts(stepUp.Method); err != nil {
			return err
		}
		if err := stepUp.Spend(c.tx); err != nil {
			return err
		}
		return c.approve(ctx, v, &audit.Consent{
			ID: store.NewID("con"), Method: stepUp.Method, Validity: validity, Statement: string(text), Passkey: stepUp.Passkey,
		})
	})
}

// decide gives a person the request as it stands in a transaction.
func (s *Service) decide(ctx context.Context, actor access.Actor, requestID string, do func(change, View) error) error {
	return s.write(ctx, actor.TenantID, func(c change) error {
		r, err := c.settled(ctx, requestID)
		if err != nil {
			return err
		}
		user := c.snap.User(actor.User.ID)
		v, err := c.view(ctx, user, r, c.now)
		if err != nil {
			return err
		}
		return do(c.as(user), v)
	})
}

func (c change) approve(ctx context.Context, v View, consent *audit.Consent) error {
	r := v.Request
	decision := Decision{UserID: c.by.ID, User: c.by, Approved: true, Method: consent.Method, Validity: consent.Validity}
	if err := c.note(ctx, r, decision); err != nil {
		return err
	}
	decisions := append(slices.Clone(v.Decisions), decision)
	met := r.Quorum().Met(approvals(decisions))
	decided := c.now
	if !met {
		decided = r.ExpiresAt // the last approver may come as late as that
	}
	consent.RunBy = r.Verdict.Terms.UsableUntil(decided, r.ExpiresAt)
	consent.RequesterUserID, consent.RequesterUserName = r.UserID, c.snap.User(r.UserID).DisplayName()
	if consent.ExpiresAt = consent.RunBy; consent.Validity != config.Once {
		consent.ExpiresAt = c.now.Add(time.Duration(consent.Validity))
	}
	e := c.event(audit.Approved, r)
	e.Result, e.Consent = string(Approved), consent
	if err := c.record(e); err != nil {
		return err
	}

	if !met {
		c.announce(r)
		return nil
	}
	r.DecidedAt, r.ExpiresAt = c.now, consent.RunBy
	if err := c.move(ctx, r, Approved); err != nil {
		return err
	}
	// Nobody's consent is stretched: each time box counts from its own decision, and the first to end holds.
	validity := consent.Validity
	for _, earlier := range v.Decisions {
		validity = min(validity, earlier.Validity-config.Validity(max(0, c.now.Sub(earlier.CreatedAt))))
	}
	if validity <= config.Once {
		return nil
	}
	return c.grant(ctx, r, validity)
}

func (c change) note(ctx context.Context, r *Request, d Decision) error {
	return c.InsertDecision(ctx, store.InsertDecisionParams{
		TenantID: r.TenantID, RequestID: r.ID, UserID: d.UserID, Approved: d.Approved, Method: string(d.Method),
		Validity: time.Duration(d.Validity).Milliseconds(), CreatedAt: store.Millis(c.now),
	})
}

// MaxReason is the most characters that a denial's reason may have.
const MaxReason = 500

// Deny ends a pending request, with a reason for the agent. On one that is approved and
// not yet run, it revokes the approval, and any grant that came of it. It needs no step-up.
func (s *Service) Deny(ctx context.Context, actor access.Actor, requestID, reason string) error {
	reason = strings.ReplaceAll(strings.TrimSpace(strings.ToValidUTF8(reason, "\uFFFD")), "\r\n", "\n")
	if utf8.RuneCountInString(reason) > MaxReason {
		return fault.New(fault.Invalid, "Keep the reason to %d characters.", MaxReason).On("reason")
	}
	return s.decide(ctx, actor, requestID, func(c change, v View) error {
		r := v.Request
		switch {
		case !r.Concerns(c.by):
			return fault.New(fault.Forbidden, "You are not one of this request's approvers.")
		case r.State != Pending && r.State != Approved:
			return tooLate(r, c.now)
		}
		if err := c.note(ctx, r, Decision{UserID: c.by.ID, Method: config.Manual}); err != nil {
			return err
		}
		if r.State == Pending {
			r.DecidedAt = c.now
			return c.end(ctx, r, Denied, reason)
		}
		if err := c.end(ctx, r, Revoked, strings.TrimSuffix("a person took the approval back: "+reason, ": ")); err != nil {
			return err
		}
		return c.revokeGrantOf(ctx, r)
	})
}
