package identity

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file tells admins and operators who has enrolled.

// An EnrolmentStatus is how far a person has come with their account, as admins see it.
type EnrolmentStatus struct {
	Factors Factors
	// LinkExpires is when their unused link ends, if they have one.
	LinkExpires time.Time
	// Lapsed means that they must use single sign-on again before they or their agents can do anything.
	Lapsed bool
}

// Enrolled reports whether the person has a passkey or an authenticator app.
func (s EnrolmentStatus) Enrolled() bool { return s.Factors.enrolled() }

// EnrolmentStatuses returns to an admin the status of each of these users, by their ids.
func (s *Service) EnrolmentStatuses(
	ctx context.Context,
	actor access.Actor,
	users ...*config.User,
) (map[string]EnrolmentStatus, error) {
	if err := actor.Need(access.Administer); err != nil {
		return nil, err
	}
	tenant, err := s.cache.Current(ctx, actor.TenantID)
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, user := range users {
		ids = append(ids, user.ID)
	}
	factors, err := factorsOfEach(ctx, s.db.Read, actor.TenantID, ids...)
	if err != nil {
		return nil, err
	}
	links, err := s.db.Read.ListInvitationEnds(ctx, actor.TenantID, s.db.Now().UnixMilli(), store.IDs(ids))
	if err != nil {
		return nil, fmt.Errorf("listing people's links: %w", err)
	}
	linkEnds := make(map[string]int64, len(links))
	for _, link := range links {
		linkEnds[link.UserID] = link.ExpiresAt
	}
	statuses := make(map[string]EnrolmentStatus, len(users))
	for _, user := range users {
		statuses[user.ID] = EnrolmentStatus{
			Factors:     factors[user.ID],
			LinkExpires: store.Time(linkEnds[user.ID]),
			Lapsed:      tenant.Lapse(user).Begun(s.db.Now()),
		}
	}
	return statuses, nil
}

// AwaitsAdmin reports, to an operator, whether none of a tenant's admins has enrolled.
func (s *Service) AwaitsAdmin(ctx context.Context, actor access.Actor, tenantID string) (bool, error) {
	if !actor.IsOperator() {
		return false, nil
	}
	tenant, err := s.cache.Current(ctx, tenantID)
	if err != nil {
		return false, err
	}
	return awaitsAdmin(ctx, s.db.Read, &tenant.Tenant)
}

// LinkState gives an operator a value that changes whenever a link for one of a tenant's admins is made or ends.
func (s *Service) LinkState(ctx context.Context, actor access.Actor, tenantID string) (string, error) {
	if err := actor.Need(access.Operate); err != nil {
		return "", err
	}
	tenant, err := s.cache.Current(ctx, tenantID)
	if err != nil {
		return "", err
	}
	var hashes []string
	for _, user := range tenant.Users {
		if access.Can(user, access.Administer) {
			link, err := optional(s.db.Read.GetInvitation(ctx, tenantID, user.ID, s.db.Now().UnixMilli()))
			if err != nil {
				return "", err
			}
			hashes = append(hashes, link.TokenHash)
		}
	}
	return config.Fingerprint(hashes), nil
}

// awaitsAdmin reports whether none of a tenant's admins has enrolled.
func awaitsAdmin(ctx context.Context, db *store.Queries, tenant *config.Tenant) (bool, error) {
	for _, user := range tenant.Users {
		if !access.Can(user, access.Administer) {
			continue
		}
		factors, err := factorsOf(ctx, db, access.Actor{TenantID: tenant.ID, User: user})
		if err != nil || factors.enrolled() {
			return false, err
		}
	}
	return true, nil
}

// HasEnrolled reports whether a user has a passkey or an authenticator app.
func HasEnrolled(ctx context.Context, tx *store.Tx, tenantID string, user *config.User) (bool, error) {
	factors, err := factorsOf(ctx, tx.Queries, access.Actor{TenantID: tenantID, User: user})
	return factors.enrolled(), err
}

// IsLastAdmin reports whether a user is an admin, and every other admin has either lapsed or not enrolled.
func IsLastAdmin(ctx context.Context, tx *store.Tx, tenant *snapshot.Snapshot, user *config.User) (bool, error) {
	if !access.Can(tenant.User(user.ID), access.Administer) {
		return false, nil
	}
	others := slices.DeleteFunc(slices.Clone(tenant.Users), func(other *config.User) bool {
		return other.ID == user.ID || tenant.Lapse(other).Begun(tx.Now)
	})
	return awaitsAdmin(ctx, tx.Queries, &config.Tenant{ID: tenant.ID, Users: others})
}
