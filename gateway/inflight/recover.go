package inflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/store"
)

// This file writes the outcome records that are missing: those of stopped replicas, and those that this replica
// failed to write.

// recoverOrphans records as unknown the unfinished calls of every replica that has stopped.
func (t *Tracker) recoverOrphans(ctx context.Context) error {
	orphans, err := t.db.Read.ListOrphanedCallWatermarks(ctx, t.db.Replica)
	if err != nil {
		return fmt.Errorf("listing the replicas that have stopped: %w", err)
	}
	var failures []error
	for _, watermark := range orphans {
		if err := t.recoverOrphan(ctx, watermark); err != nil {
			failures = append(failures, fmt.Errorf("ending the calls of %s: %w", watermark.Replica, err))
		}
	}
	return errors.Join(failures...)
}

// recoverOrphan records as unknown the unfinished calls of one stopped replica in one tenant.
func (t *Tracker) recoverOrphan(ctx context.Context, watermark store.CallWatermark) error {
	search := newSearch(watermark.TenantID, callIDPrefix(watermark.Replica), watermark.Seq)
	return t.afterSearch(ctx, search, func(tx *store.Tx) error {
		// Several replicas may get this far. Only the one that deletes the watermark writes the records.
		deleted, err := tx.DeleteOrphanedCallWatermark(ctx, watermark.Replica, watermark.TenantID, watermark.Seq)
		if err != nil || deleted == 0 {
			return err
		}
		oldestFirst := func(a, b audit.Event) int { return cmp.Compare(a.Seq, b.Seq) }
		for _, started := range slices.SortedFunc(maps.Values(search.unfinished), oldestFirst) {
			outcome := outcomeOf(started, string(approval.Unknown), "the gateway stopped while the call was running")
			if err := audit.Append(tx, outcome); err != nil {
				return err
			}
		}
		return nil
	})
}

// retryOutcomes writes this replica's unrecorded outcomes. It reads the log first, because a write that reported a
// failure may still have been made.
func (t *Tracker) retryOutcomes(ctx context.Context, calls *tenantCalls) error {
	t.mu.Lock()
	unrecorded := calls.unrecorded
	t.mu.Unlock()
	if len(unrecorded) == 0 {
		return nil
	}
	after := unrecorded[0].call.group.after
	for _, u := range unrecorded {
		after = min(after, u.call.group.after)
	}
	search := newSearch(calls.id, t.idPrefix, after)
	err := t.afterSearch(ctx, search, func(tx *store.Tx) error {
		for _, u := range unrecorded {
			if _, unfinished := search.unfinished[u.call.ID]; !unfinished {
				continue
			}
			if err := audit.Append(tx, u.outcome); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("recording the outcomes of %d calls: %w", len(unrecorded), err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, u := range unrecorded {
		u.call.group.calls--
	}
	calls.unrecorded = slices.Clone(calls.unrecorded[len(unrecorded):])
	return nil
}

// FinishedThrough returns a position in a tenant's log, such that every call that started up to there has its outcome
// on record. The later records must stay in the log, because a missing outcome is written from the call's first record.
func FinishedThrough(ctx context.Context, db *store.Store, tenantID string) (int64, error) {
	// The end is read first. Each call that started up to there has stored its replica's watermark by then.
	through, err := audit.Length(ctx, db, tenantID)
	if err != nil {
		return 0, fmt.Errorf("finding the end of the log: %w", err)
	}
	watermarks, err := db.Read.ListTenantCallWatermarks(ctx, tenantID)
	if err != nil {
		return 0, fmt.Errorf("listing the watermarks of calls: %w", err)
	}
	for _, watermark := range watermarks {
		search := newSearch(tenantID, callIDPrefix(watermark.Replica), watermark.Seq)
		if err := search.readToEnd(ctx, db.Read); err != nil {
			return 0, err
		}
		for _, started := range search.unfinished {
			through = min(through, started.Seq-1)
		}
	}
	return through, nil
}

// afterSearch runs write in a transaction in which the search has reached the end of the log.
// Nearly all of the reading is done before the transaction, because calls wait while that is open.
func (t *Tracker) afterSearch(ctx context.Context, s *search, write func(*store.Tx) error) error {
	if err := s.readToEnd(ctx, t.db.Read); err != nil {
		return err
	}
	return t.db.WriteTenant(ctx, s.tenantID, func(tx *store.Tx) error {
		if err := s.readToEnd(ctx, tx.Queries); err != nil {
			return err
		}
		return write(tx)
	})
}

// A search finds the calls of one replica that have a start in a part of the log, and no outcome.
type search struct {
	tenantID string
	idPrefix string
	// position is the last record that has been read.
	position int64
	// unfinished holds the first record of each such call, by the call's id.
	unfinished map[string]audit.Event
}

func newSearch(tenantID, idPrefix string, after int64) *search {
	return &search{tenantID: tenantID, idPrefix: idPrefix, position: after, unfinished: map[string]audit.Event{}}
}

// readToEnd reads at least as far as the log went when it was called.
func (s *search) readToEnd(ctx context.Context, db *store.Queries) error {
	last, err := db.LastEvent(ctx, s.tenantID)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("finding the end of the log: %w", err)
	}
	for s.position < last.Seq {
		rows, err := db.ListEventsAfter(ctx, s.tenantID, s.position)
		if err != nil {
			return fmt.Errorf("reading the log after record %d: %w", s.position, err)
		}
		archive, err := audit.ArchiveOf(ctx, db, s.tenantID)
		if err != nil {
			return err
		}
		if s.position < archive.Seq {
			// Every call that started in the archived part has its outcome, but that may have been deleted already.
			clear(s.unfinished)
			s.position = archive.Seq
			continue
		}
		if len(rows) == 0 {
			break
		}
		for _, row := range rows {
			s.read(row.Record)
			s.position = row.Seq
		}
	}
	return nil
}

// read takes one record of the log into account.
func (s *search) read(record string) {
	if !strings.Contains(record, s.idPrefix) {
		return
	}
	// A damaged record is skipped, so that the other calls still get their outcome. Verifying the log reports it.
	var e audit.Event
	if json.Unmarshal([]byte(record), &e) != nil || !strings.HasPrefix(e.CallID, s.idPrefix) {
		return
	}
	if strings.HasSuffix(e.Event, audit.StartedSuffix) {
		s.unfinished[e.CallID] = e
	} else {
		delete(s.unfinished, e.CallID)
	}
}
