package store_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests cover transactions, the data folder and sealing.

// addTenant writes a row and a log entry, so that a test can check that both commit or neither does.
func addTenant(t *testing.T, db *store.Store, tx *store.Tx, id string) error {
	t.Helper()
	tx.Append(store.Entry{TenantID: "log", Fields: fmt.Appendf(nil, `{"added":%q}`, id)})
	return tx.CreateTenant(t.Context(), id, id, db.Keys.NewTenantSecret(id), 1)
}

// counts returns how many of addTenant's rows and log entries have been committed.
func counts(t *testing.T, db *store.Store) (tenants, events int) {
	t.Helper()
	rows, err := db.Read.ListTenants(t.Context())
	assert.NoError(t, err)
	records, err := db.Read.ListEvents(t.Context(), "log", 1, 1000)
	assert.NoError(t, err)
	return len(rows), len(records)
}

func TestCallersWhoShareACommitFailAlone(t *testing.T) {
	db, _ := storetest.Open(t)
	var wg sync.WaitGroup
	for i := range 90 {
		wg.Go(func() {
			committed := false
			err := db.Write(t.Context(), func(tx *store.Tx) error {
				tx.AfterCommit(func() { committed = true })
				if err := addTenant(t, db, tx, fmt.Sprint("t", i)); err != nil || i%3 == 0 {
					return err
				}
				if i%3 == 1 {
					panic("a bug")
				}
				return errors.New("changed its mind")
			})
			if want := i%3 == 0; (err == nil) != want || committed != want {
				t.Errorf("caller %d: error %v, hook ran: %t", i, err, committed)
			}
		})
	}
	wg.Wait()
	if tenants, events := counts(t, db); tenants != 30 || events != 30 {
		t.Errorf("got %d rows and %d events, want 30 of each", tenants, events)
	}
}

func TestAChangeIsLostWithItsRecord(t *testing.T) {
	db, _ := storetest.Open(t)
	add := func() error {
		return db.Write(t.Context(), func(tx *store.Tx) error { return addTenant(t, db, tx, "a") })
	}
	mend := storetest.BreakLog(t, db.Dir)
	if err := add(); err == nil || !strings.Contains(err.Error(), "the disk is full") {
		t.Fatalf("got %v, want the cause", err)
	}
	if tenants, _ := counts(t, db); tenants != 0 {
		t.Fatal("the change committed without its record")
	}
	mend()
	assert.NoError(t, add())
	if last, _ := db.Read.LastEvent(t.Context(), "log"); last.Seq != 1 {
		t.Errorf("the log ends at %d, want 1", last.Seq)
	}
}

