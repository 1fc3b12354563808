//go:build postgres

package store_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests cover which writes wait for each other on PostgreSQL, and how many round trips they take.

// finishes fails the test if a write waits for something that the test is holding up.
// The limit is below the 30 seconds after which the database would end a stalled transaction by itself.
func finishes(t *testing.T, what string, write func() error) {
	t.Helper()
	done := make(chan error, 1)
	go func() { done <- write() }()
	select {
	case err := <-done:
		assert.NoError(t, err)
	case <-time.After(20 * time.Second):
		t.Fatalf("%s is waiting", what)
	}
}

// A watcher is a connection of the test's own, in a store's schema.
type watcher struct {
	t *testing.T
	*pgx.Conn
}

func watch(t *testing.T, db *store.Store) watcher {
	return watcher{t, connectTo(t, assert.Must(pgx.ParseConfig(storetest.Location(t, db.Dir).Postgres)))}
}

// until repeats a query until it answers true.
func (w watcher) until(query string) {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), 20*time.Second)
	defer cancel()
	for reached := false; !reached; {
		assert.NoError(w.t, w.QueryRow(ctx, query).Scan(&reached))
	}
}

// untilQueued waits until so many connections with an installation's lock, or asking for it, wait for some lock.
func (w watcher) untilQueued(count int) {
	w.t.Helper()
	w.until(fmt.Sprintf(`SELECT COUNT(*) >= %d FROM pg_locks WHERE NOT granted AND pid IN (SELECT pid FROM pg_locks
		WHERE locktype = 'advisory' AND objid = hashtext(current_schema())::oid)`, count))
}

// callIn returns a transaction that does what a held call's does: it reads, changes a row, records and signals.
func callIn(t *testing.T, tenantID string) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		if _, err := tx.AdvanceConfigVersion(t.Context(), tenantID); err != nil {
			return err
		}
		return appendTo(tenantID)(tx)
	}
}

func TestAStalledCommitDelaysNoOtherTenant(t *testing.T) {
	// Each way starts a commit of the tenant "slow", returns once it is stalled, and lets it go on when resume closes.
	ways := map[string]func(t *testing.T, db *store.Store, commits *sync.WaitGroup, resume chan struct{}){
		"in the process": func(t *testing.T, db *store.Store, commits *sync.WaitGroup, resume chan struct{}) {
			stalled := make(chan struct{})
			commits.Go(func() {
				assert.NoError(t, db.WriteTenant(t.Context(), "slow", func(tx *store.Tx) error {
					err := callIn(t, "slow")(tx)
					close(stalled)
					<-resume
					return err
				}))
			})
			<-stalled
		},
		"in the database": func(t *testing.T, db *store.Store, commits *sync.WaitGroup, resume chan struct{}) {
			blocker := watch(t, db)
			assert.Must(blocker.Exec(t.Context(), `BEGIN; INSERT INTO events VALUES ('slow', 1, '', '')`))
			commits.Go(func() { assert.NoError(t, db.WriteTenant(t.Context(), "slow", callIn(t, "slow"))) })
			watch(t, db).untilQueued(1)
			commits.Go(func() {
				<-resume
				assert.Must(blocker.Exec(t.Context(), `ROLLBACK`))
			})
		},
	}
	for name, stall := range ways {
		t.Run(name, func(t *testing.T) {
			a, b := replicas(t)
			createTenants(t, a, "slow", "other")
			var commits sync.WaitGroup
			resume := make(chan struct{})
			finish := sync.OnceFunc(func() {
				close(resume)
				commits.Wait()
			})
			defer finish()
			stall(t, a, &commits, resume)

			// These two must wait, and must not make the others wait behind them.
			waited := func(*store.Tx) error {
				select {
				case <-resume:
					return nil
				default:
					return errors.New("a write did not wait for the stalled commit")
				}
			}
			commits.Go(func() { assert.NoError(t, b.WriteTenant(t.Context(), "slow", waited)) })
			commits.Go(func() { assert.NoError(t, b.Write(t.Context(), waited)) })
			// The write of the installation has made one attempt, and now waits for the commits that were in its way.
			watch(t, a).until(`SELECT EXISTS (SELECT FROM pg_stat_activity
				WHERE query LIKE 'SELECT virtualtransaction%')`)

			for _, db := range []*store.Store{a, b} {
				finishes(t, "another tenant", func() error { return db.WriteTenant(t.Context(), "other", callIn(t, "other")) })
				finishes(t, "a heartbeat", func() error { return store.Heartbeat(db)(t.Context()) })
			}
			var isAttempting bool
			assert.NoError(t, watch(t, a).QueryRow(t.Context(), `SELECT EXISTS (SELECT FROM pg_locks
				WHERE NOT granted AND objid = hashtext(current_schema())::oid)`).Scan(&isAttempting))
			assert.Equal(t, isAttempting, false, "whether somebody waits for the installation's lock again")
			finish()
			assert.Equal(t, assert.Must(a.Read.LastEvent(t.Context(), "slow")).Seq, 1)
			assert.Equal(t, assert.Must(a.Read.LastEvent(t.Context(), "other")).Seq, 2)
		})
	}
}

