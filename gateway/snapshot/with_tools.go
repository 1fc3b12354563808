package snapshot

import "github.com/countersign-mcp/countersign/gateway/config"

// This file makes a snapshot whose servers have made-up tools, to see which gates such tools would get.

// WithTools returns the same configuration in which each server has only the tools that are named for its id. Those are
// admitted, and take any arguments. A server without names is left out. The snapshot has no key and no sign-ons.
func (s *Snapshot) WithTools(namesByServer map[string][]string) *Snapshot {
	tenant := s.Tenant
	tenant.Servers = nil
	for _, stored := range s.Servers {
		server := *stored
		server.Catalog = config.Catalog{}
		for _, name := range namesByServer[server.ID] {
			tool := config.Definition{Name: name, JSON: []byte(`{"inputSchema":{"type":"object"}}`)}
			server.Catalog.Pinned.Tools = append(server.Catalog.Pinned.Tools, tool)
		}
		if len(server.Catalog.Pinned.Tools) > 0 {
			tenant.Servers = append(tenant.Servers, &server)
		}
	}
	return build(&tenant, s.Version, nil)
}
