package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"
)

// This file is what a function that is passed to Write can do.

// Tx is one caller's part of a commit. It sees what earlier callers in the same commit wrote.
type Tx struct {
	*Queries
	// Now is the one time that everything in this transaction happens at.
	Now time.Time

	writer      *writer
	scope       Scope
	pipeline    *pipeline // nil if the queries use txConn
	savepoint   bool      // whether a savepoint has been set for this caller
	endsCommit  bool      // no other caller may follow in the same commit
	entries     []Entry
	atCommit    []statement
	afterCommit []func()
	topics      []Topic
	// addressGuesses are the changes to that table that wait for the commit.
	addressGuesses []statement
	// failed is the error of the first statement that failed. As in PostgreSQL, no later statement runs.
	failed error
}

// Replica names the process that the transaction is in.
func (tx *Tx) Replica() string { return tx.writer.store.Replica }

// SteadyNow is the store's SteadyNow.
func (tx *Tx) SteadyNow() time.Time { return tx.writer.store.SteadyNow() }

// ClockLag is the store's ClockLag.
func (tx *Tx) ClockLag() time.Duration { return tx.writer.store.ClockLag() }

// Append adds an entry to a tenant's log when the transaction commits.
// If the tenant is outside the transaction's scope, the transaction fails.
func (tx *Tx) Append(entry Entry) {
	tx.failed = cmp.Or(tx.failed, tx.scope.check(entry.TenantID))
	tx.entries = append(tx.entries, entry)
}

// execAtCommit runs a statement whose effect nothing in the commit reads. With PostgreSQL it is sent together with
// COMMIT, so it costs no round trip, and the database never holds its rows locked while it waits for this process.
func (tx *Tx) execAtCommit(query string, args ...any) error {
	if tx.writer.store.postgres == nil {
		_, err := tx.db.ExecContext(context.Background(), query, args...)
		return err
	}
	tx.atCommit = append(tx.atCommit, statement{query, args})
	return nil
}

// AfterCommit runs a quick function once the transaction is durable. It must not write.
func (tx *Tx) AfterCommit(do func()) { tx.afterCommit = append(tx.afterCommit, do) }

// Signal wakes the topic's watchers, in every replica, once the transaction is durable.
func (tx *Tx) Signal(topic Topic) { tx.topics = append(tx.topics, topic) }

// ConfigVersion returns the version of a tenant's configuration. All callers in one commit share one query for it.
func (tx *Tx) ConfigVersion(tenantID string) (int64, error) {
	versions, err := tx.tenantVersions(tenantID)
	return versions.ConfigVersion, err
}

// tenantVersions reads both of a tenant's versions in one query, and remembers them for the rest of the commit.
func (tx *Tx) tenantVersions(tenantID string) (GetTenantVersionsRow, error) {
	if err := tx.scope.check(tenantID); err != nil {
		return GetTenantVersionsRow{}, err
	}
	if versions, ok := tx.writer.versions[tenantID]; ok {
		return versions, nil
	}
	if tx.pipeline != nil && tx.pipeline.used {
		if err := tx.pipeline.flush(); err != nil {
			return GetTenantVersionsRow{}, err
		}
	}
	versions, err := tx.writer.queries.GetTenantVersions(context.Background(), tenantID)
	if err == nil {
		tx.writer.versions[tenantID] = versions
	} else if !errors.Is(err, ErrNotFound) {
		tx.writer.failure = err // This query ran outside any savepoint, so the whole commit fails.
	}
	return versions, err
}

// AdvanceConfigVersion marks a change to a tenant's configuration, and returns the new version.
func (tx *Tx) AdvanceConfigVersion(ctx context.Context, tenantID string) (int64, error) {
	if err := tx.scope.check(tenantID); err != nil {
		return 0, err
	}
	delete(tx.writer.versions, tenantID)
	tx.Signal(ConfigTopic)
	return tx.advanceConfigVersion(ctx, tenantID)
}

// PutCallWatermark stores this replica's call watermark for a tenant. It adds no round trip to the commit.
func (tx *Tx) PutCallWatermark(tenantID string, seq int64) error {
	return tx.execAtCommit(putCallWatermark, tx.Replica(), tenantID, seq)
}

// txConn is the connection as a Tx's queries see it. It sets a savepoint before the first of them,
// so a transaction that only appends to the log pays for none. It ignores the caller's context,
// because interrupting SQLite would roll back everybody who shares the commit.
type txConn Tx

// cancelledContext makes a statement fail without being sent.
var cancelledContext = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// context sets the caller's savepoint if need be, and returns the context for the next statement. After a failure it
// is a cancelled one: the database may have rolled back, and would then commit each later statement by itself.
func (c *txConn) context() context.Context {
	if !c.savepoint {
		c.savepoint = true
		c.writer.exec("SAVEPOINT caller")
	}
	if c.failed != nil || c.writer.failure != nil {
		return cancelledContext
	}
	return context.Background()
}

// end completes a job that has returned err, or undoes it. It returns the job's result.
func (c *txConn) end(err error) error {
	if !c.savepoint {
		return err
	}
	if err != nil {
		c.writer.exec("ROLLBACK TO caller")
		clear(c.writer.versions)
	}
	c.writer.exec("RELEASE caller")
	return err
}

func (c *txConn) ExecContext(_ context.Context, query string, args ...any) (sql.Result, error) {
	result, err := c.writer.conn.ExecContext(c.context(), query, args...)
	c.failed = cmp.Or(c.failed, c.writer.failure, err) // The earliest error is the cause of the others.
	return result, c.failed
}

func (c *txConn) PrepareContext(_ context.Context, query string) (*sql.Stmt, error) {
	return c.writer.conn.PrepareContext(c.context(), query)
}

func (c *txConn) QueryContext(_ context.Context, query string, args ...any) (*sql.Rows, error) {
	return c.writer.conn.QueryContext(c.context(), query, args...)
}

func (c *txConn) QueryRowContext(_ context.Context, query string, args ...any) *sql.Row {
	row := c.writer.conn.QueryRowContext(c.context(), query, args...)
	c.failed = cmp.Or(c.failed, row.Err())
	return row
}
