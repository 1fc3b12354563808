package approval

import (
	"context"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/store"
)

// This file says what one person may see of a request, and whether they can decide it.

// A Decision is one person's answer to a request.
type Decision struct {
	UserID string
	// User is the person as they are now, or nil if they are gone.
	User      *config.User
	Approved  bool
	Method    config.Method
	Validity  config.Validity
	Limits    audit.Limits
	CreatedAt time.Time

	// demands are the keys of those that the person qualified for when deciding.
	demands []string
}

// decisions loads the decisions on a request.
func (db records) decisions(ctx context.Context, r *Request) ([]Decision, error) {
	var err error
	rows, known := db.ahead.decisions[r.ID]
	if !known {
		rows, err = db.ListDecisions(ctx, r.TenantID, r.ID)
	}
	if err != nil {
		return nil, fmt.Errorf("listing the decisions on %s: %w", r.ID, err)
	}
	decisions := make([]Decision, len(rows))
	for i, row := range rows {
		decisions[i] = Decision{
			UserID: row.UserID, User: db.snap.User(row.UserID), Approved: row.Approved, Method: config.Method(row.Method),
			Validity: config.Validity(time.Duration(row.Validity) * time.Millisecond), CreatedAt: store.Time(row.CreatedAt),
		}
		if note, ok := r.lastDecision(row.UserID); ok {
			decisions[i].demands = note.demands
		}
		decisions[i].Limits, err = readLimits(row.Limits)
		if err != nil {
			return nil, fmt.Errorf("reading the limits of a decision on %s: %w", r.ID, err)
		}
	}
	return decisions, nil
}

// approvals returns the approving decisions in the form that a quorum counts.
func approvals(decisions []Decision) []policy.Approval {
	var given []policy.Approval
	for _, d := range decisions {
		if d.Approved {
			given = append(given, policy.Approval{User: d.User, Method: d.Method, At: d.CreatedAt, Demands: d.demands})
		}
	}
	return given
}

// VisibleTo reports whether a person may know of the request and its status.
func (r *Request) VisibleTo(user *config.User) bool {
	return access.Can(user, access.ReadAudit) || r.CanBeReviewedBy(user) ||
		access.Can(user, access.SignedIn) && user.ID == r.UserID
}

// CanBeReviewedBy reports whether a person may read the arguments, deny the request and revoke its approval:
// its approvers, its requester's user, and admins.
func (r *Request) CanBeReviewedBy(user *config.User) bool {
	return access.Can(user, access.Administer) || access.Can(user, access.Decide) && user.ID == r.UserID ||
		r.Quorum().Involves(user)
}

// Awaits reports whether a request is pending, and would take this person's approval.
func (r *Request) Awaits(user *config.User) bool {
	if r.State != Pending {
		return false
	}
	quorum := r.Quorum()
	for _, demand := range quorum.Demands {
		// A passkey counts for every demand, so whoever qualifies has a way to approve.
		if quorum.Qualifies(demand, user) {
			return !r.answeredBy(user)
		}
	}
	return false
}

// answeredBy reports whether a person has decided, and has qualified for no other demand since.
func (r *Request) answeredBy(user *config.User) bool {
	note, decided := r.lastDecision(user.ID)
	return decided && !r.Quorum().AsksAgain(note.approvalBy(user))
}

// A View is a request with its decisions, as one person may see it.
type View struct {
	*Request
	Decisions []Decision
	// Methods are how this person can approve now. If there are none, Obstacle says why.
	Methods  []config.Method
	Obstacle *fault.Error
}

// Missing returns how many more people must approve before one of the request's demands is met.
func (v View) Missing(d policy.Demand) int { return v.Quorum().Missing(d, approvals(v.Decisions)) }

// Outstanding returns the fewest of these people who must still approve. If only backups can, it counts them too.
func (v View) Outstanding(people []*config.User) int {
	return v.outstanding(people, approvals(v.Decisions))
}

