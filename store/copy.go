package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
)

// This file copies all rows from one database to another, for backups, restores and moves.

// listCopiedTables gives the names of the tables to copy, separated by spaces. SQLite remembers the order in which
// they were created, so each comes after the tables that it refers to.
const listCopiedTables = `SELECT group_concat(name, ' ' ORDER BY rowid) FROM sqlite_schema
	WHERE type = 'table' AND name NOT IN ('goose_db_version', 'sqlite_sequence', 'replicas')
	AND name NOT LIKE 'sqlite_stat%'`

// copyRows copies a whole installation, as it is at one moment, into an empty database of the same format.
// It copies all or nothing. At least one of the two databases must be SQLite.
func copyRows(ctx context.Context, from, to *database, progress Progress) error {
	lite := from
	if from.postgres != nil {
		lite = to
	}
	var tables string
	if err := lite.readers.QueryRowContext(ctx, listCopiedTables).Scan(&tables); err != nil {
		return fmt.Errorf("listing the tables: %w", err)
	}
	source, err := from.readers.BeginTx(ctx, &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead})
	if err != nil {
		return err
	}
	defer source.Rollback() //nolint:errcheck // it only read
	target, err := to.writers.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer target.Rollback() //nolint:errcheck // this fails after a commit

	// A process that has opened the target has written this row, even if it has stored nothing else.
	if _, err := target.ExecContext(ctx, `DELETE FROM installation`); err != nil {
		return err
	}
	tenants, err := New(target).ListTenants(ctx)
	if err != nil {
		return fmt.Errorf("checking that the database is empty: %w", err)
	}
	if len(tenants) > 0 {
		return errors.New("the database already holds an installation: give an empty one")
	}
	var total int64
	for table := range strings.FieldsSeq(tables) {
		count, err := countRows(ctx, source, ` FROM `+table)
		if err != nil {
			return fmt.Errorf("counting the rows of %s: %w", table, err)
		}
		total += count
	}
	copied := progress.counter("copying the data", total)
	inserts := newPrepared(target)
	for table := range strings.FieldsSeq(tables) {
		if err := copyTable(ctx, source, inserts, table, copied); err != nil {
			return fmt.Errorf("copying %s: %w", table, err)
		}
	}
	return target.Commit()
}

// countRows counts the rows of a query, which is given from FROM on.
func countRows(ctx context.Context, db DBTX, from string) (count int64, err error) {
	err = db.QueryRowContext(ctx, `SELECT count(*)`+from).Scan(&count)
	return count, err
}

// One statement inserts this many rows, or fewer if they have this many bytes.
const batchRows, batchBytes = 32, 1 << 20

// copyTable copies the rows of one table, in batches. It tells copied of each.
func copyTable(ctx context.Context, from *sql.Tx, to DBTX, table string, copied func(rows int64)) error {
	rows, err := from.QueryContext(ctx, `SELECT * FROM `+table) //nolint:gosec // the name is one of the schema's
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	var batch []any
	size := 0
	for rows.Next() {
		row := make([]any, len(columns))
		for i := range row {
			row[i] = &row[i] // Scan replaces each pointer with the value of its column.
		}
		if err := rows.Scan(row...); err != nil {
			return err
		}
		for i, value := range row {
			switch value := value.(type) {
			case int64:
				if columns[i].DatabaseTypeName() == "BOOLEAN" { // which SQLite keeps as a number
					row[i] = value != 0
				}
			case []byte:
				row[i] = append([]byte{}, value...) // An empty value must not turn into NULL.
				size += len(value)
			}
		}
		batch = append(batch, row...)
		copied(1)
		if len(batch) == batchRows*len(columns) || size > batchBytes {
			if err := insert(ctx, to, table, len(columns), batch); err != nil {
				return err
			}
			batch = batch[:0]
			size = 0
		}
	}
	if err := rows.Err(); err != nil {
		return err
	}
	return insert(ctx, to, table, len(columns), batch)
}

// insert adds rows to a table with one statement. The values are given row after row, and each row has width of them.
func insert(ctx context.Context, to DBTX, table string, width int, values []any) error {
	if len(values) == 0 {
		return nil
	}
	statement := []byte(`INSERT INTO ` + table + ` VALUES ($1`)
	for i := 1; i < len(values); i++ {
		if i%width == 0 {
			statement = fmt.Appendf(statement, `), ($%d`, i+1)
		} else {
			statement = fmt.Appendf(statement, `, $%d`, i+1)
		}
	}
	_, err := to.ExecContext(ctx, string(statement)+`)`, values...)
	return err
}
