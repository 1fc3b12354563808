package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// This file replaces an installation's database: with a backup, or by moving it from SQLite to PostgreSQL.

// sqliteFiles are the names of the SQLite database and its journals.
var sqliteFiles = []string{DatabaseFile, DatabaseFile + "-wal", DatabaseFile + "-shm"}

// Restore puts the backup at path in a location that nobody is serving. It first calls amend on a scratch copy, so
// that no failure leaves the backup in place without those changes. What the data folder held is moved to a new
// folder inside it, whose path is returned.
func Restore(
	ctx context.Context,
	path string,
	at Location,
	clock func() time.Time,
	amend func(*Store) error,
) (replaced string, err error) {
	at.Dir, err = prepareFolder(at.Dir)
	if err != nil {
		return "", fmt.Errorf("data folder: %w", err)
	}
	scratch, err := os.MkdirTemp(at.Dir, ".restore-")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	if err := unpack(ctx, path, scratch); err != nil {
		return "", err
	}
	staged, err := Open(ctx, Location{Dir: scratch, Progress: at.Progress}, clock)
	if err != nil {
		return "", err
	}
	files := []string{KeyFile, DatabaseFile}
	err = amend(staged)
	if err == nil && at.Postgres != "" {
		files = []string{KeyFile}
		err = staged.copyTo(ctx, at.Postgres)
	}
	if err := errors.Join(err, staged.Close()); err != nil {
		return "", err
	}
	replaced, err = setAside(at.Dir, "replaced-", slices.Concat(sqliteFiles, []string{KeyFile}))
	if err != nil {
		return "", err
	}
	defer syncFolder(at.Dir)
	for _, name := range files {
		if err := os.Rename(filepath.Join(scratch, name), filepath.Join(at.Dir, name)); err != nil {
			return replaced, err
		}
	}
	return replaced, nil
}

// unpack checks the backup at path, and writes its database and its key into the empty folder dir.
func unpack(ctx context.Context, path, dir string) error {
	file, err := os.Open(path) //nolint:gosec // the operator's file
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder: give a file that backup wrote", path)
	}
	if err := writeNew(filepath.Join(dir, DatabaseFile), file); err != nil {
		return err
	}
	damaged := func(cause error) error {
		return fmt.Errorf("%s is not a whole backup of Countersign: %w", path, cause)
	}
	if err := cutChecksum(filepath.Join(dir, DatabaseFile)); err != nil {
		return damaged(err)
	}
	d, err := connectSQLite(filepath.Join(dir, DatabaseFile))
	if err != nil {
		return err
	}
	master, err := readBackupKey(ctx, d)
	if err != nil {
		return errors.Join(damaged(err), d.close())
	}
	_, err = d.writers.ExecContext(ctx, `DROP TABLE backup_key`)
	return errors.Join(err, d.close(), writeKey(filepath.Join(dir, KeyFile), master))
}

// readBackupKey returns the master key in a backup, if SQLite's own check finds the database undamaged.
func readBackupKey(ctx context.Context, backup *database) (master []byte, err error) {
	const query = `SELECT master, (SELECT * FROM pragma_quick_check LIMIT 1) FROM backup_key`
	var health string
	if err := backup.writers.QueryRowContext(ctx, query).Scan(&master, &health); err != nil {
		return nil, err
	}
	if health != "ok" {
		return nil, errors.New(health)
	}
	return master, nil
}

// Move copies the folder's SQLite database, which nobody may be serving, into an empty PostgreSQL one.
// It then moves the old files to a new folder, and returns its path. There they cannot be served by mistake,
// which would let approvals be spent twice.
func Move(ctx context.Context, to Location, clock func() time.Time) (moved string, err error) {
	if sizeOf(filepath.Join(to.Dir, DatabaseFile)) == 0 {
		return "", fmt.Errorf("%s has no %s: it has been moved already, or --data names the wrong folder",
			to.Dir, DatabaseFile)
	}
	s, err := Open(ctx, Location{Dir: to.Dir, Progress: to.Progress}, clock)
	if err != nil {
		return "", err
	}
	if err := errors.Join(s.copyTo(ctx, to.Postgres), s.Close()); err != nil {
		return "", err
	}
	return setAside(s.Dir, "moved-", sqliteFiles)
}

// copyTo copies every row into the empty PostgreSQL database at a URL.
func (s *Store) copyTo(ctx context.Context, address string) error {
	unlock, err := keepReplicasOff(ctx, address)
	if err != nil {
		return err
	}
	defer unlock()
	target, err := openPostgres(ctx, address, nil)
	if err != nil {
		return err
	}
	return errors.Join(copyRows(ctx, s.database, target), target.close())
}

// setAside moves the named files of dir into a new folder inside it, and returns that folder's path.
// It skips files that do not exist, and returns "" if none does.
func setAside(dir, prefix string, names []string) (aside string, err error) {
	for _, name := range names {
		if _, err := os.Lstat(filepath.Join(dir, name)); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if aside == "" {
			aside, err = os.MkdirTemp(dir, prefix)
			if err != nil {
				return "", err
			}
		}
		if err := os.Rename(filepath.Join(dir, name), filepath.Join(aside, name)); err != nil {
			return aside, err
		}
	}
	return aside, nil
}

// sessionAndOneTimeTables hold the credentials that work once, or until they are ended.
// A backup may have some that have been used or ended since.
var sessionAndOneTimeTables = []string{
	"browsers",
	"devices",
	"invitations",
	"recovery_codes",
	"connections",
	"connection_attempts",
	"refresh_generations",
}

// DeleteSessionsAndOneTimeCredentials empties sessionAndOneTimeTables, in every tenant.
func (tx *Tx) DeleteSessionsAndOneTimeCredentials(ctx context.Context) error {
	for _, table := range sessionAndOneTimeTables {
		if _, err := tx.db.ExecContext(ctx, `DELETE FROM `+table); err != nil {
			return fmt.Errorf("emptying %s: %w", table, err)
		}
	}
	return nil
}
