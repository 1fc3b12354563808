package impact

import (
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// ToolCounts counts a server's pinned tools by what becomes of their calls.
type ToolCounts struct {
	Server string `json:"server"`
	// Held calls always wait for a person, unless an exception holds; Conditional ones only when a condition does.
	Held        int `json:"held"`
	Conditional int `json:"conditional"`
	Passed      int `json:"passed"`
	NotAllowed  int `json:"notAllowed"`
	Withheld    int `json:"withheld"`
	// Observed calls pass, and some or all of them would not if the server and its policies were enforced.
	Observed int `json:"observed"`
}

// CountToolsByServer counts each server's tools.
func CountToolsByServer(tenant *snapshot.Snapshot) []ToolCounts {
	counts := make([]ToolCounts, len(tenant.Servers))
	for i, server := range tenant.Servers {
		counts[i] = CountTools(tenant.Server(server.Name))
	}
	return counts
}

// CountTools counts one server's tools.
func CountTools(server *snapshot.Server) ToolCounts {
	counts := ToolCounts{Server: server.Name}
	for _, tool := range server.Pinned() {
		rules := tool.Rules()
		switch {
		case rules.Usual().Refuses():
			counts.NotAllowed++
		case tool.Withheld:
			counts.Withheld++
		case tool.PassesUnenforced():
			counts.Observed++
		case rules.Usual().Holds() && !tool.Waives:
			counts.Held++
		case rules.MayHold() && !tool.Waives:
			counts.Conditional++
		default:
			counts.Passed++
		}
	}
	return counts
}
