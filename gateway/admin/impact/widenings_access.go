package impact

import "github.com/countersign-mcp/countersign/gateway/snapshot"

// AddAccess adds those of the widenings that let a person or an agent make more calls.
func (l *Loosenings) AddAccess(before, after *snapshot.Snapshot) {
	l.addPeopleAccess(before, after)
	l.addAgentAccess(before, after)
}
