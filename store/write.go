package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"
)

// This file is the one way to write. A writer is a goroutine that runs the callers' functions one after another, and
// commits those that arrive together in one database transaction. See scope.go for which writer a caller gets.

// ErrClosed is what Write returns after Close.
var ErrClosed = errors.New("the store is closed")

// maxBatch bounds how long the first caller of a commit waits for the others.
const maxBatch = 256

// WriteIn runs do in a transaction. When it returns nil, all that do wrote and appended is durable;
// when do fails, none of it is. What do reads within its scope stays true until the commit.
// Concurrent callers run one after another and share one commit, so do must be quick and must not start another write.
// Once do has started, the context no longer stops it.
func (s *Store) WriteIn(ctx context.Context, scope Scope, do func(*Tx) error) error {
	if scope == TenantScope("") {
		return errNoTenant
	}
	j := &job{ctx: ctx, scope: scope, do: do, done: make(chan struct{})}
	w, err := s.writerFor(scope)
	if err != nil {
		return err
	}
	if err := w.submit(j); err != nil {
		return err
	}
	<-j.done
	j.noteRecords()
	return j.err
}

// outagePatience is long enough for a database's restart or failover.
const outagePatience = 30 * time.Second

// WriteOutcome is WriteTenant for recording how a forwarded call ended, which cannot be learned again later.
// It retries while PostgreSQL is unreachable. It still runs do at most once, since a commit that reported failure may
// have been made.
func (s *Store) WriteOutcome(ctx context.Context, tenantID string, do func(*Tx) error) error {
	ctx = context.WithoutCancel(ctx)
	deadline := time.Now().Add(outagePatience)
	for {
		began := false
		err := s.WriteTenant(ctx, tenantID, func(tx *Tx) error {
			began = true
			return do(tx)
		})
		final := began || errors.Is(err, ErrClosed) || errors.Is(err, errNoTenant)
		if final || s.postgres == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(heartbeatEvery / 4)
	}
}

// A job is one call of WriteIn. The writer sets err, and then closes done.
type job struct {
	ctx   context.Context //nolint:containedctx // it lives as long as the Write call
	scope Scope
	do    func(*Tx) error
	tx    Tx
	err   error
	done  chan struct{}
}

// A writer commits the jobs of one scope. With SQLite, the writer of InstallationScope commits all jobs.
type writer struct {
	store   *Store
	scope   Scope
	jobs    chan *job
	stopped chan struct{}
	closing sync.RWMutex
	closed  bool

	// The rest belongs to the writer's goroutine.

	// held is the writer's connection. It is nil after a failure, and with PostgreSQL between commits. Plain BEGIN and
	// COMMIT statements are sent on it, because with a sql.Tx the statements would not stay prepared.
	held     *sql.Conn
	conn     *prepared // held, with prepared statements
	queries  *Queries
	chains   map[string]*chain               // the end of each tenant's log
	versions map[string]GetTenantVersionsRow // each tenant's versions, as read in this commit
	failure  error                           // why the commit under way has failed
	// timeSavedAt is the time that was last added to a commit.
	timeSavedAt time.Time

	// The rest is only for PostgreSQL.

	// logEnd is the end of the tenant's log when the commit began, or nil if it has not been read.
	logEnd *LastEventRow
	// savepointIsBehind is set while a job has run statements since the savepoint.
	savepointIsBehind bool
	// connectionsSeen is writerSet.connections at the last commit.
	connectionsSeen int64
	// holdsHooks is set while this writer holds writerSet.hooks.
	holdsHooks bool
}

func startWriter(s *Store, scope Scope) *writer {
	w := &writer{
		store:    s,
		scope:    scope,
		jobs:     make(chan *job, maxBatch),
		stopped:  make(chan struct{}),
		chains:   map[string]*chain{},
		versions: map[string]GetTenantVersionsRow{},
	}
	go w.run()
	return w
}

// submit queues a job, unless the writer has been stopped.
func (w *writer) submit(j *job) error {
	w.closing.RLock()
	defer w.closing.RUnlock()
	if w.closed {
		return ErrClosed
	}
	w.jobs <- j
	return nil
}

// stop refuses new jobs, and waits for the queued ones.
func (w *writer) stop() {
	w.closing.Lock()
	if !w.closed {
		w.closed = true
		close(w.jobs)
	}
	w.closing.Unlock()
	<-w.stopped
}

