// Package storetest opens real stores for tests. They use SQLite, unless COUNTERSIGN_TEST_POSTGRES
// holds a database's URL: then each data folder has a schema of its own there.
package storetest

import (
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
)

// Postgres is the URL of the database under test, or empty for SQLite.
var Postgres = os.Getenv("COUNTERSIGN_TEST_POSTGRES")

// Clock stands still until a test moves it.
type Clock struct{ elapsed atomic.Int64 }

// Now returns the clock's time.
func (c *Clock) Now() time.Time {
	return time.Date(2026, 12, 1, 9, 0, 0, 0, time.UTC).Add(time.Duration(c.elapsed.Load()))
}

// Advance moves the clock.
func (c *Clock) Advance(by time.Duration) { c.elapsed.Add(int64(by)) }

// Open returns a store in a new folder, and its clock.
func Open(t testing.TB) (*store.Store, *Clock) {
	t.Helper()
	clock := &Clock{}
	dir := t.TempDir()
	if Postgres == "" {
		copyMigratedDatabase(t, dir)
	}
	return OpenAt(t, dir, clock), clock
}

// migrated is a database that has its tables and no key yet.
// The migrations take longer than most tests, so they run once for each package.
var migrated struct {
	once sync.Once
	file []byte
}

func copyMigratedDatabase(t testing.TB, dir string) {
	t.Helper()
	migrated.once.Do(func() {
		at := store.Location{Dir: t.TempDir()}
		db := assert.Must(store.Open(t.Context(), at, new(Clock).Now))
		if err := errors.Join(db.Close(), run(t, at, `UPDATE installation SET key_check = ''`)); err != nil {
			t.Fatal(err)
		}
		migrated.file = assert.Must(os.ReadFile(filepath.Join(at.Dir, store.DatabaseFile)))
	})
	if err := os.WriteFile(filepath.Join(dir, store.DatabaseFile), migrated.file, 0o600); err != nil {
		t.Fatal(err)
	}
}

// OpenAt opens a given folder, as a restart or a second process would.
func OpenAt(t testing.TB, dir string, clock *Clock) *store.Store {
	t.Helper()
	db, err := store.Open(t.Context(), Location(t, dir), clock.Now)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := db.Close(); err != nil {
			t.Error(err)
		}
	})
	return db
}

// Location returns the location of a folder's data. With PostgreSQL, it creates the folder's schema if need be.
func Location(t testing.TB, dir string) store.Location {
	t.Helper()
	if Postgres == "" {
		return store.Location{Dir: dir}
	}
	address, err := url.Parse(Postgres)
	if err != nil {
		t.Fatal(err)
	}
	schema := fmt.Sprintf("test_%.8x", sha256.Sum256([]byte(dir)))
	query := address.Query()
	query.Set("search_path", schema)
	address.RawQuery = query.Encode()
	place := store.Location{Dir: dir, Postgres: address.String()}
	if err := run(t, place, `CREATE SCHEMA IF NOT EXISTS `+schema); err != nil {
		t.Fatal(err)
	}
	return place
}

// connect opens a pool of its own.
func connect(t testing.TB, place store.Location) *sql.DB {
	t.Helper()
	driver, address := "pgx", place.Postgres
	if address == "" {
		driver, address = "sqlite", "file:"+filepath.Join(place.Dir, store.DatabaseFile)+"?_pragma=busy_timeout(10000)"
	}
	db, err := sql.Open(driver, address)
	if err != nil {
		t.Fatal(err)
	}
	return db
}

// run executes SQL on a connection of its own.
func run(t testing.TB, place store.Location, statements string, args ...any) error {
	t.Helper()
	db := connect(t, place)
	defer func() { _ = db.Close() }()
	_, err := db.ExecContext(t.Context(), statements, args...)
	return err
}

// Tamper runs SQL behind the store's back, as somebody with access to the database could.
func Tamper(t testing.TB, dir, statements string, args ...any) error {
	t.Helper()
	return run(t, Location(t, dir), statements, args...)
}

// inDialect runs the statements that suit the database under test.
func inDialect(t testing.TB, dir, sqlite, postgres string) {
	t.Helper()
	if Postgres != "" {
		sqlite = postgres
	}
	if err := Tamper(t, dir, sqlite); err != nil {
		t.Fatal(err)
	}
}

// Unguard lets the append-only tables be changed. It also gives each record that is not packed a row of its own,
// so that a statement can name it by its seq.
func Unguard(t testing.TB, dir string) {
	t.Helper()
	for _, table := range store.AppendOnly {
		inDialect(t, dir,
			fmt.Sprintf(`DROP TRIGGER IF EXISTS %[1]s_no_update; DROP TRIGGER IF EXISTS %[1]s_no_delete`, table.Name),
			`DROP TRIGGER IF EXISTS append_only ON `+table.Name)
	}
	splitRuns(t, dir)
}

func splitRuns(t testing.TB, dir string) {
	t.Helper()
	db := connect(t, Location(t, dir))
	defer func() { _ = db.Close() }()
	tx := assert.Must(db.BeginTx(t.Context(), nil))
	const takeRun = `DELETE FROM events WHERE (tenant_id, seq) IN
		(SELECT tenant_id, seq FROM events WHERE length(hash) > 32 LIMIT 1) RETURNING tenant_id, seq, record, hash`
	for {
		var r store.Event
		err := tx.QueryRowContext(t.Context(), takeRun).Scan(&r.TenantID, &r.Seq, &r.Record, &r.Hash)
		if errors.Is(err, sql.ErrNoRows) {
			break
		}
		assert.NoError(t, err)
		for i, record := range strings.Split(r.Record, "\n") {
			assert.Must(tx.ExecContext(t.Context(), `INSERT INTO events VALUES ($1, $2, $3, $4)`,
				r.TenantID, r.Seq+int64(i), record, r.Hash[i*sha256.Size:][:sha256.Size]))
		}
	}
	assert.NoError(t, tx.Commit())
}

// BreakLog makes every append to the log fail, until mend is called.
func BreakLog(t testing.TB, dir string) (mend func()) {
	t.Helper()
	inDialect(t, dir,
		`CREATE TRIGGER broken_log BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'the disk is full'); END`,
		`ALTER TABLE events ADD CONSTRAINT "the disk is full" CHECK (FALSE) NOT VALID`)
	return func() {
		inDialect(t, dir, `DROP TRIGGER broken_log`, `ALTER TABLE events DROP CONSTRAINT "the disk is full"`)
	}
}
