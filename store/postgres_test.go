//go:build postgres

package store_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests cover what only PostgreSQL has: replicas, lost connections, and the move from SQLite.

// replicas returns two stores that have joined one database.
func replicas(t *testing.T) (a, b *store.Store) {
	t.Helper()
	a, clock := storetest.Open(t)
	b = storetest.OpenAt(t, a.Dir, clock)
	assert.NoError(t, a.Join(t.Context(), ""))
	assert.NoError(t, b.Join(t.Context(), ""))
	return a, b
}

// signal commits a transaction that signals the topics.
func signal(t *testing.T, db *store.Store, topics ...store.Topic) {
	t.Helper()
	assert.NoError(t, db.Write(t.Context(), func(tx *store.Tx) error {
		for _, topic := range topics {
			tx.Signal(topic)
		}
		return nil
	}))
}

func TestSignalsReachOtherReplicas(t *testing.T) {
	a, b := replicas(t)
	expectSignals(t, a, b)
}

// expectSignals checks that a's signals wake b's watchers. No heartbeat runs, so only a notification can.
func expectSignals(t *testing.T, a, b *store.Store) {
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	var listening sync.WaitGroup
	defer listening.Wait()
	defer stop()
	listening.Go(func() { _ = store.Listen(ctx, b) })
	// Wait until b listens. Notifications arrive in order, so once the latest is received, no other is on its way.
	for n, received := 0, false; !received && ctx.Err() == nil; n++ {
		topic := store.Topic(fmt.Sprint("listening/", n))
		changed, unwatch := b.Watch(topic)
		signal(t, a, topic)
		select {
		case <-changed:
			received = true
		case <-time.After(time.Second):
		}
		unwatch()
	}

	tooMany := []store.Topic{"watched"}
	for range 1000 {
		tooMany = append(tooMany, store.RequestTopic(store.NewID("req")))
	}
	for _, topics := range [][]store.Topic{{"watched"}, {"other", "watched"}, tooMany} {
		changed, unwatch := b.Watch("watched")
		signal(t, a, topics...)
		select {
		case <-changed:
		case <-ctx.Done():
			t.Fatalf("not woken among %d topics", len(topics))
		}
		unwatch()
	}
}

func TestAReplicaNoticesThatTheDatabaseWentBack(t *testing.T) {
	a, b := replicas(t)
	beat := store.Heartbeat(b)
	signal(t, a, "lost")
	assert.NoError(t, beat(t.Context()))
	assert.NoError(t, storetest.Tamper(t, a.Dir, `UPDATE installation SET signals = signals - 1`))
	if err := beat(t.Context()); !errors.Is(err, store.ErrWentBack) {
		t.Errorf("got %v", err)
	}
}

func TestTheHeartbeatMakesUpForLostNotifications(t *testing.T) {
	a, b := replicas(t)
	beat := store.Heartbeat(b)
	changed, stop := b.Watch("watched")
	defer stop()
	for _, lost := range []bool{false, true, false} {
		if lost {
			signal(t, a, "watched")
		}
		assert.NoError(t, beat(t.Context()))
		if woken := len(changed) > 0; woken != lost {
			t.Fatalf("woken: %t, want %t", !lost, lost)
		}
		if lost {
			<-changed
		}
	}
}

func TestOnlyASilentReplicaIsRemoved(t *testing.T) {
	a, b := replicas(t)
	// The query divides by zero, and so fails, if b is not listed.
	listed := func() bool {
		return storetest.Tamper(t, a.Dir, `SELECT 1 / COUNT(*) FROM replicas WHERE id = '`+b.Replica+`'`) == nil
	}
	beatA, beatB := store.Heartbeat(a), store.Heartbeat(b)
	for range 3 {
		assert.NoError(t, beatB(t.Context()))
		for range store.MaxMissedHeartbeats {
			assert.NoError(t, beatA(t.Context()))
		}
		if !listed() {
			t.Fatal("a slow replica was removed")
		}
	}
	assert.NoError(t, beatA(t.Context()))
	if listed() {
		t.Error("a silent replica is still listed")
	}
}

