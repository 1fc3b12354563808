// Package storetest opens real stores for tests.
package storetest

import (
	"database/sql"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/store"
)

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
	return OpenAt(t, t.TempDir(), clock), clock
}

// OpenAt opens a given folder, as a restart or a second process would.
func OpenAt(t testing.TB, dir string, clock *Clock) *store.Store {
	t.Helper()
	db, err := store.Open(t.Context(), dir, clock.Now)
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

// Tamper runs SQL behind the store's back, as somebody with the database file could.
func Tamper(t testing.TB, dir, statements string) error {
	t.Helper()
	db, err := sql.Open("sqlite", "file:"+filepath.Join(dir, store.DatabaseFile)+"?_pragma=busy_timeout(10000)")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = db.Close() }()
	_, err = db.ExecContext(t.Context(), statements)
	return err
}

// BreakLog makes every append to the log fail, until mend is called.
func BreakLog(t testing.TB, dir string) (mend func()) {
	t.Helper()
	run := func(statement string) {
		if err := Tamper(t, dir, statement); err != nil {
			t.Fatal(err)
		}
	}
	run(`CREATE TRIGGER broken_log BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'the disk is full'); END`)
	return func() { run(`DROP TRIGGER broken_log`) }
}
