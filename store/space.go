package store

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
)

// This file gives the space of deleted rows back to the disk.

const (
	// keptFreePages is how much free space may stay in a SQLite file, 1 MiB, because the next writes need some anyway.
	keptFreePages = 256
	// pagesPerCommit bounds how long calls wait for one step of shrinking.
	pagesPerCommit = 512
	// incrementalVacuum is the value of SQLite's auto_vacuum under which a file can shrink in small steps.
	incrementalVacuum = 2

	// rewrittenTableSize is the most bytes of rows that a PostgreSQL table may have to be rewritten.
	// Nobody can use a table while that lasts.
	rewrittenTableSize = 128 << 20
	// keptFreeBytes is how much free space a PostgreSQL table may have in any case, without being rewritten.
	keptFreeBytes = 1 << 20
)

// ReclaimSpace is for a command that has deleted much of the log. It gives the space back to the disk. PostgreSQL can
// do that only by rewriting a table, so there a table that is still large, or mostly in use, only gets its space back
// for new rows.
func (s *Store) ReclaimSpace(ctx context.Context) error {
	if s.postgres == nil {
		return s.shrink(ctx, func() bool { return true })
	}
	for _, table := range AppendOnly {
		if table.mayDelete == "" {
			continue
		}
		rewrite, err := s.isWorthRewriting(ctx, table.Name)
		if err != nil {
			return fmt.Errorf("measuring %s: %w", table.Name, err)
		}
		// With SKIP_LOCKED it does not wait for a backup, which would make all others wait behind it.
		statement := fmt.Sprintf(`VACUUM (FULL %t, SKIP_LOCKED) %s`, rewrite, table.Name)
		if _, err := s.writers.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("giving back the space of %s: %w", table.Name, err)
		}
	}
	return nil
}

// isWorthRewriting reports whether a PostgreSQL table is small enough to be rewritten, and more than half unused.
func (s *Store) isWorthRewriting(ctx context.Context, table string) (bool, error) {
	row := "r"
	if table == "event_blocks" {
		row = "packed" // This reads no block.
	}
	//nolint:gosec // the names are the schema's
	query := fmt.Sprintf(`SELECT COALESCE(SUM(pg_column_size(%s)), 0), pg_table_size('%s') FROM %[2]s r`, row, table)
	var used, size int64
	err := s.readers.QueryRowContext(ctx, query).Scan(&used, &size)
	return used <= rewrittenTableSize && size > 2*used+keptFreeBytes, err
}

// ShrinkFile cuts the free pages off the SQLite file. It does nothing for PostgreSQL, which has its own job for that.
// It is for a background job, so it stops short of the reserve on a full disk.
func (s *Store) ShrinkFile(ctx context.Context) error {
	if s.postgres != nil {
		return nil
	}
	return s.shrink(ctx, s.hasRoomToTidy)
}

// shrink cuts the free pages off the SQLite file in steps, for as long as mayGoOn allows.
func (s *Store) shrink(ctx context.Context, mayGoOn func() bool) error {
	file, err := s.readFileState(ctx)
	if err != nil || !file.canShrink || file.freePages <= keptFreePages {
		return err
	}
	for range file.freePages/pagesPerCommit + 1 {
		if !mayGoOn() {
			break
		}
		err := s.Write(ctx, func(tx *Tx) error {
			_, err := tx.db.ExecContext(ctx, fmt.Sprintf(`PRAGMA incremental_vacuum(%d)`, pagesPerCommit))
			return err
		})
		if err != nil {
			return fmt.Errorf("shrinking the database: %w", err)
		}
	}
	// The file gets shorter when the write-ahead log is copied into it.
	_, err = s.writers.ExecContext(ctx, `PRAGMA wal_checkpoint(PASSIVE)`)
	return err
}

// A fileState describes a SQLite file.
type fileState struct {
	canShrink            bool
	freePages, usedBytes int64
}

func (s *Store) readFileState(ctx context.Context) (file fileState, err error) {
	const query = `SELECT auto_vacuum = $1, freelist_count, (page_count - freelist_count) * page_size
		FROM pragma_auto_vacuum, pragma_freelist_count, pragma_page_count, pragma_page_size`
	row := s.readers.QueryRowContext(ctx, query, incrementalVacuum)
	if err := row.Scan(&file.canShrink, &file.freePages, &file.usedBytes); err != nil {
		return file, fmt.Errorf("reading the size of the database: %w", err)
	}
	return file, nil
}

// allowShrinking rewrites a SQLite file that ShrinkFile cannot work on: a new one, a backup, or one of an earlier
// version. That takes room for two more copies of the data, and nobody can write meanwhile. So without that room, or
// while another process serves the database, it is left to a later start.
func (s *Store) allowShrinking(ctx context.Context) error {
	file, err := s.readFileState(ctx)
	if err != nil || file.canShrink {
		return err
	}
	free, total, err := s.diskSpace(s.Dir)
	if err == nil && total > 0 && free < 3*file.usedBytes {
		return nil
	}
	served, err := s.isServedByAnother(ctx)
	if err != nil || served {
		return err
	}
	return s.Progress.during("giving disk space back", func() error {
		_, err := s.rewriteFile(ctx)
		return err
	})
}

// rewriteFile writes the SQLite file anew, with no free pages, and so that ShrinkFile works on it.
// It reports whether it has also emptied the write-ahead log, which a reader in another process can prevent.
func (s *Store) rewriteFile(ctx context.Context) (emptied bool, err error) {
	d, err := connectForUpgrade(filepath.Join(s.Dir, DatabaseFile))
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, d.close()) }()
	_, err = d.writers.ExecContext(ctx, fmt.Sprintf(`PRAGMA auto_vacuum = %d; VACUUM`, incrementalVacuum))
	if err != nil {
		return false, fmt.Errorf("rewriting the database: %w", err)
	}
	var busy bool
	var frames, copied int64
	err = d.writers.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &frames, &copied)
	return !busy, err
}
