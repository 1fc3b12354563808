package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// This file writes backups, and checks their checksums.

// A backup is one SQLite file: the database, whichever kind it was, with the key in a table of its own.
// In a backup without the key, that table has NULL, and still tells the file from a database that may be served.
// After its last page, where SQLite does not look, come checksumMark and the SHA-256 of the pages.
const checksumMark = "countersign backup sha256:"

// Backup writes a consistent copy to a new file, while others go on writing.
func (s *Store) Backup(ctx context.Context, path string) error {
	return s.backUp(ctx, path, s.Keys.master)
}

// BackupWithoutKey is Backup for a copy whose sealed values open only with a key that is kept elsewhere.
func (s *Store) BackupWithoutKey(ctx context.Context, path string) error {
	return s.backUp(ctx, path, nil)
}

func (s *Store) backUp(ctx context.Context, path string, master []byte) (err error) {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists: a backup never replaces a file", path)
	}
	scratch, err := os.MkdirTemp(filepath.Dir(path), ".backup-")
	if err != nil {
		cause := cmp.Or(errors.Unwrap(err), err) // The name of the scratch folder would only confuse.
		return fmt.Errorf("cannot write in %s: %w", filepath.Dir(path), cause)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	draft := filepath.Join(scratch, DatabaseFile)
	copied, err := openSQLite(ctx, Location{Dir: scratch})
	if err != nil {
		return err
	}
	err = s.fillBackup(ctx, copied, master)
	if err := errors.Join(err, copied.close()); err != nil {
		return err
	}
	if err := appendChecksum(draft, s.Progress); err != nil {
		return err
	}
	defer syncFolder(filepath.Dir(path))
	return os.Rename(draft, path)
}

// fillBackup copies every row, and the master key unless it is nil, into an empty SQLite database.
func (s *Store) fillBackup(ctx context.Context, backup *database, master []byte) error {
	// Without a write-ahead log the rows are written once, and the backup is a single file.
	backup.writers.SetMaxOpenConns(1)
	if _, err := backup.writers.ExecContext(ctx, `PRAGMA journal_mode = DELETE`); err != nil {
		return fmt.Errorf("preparing the backup: %w", err)
	}
	if err := copyRows(ctx, s.database, backup, s.Progress); err != nil {
		return err
	}
	// With PostgreSQL, nothing keeps a rotation from being made between the start of this process and the copy.
	copiedCheck, err := New(backup.writers).getKeyCheck(ctx)
	if err != nil {
		return fmt.Errorf("reading the backup: %w", err)
	}
	if copiedCheck != s.Keys.check() {
		return ErrKeyRotated
	}
	const storeKey = `CREATE TABLE backup_key (master BLOB); INSERT INTO backup_key VALUES ($1)`
	if _, err := backup.writers.ExecContext(ctx, storeKey, master); err != nil {
		return fmt.Errorf("adding the key to the backup: %w", err)
	}
	return nil
}

// appendChecksum ends a file with checksumMark and the SHA-256 of its content, and syncs it to disk.
func appendChecksum(path string, progress Progress) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0) //nolint:gosec // the operator's file
	if err != nil {
		return err
	}
	sum := sha256.New()
	if _, err := io.Copy(sum, progress.Reader("adding the checksum", file, sizeOf(path))); err != nil {
		return errors.Join(err, file.Close())
	}
	_, err = file.Write(sum.Sum([]byte(checksumMark)))
	return errors.Join(err, file.Sync(), file.Close())
}

// cutChecksum takes the checksum off a copy of a backup, and fails if the pages do not match it.
// A file that SQLite's own tools have rewritten has none.
func cutChecksum(path string, progress Progress) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0) //nolint:gosec // a scratch file
	if err != nil {
		return err
	}
	defer file.Close()
	end := make([]byte, len(checksumMark)+sha256.Size)
	pages := max(0, sizeOf(path)-int64(len(end)))
	n, _ := file.ReadAt(end, pages) // A file that is too short has no checksum.
	if !bytes.HasPrefix(end[:n], []byte(checksumMark)) {
		return nil
	}
	sum := sha256.New()
	if _, err := io.CopyN(sum, progress.Reader("comparing the checksum", file, pages), pages); err != nil {
		return err
	}
	if !bytes.Equal(sum.Sum([]byte(checksumMark)), end) {
		return errors.New("it does not match its checksum")
	}
	return file.Truncate(pages)
}

// refuseBackup fails if the database at path is a backup that somebody copied into a data folder. Serving it would
// bring back approvals that have been spent since. It only reads, so that the file still matches its checksum.
func refuseBackup(ctx context.Context, path string) error {
	d, err := connectSQLite(path)
	if err != nil {
		return fmt.Errorf("database %s: %w", path, err)
	}
	var isBackup bool
	const hasKeyTable = `SELECT count(*) > 0 FROM sqlite_schema WHERE name = 'backup_key'`
	// If the database cannot be read, opening it reports that afterwards.
	_ = d.readers.QueryRowContext(ctx, hasKeyTable).Scan(&isBackup)
	err = d.close()
	if isBackup {
		return fmt.Errorf("%s is a backup, whose approvals may have been spent since: "+
			"move it out of the folder, and give it to restore", path)
	}
	return err
}
