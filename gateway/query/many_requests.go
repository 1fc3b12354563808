package query

import (
	"context"
	"fmt"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/store"
)

// This file reads what the rows of a page need in one query. A query for each row is slow if the database is far away.

// requestsOf returns the requests that some records name, by their ids. It reads only those that are not among the
// known ones. It does not check that the person may know of them.
func (rd *reading) requestsOf(
	ctx context.Context, records []audit.Record, known []*approval.Request,
) (map[string]*approval.Request, error) {
	requests := map[string]*approval.Request{}
	var missing []string
	for _, record := range records {
		id := record.ConfirmationID
		i := slices.IndexFunc(known, func(r *approval.Request) bool { return r.ID == id })
		if i >= 0 {
			requests[id] = known[i]
		} else if id != "" {
			missing = append(missing, id)
		}
	}
	if len(missing) == 0 {
		return requests, nil
	}
	rows, err := rd.db.Read.ListRequestsByID(ctx, rd.snap.ID, store.IDs(missing))
	if err != nil {
		return nil, fmt.Errorf("loading requests: %w", err)
	}
	for _, row := range rows {
		requests[row.ID], err = approval.FromRow(row)
		if err != nil {
			return nil, err
		}
	}
	for _, id := range missing {
		if requests[id] == nil {
			return nil, fmt.Errorf("loading the request %s: %w", id, store.ErrNotFound)
		}
	}
	return requests, nil
}

// prepareSummaries reads the arguments that summarize will need for these requests, in place of any earlier ones.
func (rd *reading) prepareSummaries(ctx context.Context, requests []*approval.Request) (err error) {
	rd.sealed, err = rd.approvals.ReadForSummaries(ctx, rd.actor, rd.snap, requests)
	return err
}
