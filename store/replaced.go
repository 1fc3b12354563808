package store

import (
	"os"
	"path/filepath"
)

// This file tells a command that keeps running that its SQLite database is no longer the installation's.

// statDatabase returns the identity of the SQLite file in a data folder, or nil if there is none.
func statDatabase(dir string) os.FileInfo {
	info, err := os.Stat(filepath.Join(dir, DatabaseFile))
	if err != nil {
		return nil
	}
	os.SameFile(info, info) // On Windows, the identity is read at the first comparison.
	return info
}

// Replaced reports whether the SQLite file that this store opened has been taken out of the data folder, as Restore
// and Move do. The store's connections would go on reading that old file. It is false for PostgreSQL.
func (s *Store) Replaced() bool {
	return s.openedFile != nil && !os.SameFile(s.openedFile, statDatabase(s.Dir))
}
