package admin

import (
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// observedItems names the servers and then the policies that are in observe mode.
func observedItems(tenant *snapshot.Snapshot) []ItemName {
	var items []ItemName
	for _, server := range tenant.Servers {
		if server.Mode == config.Observe {
			items = append(items, ItemName{Kind: "server", Name: server.Name})
		}
	}
	for _, p := range tenant.Policies {
		if p.Mode == config.Observe {
			items = append(items, ItemName{Kind: "policy", Name: p.Name})
		}
	}
	return items
}
