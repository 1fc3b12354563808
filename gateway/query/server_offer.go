package query

import (
	"context"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file reads how the definitions that a server now offers differ from the pinned ones.

// A Difference is one part of a server's catalog that is not as it was pinned.
type Difference = admin.Difference

// A LostTool is a tool that a server no longer offers, and that the configuration refers to by name.
type LostTool = admin.LostTool

// An Offer says how the definitions that a server offers differ from the pinned ones.
type Offer struct {
	admin.Offer
	// Was and WillBe are the risks of the tools before and after accepting. The key is a Difference's Part.
	Was, WillBe map[string]config.Risk
	// NewTools and KeptTools are the offered tools. Any of them may take the place of a lost tool.
	NewTools, KeptTools []string
}

// Offer returns what a server has changed. The result has no Differences if there is nothing to accept.
func (s *Service) Offer(ctx context.Context, actor access.Actor, name string) (Offer, error) {
	tenant, server, err := s.cache.ServerForAdmin(ctx, actor, name)
	if err != nil {
		return Offer{}, err
	}
	if server.Catalog.Offered == nil {
		return Offer{Offer: admin.Offer{Server: name}}, nil
	}
	offer := offerOf(server.Server)
	offer.Lost = admin.LostTools(&tenant.Tenant, server.Server)
	for _, tool := range server.Catalog.Offered.Tools {
		if server.Tool(tool.Name) == nil {
			offer.NewTools = append(offer.NewTools, tool.Name)
		} else {
			offer.KeptTools = append(offer.KeptTools, tool.Name)
		}
	}
	return offer, nil
}

// offerOf returns the differences and the risks for a server whose Catalog.Offered is set.
func offerOf(server *config.Server) Offer {
	return Offer{
		Offer:  admin.OfferOf(server),
		Was:    risksByPart(server, server.Catalog.Pinned),
		WillBe: risksByPart(server, *server.Catalog.Offered),
	}
}

func risksByPart(server *config.Server, listing config.Listing) map[string]config.Risk {
	risks := map[string]config.Risk{}
	for _, tool := range listing.Tools {
		risks["tool "+tool.Name] = server.Classify(tool).Risk
	}
	return risks
}
