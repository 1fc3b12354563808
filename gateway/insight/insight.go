// Package insight says how well a tenant's gates work. It has three parts: figures over time, the gate review,
// and anomalies in how agents behave. A gate is a tool together with the policy that holds its calls.
//
// A background job reads each new record of the audit log once, and adds it to stored running totals. This is
// called folding. So a call does no work for this package, and a page reads only the totals.
package insight

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

const day = 24 * time.Hour

// Service folds the log into totals, and reads them.
type Service struct {
	db    *store.Store
	cache *snapshot.Cache
	log   *slog.Logger
}

// New returns the service.
func New(db *store.Store, cache *snapshot.Cache, log *slog.Logger) *Service {
	return &Service{db: db, cache: cache, log: log}
}

// CatchUp folds every tenant's log to its end. Tenants take turns, so neither a long log nor a failure holds up
// another tenant.
func (s *Service) CatchUp(ctx context.Context) error {
	queue, err := s.cache.Readable(ctx)
	failures := []error{err}
	for len(queue) > 0 {
		tenant := queue[0]
		queue = queue[1:]
		more, err := s.fold(ctx, tenant.ID)
		if err != nil {
			failures = append(failures, fmt.Errorf("updating the insights of tenant %s: %w", tenant.Name, err))
		} else if more {
			queue = append(queue, tenant)
		}
	}
	return errors.Join(failures...)
}

// CatchUpTenant folds one tenant's log at least as far as it goes now.
func (s *Service) CatchUpTenant(ctx context.Context, tenantID string) error {
	const step = "updating the insights"
	total, err := s.uncountedRecords(ctx, tenantID)
	if err != nil {
		return err
	}
	for done := int64(0); done < total; done += batchSize {
		s.db.Progress.Report(step, done, total)
		if _, err := s.fold(ctx, tenantID); err != nil {
			return err
		}
	}
	s.db.Progress.Report(step, total, total)
	return nil
}

// authorize checks that the actor has a permission, folds the latest records, and returns the tenant's configuration.
func (s *Service) authorize(
	ctx context.Context,
	actor access.Actor,
	need access.Permission,
) (*snapshot.Snapshot, error) {
	if err := actor.Need(need); err != nil {
		return nil, err
	}
	s.foldOnce(ctx, actor.TenantID)
	return s.cache.Current(ctx, actor.TenantID)
}

// foldOnce folds one batch of records, so that a page is up to date unless the background job is far behind. A failure
// is only logged, because the totals so far can still be shown.
func (s *Service) foldOnce(ctx context.Context, tenantID string) {
	if _, err := s.fold(ctx, tenantID); err != nil && ctx.Err() == nil {
		s.log.WarnContext(ctx, "could not update the insights", "error", err)
	}
}

// uncountedRecords returns how many of a tenant's records have not been folded yet.
func (s *Service) uncountedRecords(ctx context.Context, tenantID string) (int64, error) {
	cursor, err := orZero(s.db.Read.GetInsightCursor(ctx, tenantID))
	if err != nil {
		return 0, fmt.Errorf("reading how far the log is folded: %w", err)
	}
	last, err := orZero(s.db.Read.LastEvent(ctx, tenantID))
	if err != nil {
		return 0, fmt.Errorf("reading the last record of the log: %w", err)
	}
	return last.Seq - cursor, nil
}

// orZero passes on the result of a query, but does not count a missing row as an error.
func orZero[Row any](row Row, err error) (Row, error) {
	if errors.Is(err, store.ErrNotFound) {
		return row, nil
	}
	return row, err
}
