package upstream

import (
	"context"
	"errors"
	"time"

	"github.com/countersign-mcp/countersign/gateway/throttle"
)

const (
	// maxHeldUp is how long in all a call waits behind other agents' results. It is less than choreTimeout,
	// so that the child is not taken for hung.
	maxHeldUp = 5 * time.Second
	// heldUpStep is how often a result that waits looks at who is behind it.
	heldUpStep = 20 * time.Millisecond
)

var errUnread = errors.New("the result was dropped, because the agent was too slow to read its earlier ones and others were waiting for the server")

// awaitTurn finds room for a call's result among its agent's others. Meanwhile the child's later output stays unread.
func (c *child) awaitTurn(pending *call, size int) error {
	if size <= throttle.Small {
		return nil
	}
	for {
		step, cancel := context.WithTimeout(pending.life, heldUpStep)
		err := throttle.ResultShare(step).Reserve(step, int64(size))
		switch cancel(); {
		case err == nil:
			return nil
		case pending.life.Err() != nil:
			return context.Cause(pending.life)
		case c.link.lost():
			return context.Cause(c.link.life)
		case !c.mayHoldUpOthers(pending):
			return errUnread
		}
	}
}

// mayHoldUpOthers charges a step to the calls of other agents, and reports whether each can bear one more.
func (c *child) mayHoldUpOthers(first *call) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	agent, may := throttle.ResultShare(first.life).Agent(), true
	for _, other := range c.calls {
		if !other.listens && !other.left && throttle.ResultShare(other.life).Agent() != agent {
			other.heldUp += heldUpStep
			may = may && other.heldUp < maxHeldUp
		}
	}
	return may
}
