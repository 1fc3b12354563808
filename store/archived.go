package store

import (
	"context"
	"slices"
	"time"
)

// This file deletes the rows of a log that lie before its start. No reader looks at them, so it can take its time.

// WriteInTurn is WriteTenant for one of the many steps of a command that runs beside a gateway. Afterwards it waits
// for as long as it held the database. Another process that waits for SQLite only tries now and then, and would
// otherwise always find it busy.
func (s *Store) WriteInTurn(ctx context.Context, tenantID string, do func(*Tx) error) error {
	var began time.Time
	err := s.WriteTenant(ctx, tenantID, func(tx *Tx) error {
		began = time.Now()
		return do(tx)
	})
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Since(began)):
		return nil
	}
}

// PredatesArchives reports whether a store from OpenPrevious has a format without the table of archives.
func (s *Store) PredatesArchives(ctx context.Context) (predates bool, err error) {
	const query = `SELECT MAX(version_id) < 22 FROM goose_db_version`
	err = s.readers.QueryRowContext(ctx, query).Scan(&predates)
	return predates, err
}

// wholeBlocks returns how many blocks lie wholly within the records up to a seq.
func wholeBlocks(through int64) int64 { return (through + 1) / BlockSize }

// DeleteArchived deletes a tenant's records up to a seq, oldest first. The database refuses unless they are archived.
// The block that the log starts in stays whole, until a later archive covers the rest of it.
func (s *Store) DeleteArchived(ctx context.Context, tenantID string, through int64) error {
	end := wholeBlocks(through)
	first, err := s.Read.nextStored(ctx, tenantID, 0, firstSeqOf(end))
	if err != nil {
		return err
	}
	for block := first / BlockSize; block < end; block += blocksPerCommit {
		last := min(block+blocksPerCommit, end) - 1
		err := s.WriteInTurn(ctx, tenantID, func(tx *Tx) error {
			if err := tx.deleteArchivedRuns(ctx, tenantID, lastSeqOf(last)); err != nil {
				return err
			}
			return tx.deleteArchivedBlocks(ctx, tenantID, last)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// DeleteArchivedIndex deletes the checkpoints and the search index of a tenant's records up to a seq.
// It reads the tenant's whole index, which is not in the order of the log.
func (s *Store) DeleteArchivedIndex(ctx context.Context, tenantID string, through int64) error {
	const step = "deleting the index of the archived records"
	s.Progress.Report(step, 0, 2)
	if err := s.deleteArchivedCheckpoints(ctx, tenantID, through); err != nil {
		return err
	}
	s.Progress.Report(step, 1, 2)
	if err := s.deleteArchivedTerms(ctx, tenantID, wholeBlocks(through)/SpanBlocks); err != nil {
		return err
	}
	s.Progress.Report(step, 2, 2)
	return nil
}

func (s *Store) deleteArchivedCheckpoints(ctx context.Context, tenantID string, before int64) error {
	after := int64(0)
	for {
		seqs, err := s.Read.listArchivedCheckpoints(ctx, tenantID, after, before)
		if err != nil || len(seqs) == 0 {
			return err
		}
		after = seqs[len(seqs)-1]
		err = s.WriteInTurn(ctx, tenantID, func(tx *Tx) error {
			return tx.deleteArchivedCheckpoints(ctx, tenantID, seqs[0], after)
		})
		if err != nil {
			return err
		}
	}
}

func (s *Store) deleteArchivedTerms(ctx context.Context, tenantID string, beforeSpan int64) error {
	if beforeSpan == 0 {
		return nil
	}
	var last listTermKeysRow
	for {
		keys, err := s.Read.listTermKeys(ctx, tenantID, last.Facet, last.Term, last.Span)
		if err != nil || len(keys) == 0 {
			return err
		}
		first := keys[0]
		last = keys[len(keys)-1]
		if !slices.ContainsFunc(keys, func(key listTermKeysRow) bool { return key.Span < beforeSpan }) {
			continue
		}
		rows := deleteArchivedTermsParams{
			TenantID: tenantID, BeforeSpan: beforeSpan,
			FirstFacet: first.Facet, FirstTerm: first.Term, FirstSpan: first.Span,
			LastFacet: last.Facet, LastTerm: last.Term, LastSpan: last.Span,
		}
		err = s.WriteInTurn(ctx, tenantID, func(tx *Tx) error { return tx.deleteArchivedTerms(ctx, rows) })
		if err != nil {
			return err
		}
	}
}
