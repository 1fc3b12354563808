package store

import (
	"errors"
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
func WriteNewFile(path string, write func(*os.File) error) error {
	if err := removeDrafts(path); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), draftPrefix(path)+"*")
	if err != nil {
		return err
	}
	err = errors.Join(write(draft), draft.Sync(), draft.Close())
	if err == nil {
		err = os.Link(draft.Name(), path)
	}
	defer syncFolder(filepath.Dir(path))
	return errors.Join(err, os.Remove(draft.Name()))
}

// FinishNewFile does what is left of WriteNewFile if its process was killed once the file had its name.
func FinishNewFile(path string) error {
	defer syncFolder(filepath.Dir(path))
	return removeDrafts(path)
}

func draftPrefix(path string) string { return "." + filepath.Base(path) + ".draft-" }

func removeDrafts(path string) error {
	entries, err := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), draftPrefix(path)) {
			err = errors.Join(err, os.Remove(filepath.Join(filepath.Dir(path), entry.Name())))
		}
	}
	return err
}
