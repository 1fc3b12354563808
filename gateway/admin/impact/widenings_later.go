package impact

import (
	"maps"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file finds what a change loosens for tools that agents cannot call yet. Without it, an API token could weaken
// the gate of a withheld or future tool at once, and an admin would open that gate by accepting the tool.

// addLaterGates compares the gates of made-up tools: one for each name and glob that no admitted tool stands for.
func (l *Loosenings) addLaterGates(before, after *snapshot.Snapshot) {
	names := map[string][]string{}
	for _, server := range after.Servers {
		if old := config.ByID(before.Servers, server.ID); old != nil { // A new server waits in any case.
			names[server.ID] = laterToolNames(before, after, old, server)
		}
	}
	gatesByReason := map[string][]string{}
	for _, diff := range GateDiffs(before.WithTools(names), after.WithTools(names)) {
		for _, reason := range diff.Looser {
			gatesByReason[reason] = append(gatesByReason[reason], diff.Tool+" on "+diff.Server)
			l.addFingerprints("later tools of "+diff.Server, config.Fingerprint("later", reason))
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(gatesByReason)) {
		l.Reasons = append(l.Reasons, "tools that are admitted later ("+FirstTen(gatesByReason[reason])+"): "+reason)
	}
}

// laterToolNames returns the names of the made-up tools of a server. A glob serves as a name, since it matches itself.
func laterToolNames(before, after *snapshot.Snapshot, old, server *config.Server) []string {
	names := append(old.Catalog.KnownToolNames(), "*")
	names = slices.AppendSeq(names, maps.Keys(old.Tools))
	names = slices.AppendSeq(names, maps.Keys(server.Tools))
	for _, p := range slices.Concat(before.Policies, after.Policies) {
		if p.Server == "" || p.Server == server.Name {
			names = append(names, p.Tools...)
		}
	}
	for _, guardrail := range slices.Concat(before.Guardrails, after.Guardrails) {
		if guardrail.Server == "" || guardrail.Server == server.Name {
			names = append(names, guardrail.Tools...)
		}
	}
	slices.Sort(names)
	stored := before.Server(old.Name)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		tool := stored.Tool(name)
		return tool != nil && !tool.Withheld
	})
}
