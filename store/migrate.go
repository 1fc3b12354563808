package store

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrations embed.FS

// AppendOnly are the tables whose rows the database refuses to change or delete.
var AppendOnly = []string{"events", "event_terms", "checkpoints"}

// migrate brings the schema up to date. Triggers are the one part of it that each database spells
// its own way: guard is the format of the statements that make a table append-only.
func migrate(ctx context.Context, db *sql.DB, dialect goose.Dialect, guard string) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, db, files)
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
	for _, table := range AppendOnly {
		if _, err := db.ExecContext(ctx, fmt.Sprintf(guard, table)); err != nil {
			return err
		}
	}
	return nil
}
