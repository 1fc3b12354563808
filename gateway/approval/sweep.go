package approval

import (
	"context"
	"time"

	"github.com/countersign-mcp/countersign/store"
)

// Recover ends, as unknown, the calls that were running when the gateway last stopped. Call it before serving.
func (s *Service) Recover(ctx context.Context) error {
	running, err := fromRows(s.db.Read.ListRunningRequests(ctx))
	for i := 0; i < len(running) && err == nil; i++ {
		r := running[i]
		err = s.write(ctx, r.TenantID, func(c change) error {
			return c.end(ctx, r, Unknown, "the gateway stopped while the call was running")
		})
	}
	if err != nil {
		return err
	}
	return s.db.Write(ctx, func(tx *store.Tx) error { return tx.ForgetWaiters(ctx) })
}

// Run sweeps every second until the context ends.
func (s *Service) Run(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if err := s.Sweep(ctx); err != nil && ctx.Err() == nil {
				s.log.ErrorContext(ctx, "could not sweep requests", "error", err)
			}
		}
	}
}

// Sweep ends requests that are past their deadline, chases those that nobody decides, and erases what has been kept long enough.
func (s *Service) Sweep(ctx context.Context) error {
	// This also notices what other processes have changed, and wakes the console.
	if _, err := s.cache.All(ctx); err != nil {
		return err
	}
	now := store.Millis(s.db.Now())
	due, err := s.db.Read.ListDueRequests(ctx, now)
	for i := 0; i < len(due) && err == nil; i++ {
		err = s.write(ctx, due[i].TenantID, func(c change) error {
			_, err := c.settled(ctx, due[i].ID)
			return err
		})
	}
	if err == nil {
		due, err = s.db.Read.ListRequestsToChase(ctx, now)
	}
	for i := 0; i < len(due) && err == nil; i++ {
		err = s.write(ctx, due[i].TenantID, func(c change) error { return c.chase(ctx, due[i].ID) })
	}
	for err == nil {
		var more bool
		if more, err = s.db.Read.HasDuePayloads(ctx, now); !more {
			break
		}
		err = s.db.Write(ctx, func(tx *store.Tx) error { return tx.EraseDuePayloads(ctx, now) })
	}
	return err
}
