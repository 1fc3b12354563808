package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

// This file begins and ends a writer's transaction on PostgreSQL, in one round trip each.
//
// A transaction first takes the lock of its scope, so the commits of one scope run one at a time across all replicas.
// Then no log can fork, and what a transaction has read within its scope stays true until it commits.
// Locks are always taken in this order: the installation, the scope, the scope's rows, the guesses at addresses,
// the installation's row.

const (
	// tenantConnections is how many tenants can commit at the same time in one process.
	tenantConnections = 8
	// writerConnections adds one for SharedScope and one for InstallationScope, so heartbeats never wait for a turn.
	writerConnections = tenantConnections + 2
	// writerIdleTime is how long a connection is kept that no writer uses.
	writerIdleTime = time.Minute

	// lockScope takes the lock of one tenant, or with an empty id that of SharedScope.
	lockScope = `SELECT pg_advisory_xact_lock(hashtextextended('countersign ' || current_schema() || ' ' || $1, 0))`

	// exclusivePatience is how long a write tries to get the installation's lock. It is the lock_timeout of the others.
	exclusivePatience = 45 * time.Second

	// raiseLatestTimeUnlessLocked is raiseLatestTime that waits for no other commit. It is tried again a second later.
	raiseLatestTimeUnlessLocked = `UPDATE installation SET latest_at = $1
		WHERE EXISTS (SELECT FROM installation WHERE latest_at < $1 FOR UPDATE SKIP LOCKED)`
)

// beginPostgres takes a connection from the pool, and starts a transaction that has the locks of the writer's scope.
// Whatever it returns, leavePostgres must follow.
func (w *writer) beginPostgres() error {
	set := &w.store.writerSet
	if w.scope.kind == oneTenant {
		set.tenantTurns <- struct{}{}
	}
	if err := w.connectAndLock(); err != nil {
		return err
	}
	set.hooks.Lock()
	w.holdsHooks = w.scope == InstallationScope
	if !w.holdsHooks {
		set.hooks.Unlock()
	}
	return nil
}

// connectAndLock passes over the connections that broke while they were idle, as all do when the database restarts.
func (w *writer) connectAndLock() (err error) {
	for range writerConnections + 1 {
		w.held, err = w.store.writers.Conn(context.Background())
		if err != nil {
			return err
		}
		w.conn = &prepared{DBTX: w.held, byDriver: true}
		w.queries = New(w.conn)
		w.forgetAfterReconnecting()
		if w.scope == InstallationScope {
			err = w.lockInstallation()
		} else {
			err = w.lockOwnScope()
		}
		if !isConnectionLost(err) {
			return err
		}
		w.disconnect()
	}
	return err
}

// forgetAfterReconnecting drops what the writer remembers of the logs, if any writer has used a new connection since
// this one's last commit. That connection may lead to a database that has been restored, or to a standby.
func (w *writer) forgetAfterReconnecting() {
	connections := &w.store.writerSet.connections
	_ = w.onDriver(func(conn *pgx.Conn) error { // A connection that was just taken is not closed.
		notes := conn.PgConn().CustomData()
		if notes["counted"] == nil {
			notes["counted"] = true
			connections.Add(1)
		}
		return nil
	})
	count := connections.Load()
	if count != w.connectionsSeen {
		w.connectionsSeen = count
		clear(w.chains)
	}
}

const beginReadCommitted = `BEGIN ISOLATION LEVEL READ COMMITTED`

// lockOwnScope begins a transaction in the scope of a tenant, or in SharedScope. Each statement sees what was
// committed before it began, so those after the lock see all that its last holder wrote.
func (w *writer) lockOwnScope() error {
	var batch pgx.Batch
	batch.Queue(beginReadCommitted)
	batch.Queue(`SELECT pg_advisory_xact_lock_shared(` + installationLock + `)`)
	batch.Queue(lockScope, storable([]any{w.scope.tenantID})...)
	if w.scope.kind == oneTenant {
		w.queueTenantReads(&batch)
	}
	batch.Queue("SAVEPOINT caller")
	w.savepointIsBehind = false
	return w.send(&batch)
}

