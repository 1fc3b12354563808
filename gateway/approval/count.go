package approval

import (
	"context"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// A count is how many of a docket's requests await one person. The docket keeps it up as they change.
type count struct {
	// user is the person as they were configured when it was taken.
	user     *config.User
	requests int
	// It holds from when it was taken until a deadline of one of those requests. Until is zero if there has been none.
	taken, until time.Time
}

// add counts a request in or, with -1, out again.
func (c *count) add(r *Request, sign int) {
	if r.Due(c.taken) || !r.Awaits(c.user) {
		return
	}
	if c.requests += sign; c.until.IsZero() || r.ExpiresAt.Before(c.until) {
		c.until = r.ExpiresAt
	}
}

func (c *count) holds(user *config.User, now time.Time) bool {
	return c != nil && c.user == user && !now.Before(c.taken) && (c.until.IsZero() || now.Before(c.until))
}

// Waiting counts the requests that would take a person's approval now. Every page and every live update asks.
func (s *Service) Waiting(ctx context.Context, actor access.Actor) (int, error) {
	if _, err := s.Open(ctx, actor.TenantID); err != nil {
		return 0, err
	}
	d := s.docket(actor.TenantID)
	d.mu.Lock()
	defer d.mu.Unlock()
	c, now := d.counts[actor.User.ID], s.db.Now()
	if !c.holds(actor.User, now) {
		c = &count{user: actor.User, taken: now}
		for _, r := range d.requests {
			c.add(r, +1)
		}
		d.counts[actor.User.ID] = c
	}
	return c.requests, nil
}
