package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"modernc.org/sqlite"
)

// This file connects to SQLite, and holds the SQL that only SQLite needs.

// DatabaseFile is the name of the SQLite database in the data folder.
const DatabaseFile = "countersign.db"

// sqliteWriterOptions make each commit durable.
// With secure_delete, erased arguments are overwritten instead of being left in free pages.
const sqliteWriterOptions = "&_txlock=immediate&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)" +
	"&_pragma=foreign_keys(1)&_pragma=secure_delete(1)&_pragma=journal_size_limit(16777216)"

// openSQLite brings the schema of a folder's database up to date, and connects to it.
func openSQLite(ctx context.Context, at Location) (*database, error) {
	path := filepath.Join(at.Dir, DatabaseFile)
	serveLock := filepath.Join(at.Dir, serveLockFile)
	if at.locked {
		serveLock = ""
	}
	d, err := connectForUpgrade(path)
	if err == nil {
		d.serveLock = serveLock
		err = errors.Join(d.migrate(ctx, at.Progress), d.close())
	}
	if err == nil {
		d, err = connectSQLite(path)
	}
	if err != nil {
		return nil, fmt.Errorf("database %s: %w", path, err)
	}
	d.serveLock = serveLock
	return d, nil
}

// connectSQLite sets up the pools for the database at path, and creates an empty file if there is none.
func connectSQLite(path string) (*database, error) {
	return connectSQLiteWith(path, "&_pragma=temp_store(MEMORY)")
}

// connectForUpgrade is connectSQLite for statements whose temporary data may be as large as the database.
// They keep it beside the database, because the system's temporary folder may be small, in memory or read-only.
func connectForUpgrade(path string) (*database, error) {
	folder := "'" + strings.ReplaceAll(filepath.Dir(path), "'", "''") + "'"
	setFolder := url.QueryEscape("temp_store_directory(" + folder + ")")
	return connectSQLiteWith(path, "&_pragma=temp_store(FILE)&_pragma="+setFolder)
}

func connectSQLiteWith(path, writerOptions string) (*database, error) {
	// SQLite would let everybody read a new file, and gives its journals the mode of the database.
	// Only a new file is opened here: closing an existing one would drop this process's locks on it.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600) //nolint:gosec // the operator's folder
	if err == nil {
		err = file.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	// Fdatasync is as durable as fsync, except for the file's timestamps. Where it is missing, SQLite uses its default.
	_, _ = sqlite.Fdatasync(true)
	dsn := "file:" + (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath() + "?_pragma=busy_timeout(10000)"
	d := &database{}
	d.writers, err = sql.Open("sqlite", dsn+sqliteWriterOptions+writerOptions)
	if err != nil {
		return nil, err
	}
	// Queries sort in memory, which is faster, and needs no temporary folder with room in it.
	d.readers, err = sql.Open("sqlite", dsn+"&_pragma=query_only(1)&_pragma=temp_store(MEMORY)")
	if err != nil {
		return nil, errors.Join(err, d.writers.Close())
	}
	size := max(4, runtime.GOMAXPROCS(0))
	d.readers.SetMaxOpenConns(size)
	d.readers.SetMaxIdleConns(size)
	return d, nil
}
