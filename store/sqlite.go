package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the driver
)

// DatabaseFile is the name of the SQLite database in the data folder.
const DatabaseFile = "countersign.db"

var (
	//go:embed migrations/*.sql
	migrations embed.FS
	//go:embed append_only.sqlite.sql
	appendOnly string
)

// prepareFolder makes the folder and its database file readable by their owner alone. A folder that
// has other uses keeps its mode. SQLite gives its journal files the mode of the database.
func prepareFolder(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	if err := closeToOthers(dir); err != nil {
		return "", err
	}
	// Only a new file is opened here: closing an existing one would drop this process's locks on it.
	file, err := os.OpenFile(filepath.Join(dir, DatabaseFile), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600) //nolint:gosec // the operator's folder
	if errors.Is(err, fs.ErrExist) {
		return dir, nil
	}
	if err != nil {
		return "", err
	}
	return dir, file.Close()
}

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

// openSQLite returns a pool of one writing connection, and a pool of readers.
func openSQLite(ctx context.Context, dir string) (writers, readers *sql.DB, err error) {
	path := &url.URL{Path: filepath.ToSlash(filepath.Join(dir, DatabaseFile))}
	dsn := "file:" + path.EscapedPath() + "?_pragma=busy_timeout(10000)"

	// secure_delete overwrites erased arguments instead of leaving them in free pages.
	writers, err = sql.Open("sqlite", dsn+"&_txlock=immediate&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"+
		"&_pragma=foreign_keys(1)&_pragma=secure_delete(1)&_pragma=temp_store(MEMORY)")
	if err != nil {
		return nil, nil, err
	}
	writers.SetMaxOpenConns(1)
	if err := migrate(ctx, writers); err != nil {
		return nil, nil, errors.Join(err, writers.Close())
	}

	readers, err = sql.Open("sqlite", dsn+"&_pragma=query_only(1)")
	if err != nil {
		return nil, nil, errors.Join(err, writers.Close())
	}
	size := max(4, runtime.GOMAXPROCS(0))
	readers.SetMaxOpenConns(size)
	readers.SetMaxIdleConns(size)
	return writers, readers, nil
}

func migrate(ctx context.Context, db *sql.DB) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, files)
	if err != nil {
		return err
	}
	stored, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if stored > known {
		return fmt.Errorf("it has format %d, and this Countersign knows formats up to %d: run a newer one", stored, known)
	}
	if _, err := provider.Up(ctx); err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, appendOnly)
	return err
}
