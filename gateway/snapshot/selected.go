package snapshot

import (
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
)

// Selected returns the pinned tools that a policy selects, whatever its condition.
func (s *Snapshot) Selected(p *config.Policy) (tools []*Tool) {
	for _, server := range s.Servers {
		for _, tool := range s.Server(server.Name).Pinned() {
			if policy.Selects(p, server.Name, tool.Name, tool.Class) {
				tools = append(tools, tool)
			}
		}
	}
	return tools
}
