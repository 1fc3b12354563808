package store

import (
	"context"
	"fmt"
	"strings"
)

// This file lists the columns that depend on the master key, and rewrites them for a new one.

// A sealedColumn holds values that Keys.Seal has made. NULL and an empty value stand for none.
type sealedColumn struct {
	table, column string
	// key is the table's primary key. All its columns are text.
	key []string
	// place is SQL for the parts of the place that a value is sealed for.
	place []string
}

// sealedColumns are all but two: the key's history is written anew, and the answers to forms are erased.
var sealedColumns = []sealedColumn{
	{"tenants", "sealed_secret", []string{"id"}, []string{"id", "'secret'"}},
	{"config_items", "sealed", []string{"tenant_id", "kind", "id"}, []string{"tenant_id", "kind", "id"}},
	{"payloads", "sealed", []string{"tenant_id", "request_id", "kind"}, []string{"tenant_id", "request_id", "kind"}},
	{"captures", "sealed", []string{"tenant_id", "call_id", "part"},
		[]string{"tenant_id", "'capture'", "call_id", "part"}},
	{"authenticator_apps", "sealed_secret", []string{"tenant_id", "user_id"}, []string{"tenant_id", "'totp'", "user_id"}},
	{"passkeys", "sealed", []string{"tenant_id", "user_id", "id"}, []string{"tenant_id", "'passkey'", "user_id", "id"}},
	{"invitations", "sealed_draft", []string{"tenant_id", "user_id"}, []string{"tenant_id", "'invitation'", "token_hash"}},
	{"connections", "sealed", []string{"tenant_id", "server_id", "owner_id"},
		[]string{"tenant_id", "'connection'", "id", "owner_id", "binding"}},
	{"connection_attempts", "sealed", []string{"tenant_id", "user_id", "server_id"},
		[]string{"tenant_id", "'connection attempt'", "state_hash", "binding"}},
	{"incidents", "sealed", []string{"tenant_id", "channel_id", "thread", "destination"},
		[]string{"tenant_id", "'incident'", "channel_id"}},
	{"devices", "sealed_subscription", []string{"tenant_id", "id"},
		[]string{"tenant_id", "'subscription'", "user_id", "id"}},
}

// recoveryHashes is the column with the results of Keys.HashCredential.
var recoveryHashes = sealedColumn{
	table: "recovery_codes", column: "hash", key: []string{"tenant_id", "user_id", "hash"},
}

// rowsWithValue is the SQL, from FROM on, that selects the rows which have a value in the column.
func (c sealedColumn) rowsWithValue() string {
	return fmt.Sprintf(` FROM %s WHERE length(%s) > 0`, c.table, c.column)
}

// A storedValue is the value of a sealedColumn in one row.
type storedValue struct {
	value      []byte
	key, place []string
}

// describe names the row of a value, as SQL would select it.
func (c sealedColumn) describe(v storedValue) string {
	conditions := make([]string, len(c.key))
	for i, name := range c.key {
		conditions[i] = fmt.Sprintf("%s = '%s'", name, strings.ReplaceAll(v.key[i], "'", "''"))
	}
	return fmt.Sprintf("%s.%s where %s", c.table, c.column, strings.Join(conditions, " AND "))
}

// rewrite replaces each value of a column with what change returns for it: bytes, text, or nil to leave it.
// The rows are streamed from another connection, which does not see the transaction, and are written in batches.
func (d *database) rewrite(ctx context.Context, tx DBTX, c sealedColumn, change func(storedValue) any) error {
	selected := append(append([]string{c.column}, c.key...), c.place...)
	//nolint:gosec // the names are constants
	rows, err := d.readers.QueryContext(ctx, `SELECT `+strings.Join(selected, ", ")+c.rowsWithValue())
	if err != nil {
		return err
	}
	defer rows.Close()
	var value []byte
	texts := make([]string, len(selected)-1)
	targets := []any{&value}
	for i := range texts {
		targets = append(targets, &texts[i])
	}
	var batch []any
	size := 0
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		key, place := texts[:len(c.key)], texts[len(c.key):]
		changed := change(storedValue{value: value, key: key, place: place})
		if changed == nil {
			continue
		}
		batch = append(batch, changed)
		for _, part := range key {
			batch = append(batch, part)
		}
		size += len(value)
		if len(batch) == batchRows*(1+len(key)) || size > batchBytes {
			if err := d.updateRows(ctx, tx, c, batch); err != nil {
				return err
			}
			batch = nil
			size = 0
		}
	}
	if err := rows.Err(); err != nil {
		return err
	}
	return d.updateRows(ctx, tx, c, batch)
}

// updateRows sets a column in several rows with one statement. For each row, batch has the value and then the key.
func (d *database) updateRows(ctx context.Context, tx DBTX, c sealedColumn, batch []any) error {
	if len(batch) == 0 {
		return nil
	}
	var tuples, matches []string
	for first := 0; first < len(batch); first += 1 + len(c.key) {
		tuple := []string{fmt.Sprintf("$%d", first+1)}
		if _, isBytes := batch[first].([]byte); isBytes && d.postgres != nil {
			tuple[0] += "::bytea" // PostgreSQL takes a parameter in VALUES for text.
		}
		for i := range c.key {
			tuple = append(tuple, fmt.Sprintf("$%d", first+2+i))
		}
		tuples = append(tuples, "("+strings.Join(tuple, ", ")+")")
	}
	for i, name := range c.key {
		matches = append(matches, fmt.Sprintf("%s.%s = given.column%d", c.table, name, i+2))
	}
	statement := fmt.Sprintf(`UPDATE %s SET %s = given.column1 FROM (VALUES %s) AS given WHERE %s`,
		c.table, c.column, strings.Join(tuples, ", "), strings.Join(matches, " AND "))
	result, err := tx.ExecContext(ctx, statement, batch...)
	if err != nil {
		return err
	}
	updated, err := result.RowsAffected()
	if err == nil && updated != int64(len(tuples)) {
		err = fmt.Errorf("%d rows were read, and %d were found again", len(tuples), updated)
	}
	return err
}
