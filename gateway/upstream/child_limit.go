package upstream

import (
	"fmt"
)

// This file limits how many children run at once.

// maxChildrenEach keeps one requester from using up the pool's children by varying its capabilities.
const maxChildrenEach = 8

// limitError refuses a child because too many are running. It is no fault of the server's.
type limitError struct{ error }

// countsTowardLimit reports whether l is a requester's own child. Each server's one child for its catalog is not
// counted, or busy agents could keep a changed tool from being noticed.
func (l *link) countsTowardLimit() bool { return l.server.runsCommand() && l.key != (slotKey{}) }

// addLink adds l to the pool's links, unless the pool is closed or a limit on children is reached.
func (p *Pool) addLink(l *link) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lifetime.Err() != nil {
		return errClosed
	}
	if l.countsTowardLimit() {
		if err := p.checkChildLimits(l); err != nil {
			return err
		}
	}
	p.links[l] = struct{}{}
	return nil
}

// checkChildLimits returns a limitError if l would be one child too many. The caller holds p.mu.
func (p *Pool) checkChildLimits(l *link) error {
	var all, own int
	for other := range p.links {
		if !other.countsTowardLimit() || other.lost() {
			continue
		}
		all++
		if other.server == l.server && other.key.requester == l.key.requester {
			own++
		}
	}
	if all >= p.options.MaxChildren {
		return limitError{fmt.Errorf("the limit of %d running stdio servers is reached", p.options.MaxChildren)}
	}
	if own >= maxChildrenEach {
		return limitError{fmt.Errorf("the limit of %d copies of this server for one agent is reached", maxChildrenEach)}
	}
	return nil
}
