package approval

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/store"
)

// This file makes grants, applies them to requests, and revokes them when the configuration changes. For revocation
// by a person, see revocation.go.

// A Grant approves one requester's calls to one tool, for a time.
type Grant struct {
	ID string
	// Origin is the request whose approval made it.
	Origin    *Request
	Decisions []Decision
	Limits    audit.Limits
	// Bounds are nil for a person who may not read Origin's arguments.
	Bounds ChosenBounds
	// Uses counts the requests that it has approved, besides Origin.
	Uses                 int64
	CreatedAt, ExpiresAt time.Time
}

// Grants returns the live grants that a person may know of, the soonest to end first.
// Whoever can review a grant's Origin may revoke it.
func (s *Service) Grants(ctx context.Context, actor access.Actor) ([]Grant, error) {
	db, err := s.read(ctx, actor.TenantID)
	if err != nil {
		return nil, err
	}
	rows, db, err := db.liveGrants(ctx, s.db.Now())
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	db, err = db.withBoundsOfLiveGrants(ctx, s.db.Now())
	if err != nil {
		return nil, err
	}
	return db.describeGrants(ctx, actor, rows)
}

// GrantsOfAgent is Grants for one agent.
func (s *Service) GrantsOfAgent(ctx context.Context, actor access.Actor, agentID string) ([]Grant, error) {
	db, err := s.read(ctx, actor.TenantID)
	if err != nil {
		return nil, err
	}
	rows, err := db.ListLiveGrantsOfAgent(ctx, actor.TenantID, agentID, store.Millis(s.db.Now()))
	if err != nil {
		return nil, fmt.Errorf("listing the agent's live grants: %w", err)
	}
	return db.describeGrants(ctx, actor, rows)
}

// describeGrants returns those of the stored grants that a person may know of.
func (db records) describeGrants(
	ctx context.Context, actor access.Actor, rows []store.Grant,
) (grants []Grant, err error) {
	for _, row := range rows {
		grant := Grant{ID: row.ID, Uses: row.Uses, CreatedAt: store.Time(row.CreatedAt), ExpiresAt: store.Time(row.ExpiresAt)}
		grant.Limits, err = readLimits(row.Limits)
		if err != nil {
			return nil, err
		}
		grant.Origin, err = db.request(ctx, row.RequestID)
		if err != nil {
			return nil, err
		}
		grant.Decisions, err = db.decisions(ctx, grant.Origin)
		if err != nil {
			return nil, err
		}
		if len(grant.Limits.Bounds) > 0 && grant.Origin.showsArgumentsTo(actor) == nil {
			grant.Bounds, err = db.chosenBounds(ctx, grant.Origin)
			if err != nil {
				return nil, err
			}
		}
		if grant.Origin.VisibleTo(actor.User) {
			grants = append(grants, grant)
		}
	}
	return grants, nil
}

