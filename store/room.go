package store

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"
)

// reserveFile takes up room that is given back when the disk fills, whoever filled it, so that people can still deny and revoke.
const reserveFile = "reserve"

// Cramped reports whether the disk is so nearly full that no more calls should be taken.
func (s *Store) Cramped() bool { return s.cramped.Load() }

func (s *Store) keepRoom(ctx context.Context, log *slog.Logger) {
	every(ctx, 200*time.Millisecond, func() {
		cramped, err := checkRoom(s.Dir)
		switch was := s.cramped.Swap(cramped); {
		case cramped && !was:
			log.ErrorContext(ctx, "the disk is nearly full: calls are refused until there is room", "data", s.Dir, "error", err)
		case was && !cramped:
			log.InfoContext(ctx, "the disk has room again")
		}
	})
}

// checkRoom gives up the reserve on a disk that is all but full, and lays it down again when there is plenty.
func checkRoom(dir string) (cramped bool, err error) {
	free, total, err := diskSpace(dir)
	if err != nil || total == 0 {
		return false, err // a write will tell
	}
	margin := min(64<<20, total/8)
	reserve, path := margin/4, filepath.Join(dir, reserveFile)
	switch _, err := os.Stat(path); {
	case err == nil && free < reserve:
		return true, os.Remove(path)
	case err == nil:
		return free < margin, nil
	case errors.Is(err, fs.ErrNotExist) && free >= margin+2*reserve:
		// Random bytes, since some file systems store zeros in no space at all.
		return false, writeNew(path, io.LimitReader(rand.Reader, reserve))
	default:
		return free < margin+2*reserve, nil
	}
}
