package query

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file reads referrals, which are changes of configuration that wait until a second admin agrees to them.
// A stored referral holds the changed items with their secrets, so only its descriptions are copied out.

// A ReferralRow is what the list of referrals says about one referral.
type ReferralRow struct {
	ID string
	// Author is the name of the admin who asked for the change.
	Author string
	// APIToken is the name of the token with which they asked, if they used one.
	APIToken string
	// AnyAdmin is true if the author may agree to it too.
	AnyAdmin  bool
	CreatedAt time.Time
	Expired   bool
	// Reasons say what the change loosens. There is at least one.
	Reasons []string
	// Changes describe each changed item, without secrets. There is at least one.
	Changes []config.Shown
}

// A Referral has the details that a second admin needs to decide on a change.
type Referral struct {
	ReferralRow
	// HasLink is true if the change makes an enrolment link work.
	HasLink bool
	// MakesAdmin is true if the change makes somebody an admin.
	MakesAdmin bool
	// ReadsServers is true if agreeing contacts a new or moved server for the first time.
	ReadsServers bool
	// Offers are the tool definitions that agreeing would admit.
	Offers []Offer
	// Obstacle says why the actor cannot agree to the change. It is empty if they can.
	Obstacle string
}

// Referrals returns the tenant's referrals, newest first. The actor must be an admin.
func (s *Service) Referrals(ctx context.Context, actor access.Actor) ([]ReferralRow, error) {
	tenant, err := s.cache.ForAdmin(ctx, actor)
	if err != nil {
		return nil, err
	}
	rows := make([]ReferralRow, len(tenant.Referrals))
	for i, referral := range tenant.Referrals {
		rows[i] = referralRow(tenant, referral, s.Now())
	}
	slices.SortFunc(rows, func(a, b ReferralRow) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return rows, nil
}

// Referral returns one referral. The actor must be an admin.
func (s *Service) Referral(ctx context.Context, actor access.Actor, id string) (Referral, error) {
	tenant, err := s.cache.ForAdmin(ctx, actor)
	if err != nil {
		return Referral{}, err
	}
	stored := config.Find(tenant.Referrals, id)
	if stored == nil {
		const message = "No such change awaits a second admin. It may have been agreed to or discarded."
		return Referral{}, fault.New(fault.NotFound, message)
	}
	referral := Referral{
		ReferralRow: referralRow(tenant, stored, s.Now()),
		HasLink:     stored.Link != nil,
		Offers:      referredOffers(tenant, stored),
	}
	referral.ReadsServers = stored.TokenID != "" && snapshot.ChangesTargets(stored.Patches)
	referral.MakesAdmin = slices.ContainsFunc(stored.Reasons, func(reason string) bool {
		return strings.HasSuffix(reason, impact.BecomesAdmin)
	})
	if obstacle := admin.AgreementObstacle(tenant, stored, actor.User, s.Now()); obstacle != nil {
		referral.Obstacle = obstacle.Message
	}
	return referral, nil
}

func referralRow(tenant *snapshot.Snapshot, referral *config.Referral, now time.Time) ReferralRow {
	author := "A removed person"
	if user := tenant.User(referral.AuthorID); user != nil {
		author = user.DisplayName()
	}
	var tokenName string
	if token := config.ByID(tenant.APITokens, referral.TokenID); token != nil {
		tokenName = token.Name
	}
	return ReferralRow{
		ID:        referral.ID,
		Author:    author,
		APIToken:  tokenName,
		AnyAdmin:  tenant.AnyAdminMayAgree(referral),
		CreatedAt: referral.CreatedAt,
		Expired:   now.After(referral.ExpiresAt()),
		Reasons:   referral.Reasons,
		Changes:   referral.Shown,
	}
}

// referredOffers compares the definitions that a referral would pin with those that are pinned now.
func referredOffers(tenant *snapshot.Snapshot, referral *config.Referral) []Offer {
	var offers []Offer
	for _, server := range snapshot.PatchedServers(referral.Patches) {
		proposed := server.Catalog.Pinned
		server.Catalog = config.Catalog{Offered: &proposed}
		if stored := config.ByID(tenant.Servers, server.ID); stored != nil {
			server.Catalog.Pinned = stored.Catalog.Pinned
		}
		if offer := offerOf(server); len(offer.Differences) > 0 {
			offers = append(offers, offer)
		}
	}
	return offers
}
