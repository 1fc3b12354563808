package policy

import (
	"math"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file says whose approval counts toward a request, and when the approvals are enough.

// A Quorum is the rule for who decides one request, and how many of them it takes.
type Quorum struct {
	Demands []Demand
	// RequesterID is the calling agent's user.
	RequesterID string
	OpenedAt    time.Time
	// Waited is how long the request is known to have gone undecided. It says which backups may decide.
	Waited config.Duration
}

// An Approval is one person's yes. User is that person as they are now, or nil if they are gone.
type Approval struct {
	User   *config.User
	Method config.Method
	// At is when it was given. The zero time means now.
	At time.Time
	// Demands are the keys of the demands that the person qualified for when giving it.
	// If that was not stored, it is nil, and only the time is known.
	Demands []string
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

// at returns the rule as it was when an approval was given. An approval from before an escalation does not count as a
// backup's: that person expected others to decide as well, and their silence must not turn into a yes.
func (q Quorum) at(given time.Time) Quorum {
	if !given.IsZero() {
		q.Waited = min(q.Waited, config.Duration(given.Sub(q.OpenedAt)))
	}
	return q
}

// covers reports whether the person qualified for the demand when they approved, and still does.
func (q Quorum) covers(a Approval, d Demand) bool {
	if a.Demands == nil {
		return q.at(a.At).Qualifies(d, a.User)
	}
	return slices.Contains(a.Demands, d.Key()) && q.Qualifies(d, a.User)
}

// Covered returns the keys of the demands that an approval is for.
func (q Quorum) Covered(a Approval) []string {
	keys := []string{}
	for _, d := range q.Demands {
		if q.covers(a, d) {
			keys = append(keys, d.Key())
		}
	}
	return keys
}

// AsksAgain reports whether a person who has approved has qualified for another demand since, and may approve for that
// too.
func (q Quorum) AsksAgain(a Approval) bool {
	return slices.ContainsFunc(q.Demands, func(d Demand) bool { return q.Qualifies(d, a.User) && !q.covers(a, d) })
}

// Qualifies reports whether the user's approval would count toward the demand.
func (q Quorum) Qualifies(d Demand, user *config.User) bool {
	switch {
	case !q.Names(d, user):
		return false
	case user.ID == q.RequesterID && !d.SelfApproval:
		return false
	case d.People() > 1 || !d.SelfApproval:
		// The account must be older than the request. Otherwise one person could make an account,
		// or take one over, to be their own second approver.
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
			continue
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
	return max(0, d.People()-len(q.counted(d, approvals)))
}

// counted returns the ids of the people whose approvals count toward the demand.
func (q Quorum) counted(d Demand, approvals []Approval) map[string]bool {
	ids := map[string]bool{}
	for _, a := range approvals {
		if q.covers(a, d) && slices.Contains(d.Methods, a.Method) {
			ids[a.User.ID] = true
		}
	}
	return ids
}

// Met reports whether the approvals meet every demand.
func (q Quorum) Met(approvals []Approval) bool {
	return len(q.Demands) > 0 &&
		!slices.ContainsFunc(q.Demands, func(d Demand) bool { return q.Missing(d, approvals) > 0 })
}

// Impossible returns a demand that would stay unmet even if all these people approved, backups included.
func (q Quorum) Impossible(people []*config.User) (Demand, bool) {
	for _, d := range q.Demands {
		if !q.Eventually().hasEnough(d, people) {
			return d, true
		}
	}
	return Demand{}, false
}

// hasEnough reports whether enough of the people qualify for the demand. It looks no further once they do.
func (q Quorum) hasEnough(d Demand, people []*config.User) bool {
	missing := d.People()
	for _, user := range people {
		if q.Qualifies(d, user) {
			missing--
		}
		if missing == 0 {
			return true
		}
	}
	return false
}

// Qualified returns those of the people whose approval would count toward the demand.
func (q Quorum) Qualified(d Demand, people []*config.User) []*config.User {
	var qualified []*config.User
	for _, user := range people {
		if q.Qualifies(d, user) {
			qualified = append(qualified, user)
		}
	}
	return qualified
}
