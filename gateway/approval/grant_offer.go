package approval

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/bounds"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file tells an approver what a time box on a request would allow, and why the live grants did not cover it.

// maxCounted is the most bytes of other requests' arguments that are read to count them. It keeps a page quick.
const maxCounted = 4 << 20

// TimeBoxes are what a request's page says about time boxes.
type TimeBoxes struct {
	// Offer is nil unless the person could approve the request for a time.
	Offer *Offer
	// Chosen are the bounds in the limits of the request's decisions.
	Chosen ChosenBounds
	// Missed are the live grants of the same agent and tool, while the request is pending. The nearest miss is first.
	Missed []MissedGrant
}

// An Offer is what a time box on a request would allow.
type Offer struct {
	Suggested bounds.Bounds
	// Waiting counts the other pending requests that a time box for any arguments would approve.
	// WaitingWithin counts those of them that the suggested bounds would approve, with their cap on uses.
	Waiting, WaitingWithin int
	// Uncounted is set if those requests are too large to read. Waiting is then the most that there can be.
	Uncounted bool
}

// A MissedGrant is a live grant that does not cover a request.
type MissedGrant struct {
	Miss
	// OriginID is the request whose approval made the grant.
	OriginID string
}

// TimeBoxes returns nothing to a person who may not read the request's arguments.
func (s *Service) TimeBoxes(ctx context.Context, actor access.Actor, v View) (boxes TimeBoxes, err error) {
	if v.TenantID != actor.TenantID || !v.CanBeReviewedBy(actor.User) {
		return boxes, nil
	}
	db, err := s.read(ctx, actor.TenantID)
	if err != nil {
		return boxes, err
	}
	boxes.Chosen, err = db.chosenBounds(ctx, v.Request)
	now := s.db.Now()
	if err != nil || v.State != Pending || v.Due(now) {
		return boxes, err
	}
	arguments := db.storedArguments(ctx, v.Request)
	boxes.Missed, err = db.missedGrants(ctx, actor.User, v.Request, arguments, now)
	if err == nil && len(v.Methods) > 0 && v.Verdict.Terms.Validity != config.Once {
		boxes.Offer, err = db.offer(ctx, v, arguments, now)
	}
	// The page must still open, so that the request can be denied. These bounds admit nothing.
	if errors.Is(err, errArgumentsErased) {
		boxes.Offer = &Offer{Suggested: bounds.Bounds{Kind: bounds.Same}}
		return boxes, nil
	}
	return boxes, err
}

// missedGrants says why each live grant of a request's agent and tool does not cover it.
func (db records) missedGrants(
	ctx context.Context, user *config.User, r *Request, arguments argumentsLoader, now time.Time,
) ([]MissedGrant, error) {
	grants, err := db.ListLiveGrantsOfAgent(ctx, r.TenantID, r.AgentID, store.Millis(now))
	if err != nil {
		return nil, fmt.Errorf("listing the agent's grants: %w", err)
	}
	var near, far []MissedGrant
	for _, grant := range slices.Backward(grants) {
		if grant.ServerID != r.serverID || grant.Tool != r.Tool {
			continue
		}
		origin, err := db.request(ctx, grant.RequestID)
		if err != nil {
			return nil, err
		}
		miss, err := db.miss(ctx, grant, origin, r, arguments, now)
		if err != nil {
			return nil, err
		}
		if miss == nil || !origin.VisibleTo(user) {
			continue
		}
		isFar := miss.Bound != nil && (miss.Bound.OtherCommand || miss.Bound.Argument == "")
		if !origin.CanBeReviewedBy(user) {
			miss.Bound = nil // it quotes the other request's arguments
		}
		if isFar {
			far = append(far, MissedGrant{*miss, origin.ID})
		} else {
			near = append(near, MissedGrant{*miss, origin.ID})
		}
	}
	return append(near, far...), nil
}

