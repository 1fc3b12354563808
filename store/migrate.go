package store

import (
	"context"
	"embed"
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
		const step = "upgrading the tables"
		if stored == 0 {
			progress = nil // A new database is not being upgraded.
		}
		progress.Report(step, 0, 1)
		if err := d.unguard(ctx); err != nil {
			return err
		}
		if _, err := provider.Up(ctx); err != nil {
			return err
		}
		progress.Report(step, 1, 1)
	}
	return d.guard(ctx)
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
		const step = "packing the log"
		done := int64(0)
		s.Progress.Report(step, done, blocks*BlockSize)
		err := s.packBacklogs(ctx, backlogs, func(more int64) {
			done += more
			s.Progress.Report(step, done*BlockSize, blocks*BlockSize)
		})
		if err != nil {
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
