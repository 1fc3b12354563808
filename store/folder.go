package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
)

// This file prepares the data folder, and writes files in it safely.

// prepareFolder creates the data folder if need be, and returns its absolute path.
func prepareFolder(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return dir, closeToOthers(dir)
}

// closeToOthers makes an empty folder private to its owner. A folder that has files may have other uses, so it keeps
// its mode, but it is refused if every user may write to it.
func closeToOthers(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	if len(entries) == 0 {
		return os.Chmod(dir, 0o700) //nolint:gosec // a folder needs its search bit
	}
	info, err := os.Stat(dir)
	if err == nil && runtime.GOOS != "windows" && info.Mode().Perm()&0o002 != 0 {
		return fmt.Errorf("every user may write to %s: give Countersign a folder of its own", dir)
	}
	return err
}

// newFileDraftPrefix starts the name of a file that writeNew has not finished.
const newFileDraftPrefix = ".draft-"

// writeNew makes a file that only its owner can read, whole or not at all. It never replaces one.
//
// Unlike with WriteNewFile, the first of several writers wins, and the others can read its file as soon as they get
// fs.ErrExist. Processes that make the first key at the same time depend on that. It takes a hard link.
func writeNew(path string, content io.Reader) error {
	draft, err := os.CreateTemp(filepath.Dir(path), newFileDraftPrefix)
	if err != nil {
		return err
	}
	_, err = io.Copy(draft, content)
	err = errors.Join(err, GiveToFolderOwner(draft.Name()), draft.Sync(), draft.Close())
	if err == nil {
		err = os.Link(draft.Name(), path)
	}
	defer syncFolder(filepath.Dir(path))
	return errors.Join(err, os.Remove(draft.Name()))
}

// syncFolder makes the names in a folder survive a power cut. It ignores errors, since Windows and some file systems
// cannot do this.
func syncFolder(dir string) {
	if folder, err := os.Open(dir); err == nil { //nolint:gosec // the operator's folder
		_ = folder.Sync()
		_ = folder.Close()
	}
}

// sizeOf returns a file's size, or 0 if the file is missing or cannot be examined.
func sizeOf(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// openFolder opens the SQLite database of a data folder. It makes one only where there has never been one.
func openFolder(ctx context.Context, at Location) (*database, error) {
	path := filepath.Join(at.Dir, DatabaseFile)
	if sizeOf(filepath.Join(at.Dir, KeyFile)) > 0 && sizeOf(path) == 0 {
		// The key may be the only one to a database that has moved, so nobody is told to remove it.
		return nil, fmt.Errorf("%s is missing or empty, though its key is there: give --database if it is in PostgreSQL, "+
			"restore a backup, or give --data another folder to start anew", path)
	}
	drawOnReserve(at.Dir)
	if err := refuseBackup(ctx, path); err != nil {
		return nil, err
	}
	return openSQLite(ctx, at)
}
