package snapshot

import "github.com/countersign-mcp/countersign/gateway/config"

// AsPinned returns the snapshot that there would be if some servers, given by id, offered what is pinned for them.
// It has no other server. A server can bring that about by itself, with no admin's step.
func (s *Snapshot) AsPinned(serverIDs []string) *Snapshot {
	tenant := s.Tenant
	tenant.Servers = nil
	for _, id := range serverIDs {
		server := config.ByID(s.Servers, id)
		if server == nil {
			continue
		}
		restored := *server
		restored.Catalog.Offered = nil
		tenant.Servers = append(tenant.Servers, &restored)
	}
	return build(&tenant, 0, nil)
}