func TestWhatATransactionReadsStaysTrueUntilItCommits(t *testing.T) {
	a, clock := storetest.Open(t)
	var wg sync.WaitGroup
	for _, db := range []*store.Store{a, storetest.OpenAt(t, a.Dir, clock)} {
		wg.Go(func() {
			for range 50 {
				// If two transactions counted the same tenants, they would add the same one, and the second would fail.
				if err := db.Write(t.Context(), func(tx *store.Tx) error {
					tenants, err := tx.ListTenants(t.Context())
					if err != nil {
						return err
					}
					return addTenant(t, db, tx, fmt.Sprint(len(tenants)))
				}); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
}

func TestTheLogIsAppendOnly(t *testing.T) {
	db, _ := storetest.Open(t)
	assert.NoError(t, db.Write(t.Context(), func(tx *store.Tx) error { return addTenant(t, db, tx, "a") }))
	for _, statement := range []string{`UPDATE events SET record = '{}'`, `DELETE FROM events`} {
		if err := storetest.Tamper(t, db.Dir, statement); err == nil || !strings.Contains(err.Error(), "append-only") {
			t.Errorf("%s: got %v", statement, err)
		}
	}
}

func TestOnlyTheOwnerCanReadTheFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a folder #1?")
	assert.NoError(t, os.Mkdir(dir, 0o755))
	db := storetest.OpenAt(t, dir, &storetest.Clock{})
	assert.NoError(t, db.Write(t.Context(), func(tx *store.Tx) error { return addTenant(t, db, tx, "a") }))
	paths, err := filepath.Glob(filepath.Join(filepath.Dir(dir), "*", "*"))
	assert.NoError(t, err)
	if len(paths) != 6 && storetest.Postgres == "" {
		t.Errorf("got %v, want the key, two locks, the database and its two journal files", paths)
	}
	for _, path := range append(paths, dir) {
		info, err := os.Stat(path)
		assert.NoError(t, err)
		if runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
}

func TestAFolderWithOtherUsesIsNotClosedToThem(t *testing.T) {
	dir := t.TempDir()
	assert.NoError(t, os.Chmod(dir, 0o755))
	assert.NoError(t, os.WriteFile(filepath.Join(dir, "index.html"), nil, 0o644))
	db, err := store.Open(t.Context(), store.Location{Dir: dir}, time.Now)
	assert.NoError(t, err)
	assert.NoError(t, db.Close())
	for name, want := range map[string]os.FileMode{".": 0o755, store.DatabaseFile: 0o600, store.KeyFile: 0o600} {
		info, err := os.Stat(filepath.Join(dir, name))
		assert.NoError(t, err)
		if runtime.GOOS != "windows" && info.Mode().Perm() != want {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
}

func TestAFolderThatDoesNotFitIsRefused(t *testing.T) {
	for cause, spoil := range map[string]func(t *testing.T, dir string) error{
		"every user may write": func(_ *testing.T, dir string) error { return os.Chmod(dir, 0o777) },
		"without its key":      func(_ *testing.T, dir string) error { return os.Remove(filepath.Join(dir, store.KeyFile)) },
		"is not a key": func(_ *testing.T, dir string) error {
			return os.WriteFile(filepath.Join(dir, store.KeyFile), []byte("hello"), 0o600)
		},
		"is not the key": func(_ *testing.T, dir string) error {
			return os.WriteFile(filepath.Join(dir, store.KeyFile), []byte(strings.Repeat("ab", 32)+"\r\n"), 0o600)
		},
		"run a newer one": func(t *testing.T, dir string) error {
			t.Helper()
			return storetest.Tamper(t, dir, `INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, TRUE)`)
		},
	} {
		t.Run(cause, func(t *testing.T) {
			db, clock := storetest.Open(t)
			assert.NoError(t, db.Write(t.Context(), func(tx *store.Tx) error { return addTenant(t, db, tx, "a") }))
			assert.NoError(t, spoil(t, db.Dir))
			_, err := store.Open(t.Context(), storetest.Location(t, db.Dir), clock.Now)
			if err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestASealedValueOpensOnlyInItsPlace(t *testing.T) {
	db, _ := storetest.Open(t)
	sealed := db.Keys.Seal([]byte("secret"), "tenant", "row")
	if value, err := db.Keys.Open(sealed, "tenant", "row"); err != nil || string(value) != "secret" {
		t.Errorf("got %q, %v", value, err)
	}
	if _, err := db.Keys.Open(sealed, "other", "row"); err == nil {
		t.Error("it opened for another tenant")
	}
	if _, err := db.Keys.Open(sealed[:5], "tenant", "row"); err == nil {
		t.Error("a cut value opened")
	}
}

func TestTextThatPostgreSQLRefusesReachesNoQuery(t *testing.T) {
	db, _ := storetest.Open(t)
	assert.NoError(t, db.Write(t.Context(), func(tx *store.Tx) error { return addTenant(t, db, tx, "a\x00b\xff") }))
	tenants, err := db.Read.ListTenants(t.Context())
	assert.NoError(t, err)
	if tenants[0].Name != "a\uFFFDb\uFFFD" {
		t.Errorf("stored %q", tenants[0].Name)
	}
	if _, err := db.Read.GetTenantVersions(t.Context(), "a\x00b\xff"); err != nil {
		t.Errorf("the same text does not find it: %v", err)
	}
}