// queueTenantReads adds the reads that nearly every commit of a tenant needs.
func (w *writer) queueTenantReads(batch *pgx.Batch) {
	tenantID := w.scope.tenantID
	batch.Queue(getTenantVersions, storable([]any{tenantID})...).QueryRow(func(row pgx.Row) error {
		var versions GetTenantVersionsRow
		err := row.Scan(&versions.ConfigVersion, &versions.SignOnVersion)
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		}
		w.versions[tenantID] = versions
		return err
	})
	batch.Queue(lastRun, storable([]any{tenantID})...).QueryRow(func(row pgx.Row) error {
		var last lastRunRow
		err := row.Scan(&last.Seq, &last.Hash)
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		}
		w.logEnd = new(endOfRun(last.Seq, last.Hash))
		return err
	})
}

// lockInstallation begins a transaction in InstallationScope.
func (w *writer) lockInstallation() error {
	patience, cancel := context.WithTimeout(context.Background(), exclusivePatience)
	defer cancel()
	ctx := context.Background()
	return w.onDriver(func(conn *pgx.Conn) error {
		return takeInstallationLock(patience, conn, func(limitWait string) error {
			_, err := conn.Exec(ctx, beginReadCommitted+`; `+limitWait+`;
				SELECT pg_advisory_xact_lock(`+installationLock+`); SET LOCAL lock_timeout = '45s'`)
			if err != nil {
				_, _ = conn.Exec(ctx, "ROLLBACK") // If this fails, so does the next statement.
			}
			return err
		})
	})
}

// commitPostgres sends the jobs' records, the statements that they have left for the end, their signals, and COMMIT.
//
// All tenants share the installation's row and the lock of NOTIFY. Those statements come last, so that the database
// holds their locks only while it commits, and never while it waits for this process.
func (w *writer) commitPostgres(jobs []*job) error {
	var batch pgx.Batch
	if w.scope != InstallationScope {
		batch.Queue("RELEASE caller") // Otherwise each commit would use up a second transaction id.
	}
	if err := w.appendEntries(jobs, New(batchConn{batch: &batch})); err != nil {
		return err
	}
	for _, j := range jobs {
		if j.err == nil {
			j.tx.queueAddressGuesses(&batch) // This comes first, since the statements below may lock the installation's row.
		}
	}
	queue := func(s statement) { batch.Queue(s.sql, storable(s.args)...) }
	for _, j := range jobs {
		if j.err == nil {
			for _, s := range j.tx.atCommit {
				queue(s)
			}
		}
	}
	if topics := topicsOf(jobs); len(topics) > 0 {
		queue(w.store.broadcast(topics))
	}
	if now, due := w.timeToSave(); due {
		batch.Queue(raiseLatestTimeUnlessLocked, Millis(now))
	}
	batch.Queue("COMMIT").Exec(func(tag pgconn.CommandTag) error {
		if tag.String() != "COMMIT" {
			return pgx.ErrTxCommitRollback
		}
		return nil
	})
	return w.send(&batch)
}

// A batchConn adds statements to a batch instead of running them. It is only for those whose result is not used.
type batchConn struct {
	DBTX
	batch *pgx.Batch
}

func (c batchConn) ExecContext(_ context.Context, query string, args ...any) (sql.Result, error) {
	c.batch.Queue(query, storable(args)...)
	return driver.ResultNoRows, nil
}

// send runs a batch in one round trip. After a statement that fails, the database skips the rest.
// A connection needs one more round trip the first time, to prepare the statements.
func (w *writer) send(batch *pgx.Batch) error {
	return w.onDriver(func(conn *pgx.Conn) error { return conn.SendBatch(context.Background(), batch).Close() })
}

// onDriver runs do with the driver's own form of the writer's connection, for what database/sql does not offer.
func (w *writer) onDriver(do func(*pgx.Conn) error) error {
	return w.held.Raw(func(conn any) error { return do(conn.(*stdlib.Conn).Conn()) })
}

// leavePostgres gives up what beginPostgres took. The transaction has ended, and its hooks have run.
func (w *writer) leavePostgres() {
	set := &w.store.writerSet
	w.logEnd = nil
	if w.held != nil {
		_ = w.held.Close() // It goes back to the pool.
		w.held = nil
	}
	if w.holdsHooks {
		w.holdsHooks = false
		set.hooks.Unlock()
	}
	if w.scope.kind == oneTenant {
		<-set.tenantTurns
	}
}
