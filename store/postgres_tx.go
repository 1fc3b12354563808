package store

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// This file runs a job's own statements on PostgreSQL, in few round trips.
//
// A statement that returns no rows is not sent until the job needs an answer, or ends. It then goes together with the
// others that wait. If it fails, the error comes from a later statement or from the end of the job. The job fails
// either way, as it would have at once.
//
// A commit has one savepoint, which is set when it begins. It is moved on after a job that has succeeded.

// maxUnsent bounds the statements that a job keeps in memory.
const maxUnsent = 500

// A pipeline is the connection as the queries of one job see it.
type pipeline struct {
	tx     *Tx
	unsent *pgx.Batch
	// used is set once the job has a statement.
	used bool
}

// begin makes sure that the savepoint comes after all that earlier jobs did.
func (p *pipeline) begin() {
	if p.used {
		return
	}
	p.used = true
	p.unsent = new(pgx.Batch)
	w := p.tx.writer
	if w.savepointIsBehind && w.failure == nil {
		// This is a batch of its own. If it shared one that failed, rolling back might undo the job before.
		var batch pgx.Batch
		moveSavepoint(&batch)
		w.failure = w.send(&batch)
	}
	w.savepointIsBehind = true
}

func moveSavepoint(batch *pgx.Batch) {
	batch.Queue("RELEASE caller")
	batch.Queue("SAVEPOINT caller")
}

// flush sends the statements that wait, and returns the job's first failure.
func (p *pipeline) flush() error {
	p.tx.failed = cmp.Or(p.tx.failed, p.tx.writer.failure)
	if p.tx.failed == nil && p.unsent.Len() > 0 {
		p.tx.failed = p.tx.writer.send(p.unsent)
		p.unsent = new(pgx.Batch)
	}
	return p.tx.failed
}

// end completes a job that has returned err, or undoes it. It returns the job's result.
func (p *pipeline) end(err error) error {
	if !p.used {
		return err
	}
	w := p.tx.writer
	if err == nil && p.unsent.Len() > 0 {
		moveSavepoint(p.unsent)
		err = p.flush()
		w.savepointIsBehind = false
	}
	if err != nil {
		w.exec("ROLLBACK TO caller")
		w.savepointIsBehind = false
		clear(w.versions)
	}
	return err
}

// ready prepares for a statement that is sent at once. It fails if the job has failed.
func (p *pipeline) ready() error {
	p.begin()
	return p.flush()
}

func (p *pipeline) ExecContext(_ context.Context, query string, args ...any) (sql.Result, error) {
	p.begin()
	for i, arg := range args {
		if data, ok := arg.([]byte); ok {
			args[i] = bytes.Clone(data) // The caller may change it before it is sent.
		}
	}
	result := &laterResult{pipeline: p}
	p.unsent.Queue(query, storable(args)...).Exec(func(tag pgconn.CommandTag) error {
		result.rows = tag.RowsAffected()
		return nil
	})
	if p.unsent.Len() >= maxUnsent {
		return result, p.flush()
	}
	return result, cmp.Or(p.tx.failed, p.tx.writer.failure)
}

func (p *pipeline) PrepareContext(_ context.Context, query string) (*sql.Stmt, error) {
	if err := p.ready(); err != nil {
		return nil, err
	}
	return p.tx.writer.conn.PrepareContext(context.Background(), query)
}

func (p *pipeline) QueryContext(_ context.Context, query string, args ...any) (*sql.Rows, error) {
	if err := p.ready(); err != nil {
		return nil, err
	}
	rows, err := p.tx.writer.conn.QueryContext(context.Background(), query, args...)
	p.tx.failed = err
	return rows, err
}

func (p *pipeline) QueryRowContext(_ context.Context, query string, args ...any) *sql.Row {
	if p.ready() != nil {
		// A Row cannot be made from an error. A pool gives a failed one for this context, and uses no connection.
		return p.tx.writer.store.readers.QueryRowContext(cancelledContext, query)
	}
	row := p.tx.writer.conn.QueryRowContext(context.Background(), query, args...)
	p.tx.failed = row.Err()
	return row
}

// A laterResult is the result of a statement that may not have been sent yet.
type laterResult struct {
	pipeline *pipeline
	rows     int64
}

func (r *laterResult) RowsAffected() (int64, error) {
	err := r.pipeline.flush()
	return r.rows, err
}

func (*laterResult) LastInsertId() (int64, error) { return 0, errors.ErrUnsupported }
