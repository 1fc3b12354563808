package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// This file reads the arguments of many calls at once. sqlc cannot write a list of parameters for both databases.

// idsPerQuery is fixed, so that each query has one text and stays prepared. A shorter list is filled with empty ids.
const idsPerQuery = 128

// The queries take the tenant's id, the name of the part or kind, and idsPerQuery ids.
var (
	listCapturesOf = `SELECT call_id, sealed FROM captures
		WHERE tenant_id = $1 AND part = $2 AND omission = '' AND call_id IN (` + idParameters() + `)`
	listPayloadsOf = `SELECT request_id, sealed FROM payloads
		WHERE tenant_id = $1 AND kind = $2 AND request_id IN (` + idParameters() + `)`
)

func idParameters() string {
	parameters := make([]string, idsPerQuery)
	for i := range parameters {
		parameters[i] = fmt.Sprintf("$%d", i+3)
	}
	return strings.Join(parameters, ", ")
}

// A SealedVisitor is given one sealed value, with the id of its call or request.
type SealedVisitor func(id string, sealed []byte) error

// EachCapture visits one captured part of each of the calls that has it, in any order.
func (q *Queries) EachCapture(ctx context.Context, tenantID, part string, ids []string, visit SealedVisitor) error {
	return q.eachSealed(ctx, listCapturesOf, tenantID, part, ids, visit)
}

// EachPayload visits one kind of payload of each of the requests that has it, in any order.
func (q *Queries) EachPayload(ctx context.Context, tenantID, kind string, ids []string, visit SealedVisitor) error {
	return q.eachSealed(ctx, listPayloadsOf, tenantID, kind, ids, visit)
}

func (q *Queries) eachSealed(
	ctx context.Context, query, tenantID, name string, ids []string, visit SealedVisitor,
) error {
	for batch := range slices.Chunk(ids, idsPerQuery) {
		args := []any{tenantID, name}
		for _, id := range batch {
			args = append(args, id)
		}
		for range idsPerQuery - len(batch) {
			args = append(args, "")
		}
		if err := q.visitRows(ctx, query, args, visit); err != nil {
			return err
		}
	}
	return nil
}

// visitRows holds one row in memory at a time, since a value can be many megabytes.
func (q *Queries) visitRows(ctx context.Context, query string, args []any, visit SealedVisitor) error {
	rows, err := q.db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var id string
		var sealed []byte
		if err := rows.Scan(&id, &sealed); err != nil {
			return err
		}
		if err := visit(id, sealed); err != nil {
			return err
		}
	}
	return rows.Err()
}
