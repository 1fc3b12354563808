package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"
)

// This file creates the schema, and upgrades what an earlier version stored. Each step is a transaction, and what is
// left to do follows from the data. So after a crash, the next process goes on from there.

//go:embed migrations/*.sql
var migrations embed.FS

// migrate brings the schema up to date, and refuses one that is newer than this program.
func (d *database) migrate(ctx context.Context, progress Progress) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	dialect := goose.DialectSQLite3
	if d.postgres != nil {
		dialect = goose.DialectPostgres
	}
	provider, err := goose.NewProvider(dialect, d.writers, files)
	if err != nil {
		return err
	}
	stored, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if stored > known {
		return fmt.Errorf("it has format %d, and this Countersign knows formats up to %d: run a newer one", stored, known)
	}
	if stored < known {
		if err := d.refuseIfServed(ctx); err != nil {
			return err
		}
		if stored == 0 {
			progress = nil // A new database is not being upgraded.
		}
		err := progress.during("upgrading the tables", func() error {
			if err := d.unguard(ctx); err != nil {
				return err
			}
			_, err := provider.Up(ctx)
			return err
		})
		if err != nil {
			return err
		}
	}
	return d.guard(ctx)
}

// refuseIfServed keeps a database from being upgraded under a gateway, which would go on using the earlier format.
func (d *database) refuseIfServed(ctx context.Context) error {
	served, err := d.isServedByAnother(ctx)
	if served && err == nil {
		return errors.New("it needs an upgrade, but another countersign is serving it: stop every serve first")
	}
	return err
}

// isServedByAnother reports whether another process is serving the database. Call it only while opening a store.
func (d *database) isServedByAnother(ctx context.Context) (served bool, err error) {
	if d.postgres == nil && d.serveLock == "" {
		return false, nil
	}
	if d.postgres == nil {
		return isLocked(d.serveLock)
	}
	// Replicas share the lock. A command that keeps them off, which may be this one, has it exclusively.
	const query = `SELECT EXISTS (SELECT FROM pg_locks JOIN pg_database ON pg_database.oid = database
		WHERE datname = current_database() AND locktype = 'advisory' AND mode = 'ShareLock' AND granted
		AND (classid::int, objid::int) = (` + servingLock + `))`
	err = d.readers.QueryRowContext(ctx, query).Scan(&served)
	return served, err
}

// longBacklog is more blocks than a running gateway leaves unpacked.
const longBacklog = 200

// packOldLogs packs the logs that an earlier version wrote, and gives back the space that they took.
// A short log is left to the gateway's background job.
func (s *Store) packOldLogs(ctx context.Context) error {
	backlogs, blocks, err := s.findBacklogs(ctx)
	if err != nil {
		return err
	}
	isShort := blocks < longBacklog
	if !isShort {
		if err := s.packBacklogs(ctx, backlogs, s.Progress.counter("packing the log", blocks)); err != nil {
			return err
		}
	}
	if s.postgres == nil {
		return s.allowShrinking(ctx)
	}
	if isShort {
		return nil
	}
	return s.ReclaimSpace(ctx)
}
