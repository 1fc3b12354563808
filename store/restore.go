package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// This file replaces an installation's database: with a backup, or by moving it from SQLite to PostgreSQL.

// sqliteFiles are the names of the SQLite database and its journals.
var sqliteFiles = []string{DatabaseFile, DatabaseFile + "-wal", DatabaseFile + "-shm"}

// The names of the folders in which data is set aside start with these.
const replacedPrefix, movedPrefix = "replaced-", "moved-"

// Restore puts the backup at path in a location that nobody is serving. It first calls amend on a scratch copy, so
// that no failure leaves the backup in place without those changes. What the data folder held is moved to a new
// folder inside it, whose path is returned. The key of a backup that has none must be in the data folder.
func Restore(
	ctx context.Context, path string, at Location, clock func() time.Time, amend func(*Store) error,
) (replaced string, err error) {
	return RestoreWithKey(ctx, path, nil, at, clock, amend)
}

// RestoreWithKey is Restore with the backup's key given, unless that is nil.
func RestoreWithKey(
	ctx context.Context, path string, key *Keys, at Location, clock func() time.Time, amend func(*Store) error,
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
	if err := GiveToFolderOwner(scratch); err != nil {
		return "", err
	}
	master, check, err := unpack(ctx, path, scratch, at.Progress)
	if err != nil {
		return "", err
	}
	if len(master) == 0 || key != nil {
		master, err = keyOfBackup(check, key, at.Dir)
		if err != nil {
			return "", fmt.Errorf("%s %w", path, err)
		}
	}
	if err := writeKey(filepath.Join(scratch, KeyFile), master); err != nil {
		return "", err
	}
	staged, err := OpenAlone(ctx, Location{Dir: scratch, Progress: at.Progress}, clock)
	if err != nil {
		return "", err
	}
	err = amend(staged)
	if err == nil && at.Postgres != "" {
		err = staged.copyTo(ctx, at.Postgres)
	}
	if err := errors.Join(err, staged.Close()); err != nil {
		return "", err
	}
	return putInPlace(staged, at)
}

// ErrKeyMissing means that a backup was made without its key, and that no file with that key was found.
var ErrKeyMissing = errors.New("was made without its key")

// keyOfBackup returns the master key that has this check: the given one, or else one from the data folder.
// An error is worded to follow the backup's name.
func keyOfBackup(check string, given *Keys, dir string) (master []byte, err error) {
	if given != nil && given.check() != check {
		return nil, fmt.Errorf("needs the key with the fingerprint %s, and the one that was given has %s",
			fingerprintOf(check), given.Fingerprint())
	}
	if given != nil {
		return given.master, nil
	}
	keys, found := findKey(dir, check)
	if !found {
		return nil, fmt.Errorf("%w. It needs the key with the fingerprint %s, which is not in %s",
			ErrKeyMissing, fingerprintOf(check), dir)
	}
	return keys.master, nil
}

// putInPlace moves the files of a restored backup into the data folder, and returns the folder that has what they
// replace. A key file that has the right key stays, since it may be a mount or a link.
func putInPlace(staged *Store, at Location) (replaced string, err error) {
	keyPath := filepath.Join(at.Dir, KeyFile)
	present, err := ReadKey(keyPath)
	hasRightKey := err == nil && present.check() == staged.Keys.check()
	outgoing := slices.Concat(sqliteFiles, namesWithPrefix(at.Dir, newKeyPrefix))
	if !hasRightKey {
		outgoing = append(outgoing, KeyFile) // It is last, so that the rest is set aside even if it cannot be.
	}
	replaced, err = setAside(at.Dir, replacedPrefix, outgoing)
	failedMove, isOfMove := errors.AsType[*os.LinkError](err)
	keyIsFixed := isOfMove && failedMove.Old == keyPath // A mount cannot be moved.
	if err != nil && !keyIsFixed {
		return replaced, err
	}
	defer syncFolder(at.Dir)
	if (hasRightKey || keyIsFixed) && present != nil && replaced != "" {
		if err := writeNew(filepath.Join(replaced, KeyFile), strings.NewReader(present.markedText())); err != nil {
			return replaced, err
		}
	}
	if !hasRightKey {
		if err := putKeyInPlace(staged, at.Dir, keyIsFixed); err != nil {
			return replaced, err
		}
	}
	if at.Postgres == "" {
		if err := os.Rename(filepath.Join(staged.Dir, DatabaseFile), filepath.Join(at.Dir, DatabaseFile)); err != nil {
			return replaced, err
		}
	}
	return replaced, markKeyInUse(at.Dir)
}

