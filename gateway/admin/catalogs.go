package admin

import (
	"context"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/upstream/catalog"
	"github.com/countersign-mcp/countersign/store"
)

// This file keeps track of each server's catalog: what is pinned, and what the server offers beyond that. A changed
// tool is withheld from agents until an admin accepts it.

// ObserveCatalog notes what a server offers now. Whatever differs from its pinned catalog is withheld from then on.
func (s *Service) ObserveCatalog(ctx context.Context, tenantID, serverID string, listing config.Listing) error {
	current, err := s.cache.Current(ctx, tenantID)
	if err != nil {
		return err
	}
	server := byID(current.Servers)[serverID]
	if server == nil {
		return nil
	}
	latest := server.Catalog.Latest()
	if sameListing(latest, listing) && slices.Equal(latest.Notes, listing.Notes) {
		return nil
	}
	return s.db.WriteTenant(ctx, tenantID, func(tx *store.Tx) error {
		draft, err := s.cache.Draft(ctx, tx, tenantID)
		if err != nil {
			return err
		}
		if server := byID(draft.Servers)[serverID]; server != nil {
			setOffered(&server.Catalog, listing)
		}
		return s.commit(ctx, tx, audit.Event{TenantID: tenantID}, draft)
	})
}

// setOffered notes what a server offers now. A catalog has no offer while that is the same as what is pinned.
func setOffered(c *config.Catalog, listing config.Listing) {
	switch {
	case sameListing(c.Pinned, listing):
		c.Offered = nil
		c.Pinned.Notes = listing.Notes
	case sameListing(c.Latest(), listing):
		known := c.Latest()
		known.Notes = listing.Notes
		c.Offered = &known
	default:
		c.Offered = &listing
	}
}

// sameListing reports whether two listings are alike in all that an admin accepts, wording included.
func sameListing(a, b config.Listing) bool { return config.PinDefinition.SameListing(a, b) }

// listingFingerprint identifies a listing as it is stored, for the log and for alerts.
func listingFingerprint(listing config.Listing) string {
	return listing.Fingerprint(config.Definition.Fingerprint)
}

// OfferFingerprint identifies what one server offers, so that an admin accepts exactly what they were shown.
// It is the same for a second reading that has its sets in another order.
func OfferFingerprint(server *config.Server) string {
	ofTool := func(tool config.Definition) string { return tool.Normalized().Fingerprint() }
	return config.Fingerprint(server.Name, server.Catalog.Latest().Fingerprint(ofTool))[:24]
}

// acceptOffers pins the offers that have these fingerprints. It fails if a fingerprint fits no server.
func acceptOffers(draft *config.Tenant, fingerprints []string) error {
	for _, shown := range fingerprints {
		i := slices.IndexFunc(draft.Servers, func(server *config.Server) bool {
			return strings.EqualFold(OfferFingerprint(server), strings.TrimSpace(shown))
		})
		if i < 0 {
			const format = "no server offers the catalog %q: " +
				"it is mistyped, or the server has changed again and needs another look"
			return fault.New(fault.Conflict, format, shown).On("catalog")
		}
		draft.Servers[i].Catalog = draft.Servers[i].Catalog.Accepted()
	}
	return nil
}

// ReadCatalog reads a configured server's tools now. Those that are new await an admin.
func (s *Service) ReadCatalog(ctx context.Context, actor access.Actor, name string) error {
	if err := actor.Need(access.Administer); err != nil {
		return err
	}
	tenant, err := s.cache.Current(ctx, actor.TenantID)
	if err != nil {
		return err
	}
	server := config.Find(tenant.Servers, name)
	if server == nil {
		return fault.New(fault.NotFound, "There is no server of this name.")
	}
	listing, err := catalog.ReadConnected(ctx, s.pool, catalog.Watched{Tenant: tenant.ID, Server: server})
	if err != nil {
		return fault.New(fault.Unavailable, "Its tools cannot be read: %v.", err)
	}
	return s.ObserveCatalog(ctx, tenant.ID, server.ID, listing)
}
