package approval

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file handles a person's taking back of an approval or a grant, and makes sure that the agent and later
// approvers learn of it.

// revocationPayload is the kind of payload that holds a person's reason for revoking a grant. It belongs to the request
// that the grant came from, and it is empty if the person gave no reason.
const revocationPayload = "revocation"

// A RevokedGrant is a grant that a person ended before its time.
type RevokedGrant struct {
	// OriginID is the request whose approval made the grant.
	OriginID string
	At       time.Time
	// Reason is in the person's own words. It is empty if they gave none.
	Reason string
}

var errNoGrant = fault.New(fault.NotFound, "There is no such grant.")

// TakeBackGrant revokes a grant, and with it the requests that it approved and that have not run.
// The reason is optional. The agent is told it, and so is whoever decides the agent's next calls to the tool.
func (s *Service) TakeBackGrant(ctx context.Context, actor access.Actor, grantID, reason string) error {
	reason, err := parseReason(reason)
	if err != nil {
		return err
	}
	return s.write(ctx, actor.TenantID, func(c change) error {
		grant, err := c.GetGrant(ctx, actor.TenantID, grantID)
		if errors.Is(err, store.ErrNotFound) {
			return errNoGrant
		}
		if err != nil {
			return fmt.Errorf("reading the grant %s: %w", grantID, err)
		}
		origin, err := c.request(ctx, grant.RequestID)
		if err != nil {
			return err
		}
		user := c.snap.User(actor.User.ID)
		switch {
		case !origin.VisibleTo(user):
			return errNoGrant
		case !origin.CanBeReviewedBy(user):
			return fault.New(fault.Forbidden, "Only a grant's approvers, its agent's user and admins may revoke it.")
		case grant.RevokedAt != 0 || grant.Expired || grant.ExpiresAt <= store.Millis(c.now):
			return fault.New(fault.Conflict, "This grant has already ended.")
		}
		c.token = actor.Token
		return c.as(user).takeBackGrant(ctx, grant, origin, reason)
	})
}

// TakeBackApproval revokes the approval of a request that has not run, and any grant that came of it.
// Unlike Deny, it leaves a pending request alone.
func (s *Service) TakeBackApproval(ctx context.Context, actor access.Actor, requestID, reason string) error {
	return s.deny(ctx, actor, []string{requestID}, reason, Approved)
}

// parseReason tidies the reason that a person typed for a denial or a revocation.
func parseReason(typed string) (string, error) {
	reason := audit.Printable(strings.TrimSpace(typed))
	if utf8.RuneCountInString(reason) > MaxReason {
		return "", fault.New(fault.Invalid, "Keep the reason to %d characters.", MaxReason).On("reason")
	}
	return reason, nil
}

// takeBack revokes an approved request that has not run, and the grant that came from it, if there is one.
// The caller has already stored the person's decision.
func (c change) takeBack(ctx context.Context, r *Request, reason string) error {
	if err := c.end(ctx, r, Revoked, withReason("a person took the approval back", reason)); err != nil {
		return err
	}
	grants, err := c.ListLiveGrantsOfAgent(ctx, r.TenantID, r.AgentID, store.Millis(c.now))
	if err != nil {
		return fmt.Errorf("listing the grants of the agent %s: %w", r.AgentID, err)
	}
	for _, grant := range grants {
		if grant.RequestID == r.ID {
			return c.takeBackGrant(ctx, grant, r, reason)
		}
	}
	return nil
}

// takeBackGrant revokes a grant as a person's decision. That decision is stored on each request that loses its
// approval, which is how those requests are told apart from ones that a change of configuration revoked.
func (c change) takeBackGrant(ctx context.Context, grant store.Grant, origin *Request, reason string) error {
	siblings, err := c.siblings(ctx, origin)
	if err != nil {
		return err
	}
	for _, r := range siblings {
		underGrant := r.GrantID == grant.ID || r.ID == origin.ID
		if !underGrant || r.State != Approved {
			continue
		}
		if err := c.storeDecision(ctx, r, Decision{UserID: c.by.ID, Method: config.Manual}); err != nil {
			return err
		}
	}
	// The reason is shown on requests that open until the grant would have ended, and is kept as their arguments are.
	until := store.Time(grant.ExpiresAt).Add(c.snap.Settings.RetentionFor(origin.Risk))
	if err := c.storePayload(ctx, origin, revocationPayload, []byte(reason), until); err != nil {
		return fmt.Errorf("storing the reason for revoking %s: %w", grant.ID, err)
	}
	return c.revokeGrant(ctx, grant, origin, withReason("a person revoked the grant", reason))
}

