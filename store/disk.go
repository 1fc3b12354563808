package store

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"
)

// This file watches the free space on the disk that holds a SQLite database.

const (
	// reserveFile takes up space that is released when the disk fills, so that people can still deny and revoke.
	reserveFile = "reserve"
	// reserveStep is the space that one commit of decisions needs. The reserve is released one step at a time,
	// because whatever filled the disk may still be writing, and would take all of it.
	reserveStep = 256 << 10
	// tidyingRoom is more than one commit of packing or shrinking adds to the write-ahead log.
	tidyingRoom = 4 << 20
	// spareMargin is the free space below which no optional data is stored.
	spareMargin = 512 << 20
)

// LowOnDisk reports whether the disk is so nearly full that no more calls should be taken.
func (s *Store) LowOnDisk() bool { return s.lowOnDisk.Load() }

// HasSpareDisk reports whether there is room for data that calls can do without. It turns false well before LowOnDisk
// turns true, so that such data is never what stops calls.
func (s *Store) HasSpareDisk() bool { return !s.noSpareDisk.Load() }

// hasRoomToTidy reports whether one more step of packing or shrinking leaves the reserve alone. Any commit on a full
// disk draws on it, and those steps are many. It is true for PostgreSQL, and if the free space is unknown.
func (s *Store) hasRoomToTidy() bool {
	if s.postgres != nil {
		return true
	}
	free, total, err := s.diskSpace(s.Dir)
	return err != nil || total == 0 || free >= tidyingRoom
}

// lacksSpareRoom is false if the free space is unknown.
func lacksSpareRoom(dir string) bool {
	free, total, err := diskSpace(dir)
	return err == nil && free < min(spareMargin, total/4)
}

// watchDisk keeps LowOnDisk and HasSpareDisk up to date until ctx ends, and logs each change of the first.
func (s *Store) watchDisk(ctx context.Context, log *slog.Logger) {
	Every(ctx, 200*time.Millisecond, func() {
		s.noSpareDisk.Store(lacksSpareRoom(s.Dir))
		low, err := checkDisk(s.Dir)
		wasLow := s.lowOnDisk.Swap(low)
		switch {
		case low && !wasLow:
			log.ErrorContext(ctx, "the disk is nearly full: calls are refused until there is room",
				"data", s.Dir, "error", err)
		case wasLow && !low:
			log.InfoContext(ctx, "the disk has room again")
		}
	})
}

// checkDisk reports whether the disk is nearly full. If it is not, it refills the reserve.
func checkDisk(dir string) (low bool, err error) {
	free, total, err := diskSpace(dir)
	if err != nil || total == 0 {
		return false, err // The free space is unknown. If the disk is full, a write will fail.
	}
	margin := min(64<<20, total/8)
	path := filepath.Join(dir, reserveFile)
	missing := max(0, margin/4-sizeOf(path))
	low = free < margin+2*missing
	if low || missing == 0 {
		return low, nil
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600) //nolint:gosec // the operator's folder
	if err != nil {
		return false, err
	}
	// Random bytes, since some file systems store zeros in no space at all.
	_, err = io.CopyN(file, rand.Reader, missing)
	return false, errors.Join(err, file.Sync(), file.Close())
}

// drawOnReserve releases one step of the reserve if less than that is free.
// It ignores errors, because the write that follows reports a full disk.
func drawOnReserve(dir string) {
	free, total, err := diskSpace(dir)
	if err == nil && total > 0 && free < reserveStep {
		path := filepath.Join(dir, reserveFile)
		_ = os.Truncate(path, max(0, sizeOf(path)-reserveStep))
	}
}