// offer suggests bounds for a request, and counts the pending requests that its grant would approve.
func (db records) offer(ctx context.Context, v View, load argumentsLoader, now time.Time) (*Offer, error) {
	arguments, err := load()
	if err != nil {
		return nil, err
	}
	offer := &Offer{Suggested: bounds.Suggest(db.boundsCall(v.Request, arguments))}
	var earlier audit.Limits
	for _, decision := range v.Decisions {
		earlier = earlier.And(decision.Limits)
	}
	waiting, err := db.coverable(ctx, v.Request, earlier.SameSession, now)
	if err != nil {
		return nil, err
	}
	var size int64
	for _, r := range waiting {
		size += r.InputSize
	}
	if size > maxCounted {
		offer.Waiting = len(waiting)
		offer.Uncounted = true
		return offer, nil
	}
	fixedHash, err := db.fixedHash(earlier, load)
	if err != nil {
		return nil, err
	}
	withArguments, err := db.withSiblingArguments(ctx, v.Request)
	if err != nil {
		return nil, err
	}
	for _, r := range waiting {
		loadOther := withArguments.storedArguments(ctx, r)
		other, err := loadOther()
		if errors.Is(err, errArgumentsErased) {
			continue
		}
		if err != nil {
			return nil, err
		}
		miss, err := db.missedArguments(ctx, earlier, fixedHash, v.Request, loadOther)
		if err != nil {
			return nil, err
		}
		if miss != nil {
			continue
		}
		offer.Waiting++
		if offer.Suggested.Check(other) == nil {
			offer.WaitingWithin++
		}
	}
	if offer.Suggested.Has(bounds.Amount) {
		offer.WaitingWithin = min(offer.WaitingWithin, UsesOfAmount)
	}
	if earlier.MaxUses > 0 {
		offer.WaitingWithin = min(offer.WaitingWithin, int(earlier.MaxUses))
	}
	return offer, nil
}

// coverable returns the other pending requests that a grant from origin could cover, if their arguments allow.
func (db records) coverable(ctx context.Context, origin *Request, sameSession bool, now time.Time) ([]*Request, error) {
	siblings, err := db.siblings(ctx, origin)
	if err != nil {
		return nil, err
	}
	withTwins, err := db.ListSiblingsWithTwins(ctx, origin.TenantID, origin.AgentID, origin.serverID, origin.Tool)
	if err != nil {
		return nil, fmt.Errorf("looking for repeated calls: %w", err)
	}
	var coverable []*Request
	for _, r := range siblings {
		isWaiting := r.ID != origin.ID && r.State == Pending && !r.Due(now)
		inSession := !sameSession || r.sessionID == origin.sessionID
		if !isWaiting || !inSession || !r.needsNoMoreThan(origin) || r.Verdict.Terms.Validity == config.Once {
			continue
		}
		needsPerson := false // Only what became of an identical call can make it need one.
		if slices.Contains(withTwins, r.ID) {
			needsPerson, err = db.needsPerson(ctx, r)
		}
		if err != nil {
			return nil, err
		}
		if !needsPerson {
			coverable = append(coverable, r)
		}
	}
	return coverable, nil
}

// ConditionLike returns the condition of a policy that holds for the calls within a request's suggested bounds.
// It is empty if there can be none: see bounds.Bounds.Condition.
func (s *Service) ConditionLike(ctx context.Context, actor access.Actor, r *Request) (string, error) {
	arguments, err := s.Arguments(ctx, actor, r)
	if err != nil {
		return "", err
	}
	if r.Verdict.Disagreement != nil {
		return "", fault.New(fault.Conflict, "This call disagrees with its tool's schema, so no exception would let it pass.")
	}
	if arguments == nil {
		return "", fault.New(fault.NotFound, "These arguments have been erased: their retention period is over.")
	}
	db, err := s.read(ctx, actor.TenantID)
	if err != nil {
		return "", err
	}
	suggested := bounds.Suggest(db.boundsCall(r, arguments))
	return suggested.Condition(arguments), nil
}
