package store

import "context"

// A LogExtent says where a tenant's log starts and ends.
type LogExtent struct {
	// Archived is the last record that is archived, and Last is the one that LastEvent gives. Each is 0 if there is none.
	Archived, Last int64
}

// LogExtent reads the extent of a log in one query, since every search of the log begins with it.
func (q *Queries) LogExtent(ctx context.Context, tenantID string) (LogExtent, error) {
	row, err := q.logExtent(ctx, tenantID)
	if err != nil {
		return LogExtent{}, err
	}
	last := max(0, endOfRun(row.RunSeq, row.RunHash).Seq, lastSeqOf(row.LastBlock))
	return LogExtent{Archived: row.LastArchived, Last: last}, nil
}