func TestSlowCommitsDoNotKeepTheInstallationsLockFromOthers(t *testing.T) {
	a, b := replicas(t)
	createTenants(t, a, "busy")
	// The database times the wait for a lock, so these commits must take real time. One replica is always in a commit,
	// and the other waits for it.
	slow := func(*store.Tx) error {
		time.Sleep(300 * time.Millisecond)
		return nil
	}
	ctx, stop := context.WithCancel(t.Context())
	var commits sync.WaitGroup
	defer commits.Wait()
	defer stop()
	for _, db := range []*store.Store{a, b} {
		commits.Go(func() {
			for ctx.Err() == nil {
				assert.NoError(t, db.WriteTenant(t.Context(), "busy", slow))
			}
		})
	}
	watch(t, a).untilQueued(1)
	finishes(t, "a write of the installation", func() error { return a.Write(ctx, appendTo("busy")) })

	at := storetest.Location(t, a.Dir)
	watch(t, a).untilQueued(1)
	finishes(t, "the start of a replica", func() error {
		started, err := store.Open(ctx, at, time.Now)
		if err != nil {
			return err
		}
		return started.Close()
	})
}

func TestWhatATenantsTransactionHasReadStaysTrue(t *testing.T) {
	a, b := replicas(t)
	tenants := make([]string, store.TenantConnections+4)
	for i := range tenants {
		tenants[i] = fmt.Sprint("tenant-", i)
	}
	createTenants(t, a, tenants...)
	const rounds = 10
	var writers sync.WaitGroup
	for _, id := range tenants {
		// Each adds one to a number that it has read. A lost update or a forked log would leave too few.
		increment := func(tx *store.Tx) error {
			seq, err := tx.GetInsightCursor(t.Context(), id)
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
			if _, err := tx.MoveInsightCursor(t.Context(), id, seq+1, seq); err != nil {
				return err
			}
			return appendTo(id)(tx)
		}
		for _, db := range []*store.Store{a, b} {
			for _, scope := range []store.Scope{store.TenantScope(id), store.InstallationScope} {
				writers.Go(func() {
					for range rounds {
						assert.NoError(t, db.WriteIn(t.Context(), scope, increment))
					}
				})
			}
		}
	}
	writers.Wait()
	for _, id := range tenants {
		assert.Equal(t, assert.Must(a.Read.GetInsightCursor(t.Context(), id)), 4*rounds)
		assert.Equal(t, assert.Must(a.Read.LastEvent(t.Context(), id)).Seq, 4*rounds)
	}
}

