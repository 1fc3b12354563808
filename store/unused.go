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
		return errors.Is(err, fs.ErrNotExist), nil // opening it names any other fault
	}
	config, err := parsePostgres(at.Postgres)
	if err != nil {
		return false, err
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return false, fmt.Errorf("database %s on %s: %w", config.Database, config.Host, err)
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, `SELECT to_regclass('installation') IS NULL`).Scan(&unused)
	return unused, err
}
