package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
)

// ErrClosed is what Write returns after Close.
var ErrClosed = errors.New("the store is closed")

// maxBatch bounds how long the first caller of a commit waits for the others.
const maxBatch = 256

// Write runs do in a transaction. When it returns nil, all that do wrote and appended is durable;
// when do fails, none of it is. Concurrent callers run one after another and share one commit,
// so do must be quick and must not call Write. Once do has started, the context no longer stops it.
func (s *Store) Write(ctx context.Context, do func(*Tx) error) error {
	j := &job{ctx: ctx, do: do, done: make(chan struct{})}
	if err := s.writer.submit(j); err != nil {
		return err
	}
	<-j.done
	return j.err
}

type job struct {
	ctx  context.Context //nolint:containedctx // it lives as long as the Write call
	do   func(*Tx) error
	tx   Tx
	err  error
	done chan struct{}
}

// writer owns the one connection that writes.
type writer struct {
	store   *Store
	db      *sql.DB
	jobs    chan *job
	stopped chan struct{}
	closing sync.RWMutex
	closed  bool

	// The rest belongs to the writer's goroutine.
	conn     DBTX
	queries  *Queries
	chains   map[string]*chain
	versions map[string]int64
	failure  error // what spoiled the commit under way
}

func startWriter(s *Store, db *sql.DB) *writer {
	// The pool has one connection, so plain BEGIN and COMMIT statements span the statements between
	// them. Unlike a sql.Tx, that keeps statements prepared from one commit to the next.
	conn := newPrepared(db)
	w := &writer{
		store: s, db: db, jobs: make(chan *job, maxBatch), stopped: make(chan struct{}),
		conn: conn, queries: New(conn), chains: map[string]*chain{}, versions: map[string]int64{},
	}
	go w.run()
	return w
}

func (w *writer) submit(j *job) error {
	w.closing.RLock()
	defer w.closing.RUnlock()
	if w.closed {
		return ErrClosed
	}
	w.jobs <- j
	return nil
}

func (w *writer) close() error {
	w.closing.Lock()
	if !w.closed {
		w.closed = true
		close(w.jobs)
	}
	w.closing.Unlock()
	<-w.stopped
	return w.db.Close()
}

func (w *writer) run() {
	defer close(w.stopped)
	for first := range w.jobs {
		batch := w.commit(first)
		for _, j := range batch {
			if j.err == nil && w.failure != nil {
				j.err = fmt.Errorf("writing to the database: %w", w.failure)
			}
			if j.err == nil {
				for _, do := range j.tx.afterCommit {
					do()
				}
			}
			close(j.done)
		}
	}
}

// commit runs the first job, and all that arrive meanwhile, in one database transaction.
func (w *writer) commit(first *job) []*job {
	w.failure = nil
	w.forgetHeads()
	clear(w.versions)
	w.exec("BEGIN IMMEDIATE")
	batch := []*job{first}
	for i := 0; i < len(batch) && w.failure == nil; i++ {
		w.perform(batch[i])
		if len(batch) < maxBatch && len(w.jobs) > 0 && w.failure == nil {
			batch = append(batch, <-w.jobs)
		}
	}
	w.exec("COMMIT")
	if w.failure != nil {
		// This fails, harmlessly, when the database has rolled back by itself.
		_, _ = w.conn.ExecContext(context.Background(), "ROLLBACK")
		clear(w.chains)
	}
	return batch
}

// perform runs one job. A job that fails is undone alone, and the others still commit.
func (w *writer) perform(j *job) {
	if j.err = j.ctx.Err(); j.err != nil {
		return
	}
	tx := &j.tx
	*tx = Tx{Queries: New((*txConn)(tx)), Now: w.store.Now(), writer: w}
	j.err = contain(j.do, tx)
	if tx.savepoint {
		if j.err != nil {
			w.exec("ROLLBACK TO caller")
			clear(w.versions)
		}
		w.exec("RELEASE caller")
	}
	for i := 0; i < len(tx.entries) && j.err == nil && w.failure == nil; i++ {
		w.failure = w.append(tx.entries[i])
	}
}

// exec runs a statement that controls the transaction, unless the commit has already failed.
func (w *writer) exec(statement string) {
	if w.failure == nil {
		_, w.failure = w.conn.ExecContext(context.Background(), statement)
	}
}

// contain keeps one caller's panic from ending the goroutine that everybody writes through.
func contain(do func(*Tx) error, tx *Tx) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic in a transaction: %v\n%s", cause, debug.Stack())
		}
	}()
	return do(tx)
}
