package store

import (
	"context"
	"fmt"
	"strings"
)

// This file stores and reads the records that stay when their part of a log is archived.

// A KeptRecord is a record of a log, with the terms that it is searched by.
type KeptRecord struct {
	ListEventsRow
	// Terms with an empty value are skipped.
	Terms []Term
}

// Keep copies a few records of a tenant's log to where archiving leaves them. It skips those that are there already.
func (tx *Tx) Keep(ctx context.Context, tenantID string, records []KeptRecord) error {
	var events, terms []any
	for _, r := range records {
		events = append(events, tenantID, r.Seq, r.Record, r.Hash)
		for _, term := range r.Terms {
			if term.Value != "" {
				terms = append(terms, tenantID, term.Facet, term.Value, r.Seq/BlockSize)
			}
		}
	}
	if err := tx.insertKept(ctx, "kept_events", events); err != nil {
		return err
	}
	return tx.insertKept(ctx, "kept_terms", terms)
}

// insertKept adds rows of four columns with one statement, because calls wait for each round trip of a transaction.
func (tx *Tx) insertKept(ctx context.Context, table string, values []any) error {
	var rows []string
	for i := 0; i < len(values); i += 4 {
		rows = append(rows, fmt.Sprintf("($%d, $%d, $%d, $%d)", i+1, i+2, i+3, i+4))
	}
	if len(rows) == 0 {
		return nil
	}
	statement := "INSERT INTO " + table + " VALUES " + strings.Join(rows, ", ") + " ON CONFLICT DO NOTHING"
	_, err := tx.db.ExecContext(ctx, statement, values...)
	return err
}

// ListKeptEvents returns a tenant's kept records from first to last, or the first BlockSize of them.
func (q *Queries) ListKeptEvents(ctx context.Context, tenantID string, first, last int64) ([]ListEventsRow, error) {
	kept, err := q.listKeptEvents(ctx, tenantID, first, last)
	rows := make([]ListEventsRow, len(kept))
	for i, row := range kept {
		rows[i] = ListEventsRow(row)
	}
	return rows, err
}
