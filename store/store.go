// Package store holds all SQL: the schema, the queries, and the one way to write.
//
// Reads go through Store.Read and see committed data. Writes go through Store.Write.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// ErrNotFound is what a query for one row returns when there is none.
var ErrNotFound = sql.ErrNoRows

// Store is an open data folder.
type Store struct {
	// Read runs queries on a read-only pool.
	Read *Queries
	// Keys seals what must not be readable from the database alone.
	Keys *Keys
	// Dir is the data folder's absolute path.
	Dir string

	clock   func() time.Time
	readers *sql.DB
	writer  *writer
	signals signals
}

// Open opens the data folder, creating and migrating it as needed. The clock is the product's only source of time.
func Open(ctx context.Context, dir string, clock func() time.Time) (*Store, error) {
	dir, err := prepareFolder(dir)
	if err != nil {
		return nil, fmt.Errorf("data folder: %w", err)
	}
	writers, readers, err := openSQLite(ctx, dir)
	if err != nil {
		return nil, fmt.Errorf("database in %s: %w", dir, err)
	}
	s := &Store{Read: New(newPrepared(readers)), Dir: dir, clock: clock, readers: readers}
	if s.Keys, err = loadKeys(ctx, dir, s.Read); err != nil {
		return nil, errors.Join(err, writers.Close(), readers.Close())
	}
	s.writer = startWriter(s, writers)
	return s, nil
}

// Now reads the clock, to the millisecond that the database keeps.
func (s *Store) Now() time.Time { return s.clock().UTC().Truncate(time.Millisecond) }

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error { return s.readers.PingContext(ctx) }

// Close finishes the writes under way and closes the database.
func (s *Store) Close() error {
	return errors.Join(s.readers.Close(), s.writer.close())
}

// Time reads a stored time. Zero, which stands for "not yet", gives the zero time.
func Time(millis int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis).UTC()
}

// Millis is the inverse of Time.
func Millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}
