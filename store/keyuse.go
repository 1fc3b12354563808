package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A key that has been used with a database is marked, so that an empty database is not mistaken for a first start.
// The mark is a second line in the key file, and so goes along when the key is copied to a replica.
// If that file is read-only, the mark is a file beside it.
const (
	keyInUseLine = "# This key is in use. It does not start a new installation."
	keyInUseFile = KeyFile + ".in-use"
)

// isKeyInUse reports whether the folder has a key that is marked.
func isKeyInUse(dir string) bool {
	text, err := os.ReadFile(filepath.Join(dir, KeyFile)) //nolint:gosec // the operator's folder
	if err != nil {
		return false // If there is a key, loadKeys reports why it cannot be read.
	}
	return bytes.Contains(text, []byte(keyInUseLine)) || sizeOf(filepath.Join(dir, keyInUseFile)) > 0
}

// markKeyInUse marks the folder's key. Call it only once the database has adopted that key.
func markKeyInUse(dir string) error {
	if isKeyInUse(dir) {
		return nil
	}
	if appendLine(filepath.Join(dir, KeyFile), keyInUseLine) == nil {
		return nil
	}
	err := writeNew(filepath.Join(dir, keyInUseFile), strings.NewReader(keyInUseLine+"\n"))
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("marking the key as in use: %w", err)
	}
	return nil
}

// openWritable opens a file that exists. It respects a read-only mode even for root, who could write anyway.
func openWritable(path string, flags int) (*os.File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.Mode().Perm()&0o200 == 0 {
		return nil, fs.ErrPermission
	}
	return os.OpenFile(path, flags, 0) //nolint:gosec // the operator's folder
}

// appendLine adds a line to a file.
func appendLine(path, line string) error {
	file, err := openWritable(path, os.O_WRONLY|os.O_APPEND)
	if err != nil {
		return err
	}
	_, err = file.WriteString("\n" + line + "\n") // The file may not end in a line break.
	return errors.Join(err, file.Sync(), file.Close())
}
