package audit

import (
	"context"
	"iter"

	"github.com/countersign-mcp/countersign/store"
)

// SearchWithProgress is Search, oldest first, for a command that reads much of a log. It reports how far it has come
// from its first record to the end that the log had at the start.
func SearchWithProgress(
	ctx context.Context, db *store.Store, tenantID string, filter Filter, progress store.Progress, step string,
) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		length, err := Length(ctx, db, tenantID)
		if err != nil {
			yield(Record{}, err)
			return
		}
		var first int64
		for record, err := range Search(ctx, db, tenantID, filter, OldestFirst) {
			if !yield(record, err) || err != nil {
				return
			}
			if first == 0 {
				first = record.Seq
			}
			if record.Seq < length {
				progress.Report(step, record.Seq-first, length-first)
			}
		}
		total := max(length-first, 1)
		progress.Report(step, total, total)
	}
}