func TestACommitOfRecordsTakesTwoRoundTrips(t *testing.T) {
	roundTrips := storetest.CountRoundTrips(t)
	db, clock := storetest.Open(t)
	createTenants(t, db, "a")
	for round, calls := range []int{1, 1, 1, 10, 200, 200} {
		clock.Advance(time.Minute) // Each commit also stores the time.
		call := func(tx *store.Tx) error {
			if _, err := tx.ConfigVersion("a"); err != nil {
				return err
			}
			terms := []store.Term{{Facet: "call", Value: store.NewID("call")}}
			tx.Append(store.Entry{TenantID: "a", Fields: []byte(`{"event":"test"}`), Terms: terms})
			tx.Signal("some topic")
			return tx.PutCallWatermark("a", 0)
		}
		before := roundTrips.Load()
		var callers sync.WaitGroup
		// The first caller keeps the commit open until all the others have joined the queue.
		assert.NoError(t, db.WriteTenant(t.Context(), "a", func(tx *store.Tx) error {
			for range calls - 1 {
				callers.Go(func() { assert.NoError(t, db.WriteTenant(t.Context(), "a", call)) })
			}
			for tx.Queued() < calls-1 {
				runtime.Gosched()
			}
			return call(tx)
		}))
		callers.Wait()
		if round > 0 { // The first prepares its statements.
			assert.Equal(t, roundTrips.Load()-before, 2, fmt.Sprint("round trips for ", calls, " calls"))
		}
	}
}

func TestTheLogGoesOnFromWhatADatabaseHasAfterAFailover(t *testing.T) {
	at := storetest.Location(t, t.TempDir())
	name := store.NewID("test")
	at.Postgres += "&application_name=" + name
	db := assert.Must(store.Open(t.Context(), at, time.Now))
	defer db.Close()
	for range 3 {
		assert.NoError(t, db.WriteTenant(t.Context(), "a", appendTo("a")))
	}
	storetest.Unguard(t, at.Dir)
	assert.NoError(t, storetest.Tamper(t, at.Dir, `DELETE FROM events WHERE seq > 1`))
	const cut = `SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE application_name = $1`
	assert.NoError(t, storetest.Tamper(t, at.Dir, cut, name))
	// Another writer is the one that finds the connection broken.
	assert.NoError(t, db.WriteTenant(t.Context(), "b", appendTo("b")))
	assert.NoError(t, db.WriteTenant(t.Context(), "a", appendTo("a")))
	assert.Equal(t, assert.Must(db.Read.LastEvent(t.Context(), "a")).Seq, 2)
}

func TestJobsWithUnsentStatementsFailAlone(t *testing.T) {
	db, _ := storetest.Open(t)
	createTenants(t, db, "a")
	ctx := t.Context()
	errOwn := errors.New("the job's own error")
	duplicate := func(tx *store.Tx) { _ = tx.CreateTenant(ctx, "a", "a", []byte("secret"), 1) }
	read := func(tx *store.Tx) error {
		_, err := tx.GetTenant(ctx, "a")
		return err
	}
	// Each job stores a checkpoint, and then ends in one of these ways. Every way comes after every other.
	endings := []struct {
		failure string
		end     func(*store.Tx) error
	}{
		{"", func(*store.Tx) error { return nil }},
		{"", read},
		{errOwn.Error(), func(*store.Tx) error { return errOwn }},
		{errOwn.Error(), func(tx *store.Tx) error { return errors.Join(read(tx), errOwn) }},
		{"duplicate key", func(tx *store.Tx) error { duplicate(tx); return nil }},
		{"duplicate key", func(tx *store.Tx) error { duplicate(tx); return read(tx) }},
		{"duplicate key", func(tx *store.Tx) error { duplicate(tx); _ = read(tx); return nil }},
	}
	var order []int
	for first := range endings {
		for second := range endings {
			order = append(order, first, second)
		}
	}
	results := make([]error, len(order))
	var callers sync.WaitGroup
	assert.NoError(t, db.WriteTenant(ctx, "a", func(first *store.Tx) error {
		for i, ending := range order {
			callers.Go(func() {
				results[i] = db.WriteTenant(ctx, "a", func(tx *store.Tx) error {
					return errors.Join(tx.InsertCheckpoint(ctx, "a", int64(i), "note"), endings[ending].end(tx))
				})
			})
			for first.Queued() <= i {
				runtime.Gosched()
			}
		}
		return nil
	}))
	callers.Wait()
	for i, ending := range order {
		failure := endings[ending].failure
		stored := assert.Must(db.Read.CheckpointUpTo(ctx, "a", int64(i))).Seq == int64(i)
		succeeded := results[i] == nil
		if stored != succeeded || succeeded != (failure == "") || !strings.Contains(fmt.Sprint(results[i]), failure) {
			t.Errorf("job %d with ending %d: got %v, stored: %t", i, ending, results[i], stored)
		}
	}
}
