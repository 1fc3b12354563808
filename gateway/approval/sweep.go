package approval

import (
	"context"
	"errors"
	"fmt"

	"github.com/countersign-mcp/countersign/store"
)

// This file has the background work on requests and grants.

// Recover ends, as unknown, the calls that were running in a process that is gone.
// A request that fails does not stop the others.
func (s *Service) Recover(ctx context.Context) error {
	orphans, err := s.db.Read.ListOrphanedRequests(ctx, s.db.Replica)
	if err != nil {
		return fmt.Errorf("listing the calls of stopped processes: %w", err)
	}
	var failed failures
	for _, orphan := range orphans {
		err := s.write(ctx, orphan.TenantID, func(c change) error {
			r, err := c.request(ctx, orphan.ID)
			if err != nil {
				return err
			}
			if r.State != Running || r.replica != orphan.Replica {
				return nil // Another replica was quicker.
			}
			return c.end(ctx, r, Unknown, "the gateway stopped while the call was running")
		})
		failed.add("recovering "+orphan.ID, err)
	}
	return failed.err()
}

// Sweep ends the requests and grants that are past their deadline, and the calls of stopped processes. It sends
// reminders, and erases the payloads that are too old or over a quota. Whatever fails stops nothing else.
func (s *Service) Sweep(ctx context.Context) error {
	defer s.summarizeAhead(ctx)
	// Every step runs, in this order.
	return errors.Join(
		s.noticeChanges(ctx),
		s.Recover(ctx),
		s.expireGrants(ctx),
		s.expireRequests(ctx),
		s.sendDueReminders(ctx),
		s.eraseOldPayloads(ctx),
		s.enforceQuotas(ctx),
	)
}

// noticeChanges reads what other processes have changed. That wakes the console, open streams and waiting callers.
func (s *Service) noticeChanges(ctx context.Context) error {
	tenants, err := s.cache.Readable(ctx)
	var failed failures
	for _, tenant := range tenants {
		_, err := s.Open(ctx, tenant.ID)
		failed.add("reading the open requests of tenant "+tenant.Name, err)
	}
	return errors.Join(err, failed.err())
}

// expireGrants stores that a grant's time has run out, so that a replica whose clock is behind cannot use it.
func (s *Service) expireGrants(ctx context.Context) error {
	tenantIDs, err := s.db.Read.ListTenantsWithDueGrants(ctx, store.Millis(s.db.Now()))
	if err != nil {
		return fmt.Errorf("looking for grants that are past their deadline: %w", err)
	}
	var failed failures
	for _, tenantID := range tenantIDs {
		err := s.db.WriteTenant(ctx, tenantID, func(tx *store.Tx) error {
			return tx.ExpireDueGrants(ctx, tenantID, store.Millis(tx.Now))
		})
		failed.add("expiring grants", err)
	}
	return failed.err()
}

// expireRequests settles the requests that are past their deadline, which ends them.
func (s *Service) expireRequests(ctx context.Context) error {
	due, err := s.db.Read.ListDueRequests(ctx, store.Millis(s.db.Now()))
	if err != nil {
		return fmt.Errorf("listing the requests that are past their deadline: %w", err)
	}
	var failed failures
	for _, row := range due {
		err := s.write(ctx, row.TenantID, func(c change) error {
			_, err := c.loadAndSettle(ctx, row.ID)
			return err
		})
		failed.add("expiring "+row.ID, err)
	}
	return failed.err()
}

func (s *Service) sendDueReminders(ctx context.Context) error {
	due, err := s.db.Read.ListRequestsToRemind(ctx, store.Millis(s.db.Now()))
	if err != nil {
		return fmt.Errorf("listing the requests that need a reminder: %w", err)
	}
	var failed failures
	for _, row := range due {
		err := s.write(ctx, row.TenantID, func(c change) error { return c.remindOrEscalate(ctx, row.ID) })
		failed.add("sending a reminder of "+row.ID, err)
	}
	return failed.err()
}

// eraseOldPayloads erases the payloads whose retention is over, one batch in each transaction.
func (s *Service) eraseOldPayloads(ctx context.Context) error {
	now := store.Millis(s.db.TrustedNow())
	for {
		tenantIDs, err := s.db.Read.ListTenantsWithDuePayloads(ctx, now)
		if err != nil {
			return fmt.Errorf("looking for old arguments and results: %w", err)
		}
		var failed failures
		for _, tenantID := range tenantIDs {
			err := s.db.WriteTenant(ctx, tenantID, func(tx *store.Tx) error {
				return tx.EraseDuePayloads(ctx, tenantID, now)
			})
			failed.add("erasing old arguments and results", err)
		}
		if len(tenantIDs) == 0 || failed.count > 0 {
			return failed.err()
		}
	}
}

// failures collects the errors of a loop that goes on after one.
// It keeps only the first, because thousands of requests can fail for one cause.
type failures struct {
	first error
	count int
}

func (f *failures) add(doing string, err error) {
	if err == nil {
		return
	}
	f.count++
	if f.first == nil {
		f.first = fmt.Errorf("%s: %w", doing, err)
	}
}

func (f *failures) err() error {
	if f.count > 1 {
		return fmt.Errorf("%w (and %d more failed)", f.first, f.count-1)
	}
	return f.first
}