func TestAWriteThatLosesItsConnectionLeavesNothing(t *testing.T) {
	db, _ := storetest.Open(t)
	// The writer is the one connection that holds the advisory lock.
	cut := `SELECT pg_terminate_backend(pid, 10000) FROM pg_locks
		WHERE locktype = 'advisory' AND objid = hashtext(current_schema())::oid`
	err := db.Write(t.Context(), func(tx *store.Tx) error {
		_ = addTenant(t, db, tx, "before")
		_ = storetest.Tamper(t, db.Dir, cut)
		_ = addTenant(t, db, tx, "after")
		return nil
	})
	if tenants, events := counts(t, db); err == nil || tenants+events > 0 {
		t.Fatalf("got %v, with %d rows and %d events", err, tenants, events)
	}
	assert.NoError(t, db.Write(t.Context(), func(tx *store.Tx) error { return addTenant(t, db, tx, "later") }))
}

func TestAReadDoesNotFailOnAConnectionFromBeforeARestart(t *testing.T) {
	at := storetest.Location(t, t.TempDir())
	name := store.NewID("test")
	at.Postgres += "&application_name=" + name
	db, err := store.Open(t.Context(), at, time.Now)
	assert.NoError(t, err)
	defer db.Close()
	for range 3 {
		_, err := db.Read.ListTenants(t.Context())
		assert.NoError(t, err)
		const cut = `SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE application_name = $1`
		assert.NoError(t, storetest.Tamper(t, at.Dir, cut, name))
		for range 2 {
			_, err = db.Read.ListTenants(t.Context())
			assert.NoError(t, err)
		}
		assert.NoError(t, storetest.Tamper(t, at.Dir, cut, name))
		_, err = db.Read.GetInstallation(t.Context())
		assert.NoError(t, err)
		assert.NoError(t, storetest.Tamper(t, at.Dir, cut, name))
		assert.NoError(t, db.Ping(t.Context()))
	}
}

func TestAReplicaNeedsTheSameKey(t *testing.T) {
	a, clock := storetest.Open(t)
	at := storetest.Location(t, a.Dir)
	at.Dir = t.TempDir()
	if _, err := store.Open(t.Context(), at, clock.Now); err == nil || !strings.Contains(err.Error(), "without its key") {
		t.Errorf("got %v", err)
	}
}

func TestMoveTakesEverythingAndRetiresTheOldDatabase(t *testing.T) {
	dir, clock := t.TempDir(), &storetest.Clock{}
	lite, err := store.Open(t.Context(), store.Location{Dir: dir}, clock.Now)
	assert.NoError(t, err)
	fill(t, lite)
	assert.NoError(t, lite.Close())

	_, err = store.Open(t.Context(), storetest.Location(t, dir), clock.Now)
	if err == nil || !strings.Contains(err.Error(), "run move first") {
		t.Fatalf("opening PostgreSQL before the move: got %v", err)
	}
	moved, err := store.Move(t.Context(), storetest.Location(t, dir), clock.Now)
	assert.NoError(t, err)
	expectFilled(t, storetest.OpenAt(t, dir, clock))
	if _, err := os.Stat(filepath.Join(dir, store.DatabaseFile)); err == nil {
		t.Error("the old database could still be served")
	}
	assert.NoError(t, os.Rename(filepath.Join(moved, store.DatabaseFile), filepath.Join(dir, store.DatabaseFile)))
	_, err = store.Move(t.Context(), storetest.Location(t, dir), clock.Now)
	if err == nil || !strings.Contains(err.Error(), "already holds an installation") {
		t.Errorf("got %v", err)
	}
}

func TestAnotherProgramsDatabaseIsLeftAlone(t *testing.T) {
	dir, clock := t.TempDir(), &storetest.Clock{}
	assert.NoError(t, storetest.Tamper(t, dir, `CREATE TABLE orders (id INT)`))
	_, err := store.Open(t.Context(), storetest.Location(t, dir), clock.Now)
	if err == nil || !strings.Contains(err.Error(), `another program's tables, such as "orders"`) {
		t.Fatalf("got %v", err)
	}
	if storetest.Tamper(t, dir, `SELECT FROM goose_db_version`) == nil {
		t.Error("a table was left there")
	}

	// Once the installation exists, other tables are allowed beside it.
	assert.NoError(t, storetest.Tamper(t, dir, `DROP TABLE orders`))
	storetest.OpenAt(t, dir, clock)
	assert.NoError(t, storetest.Tamper(t, dir, `CREATE TABLE orders (id INT)`))
	storetest.OpenAt(t, dir, clock)
}
