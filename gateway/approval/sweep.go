package approval

import (
	"context"

	"github.com/countersign-mcp/countersign/store"
)

// Recover ends, as unknown, the calls that were running in a process that is gone.
func (s *Service) Recover(ctx context.Context) error {
	orphans, err := s.db.Read.ListOrphanedRequests(ctx, s.db.Replica)
	for i := 0; i < len(orphans) && err == nil; i++ {
		err = s.write(ctx, orphans[i].TenantID, func(c change) error {
			r, err := c.request(ctx, orphans[i].ID)
			if err != nil || r.State != Running || r.replica != orphans[i].Replica { // another replica was quicker
				return err
			}
			return c.end(ctx, r, Unknown, "the gateway stopped while the call was running")
		})
	}
	return err
}

// Sweep ends requests that are past their deadline or orphaned, chases those that nobody decides, and erases what has been kept long enough.
func (s *Service) Sweep(ctx context.Context) error {
	defer s.summarizeAhead(ctx)
	// This also notices what other processes have changed, and wakes the console, standing streams and those who wait.
	tenants, err := s.cache.All(ctx)
	for i := 0; i < len(tenants) && err == nil; i++ {
		_, err = s.Open(ctx, tenants[i].ID)
	}
	if err != nil {
		return err
	}
	if err := s.Recover(ctx); err != nil {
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
