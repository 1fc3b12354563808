package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5"
)

// Unused reports whether a place holds no installation yet. It changes nothing there.
func Unused(ctx context.Context, at Place) (unused bool, err error) {
	if at.Postgres == "" {
		_, err := os.Stat(filepath.Join(at.Dir, DatabaseFile))
		// A key alone is left of a database that has moved or is lost. Opening the folder names that, and any other fault.
		return errors.Is(err, fs.ErrNotExist) && sizeOf(filepath.Join(at.Dir, KeyFile)) == 0, nil
	}
	config, err := parsePostgres(at.Postgres)
	if err != nil {
		return false, err
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return false, atPostgres(config, err)
	}
	defer conn.Close(ctx)
	if err = conn.QueryRow(ctx, `SELECT to_regclass('installation') IS NULL`).Scan(&unused); err == nil && !unused {
		err = conn.QueryRow(ctx, `SELECT key_check = '' FROM installation`).Scan(&unused) // a move that failed leaves the tables
	}
	return unused, err
}

// refuseUnmoved keeps a new installation in PostgreSQL from taking the place of the folder's own, which could then no longer move there.
func refuseUnmoved(ctx context.Context, at Place) error {
	path := filepath.Join(at.Dir, DatabaseFile)
	if sizeOf(path) == 0 {
		return nil
	}
	unused, err := Unused(ctx, at)
	if unused {
		return fmt.Errorf("the PostgreSQL database is empty, and %s holds an installation: run move first, or give --data another folder to start anew", path)
	}
	return err
}
