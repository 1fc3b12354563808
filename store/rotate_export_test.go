package store

import (
	"context"
	"strings"
)

// This file gives the package's external tests access to parts of a rotation.

// WithSteps returns a rotation whose steps are run by step.
func (r Rotation) WithSteps(step func(name string, do func() error) error) Rotation {
	r.step = step
	return r
}

// SealedColumns returns the primary key of each column that a rotation encrypts again, by table.column.
func SealedColumns() map[string]string {
	keys := map[string]string{}
	for _, c := range sealedColumns {
		keys[c.table+"."+c.column] = strings.Join(c.key, " ")
	}
	return keys
}

// ColumnsThatMayBeSealed returns the same for every column of a SQLite database that holds bytes or is called sealed.
// An append-only table cannot be rewritten, so there only the name counts.
func ColumnsThatMayBeSealed(ctx context.Context, s *Store) (map[string]string, error) {
	rows, err := s.readers.QueryContext(ctx, `SELECT t.name || '.' || c.name,
		coalesce((SELECT group_concat(k.name, ' ' ORDER BY k.pk) FROM pragma_table_info(t.name) AS k WHERE k.pk), '')
		FROM sqlite_schema AS t, pragma_table_info(t.name) AS c
		WHERE t.type = 'table' AND (c.name LIKE '%seal%' OR c.type IN ('BYTEA', 'BLOB')
			AND NOT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = t.name || '_no_update'))`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	keys := map[string]string{}
	for rows.Next() {
		var column, key string
		if err := rows.Scan(&column, &key); err != nil {
			return nil, err
		}
		keys[column] = key
	}
	return keys, rows.Err()
}
