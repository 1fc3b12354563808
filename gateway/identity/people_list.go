package identity

import (
	"context"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/search"
)

// This file searches a tenant's people, for its admins.

// The states by which the list of people can be filtered. A disabled person is in no other.
const (
	StateEnrolled    = "enrolled"
	StateNotEnrolled = "not_enrolled"
	StateLapsed      = "lapsed"
	StateDisabled    = "disabled"
)

// A PeopleQuery asks for a page of people. An empty filter selects all, and letter case is ignored.
type PeopleQuery struct {
	search.Query
	Role, Group, State string
}

// A PersonRow is one person in the list of people.
type PersonRow struct {
	User      *config.User
	Enrolment EnrolmentStatus
}

// People returns a page of the tenant's people to an admin, sorted by address.
func (s *Service) People(ctx context.Context, actor access.Actor, query PeopleQuery) (search.Page[PersonRow], error) {
	tenant, err := s.cache.ForAdmin(ctx, actor)
	if err != nil {
		return search.Page[PersonRow]{}, err
	}
	enrolled := map[string]bool{}
	if query.State != "" {
		ids, err := s.db.Read.ListEnrolledUsers(ctx, tenant.ID)
		if err != nil {
			return search.Page[PersonRow]{}, fmt.Errorf("listing who has enrolled: %w", err)
		}
		for _, id := range ids {
			enrolled[id] = true
		}
	}
	now := s.db.Now()
	found := search.FindWhere(tenant.Users, query.Query, search.PersonTexts, func(user *config.User) bool {
		return search.Selects(query.Role, string(user.Role)) &&
			search.InGroup(query.Group, user) &&
			search.Selects(query.State, statesOf(user, enrolled[user.ID], tenant.Lapse(user).Begun(now))...)
	})
	enrolments, err := s.EnrolmentStatuses(ctx, actor, found.Rows...)
	describe := func(user *config.User) PersonRow { return PersonRow{User: user, Enrolment: enrolments[user.ID]} }
	return search.Describe(found, describe), err
}

func statesOf(user *config.User, enrolled, lapsed bool) []string {
	if user.Disabled {
		return []string{StateDisabled}
	}
	states := []string{StateNotEnrolled}
	if enrolled {
		states = []string{StateEnrolled}
	}
	if lapsed {
		states = append(states, StateLapsed)
	}
	return states
}
