package store_test

import (
	"database/sql"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests upgrade a database that other processes are using.

// holdServingLock takes the lock that a gateway holds while it serves, and returns the function that releases it.
func holdServingLock(t *testing.T, at store.Location) (unlock func()) {
	t.Helper()
	if at.Postgres == "" {
		_, unlock, err := store.LockFolder(at)
		assert.NoError(t, err)
		return unlock
	}
	db := assert.Must(sql.Open("pgx", at.Postgres))
	db.SetMaxOpenConns(1)
	assert.Must(db.ExecContext(t.Context(), `SELECT pg_advisory_lock_shared(`+store.ServingLock+`)`))
	return func() {
		assert.Must(db.ExecContext(t.Context(), `SELECT pg_advisory_unlock_all()`))
		assert.NoError(t, db.Close())
	}
}

func TestADatabaseIsNotUpgradedUnderAGateway(t *testing.T) {
	at := storetest.Location(t, t.TempDir())
	writeUnpackedLog(t, at, 1)
	unlock := holdServingLock(t, at)
	_, err := store.Open(t.Context(), at, new(storetest.Clock).Now)
	if err == nil || !strings.Contains(err.Error(), "stop every serve") {
		t.Fatalf("got %v", err)
	}
	assert.NoError(t, storetest.Tamper(t, at.Dir, `SELECT block FROM event_terms`))
	unlock()

	// A process is not kept from upgrading by its own lock.
	at, unlock, err = store.LockFolder(at)
	assert.NoError(t, err)
	defer unlock()
	assert.NoError(t, assert.Must(store.Open(t.Context(), at, new(storetest.Clock).Now)).Close())
}

func TestProcessesThatStartTogetherUpgradeOnce(t *testing.T) {
	at := storetest.Location(t, t.TempDir())
	want := writeUnpackedLog(t, at, 2)
	var starts sync.WaitGroup
	for range 4 {
		starts.Go(func() {
			db, err := store.Open(t.Context(), at, new(storetest.Clock).Now)
			if err == nil {
				err = db.Close()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	starts.Wait()
	if err := storetest.Tamper(t, at.Dir, `DELETE FROM events`); err == nil {
		t.Error("the upgraded log is not append-only")
	}
	db := storetest.OpenAt(t, at.Dir, new(storetest.Clock))
	assert.Equal(t, reflect.DeepEqual(wholeLog(t, db), want), true, "the log is as it was")
}

// The gateway could write nothing for as long as the rewrite lasts.
func TestACommandDoesNotRewriteAFileThatIsBeingServed(t *testing.T) {
	if storetest.Postgres != "" {
		t.Skip("it is about the SQLite file")
	}
	db, clock := storetest.Open(t)
	assert.NoError(t, storetest.Tamper(t, db.Dir, `PRAGMA auto_vacuum = 0; VACUUM`))
	rewrites := func() (reported bool) {
		at := store.Location{Dir: db.Dir, Progress: func(string, int64, int64) { reported = true }}
		assert.NoError(t, assert.Must(store.Open(t.Context(), at, clock.Now)).Close())
		return reported
	}
	unlock := holdServingLock(t, store.Location{Dir: db.Dir})
	assert.Equal(t, rewrites(), false, "while it is served")
	unlock()
	assert.Equal(t, rewrites(), true, "afterwards")
}
