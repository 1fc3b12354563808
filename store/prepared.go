//nolint:sqlclosecheck // a statement outlives the call that prepared it
package store

import (
	"context"
	"database/sql"
	"strings"
	"sync"
	"unicode/utf8"
)

// prepared wraps a connection or a pool, so that each query's text is parsed only once.
type prepared struct {
	DBTX
	// byDriver is set for PostgreSQL, whose driver keeps the statements of each connection prepared.
	byDriver   bool
	statements sync.Map // query text → *sql.Stmt
}

func newPrepared(db DBTX) *prepared { return &prepared{DBTX: db} }

// statement returns the prepared statement for a query, and prepares it on first use.
func (p *prepared) statement(ctx context.Context, query string) (*sql.Stmt, error) {
	if known, ok := p.statements.Load(query); ok {
		return known.(*sql.Stmt), nil
	}
	statement, err := p.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	if known, raced := p.statements.LoadOrStore(query, statement); raced {
		return known.(*sql.Stmt), statement.Close()
	}
	return statement, nil
}

func (p *prepared) close() {
	for _, statement := range p.statements.Range {
		_ = statement.(*sql.Stmt).Close() // its connection may be gone
	}
}

func (p *prepared) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if p.byDriver {
		return p.DBTX.ExecContext(ctx, query, storable(args)...)
	}
	statement, err := p.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return statement.ExecContext(ctx, storable(args)...)
}

func (p *prepared) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if p.byDriver {
		return p.DBTX.QueryContext(ctx, query, storable(args)...)
	}
	statement, err := p.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return statement.QueryContext(ctx, storable(args)...)
}

func (p *prepared) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	if p.byDriver {
		return p.DBTX.QueryRowContext(ctx, query, storable(args)...)
	}
	statement, err := p.statement(ctx, query)
	if err != nil {
		// A Row cannot be made from an error. Running the query unprepared gives a Row with the same error.
		return p.DBTX.QueryRowContext(ctx, query, args...)
	}
	return statement.QueryRowContext(ctx, storable(args)...)
}

// storable replaces, in place, what PostgreSQL refuses in text: NUL and invalid UTF-8. Every parameter passes
// through here, so no outside text can fail a write, and an id that holds either is simply not found.
func storable(args []any) []any {
	for i, arg := range args {
		if text, ok := arg.(string); ok && (strings.ContainsRune(text, 0) || !utf8.ValidString(text)) {
			args[i] = strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
		}
	}
	return args
}