func withReason(cause, reason string) string {
	if reason == "" {
		return cause
	}
	return cause + ": " + reason
}

// wasTakenBack reports whether a person revoked the request, as opposed to a change of configuration.
func (db records) wasTakenBack(ctx context.Context, r *Request) (bool, error) {
	if r.State != Revoked {
		return false, nil
	}
	decisions, err := db.decisions(ctx, r)
	if err != nil {
		return false, fmt.Errorf("reading the decisions on %s: %w", r.ID, err)
	}
	return slices.ContainsFunc(decisions, func(d Decision) bool { return !d.Approved }), nil
}

// takeBackAwaitsAgent is for a request whose outcome no caller has received. It reports whether an identical call
// must be told that a person took the approval back. The agent may come for as long as the approval would have lasted.
func (c change) takeBackAwaitsAgent(ctx context.Context, r *Request) (bool, error) {
	if !c.now.Before(r.ExpiresAt) && !c.now.Before(r.EndedAt.Add(outcomeKept)) {
		return false, nil
	}
	return c.wasTakenBack(ctx, r)
}

// twinToShow returns the id of the earlier request that a new, identical one shows to its approvers.
// That is the latest, unless nobody decided the latest and a person had refused the one that it showed.
// Otherwise an agent could hide a refusal and its reason by asking, withdrawing, and asking again.
func (db records) twinToShow(ctx context.Context, latest *Request) (string, error) {
	undecided := latest.DecidedAt.IsZero() && latest.State != Unknown
	if !undecided || latest.TwinID == "" {
		return latest.ID, nil
	}
	earlier, err := db.request(ctx, latest.TwinID)
	if err != nil {
		return "", err
	}
	takenBack, err := db.wasTakenBack(ctx, earlier)
	if err != nil {
		return "", err
	}
	if takenBack || earlier.State == Denied {
		return earlier.ID, nil
	}
	return latest.ID, nil
}

// repeatsTakenBackCall reports whether a person took back the approval of this very call, and nobody has decided it
// since.
// No grant covers such a call, since the agent could otherwise undo the person's decision by repeating it.
func (db records) repeatsTakenBackCall(ctx context.Context, r *Request) (bool, error) {
	if r.TwinID == "" {
		return false, nil
	}
	twin, err := db.request(ctx, r.TwinID)
	if err != nil {
		return false, err
	}
	return db.wasTakenBack(ctx, twin)
}

// RevokedGrant returns the grant for the same agent and tool that would have been live when a request opened,
// had a person not revoked it. It returns nil if there is none.
func (s *Service) RevokedGrant(ctx context.Context, actor access.Actor, r *Request) (*RevokedGrant, error) {
	if r.TenantID != actor.TenantID || !r.VisibleTo(actor.User) {
		return nil, errNoRequest
	}
	return records{Queries: s.db.Read, keys: s.db.Keys}.revokedGrant(ctx, r)
}

func (db records) revokedGrant(ctx context.Context, r *Request) (*RevokedGrant, error) {
	row, err := db.LastGrantRevokedByPerson(ctx, store.LastGrantRevokedByPersonParams{
		TenantID: r.TenantID, AgentID: r.AgentID, ServerID: r.serverID, Tool: r.Tool, At: store.Millis(r.CreatedAt),
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil //nolint:nilnil // most requests follow no revoked grant
	}
	if err != nil {
		return nil, fmt.Errorf("looking for a grant that was revoked before %s: %w", r.ID, err)
	}
	reason, err := db.payload(ctx, &Request{TenantID: r.TenantID, ID: row.RequestID}, revocationPayload)
	if err != nil {
		return nil, fmt.Errorf("reading why the grant of %s was revoked: %w", row.RequestID, err)
	}
	return &RevokedGrant{OriginID: row.RequestID, At: store.Time(row.RevokedAt), Reason: string(reason)}, nil
}