// grant makes the grant of a request that has just been approved, and applies it to its pending siblings, oldest first.
func (c change) grant(ctx context.Context, origin *Request, validity config.Validity, limits audit.Limits) error {
	fixed, err := c.fixedHash(limits, c.storedArguments(ctx, origin))
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(limits)
	if err != nil {
		return err
	}
	grant := store.Grant{
		TenantID:  origin.TenantID,
		ID:        store.NewID("grt"),
		RequestID: origin.ID,
		UserID:    origin.UserID,
		AgentID:   origin.AgentID,
		ServerID:  origin.serverID,
		Tool:      origin.Tool,
		Limits:    string(encoded),
		FixedHash: fixed,
		CreatedAt: store.Millis(c.now),
		ExpiresAt: store.Millis(c.now.Add(time.Duration(validity))),
	}
	if err := c.InsertGrant(ctx, store.InsertGrantParams(grant)); err != nil {
		return fmt.Errorf("storing the grant: %w", err)
	}
	e := c.event(audit.GrantCreated, origin)
	e.GrantID = grant.ID
	e.Subject = "for " + validity.String()
	e.Limits = limits
	if err := c.record(e); err != nil {
		return err
	}
	siblings, err := c.siblings(ctx, origin)
	if err != nil {
		return err
	}
	slices.SortFunc(siblings, func(a, b *Request) int { return a.CreatedAt.Compare(b.CreatedAt) })
	for _, sibling := range siblings {
		if err := c.settle(ctx, sibling); err != nil {
			return err
		}
		if sibling.State != Pending {
			continue
		}
		covered, err := c.covers(ctx, grant, origin, sibling, c.storedArguments(ctx, sibling))
		if covered {
			err = c.cover(ctx, sibling, &grant, policy.Verdict{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// siblings returns the open requests of the same agent for the same tool.
func (db records) siblings(ctx context.Context, r *Request) ([]*Request, error) {
	return FromRows(db.ListOpenSiblings(ctx, r.TenantID, r.AgentID, r.serverID, r.Tool))
}

// grantFor returns a grant that covers a new request, or nil.
func (c change) grantFor(ctx context.Context, r *Request, arguments []byte) (*store.Grant, error) {
	grants, err := c.ListLiveGrantsOfAgent(ctx, r.TenantID, r.AgentID, store.Millis(c.now))
	if err != nil {
		return nil, fmt.Errorf("listing the agent's grants: %w", err)
	}
	for _, grant := range grants {
		if grant.ServerID != r.serverID || grant.Tool != r.Tool {
			continue
		}
		origin, err := c.recheckGrant(ctx, grant)
		if err != nil {
			return nil, err
		}
		if origin == nil {
			continue
		}
		covered, err := c.covers(ctx, grant, origin, r, func() ([]byte, error) { return arguments, nil })
		if covered || err != nil {
			return &grant, err
		}
	}
	return nil, nil //nolint:nilnil // no grant is an ordinary answer
}

// covers reports whether a grant for the same agent and tool answers all that a request demands, within its limits.
func (c change) covers(
	ctx context.Context, grant store.Grant, origin, r *Request, arguments argumentsLoader,
) (bool, error) {
	miss, err := c.miss(ctx, grant, origin, r, arguments, c.now)
	return miss == nil && err == nil, err
}

// coverEnds is when the grant ends, or sooner if this request's own policies allow a shorter time box.
func coverEnds(grant store.Grant, r *Request) time.Time {
	return store.Time(min(grant.ExpiresAt, grant.CreatedAt+time.Duration(r.Verdict.Terms.Validity).Milliseconds()))
}

// cover approves a pending request under a grant. It compares and swaps the count of uses, so that a cap is exact.
// Observed is the Observed of a Call that is covered at once. A request that waited has it on its first record.
func (c change) cover(ctx context.Context, r *Request, grant *store.Grant, observed policy.Verdict) error {
	counted, err := c.CountGrantUse(ctx, r.TenantID, grant.ID, grant.Uses)
	if err != nil {
		return fmt.Errorf("counting a use of %s: %w", grant.ID, err)
	}
	if counted != 1 {
		return fmt.Errorf("%s was used meanwhile", grant.ID)
	}
	grant.Uses++
	r.GrantID = grant.ID
	r.DecidedAt = c.now
	r.ExpiresAt = coverEnds(*grant, r)
	waited := c.waitedMillis(r)
	if err := c.move(ctx, r, Approved); err != nil {
		return err
	}
	e := c.event(audit.Covered, r)
	e.WaitedMS = waited
	e.SetObservedVerdict(observed, c.snap.User(r.UserID))
	return c.record(e)
}

// recheckGrant returns a live grant's origin, or revokes the grant and returns nil if the configuration no longer
// allows it.
func (c change) recheckGrant(ctx context.Context, grant store.Grant) (*Request, error) {
	origin, err := c.request(ctx, grant.RequestID)
	if err != nil {
		return nil, err
	}
	reason, err := c.revocationReason(ctx, origin)
	if err != nil || reason == "" {
		return origin, err
	}
	return nil, c.as(nil).revokeGrant(ctx, grant, origin, reason)
}

// revokeGrant ends a grant, and the requests under it that are not running.
func (c change) revokeGrant(ctx context.Context, grant store.Grant, origin *Request, reason string) error {
	if err := c.RevokeGrant(ctx, grant.TenantID, grant.ID, store.Millis(c.now)); err != nil {
		return fmt.Errorf("revoking the grant: %w", err)
	}
	c.signalChange(origin)
	e := c.event(audit.GrantRevoked, origin)
	e.GrantID = grant.ID
	e.Result = string(Revoked)
	e.Reason = reason
	if err := c.record(e); err != nil {
		return err
	}
	siblings, err := c.siblings(ctx, origin)
	if err != nil {
		return err
	}
	for _, r := range siblings {
		underGrant := r.GrantID == grant.ID || r.ID == origin.ID
		if !underGrant || r.State == Running {
			continue
		}
		if err := c.end(ctx, r, Revoked, cmp.Or(reason, grantRevoked)); err != nil {
			return err
		}
	}
	return nil
}
