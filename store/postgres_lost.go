package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"net"

	"github.com/jackc/pgx/v5/pgconn"
)

// This file deals with connections to PostgreSQL that broke while they were in a pool.

// isConnectionLost reports whether an error means that a connection which once worked no longer does.
func isConnectionLost(err error) bool {
	if _, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return false
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.SeverityUnlocalized == "FATAL" || refusal.Severity == "FATAL"
	}
	_, isNetwork := errors.AsType[*net.OpError](err)
	return isNetwork || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, pgconn.ErrConnClosed) || errors.Is(err, driver.ErrBadConn) || errors.Is(err, sql.ErrConnDone)
}

// reads returns the queries that run on the pool of readers.
func (d *database) reads() *Queries {
	if d.postgres == nil {
		return New(newPrepared(d.readers))
	}
	return New(retryingReads{&prepared{DBTX: d.readers, byDriver: true}})
}

// retryingReads wraps the pool of readers. After a restart of the database, each of its connections would fail one
// read. Reading changes nothing, so the read is made again. That saves checking the connection before every read.
type retryingReads struct{ DBTX }

func (r retryingReads) QueryContext(ctx context.Context, query string, args ...any) (rows *sql.Rows, err error) {
	for range postgresReaders + 1 {
		rows, err = r.DBTX.QueryContext(ctx, query, args...)
		if !isConnectionLost(err) {
			break
		}
	}
	return rows, err
}

func (r retryingReads) QueryRowContext(ctx context.Context, query string, args ...any) (row *sql.Row) {
	for range postgresReaders + 1 {
		row = r.DBTX.QueryRowContext(ctx, query, args...)
		if !isConnectionLost(row.Err()) {
			break
		}
	}
	return row
}
