// Package store holds all SQL: the schema, the queries, and the one way to write.
// The same queries run on SQLite, which is the default, and on PostgreSQL, which replicas can share.
//
// Reads go through Store.Read and see committed data. Writes go through Store.WriteIn, or one of its short forms.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

// ErrNotFound is what a query for one row returns when there is none.
var ErrNotFound = sql.ErrNoRows

// A Location is where an installation keeps its data.
type Location struct {
	// Dir is the data folder. It holds the key and, unless Postgres is set, the database.
	Dir string
	// Postgres is a connection URL.
	Postgres string
	// Progress, if set, is told of long work on the data, such as an upgrade.
	Progress Progress

	// alone is set by OpenAlone, and locked by LockFolder.
	alone, locked bool
}

// Store is an open installation.
type Store struct {
	// Read runs queries on a read-only pool.
	Read *Queries
	// Keys seals what must not be readable from the database alone.
	Keys *Keys
	// Dir is the data folder's absolute path.
	Dir string
	// Replica is the id of this process. No other process that opens the database, now or later, has the same.
	Replica string
	// Progress is the Location's.
	Progress Progress

	*database
	clock     clock
	writerSet writerSet
	signals   signals
	lowOnDisk atomic.Bool
	// openedFile is the SQLite file that was opened. It is nil for PostgreSQL.
	openedFile os.FileInfo
	// noSpareDisk is set well before lowOnDisk.
	noSpareDisk atomic.Bool
	// diskSpace is the function of that name, except in tests.
	diskSpace func(dir string) (free, total int64, err error)
	// alone is whether the store may rotate its key.
	alone bool
}

// A database is two pools of connections, and what differs between SQLite and PostgreSQL.
type database struct {
	writers, readers *sql.DB
	// postgres is the configuration for connections outside the pools. It is nil for SQLite.
	postgres *pgx.ConnConfig
	// serveLock is the path of the lock that a process holds to serve a SQLite database. It is empty if this one does.
	serveLock string
	// keyGuard and unlockKey, which may be nil, keep a process from writing with a key that has been rotated away.
	keyGuard  keyGuard
	unlockKey func()
}

func (d *database) close() error {
	if d.unlockKey != nil {
		defer d.unlockKey()
	}
	return errors.Join(d.readers.Close(), d.writers.Close())
}

// Open opens an installation, creating and migrating it as needed. The clock is the product's only source of time.
func Open(ctx context.Context, at Location, systemClock func() time.Time) (s *Store, err error) {
	s = &Store{Replica: NewID("rep"), Progress: at.Progress, clock: clock{system: systemClock}, diskSpace: diskSpace}
	s.Dir, err = prepareFolder(at.Dir)
	if err != nil {
		return nil, fmt.Errorf("data folder: %w", err)
	}
	if at.Postgres == "" {
		at.Dir = s.Dir
		var unlock func()
		unlock, err = waitToOpen(ctx, at)
		if err != nil {
			return nil, err
		}
		defer unlock()
		s.database, err = openFolder(ctx, at)
		s.openedFile = statDatabase(s.Dir)
	} else {
		if err := refuseNewInstallation(ctx, at); err != nil {
			return nil, err
		}
		s.database, err = openPostgres(ctx, at.Postgres, at.Progress)
	}
	if err != nil {
		return nil, err
	}
	s.Read = s.reads()
	if err := s.lockAndLoadKeys(ctx, at); err != nil {
		return nil, errors.Join(err, s.close())
	}
	s.prepareWriters()
	if err := s.packOldLogs(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error {
	return s.Read.db.QueryRowContext(ctx, `SELECT 1`).Scan(new(int))
}

// Close finishes the writes under way and closes the database.
func (s *Store) Close() error {
	s.writerSet.stop()
	return s.close()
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