// OutstandingAfter returns what Outstanding would be once a person has approved as well.
func (v View) OutstandingAfter(people []*config.User, user *config.User) int {
	theirs := policy.Approval{User: user, Method: config.Passkey}
	theirs.Demands = v.Quorum().Covered(theirs)
	return v.outstanding(people, append(approvals(v.Decisions), theirs))
}

func (v View) outstanding(people []*config.User, given []policy.Approval) int {
	fewest, possible := v.Quorum().Fewest(people, given)
	if !possible {
		fewest, _ = v.Quorum().Eventually().Fewest(people, given)
	}
	return fewest
}

// View returns a request to a person who may know of it.
func (s *Service) View(ctx context.Context, actor access.Actor, requestID string) (View, error) {
	db, err := s.read(ctx, actor.TenantID)
	if err != nil {
		return View{}, err
	}
	r, err := db.request(ctx, requestID)
	if err != nil {
		return View{}, err
	}
	return db.view(ctx, db.snap.User(actor.User.ID), r, s.db.Now())
}

// view returns a request as a person sees it, with the ways that they can approve it, or the reason that they
// cannot.
func (db records) view(ctx context.Context, user *config.User, r *Request, now time.Time) (v View, err error) {
	if !r.VisibleTo(user) {
		return View{}, errNoRequest
	}
	v.Request = r
	v.Decisions, err = db.decisions(ctx, r)
	if err != nil {
		return View{}, err
	}
	methods := r.Quorum().Methods(user)
	switch {
	case r.State != Pending || r.Due(now):
		v.Obstacle = notPendingError(r, now)
	case r.answeredBy(user):
		v.Obstacle = fault.New(fault.Conflict, "You have approved this request. It needs somebody else as well.")
	case len(methods) > 0:
		v.Methods = methods
	case !r.Quorum().Involves(user) && r.Quorum().Eventually().Involves(user):
		v.Obstacle = fault.New(
			fault.Forbidden, "You are a backup for this request, and can approve it once it has escalated.",
		)
	case !r.Quorum().Involves(user):
		v.Obstacle = fault.New(fault.Forbidden, "You are not one of this request's approvers.")
	case user.ID == r.UserID:
		v.Obstacle = fault.New(fault.Forbidden, "This is your own agent's request, so somebody else must approve it.")
	default:
		v.Obstacle = fault.New(
			fault.Forbidden,
			"Your account was set up or recovered after this request opened, so it cannot be the second pair of eyes.",
		)
	}
	return v, nil
}

// notPendingError tells a person why a request can no longer be decided.
func notPendingError(r *Request, now time.Time) *fault.Error {
	state, _ := r.StateAt(now)
	what := "has already been approved"
	switch {
	case state == Expired:
		what = "has expired"
	case state == Denied || state == Revoked || state == Withdrawn:
		what = "has been " + string(state)
	case !r.ClaimedAt.IsZero():
		what = "has already been approved and sent"
	case state == Unknown:
		what = "ended when the gateway was restored from a backup"
	}
	return fault.New(fault.Conflict, "This request %s, so there is nothing to decide.", what)
}

// Arguments returns a request's arguments, in canonical form, to a person whom it concerns.
// They are nil once they have been erased.
func (s *Service) Arguments(ctx context.Context, actor access.Actor, r *Request) ([]byte, error) {
	if err := r.showsArgumentsTo(actor); err != nil {
		return nil, err
	}
	return records{Queries: s.db.Read, keys: s.db.Keys}.arguments(ctx, r)
}

// showsArgumentsTo fails unless the actor may read the request's arguments.
func (r *Request) showsArgumentsTo(actor access.Actor) error {
	if actor.IsToken() {
		return access.ErrNeedsPerson
	}
	if r.TenantID != actor.TenantID || !r.CanBeReviewedBy(actor.User) {
		return fault.New(fault.Forbidden, "Only a request's approvers, its agent's user and admins may see its arguments.")
	}
	return nil
}
