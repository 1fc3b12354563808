package report

import (
	"slices"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/policy"
)

// A Demand is what one policy asks, with the people who can give it.
type Demand struct {
	policy.Demand
	People []string
	// StandIns join them if the request escalates.
	StandIns []string
	// Missing is how many more of them must approve.
	Missing int

	ids []string // of People
}

// implies reports whether whatever meets the demand meets another as well.
func (d Demand) implies(other Demand) bool {
	return d.Demand.People() >= other.Demand.People() && subset(d.ids, other.ids) && subset(d.Methods, other.Methods)
}

func subset[T comparable](some, all []T) bool {
	return !slices.ContainsFunc(some, func(item T) bool { return !slices.Contains(all, item) })
}

// demands leaves out the risk level's default where a policy asks more of the same people,
// since "two people must approve" beside "one person must approve" reads as a contradiction.
func (rd *reading) demands(view approval.View) []Demand {
	var all []Demand
	for _, demand := range view.Verdict.Demands {
		if !demand.Confirmation.Holds() {
			continue
		}
		d := Demand{Demand: demand, Missing: view.Missing(demand)}
		for _, user := range rd.snap.Users {
			if view.Quorum().Qualifies(demand, user) {
				d.People, d.ids = append(d.People, user.DisplayName()), append(d.ids, user.ID)
			} else if view.State == approval.Pending && view.Quorum().Eventually().Qualifies(demand, user) {
				d.StandIns = append(d.StandIns, user.DisplayName())
			}
		}
		all = append(all, d)
	}
	return slices.DeleteFunc(slices.Clone(all), func(d Demand) bool {
		return d.Policy == "" && slices.ContainsFunc(all, func(other Demand) bool { return other.Policy != "" && other.implies(d) })
	})
}
