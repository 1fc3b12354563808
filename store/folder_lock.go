package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// This file locks a data folder for serving it, and for opening its SQLite database.
// The system releases such a lock however the process ends.

const (
	// serveLockFile is locked for as long as the folder is served, or its database is being replaced.
	serveLockFile = "serve.lock"
	// openLockFile is locked while a process opens the database, since that may upgrade it.
	openLockFile = "open.lock"
)

// LockFolder keeps any other process from serving the data folder. At its start, a second gateway would mark the calls
// that the first is running as having an unknown outcome. Until unlock, open the folder with the returned Location.
func LockFolder(at Location) (locked Location, unlock func(), err error) {
	if err := os.MkdirAll(at.Dir, 0o700); err != nil {
		return at, nil, fmt.Errorf("data folder: %w", err)
	}
	lock := flock.New(filepath.Join(at.Dir, serveLockFile))
	at.locked, err = lock.TryLock()
	if err != nil {
		return at, nil, fmt.Errorf("data folder: %w", err)
	}
	if !at.locked {
		const text = "another countersign is already serving %s: stop it, or give --data another folder"
		return at, nil, fmt.Errorf(text, at.Dir)
	}
	unlock, err = handOver(lock)
	return at, unlock, err
}

// waitToOpen returns when no other process is opening the folder's database, and keeps the others waiting until unlock.
func waitToOpen(ctx context.Context, at Location) (unlock func(), err error) {
	lock := flock.New(filepath.Join(at.Dir, openLockFile))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = at.Progress.during("waiting for another countersign to upgrade the database", func() error {
			_, err := lock.TryLockContext(ctx, 20*time.Millisecond)
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("data folder: %w", err)
	}
	return handOver(lock)
}

// handOver gives the file of a lock that is held to the folder's owner. It returns the function that releases the lock.
func handOver(lock *flock.Flock) (unlock func(), err error) {
	if err := GiveToFolderOwner(lock.Path()); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return func() { _ = lock.Close() }, nil
}

// isLocked reports whether somebody holds the lock at path. It creates no file.
func isLocked(path string) (bool, error) {
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	wasFree, err := lock.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return !wasFree, errors.Join(err, lock.Close())
}
