package insight

import (
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file works out, for the gate review, which people could approve a tool's calls today.

// Deciders are the people who can meet one demand today.
type Deciders struct {
	policy.Demand
	// Named can approve from the start, and StandIns after an escalation, unless the call is their own agent's.
	Named, StandIns []string
	// Own and OwnStandsIn say whether the agent's own user can approve, whoever that is, from the start
	// or after an escalation.
	Own, OwnStandsIn bool
	// Unenrolled are named by the demand, and have no way to approve until they enrol.
	Unenrolled []string
	// Excluded are those of Named and StandIns who have an agent that can make the call, and may not approve its calls.
	Excluded []string
	// Fewest is how many people can approve, backups included, for the agent that has the fewest.
	Fewest int
}

// Thin reports whether one absence leaves too few people.
func (d Deciders) Thin() bool { return d.Fewest <= d.People() }

// An approverPool is a tenant's people, and which of them have enrolled.
type approverPool struct {
	snap     *snapshot.Snapshot
	enrolled map[string]bool // by user id
	now      time.Time
}

// canApprove reports whether a person has a way to approve. Somebody who only uses single sign-on has no passkey or
// code, and so can only meet a demand that asks for neither.
func (pool approverPool) canApprove(user *config.User, demand policy.Demand) bool {
	if pool.enrolled[user.ID] {
		return true
	}
	return slices.Contains(demand.Methods, config.Manual) && pool.snap.ProviderAccount(user) != nil
}

// deciders finds who can meet a demand on calls by the agents of these requesters.
func (pool approverPool) deciders(demand policy.Demand, requesters []*config.User) Deciders {
	found := Deciders{Demand: demand}
	atFirst := policy.Quorum{OpenedAt: pool.now}
	able := map[*config.User]bool{}
	for _, user := range atFirst.Eventually().Qualified(demand, pool.snap.Named(demand)) {
		switch {
		case !pool.canApprove(user, demand):
			found.Unenrolled = append(found.Unenrolled, user.DisplayName())
			continue
		case atFirst.Qualifies(demand, user):
			found.Named = append(found.Named, user.DisplayName())
		default:
			found.StandIns = append(found.StandIns, user.DisplayName())
		}
		able[user] = true
	}

	ownCall := policy.Quorum{RequesterID: policy.AnyRequester.ID, OpenedAt: pool.now}
	found.Own = slices.Contains(demand.Approvers, config.Requester) && ownCall.Qualifies(demand, policy.AnyRequester)
	found.OwnStandsIn = !found.Own && slices.Contains(demand.Backups, config.Requester) &&
		ownCall.Eventually().Qualifies(demand, policy.AnyRequester)

		// Who counts depends on whose agent calls, so take the fewest over all requesters.
	found.Fewest = len(able)
	if len(requesters) == 0 && (found.Own || found.OwnStandsIn) {
		found.Fewest++
	}
	for i, requester := range requesters {
		people := len(able)
		ownCall.RequesterID = requester.ID
		counts := ownCall.Eventually().Qualifies(demand, requester) && pool.canApprove(requester, demand)
		if counts && !able[requester] {
			people++
		}
		if !counts && able[requester] {
			people--
			found.Excluded = append(found.Excluded, requester.DisplayName())
		}
		if i == 0 || people < found.Fewest {
			found.Fewest = people
		}
	}
	return found
}