// run commits jobs until the writer is stopped. After each commit it runs the hooks, signals, and releases the callers.
func (w *writer) run() {
	defer close(w.stopped)
	defer w.disconnect()
	busy := false
	for first := range w.jobs {
		if busy {
			w.gather()
		}
		batch := w.commit(first)
		busy = len(batch) > 1
		for _, j := range batch {
			if j.err == nil && w.failure != nil {
				j.err = fmt.Errorf("writing to the database: %w", w.failure)
			}
			if j.err == nil {
				for _, do := range j.tx.afterCommit {
					do()
				}
				for _, topic := range j.tx.topics {
					w.store.Signal(topic)
				}
			}
		}
		if w.store.postgres != nil {
			w.leavePostgres()
		}
		for _, j := range batch {
			close(j.done)
		}
	}
}

// gather yields to other goroutines for as long as that makes the queue grow.
// A commit costs far more than a job in it, so larger batches are worth the short wait.
func (w *writer) gather() {
	queued := -1
	for len(w.jobs) > queued {
		queued = len(w.jobs)
		runtime.Gosched()
	}
}

// commit runs the first job, and all that arrive meanwhile, in one database transaction.
func (w *writer) commit(first *job) []*job {
	clear(w.versions)
	if w.store.postgres == nil {
		drawOnReserve(w.store.Dir)
		w.failure = w.beginSQLite()
	} else {
		w.failure = w.beginPostgres()
	}
	batch := []*job{first}
	for i := 0; i < len(batch) && w.failure == nil; i++ {
		w.perform(batch[i])
		if len(batch) < maxBatch && len(w.jobs) > 0 && w.failure == nil && !batch[i].tx.endsCommit {
			batch = append(batch, <-w.jobs)
		}
	}
	if w.store.postgres == nil {
		w.commitSQLite(batch)
	} else if w.failure == nil {
		w.failure = w.commitPostgres(batch)
	}
	if w.failure != nil {
		w.disconnect()
	}
	return batch
}

// topicsOf returns the topics that the jobs have signalled, each once.
func topicsOf(batch []*job) (topics []string) {
	for _, j := range batch {
		for _, topic := range j.tx.topics {
			topics = append(topics, string(topic))
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// beginSQLite starts a database transaction, and connects first if need be.
func (w *writer) beginSQLite() (err error) {
	ctx := context.Background()
	if w.held == nil {
		w.held, err = w.store.writers.Conn(ctx)
		if err != nil {
			return err
		}
		w.conn = newPrepared(w.held)
		w.queries = New(w.conn)
	}
	_, err = w.conn.ExecContext(ctx, "BEGIN IMMEDIATE") // It waits until no other process is writing.
	return err
}

// commitSQLite stores the records and commits, unless the transaction has already failed.
func (w *writer) commitSQLite(batch []*job) {
	if w.failure == nil {
		w.failure = w.appendEntries(batch, w.queries)
	}
	now, due := w.timeToSave()
	if due && w.failure == nil {
		w.failure = w.queries.raiseLatestTime(context.Background(), Millis(now))
	}
	w.exec("COMMIT")
}

// disconnect rolls back what is uncommitted, and closes the connection.
// It ignores errors, which only mean that the database has done so already.
func (w *writer) disconnect() {
	clear(w.chains)
	if w.held != nil {
		_, _ = w.held.ExecContext(context.Background(), "ROLLBACK")
		w.conn.close()
		_ = w.held.Raw(func(any) error { return driver.ErrBadConn }) // This keeps it from going back to the pool.
		_ = w.held.Close()
		w.held = nil
	}
}

// perform runs one job. A job that fails is undone alone, and the others still commit.
func (w *writer) perform(j *job) {
	j.err = j.ctx.Err()
	if j.err != nil {
		return
	}
	tx := &j.tx
	*tx = Tx{Now: w.store.Now(), writer: w, scope: j.scope}
	end := (*txConn)(tx).end
	tx.Queries = New((*txConn)(tx))
	if w.scope != InstallationScope { // which means PostgreSQL
		tx.pipeline = &pipeline{tx: tx}
		end = tx.pipeline.end
		tx.Queries = New(tx.pipeline)
	}
	err := callRecovering(j.do, tx)
	if err == nil || errors.Is(err, context.Canceled) {
		// The caller may have ignored a failed statement, or have seen only that the next one was cancelled.
		err = cmp.Or(tx.failed, err)
	}
	j.err = end(err)
}

// exec runs a statement that controls the transaction, unless the commit has already failed.
func (w *writer) exec(statement string) {
	if w.failure == nil {
		_, w.failure = w.conn.ExecContext(context.Background(), statement)
	}
}

// callRecovering calls do, and turns a panic into an error. Otherwise one caller could end the writer for everybody.
func callRecovering(do func(*Tx) error, tx *Tx) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic in a transaction: %v\n%s", cause, debug.Stack())
		}
	}()
	return do(tx)
}
