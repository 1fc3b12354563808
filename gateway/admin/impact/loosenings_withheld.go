package impact

import (
	"slices"

	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// addWithheldGates counts the looser gates of pinned tools that their server now defines otherwise, or does not offer.
// No agent can call those, but each is back without an admin's step once its server offers it as it was pinned.
func (l *Loosenings) addWithheldGates(before, after *snapshot.Snapshot) {
	var changed []string
	for _, server := range after.Servers {
		if server.Catalog.Offered != nil {
			changed = append(changed, server.ID)
		}
	}
	if changed == nil {
		return
	}
	was, is := before.AsPinned(changed), after.AsPinned(changed)
	comparedAlready := func(diff GateDiff) bool {
		tool := after.Server(diff.Server).Tool(diff.Tool)
		return diff.Tool == "" || tool != nil && !tool.Withheld
	}
	l.addGates(was, is, slices.DeleteFunc(GateDiffs(was, is), comparedAlready))
}
