package impact

import (
	"cmp"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// addCapture counts capture that is turned on or made longer, since admins can then read more of people's data.
// Making it shorter does not count: what has been captured keeps its time, so nothing is erased by that.
func (l *Loosenings) addCapture(before, after *snapshot.Snapshot) {
	for _, server := range after.Servers {
		old := cmp.Or(config.ByID(before.Servers, server.ID), &config.Server{})
		if server.Capture > old.Capture {
			reason := fmt.Sprintf("the arguments and results of calls to %s are kept for %s, and admins can read them",
				server.Name, server.Capture)
			l.Add(reason, "the server "+server.Name, "capture", server.ID, server.Capture)
		}
	}
}
