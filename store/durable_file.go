package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// This file writes files outside the data folder that must survive a power cut, such as those of an archive.

// MakeFolder makes a folder that only its owner can read, with its parents, unless it exists.
func MakeFolder(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for ; filepath.Dir(dir) != dir; dir = filepath.Dir(dir) {
		syncFolder(filepath.Dir(dir))
	}
	return nil
}

// WriteNewFile makes a file that only its owner can read, whole or not at all. It never replaces one: the error is then
// fs.ErrExist. It removes the drafts of this file that a process left when it was killed.
//
// It uses no hard link, because many shares and mounted buckets have none. Of two processes that write the same file,
// the one that made its draft last removes the other's draft before it looks for the file. So either the other has no
// draft to rename, or this one finds the file.
func WriteNewFile(path string, write func(*os.File) error) error {
	draft, err := os.CreateTemp(filepath.Dir(path), draftPrefix(path)+"*")
	if err != nil {
		return err
	}
	err = removeDrafts(path, filepath.Base(draft.Name()))
	if err == nil {
		err = errors.Join(write(draft), draft.Sync())
	}
	err = errors.Join(err, draft.Close())
	if err == nil {
		err = renameToFreeName(draft.Name(), path)
	}
	if err != nil {
		_ = os.Remove(draft.Name()) // The next write removes a draft that is left.
		return err
	}
	syncFolder(filepath.Dir(path))
	return nil
}

// renameToFreeName gives a draft its name. The error is fs.ErrExist if another process has that name or is writing it.
func renameToFreeName(draft, path string) error {
	_, err := os.Lstat(path)
	if err == nil {
		return fs.ErrExist
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err = os.Rename(draft, path)
	if errors.Is(err, fs.ErrNotExist) {
		return fs.ErrExist
	}
	return err
}

// FinishNewFile does what is left of WriteNewFile if its process was killed once the file had its name.
func FinishNewFile(path string) error {
	defer syncFolder(filepath.Dir(path))
	return removeDrafts(path, "")
}

func draftPrefix(path string) string { return "." + filepath.Base(path) + ".draft-" }

// removeDrafts removes the drafts of a file, except the one with the name own.
func removeDrafts(path, own string) error {
	dir := filepath.Dir(path)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var drafts []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), draftPrefix(path)) && entry.Name() != own {
			drafts = append(drafts, entry.Name())
		}
	}
	return removeFiles(dir, drafts)
}
