package store_test

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests upgrade a log in which each record and each term of a block has its own row.

// lastUnpackedFormat is the last migration of the released version that stored such logs.
const lastUnpackedFormat = 9

// writeUnpackedLog fills a location as that version did, and returns the records. Each has a term as note gives it.
func writeUnpackedLog(t *testing.T, at store.Location, blocks int) (log []store.ListEventsRow) {
	t.Helper()
	driver, address, dialect := "sqlite", filepath.Join(at.Dir, store.DatabaseFile), goose.DialectSQLite3
	guard := `CREATE TRIGGER events_no_delete BEFORE DELETE ON events BEGIN SELECT RAISE(ABORT, 'append-only'); END`
	if at.Postgres != "" {
		driver, address, dialect = "pgx", at.Postgres, goose.DialectPostgres
		guard = `CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''append-only''; END';
			CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON events EXECUTE FUNCTION refuse_change()`
	}
	db := assert.Must(sql.Open(driver, address))
	defer func() { assert.NoError(t, db.Close()) }()
	provider := assert.Must(goose.NewProvider(dialect, db, os.DirFS("migrations")))
	assert.Must(provider.UpTo(t.Context(), lastUnpackedFormat))
	assert.Must(db.ExecContext(t.Context(), guard))
	assert.Must(db.ExecContext(t.Context(), `INSERT INTO tenants (id, name, sealed_secret, config_version, created_at)
		VALUES ($1, 'old', '', 1, 1)`, packable))

	tx := assert.Must(db.BeginTx(t.Context(), nil))
	var values []string
	for column := 2; column < 2+3*store.BlockSize; column += 3 {
		values = append(values, fmt.Sprintf("($1, $%d, $%d, $%d)", column, column+1, column+2))
	}
	insertRecords := `INSERT INTO events VALUES ` + strings.Join(values, ", ")
	previous := make([]byte, sha256.Size)
	for block := range blocks {
		arguments := []any{packable}
		for range store.BlockSize {
			seq := int64(len(log) + 1)
			record := fmt.Sprintf(`{"seq":%d,"prevHash":"%x","n":%d}`, seq, previous, seq/store.BlockSize)
			hash := sha256.Sum256([]byte(record))
			previous = hash[:]
			log = append(log, store.ListEventsRow{Seq: seq, Record: record, Hash: previous})
			arguments = append(arguments, seq, record, previous)
		}
		assert.Must(tx.ExecContext(t.Context(), insertRecords, arguments...))
		for _, indexed := range []int{block, block + 1} {
			assert.Must(tx.ExecContext(t.Context(), `INSERT INTO event_terms VALUES ($1, 'digit', $2, $3)
				ON CONFLICT DO NOTHING`, packable, fmt.Sprint(indexed%10), indexed))
		}
	}
	assert.NoError(t, tx.Commit())
	return log
}

func TestAnUpgradeThatIsStoppedHalfwayGoesOnAndLosesNothing(t *testing.T) {
	const blocks = 210
	at := storetest.Location(t, t.TempDir())
	want := writeUnpackedLog(t, at, blocks)
	sizeBefore := storedBytes(t, at)

	ctx, stop := context.WithCancel(t.Context())
	at.Progress = func(step string, done, _ int64) {
		if step == "packing the log" && done > 0 {
			stop()
		}
	}
	_, err := store.Open(ctx, at, new(storetest.Clock).Now)
	assert.Equal(t, errors.Is(err, context.Canceled), true, fmt.Sprint(err))

	var reported []int64
	at.Progress = func(step string, done, total int64) {
		if step == "packing the log" {
			reported = append(reported, 100*done/total)
		}
	}
	db := assert.Must(store.Open(t.Context(), at, new(storetest.Clock).Now))
	defer func() { assert.NoError(t, db.Close()) }()
	if len(reported) < 10 || !slices.IsSorted(reported) || reported[len(reported)-1] != 100 {
		t.Errorf("the progress was %v", reported)
	}
	assert.Equal(t, len(assert.Must(db.PackedBlocks(t.Context(), packable))), blocks)
	assert.Equal(t, reflect.DeepEqual(wholeLog(t, db), want), true, "the log is as it was")
	if size := storedBytes(t, at); size > sizeBefore/4 {
		t.Errorf("it took %d bytes, and now takes %d", sizeBefore, size)
	}

	assert.NoError(t, writeNotes(t, db, packable, blocks))
	for from := range int64(blocks - 10) {
		found := assert.Must(db.Read.NextTermBlock(t.Context(), packable, "digit", "3", from))
		assert.Equal(t, found, from+(13-from%10)%10, "the next block whose number ends in 3")
	}
	if err := storetest.Tamper(t, at.Dir, `DELETE FROM events`); err == nil {
		t.Error("the upgraded log is not append-only")
	}
}

// storedBytes returns the size of the SQLite file, or of the tables in the PostgreSQL schema.
func storedBytes(t *testing.T, at store.Location) (size int64) {
	t.Helper()
	if at.Postgres == "" {
		return assert.Must(os.Stat(filepath.Join(at.Dir, store.DatabaseFile))).Size()
	}
	db := assert.Must(sql.Open("pgx", at.Postgres))
	defer func() { assert.NoError(t, db.Close()) }()
	const query = `SELECT SUM(pg_total_relation_size(oid)) FROM pg_class
		WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace`
	assert.NoError(t, db.QueryRowContext(t.Context(), query).Scan(&size))
	return size
}
