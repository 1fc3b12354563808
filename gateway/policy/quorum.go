package policy

import (
	"math"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// A Quorum is the rule for who decides one request, and how many of them it takes.
type Quorum struct {
	Demands []Demand
	// RequesterID is the calling agent's user.
	RequesterID string
	OpenedAt    time.Time
	// Waited is how long the request is known to have gone undecided, which says whose backups stand in.
	Waited config.Duration
}

// An Approval is one person's yes. User is that person as they are now, or nil if they are gone.
type Approval struct {
	User   *config.User
	Method config.Method
	// At is when it was given. The zero time means now.
	At time.Time
}

// People is how many different approvers the demand takes.
func (d Demand) People() int {
	if d.Confirmation == config.FourEyes {
		return 2
	}
	return 1
}

// Names reports whether the user is among the demand's approvers. They may deny, even if they may not approve.
func (q Quorum) Names(d Demand, user *config.User) bool {
	if !access.Can(user, access.Decide) {
		return false
	}
	if user.Role != config.Admin && d.Confirmation == config.AdminApproval {
		return false
	}
	includes := func(a config.Approver) bool { return a.Includes(user, q.RequesterID) }
	return len(d.Approvers) == 0 && user.Role == config.Admin || slices.ContainsFunc(d.Approvers, includes) ||
		q.Escalated(d) && slices.ContainsFunc(d.Backups, includes)
}

// Escalated reports whether the demand's backups stand in.
func (q Quorum) Escalated(d Demand) bool { return len(d.Backups) > 0 && q.Waited >= d.EscalateAfter }

// Eventually returns the rule as it will be once all backups stand in.
func (q Quorum) Eventually() Quorum {
	q.Waited = math.MaxInt64
	return q
}

// at returns the rule as it was when an approval was given. One from before an escalation is not a backup's:
// that person expected others to follow, and their silence must not turn into a yes.
func (q Quorum) at(given time.Time) Quorum {
	if !given.IsZero() {
		q.Waited = min(q.Waited, config.Duration(given.Sub(q.OpenedAt)))
	}
	return q
}

// AsksAgain reports whether a user who approved at some time has become a backup since, and may approve as one too.
func (q Quorum) AsksAgain(user *config.User, approvedAt time.Time) bool {
	return slices.ContainsFunc(q.Demands, func(d Demand) bool { return q.Qualifies(d, user) && !q.at(approvedAt).Qualifies(d, user) })
}

// Qualifies reports whether the user's approval would count toward the demand.
func (q Quorum) Qualifies(d Demand, user *config.User) bool {
	switch {
	case !q.Names(d, user):
		return false
	case user.ID == q.RequesterID && !d.SelfApproval:
		return false
	case d.People() > 1 || !d.SelfApproval:
		// Otherwise one person could make an account, or take one over, to be their own second pair of eyes.
		return !user.Since.After(q.OpenedAt)
	default:
		return true
	}
}

// Involves reports whether any demand names the user.
func (q Quorum) Involves(user *config.User) bool {
	return slices.ContainsFunc(q.Demands, func(d Demand) bool { return q.Names(d, user) })
}

// Methods returns how the user may approve, so that it counts toward every demand that they
// qualify for. It is empty if they qualify for none.
func (q Quorum) Methods(user *config.User) []config.Method {
	var methods []config.Method
	for _, d := range q.Demands {
		switch {
		case !q.Qualifies(d, user):
		case methods == nil:
			methods = slices.Clone(d.Methods)
		default:
			methods = slices.DeleteFunc(methods, func(m config.Method) bool { return !slices.Contains(d.Methods, m) })
		}
	}
	return methods
}

// Missing returns how many more people must approve before the demand is met.
func (q Quorum) Missing(d Demand, approvals []Approval) int {
	counted := map[string]bool{}
	for _, a := range approvals {
		if q.at(a.At).Qualifies(d, a.User) && slices.Contains(d.Methods, a.Method) {
			counted[a.User.ID] = true
		}
	}
	return max(0, d.People()-len(counted))
}

// Met reports whether the approvals meet every demand.
func (q Quorum) Met(approvals []Approval) bool {
	return len(q.Demands) > 0 && !slices.ContainsFunc(q.Demands, func(d Demand) bool { return q.Missing(d, approvals) > 0 })
}

// Impossible returns a demand that would stay unmet even if all these people approved, backups included.
func (q Quorum) Impossible(people []*config.User) (Demand, bool) {
	everybody := make([]Approval, len(people))
	for i, user := range people {
		everybody[i] = Approval{User: user, Method: config.Passkey}
	}
	for _, d := range q.Demands {
		if q.Eventually().Missing(d, everybody) > 0 {
			return d, true
		}
	}
	return Demand{}, false
}
