package snapshot

import (
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file makes snapshots whose servers have other tools than they have now, to see which gates those would get.
// Such a snapshot has no key and no sign-ons.

// AsPinned returns the snapshot that there would be if some servers, given by id, offered what is pinned for them.
// It has no other server. A server can bring that about by itself, with no admin's step.
func (s *Snapshot) AsPinned(serverIDs []string) *Snapshot {
	return s.withPinned(func(server *config.Server) (config.Listing, bool) {
		return server.Catalog.Pinned, slices.Contains(serverIDs, server.ID)
	})
}

// WithTools returns the same configuration in which each server has only the tools that are named for its id. Those are
// admitted, and take any arguments. A server without names is left out.
func (s *Snapshot) WithTools(namesByServer map[string][]string) *Snapshot {
	return s.withPinned(func(server *config.Server) (config.Listing, bool) {
		var listing config.Listing
		for _, name := range namesByServer[server.ID] {
			tool := config.Definition{Name: name, JSON: []byte(`{"inputSchema":{"type":"object"}}`)}
			listing.Tools = append(listing.Tools, tool)
		}
		return listing, len(listing.Tools) > 0
	})
}

// withPinned returns a snapshot of the servers that choose keeps, each offering just the listing that it returns.
func (s *Snapshot) withPinned(choose func(*config.Server) (pinned config.Listing, keep bool)) *Snapshot {
	tenant := s.Tenant
	tenant.Servers = nil
	for _, stored := range s.Servers {
		pinned, keep := choose(stored)
		if !keep {
			continue
		}
		server := *stored
		server.Catalog = config.Catalog{Pinned: pinned}
		tenant.Servers = append(tenant.Servers, &server)
	}
	return build(&tenant, s.Version, nil)
}
