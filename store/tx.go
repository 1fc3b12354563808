package store

import (
	"context"
	"database/sql"
	"time"
)

// Tx is one caller's part of a commit. It sees what earlier callers in the same commit wrote.
type Tx struct {
	*Queries
	// Now is the one time that everything in this transaction happens at.
	Now time.Time

	writer      *writer
	savepoint   bool
	entries     []Entry
	afterCommit []func()
}

// Append adds an entry to a tenant's log when the transaction commits.
func (tx *Tx) Append(entry Entry) { tx.entries = append(tx.entries, entry) }

// AfterCommit runs a quick function once the transaction is durable. It must not write.
func (tx *Tx) AfterCommit(do func()) { tx.afterCommit = append(tx.afterCommit, do) }

// Signal wakes the topic's watchers once the transaction is durable.
func (tx *Tx) Signal(topic Topic) { tx.AfterCommit(func() { tx.writer.store.Signal(topic) }) }

// ConfigVersion returns the version of a tenant's configuration. It costs one query a commit, not one a caller.
func (tx *Tx) ConfigVersion(tenantID string) (int64, error) {
	if version, ok := tx.writer.versions[tenantID]; ok {
		return version, nil
	}
	version, err := tx.writer.queries.GetConfigVersion(context.Background(), tenantID)
	if err == nil {
		tx.writer.versions[tenantID] = version
	}
	return version, err
}

// AdvanceConfigVersion marks a change to a tenant's configuration, and returns the new version.
func (tx *Tx) AdvanceConfigVersion(ctx context.Context, tenantID string) (int64, error) {
	delete(tx.writer.versions, tenantID)
	tx.Signal(ConfigTopic)
	return tx.advanceConfigVersion(ctx, tenantID)
}

// txConn is the connection as a Tx's queries see it. It sets a savepoint before the first of them,
// so a transaction that only appends to the log pays for none. It ignores the caller's context,
// because interrupting SQLite would roll back everybody who shares the commit.
type txConn Tx

func (c *txConn) conn() DBTX {
	if !c.savepoint {
		c.savepoint = true
		c.writer.exec("SAVEPOINT caller")
	}
	return c.writer.conn
}

func (c *txConn) ExecContext(_ context.Context, query string, args ...any) (sql.Result, error) {
	return c.conn().ExecContext(context.Background(), query, args...)
}

func (c *txConn) PrepareContext(_ context.Context, query string) (*sql.Stmt, error) {
	return c.conn().PrepareContext(context.Background(), query)
}

func (c *txConn) QueryContext(_ context.Context, query string, args ...any) (*sql.Rows, error) {
	return c.conn().QueryContext(context.Background(), query, args...)
}

func (c *txConn) QueryRowContext(_ context.Context, query string, args ...any) *sql.Row {
	return c.conn().QueryRowContext(context.Background(), query, args...)
}