// putKeyInPlace gives a data folder the key of a restored backup. If its KeyFile is fixed in place, the key comes in as
// the new key of a rotation does: it is written into that file, or stays in one of its own until the operator does so.
func putKeyInPlace(staged *Store, dir string, keyIsFixed bool) error {
	if !keyIsFixed {
		return os.Rename(filepath.Join(staged.Dir, KeyFile), filepath.Join(dir, KeyFile))
	}
	if _, err := saveKey(dir, newKeyPrefix, staged.Keys); err != nil {
		return err
	}
	// If this fails, the key stays in its own file, and the next start tries again.
	_, _ = installKey(dir, staged.Keys, runStep)
	return nil
}

// NewKeyPath is the file in which a data folder has a key for as long as KeyFile cannot take it.
func NewKeyPath(dir, fingerprint string) string { return filepath.Join(dir, newKeyPrefix+fingerprint) }

// unpack checks the backup at path, and writes its database into the empty folder dir.
// It returns the master key, which is empty if the backup has none, and the check of the key that the database needs.
func unpack(ctx context.Context, path, dir string, progress Progress) (master []byte, check string, err error) {
	file, err := os.Open(path) //nolint:gosec // the operator's file
	if err != nil {
		return nil, "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return nil, "", fmt.Errorf("%s is a folder: give a file that backup wrote", path)
	}
	content := progress.Reader("reading the backup", file, sizeOf(path))
	if err := writeNew(filepath.Join(dir, DatabaseFile), content); err != nil {
		return nil, "", err
	}
	damaged := func(cause error) error {
		return fmt.Errorf("%s is not a whole backup of Countersign: %w", path, cause)
	}
	if err := cutChecksum(filepath.Join(dir, DatabaseFile), progress); err != nil {
		return nil, "", damaged(err)
	}
	d, err := connectSQLite(filepath.Join(dir, DatabaseFile))
	if err != nil {
		return nil, "", err
	}
	err = progress.during("checking the backup", func() (err error) {
		master, check, err = readBackupKey(ctx, d)
		return err
	})
	if err != nil {
		return nil, "", errors.Join(damaged(err), d.close())
	}
	_, err = d.writers.ExecContext(ctx, `DROP TABLE backup_key`)
	return master, check, errors.Join(err, d.close())
}

// readBackupKey returns a backup's master key and key check, if SQLite's own check finds the database undamaged.
func readBackupKey(ctx context.Context, backup *database) (master []byte, check string, err error) {
	const query = `SELECT master, key_check, (SELECT * FROM pragma_quick_check LIMIT 1) FROM backup_key, installation`
	var health string
	if err := backup.writers.QueryRowContext(ctx, query).Scan(&master, &check, &health); err != nil {
		return nil, "", err
	}
	if health != "ok" {
		return nil, "", errors.New(health)
	}
	return master, check, nil
}

// Move copies the folder's SQLite database, which nobody may be serving, into an empty PostgreSQL one.
// It then moves the old files to a new folder, and returns its path. There they cannot be served by mistake,
// which would let approvals be spent twice.
func Move(ctx context.Context, to Location, clock func() time.Time) (moved string, err error) {
	if sizeOf(filepath.Join(to.Dir, DatabaseFile)) == 0 {
		return "", fmt.Errorf("%s has no %s: it has been moved already, or --data names the wrong folder",
			to.Dir, DatabaseFile)
	}
	s, err := Open(ctx, Location{Dir: to.Dir, Progress: to.Progress, locked: to.locked}, clock)
	if err != nil {
		return "", err
	}
	if err := errors.Join(s.copyTo(ctx, to.Postgres), s.Close()); err != nil {
		return "", err
	}
	return setAside(s.Dir, movedPrefix, sqliteFiles)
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
	return errors.Join(copyRows(ctx, s.database, target, s.Progress), target.close())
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
			if err == nil {
				err = GiveToFolderOwner(aside)
			}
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
