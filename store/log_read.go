package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"strings"
)

// This file reads a log record by record, whether the records are still in runs or already packed.
//
// Records only ever move from runs to blocks. So runs are read first and blocks after, and no record is missed that
// is packed in between.
//
// Somebody with access to the database can add rows that overlap. A record must still be the same whichever range it
// is read in, or a page could show one that verifying never saw. So a run ends where the next one begins, and a run
// comes before a block.

// A ListEventsRow is one record of a log, with the hash that is stored for it.
// Record is empty if the record is in a packed block that has been altered.
type ListEventsRow struct {
	Seq    int64
	Record string
	Hash   []byte
}

// A LastEventRow is the end of a log.
type LastEventRow struct {
	Seq  int64
	Hash []byte
}

// LastEvent returns the end of a tenant's log, or ErrNotFound if the log is empty.
// In a transaction, it does not see the records of the commit under way.
//
// The last run is never packed, so a block ends the log only if somebody has added it, or has deleted the runs after
// it. It must count even then: ListEvents returns its records, and a log is verified only up to its end.
func (q *Queries) LastEvent(ctx context.Context, tenantID string) (LastEventRow, error) {
	end, err := q.LastWritten(ctx, tenantID)
	if err != nil {
		return LastEventRow{}, err
	}
	packed, err := q.endOfBlocks(ctx, tenantID)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return LastEventRow{}, err
	}
	if err == nil && packed.Seq > end.Seq {
		return packed, nil
	}
	return end, nil
}

// LastWritten is LastEvent, but looks at the blocks only if there is no run. That saves each commit a query, and works
// on data that has not been upgraded.
func (q *Queries) LastWritten(ctx context.Context, tenantID string) (LastEventRow, error) {
	r, err := q.lastRun(ctx, tenantID)
	if errors.Is(err, ErrNotFound) {
		return q.endOfBlocks(ctx, tenantID)
	}
	if err != nil {
		return LastEventRow{}, err
	}
	return endOfRun(r.Seq, r.Hash), nil
}

// endOfBlocks returns the last packed record, or ErrNotFound.
func (q *Queries) endOfBlocks(ctx context.Context, tenantID string) (LastEventRow, error) {
	b, err := q.lastBlock(ctx, tenantID)
	if err != nil {
		return LastEventRow{}, err
	}
	return LastEventRow{Seq: lastSeqOf(b.Block), Hash: b.LastHash}, nil
}

// endOfRun returns the last record of a run that begins at firstSeq.
func endOfRun(firstSeq int64, hashes []byte) LastEventRow {
	before := runLength(hashes) - 1
	return LastEventRow{Seq: firstSeq + int64(before), Hash: hashes[before*sha256.Size:]}
}

// runLength returns how many records a run with these hashes has. One whose hashes were cut still counts as a record.
func runLength(hashes []byte) int { return max(1, len(hashes)/sha256.Size) }

// ListEvents returns the records from first to last, in order. It checks no hash, apart from those of packed blocks.
func (q *Queries) ListEvents(ctx context.Context, tenantID string, first, last int64) ([]ListEventsRow, error) {
	runs, err := q.listRuns(ctx, tenantID, last, first)
	if err != nil {
		return nil, err
	}
	isOutside := func(row ListEventsRow) bool { return row.Seq < first || row.Seq > last }
	var rows []ListEventsRow
	for _, r := range runs {
		for len(rows) > 0 && rows[len(rows)-1].Seq >= r.Seq {
			rows = rows[:len(rows)-1]
		}
		rows = appendRun(rows, r)
	}
	rows = slices.DeleteFunc(rows, isOutside)
	if int64(len(rows)) > last-first {
		return rows, nil
	}

	blocks, err := q.listBlocks(ctx, tenantID, first/BlockSize, last/BlockSize)
	if err != nil {
		return nil, err
	}
	inRuns := make(map[int64]bool, len(rows))
	for _, row := range rows {
		inRuns[row.Seq] = true
	}
	for _, b := range blocks {
		rows = append(rows, slices.DeleteFunc(unpackBlock(b), func(row ListEventsRow) bool {
			return isOutside(row) || inRuns[row.Seq]
		})...)
	}
	slices.SortStableFunc(rows, func(a, b ListEventsRow) int { return cmp.Compare(a.Seq, b.Seq) })
	return rows, nil
}

// appendRun appends a row for each hash of a run. If the run has been altered, and has another number of lines,
// some record does not match its hash.
func appendRun(rows []ListEventsRow, r listRunsRow) []ListEventsRow {
	for range runLength(r.Hash) - 1 {
		record, rest, _ := strings.Cut(r.Record, "\n")
		rows = append(rows, ListEventsRow{Seq: r.Seq, Record: record, Hash: r.Hash[:sha256.Size:sha256.Size]})
		r = listRunsRow{Seq: r.Seq + 1, Record: rest, Hash: r.Hash[sha256.Size:]}
	}
	return append(rows, ListEventsRow(r))
}

// EventsAtOnce is how many records ListEventsAfter returns, unless the log ends sooner.
const EventsAtOnce = 4 * BlockSize

// ListEventsAfter returns the next records after a seq, in order. It passes over any that are missing.
func (q *Queries) ListEventsAfter(ctx context.Context, tenantID string, after int64) ([]ListEventsRow, error) {
	end, err := q.LastEvent(ctx, tenantID)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	var rows []ListEventsRow
	for after < end.Seq && len(rows) < EventsAtOnce {
		last := min(end.Seq, after+int64(EventsAtOnce-len(rows)))
		found, err := q.ListEvents(ctx, tenantID, after+1, last)
		if err != nil {
			return nil, err
		}
		rows = append(rows, found...)
		after = last
		if len(found) == 0 {
			next, err := q.nextStored(ctx, tenantID, last+1, end.Seq)
			if err != nil {
				return nil, err
			}
			after = max(last, next-1)
		}
	}
	return rows, nil
}

// nextStored returns where the first run or block from a seq on begins, or limit if that is sooner.
func (q *Queries) nextStored(ctx context.Context, tenantID string, from, limit int64) (int64, error) {
	seq, err := q.nextRun(ctx, tenantID, from)
	if err == nil {
		limit = min(limit, seq)
	} else if !errors.Is(err, ErrNotFound) {
		return 0, err
	}
	block, err := q.nextBlock(ctx, tenantID, from/BlockSize)
	if err == nil {
		limit = min(limit, firstSeqOf(block))
	} else if !errors.Is(err, ErrNotFound) {
		return 0, err
	}
	return limit, nil
}

// firstSeqOf returns the number of a block's first record. A log has no record 0.
func firstSeqOf(block int64) int64 { return max(1, block*BlockSize) }

func lastSeqOf(block int64) int64 { return (block+1)*BlockSize - 1 }
