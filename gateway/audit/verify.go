package audit

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/countersign-mcp/countersign/store"
)

// This file checks that a stored log is an unbroken chain, and that its index is complete.

// A Head is the end of a verified stretch of a log. The zero Head comes before the first record.
type Head struct {
	Seq  int64
	Hash [sha256.Size]byte
}

// BrokenError names the first record at which a log does not verify.
type BrokenError struct {
	Seq   int64
	Cause string
	// Gap means that another record is where this one should be.
	Gap bool
}

// altered is the Cause for a record whose text does not match its hash.
const altered = "has been altered: it does not match its hash"

// inAlteredBlock is the Cause for each record of a packed block that does not lead to its last hash.
const inAlteredBlock = "has been altered, or another of the records that are packed with it has"

func (e *BrokenError) Error() string { return fmt.Sprintf("record %d %s", e.Seq, e.Cause) }

// Next returns the head after one more record, or this head and a *BrokenError if that record does not follow it.
func (h Head) Next(tenantID string, seq int64, record string, hash []byte) (Head, error) {
	next := Head{Seq: h.Seq + 1, Hash: sha256.Sum256([]byte(record))}
	var cause string
	switch {
	case seq != next.Seq:
		cause = fmt.Sprintf("is missing: record %d is in its place", seq)
	case record == "" && hash == nil:
		cause = inAlteredBlock
	case !bytes.Equal(hash, next.Hash[:]):
		cause = altered
	case !strings.HasPrefix(record, fmt.Sprintf(`{"seq":%d,"prevHash":"%x",`, next.Seq, h.Hash)):
		cause = "does not follow the record before it: one of the two was altered or moved"
	case !strings.Contains(record, `,"tenantId":"`+tenantID+`"`):
		cause = "belongs to another tenant's log"
	default:
		return next, nil
	}
	return h, &BrokenError{Seq: next.Seq, Cause: cause, Gap: seq != next.Seq}
}

// Verify checks a tenant's chain from a head to its end. It returns how far the chain is good,
// and a *BrokenError if that is not the end. It tells the store's Progress how far it has come.
func Verify(ctx context.Context, db *store.Store, tenantID string, head Head) (Head, error) {
	length, err := Length(ctx, db, tenantID)
	if err != nil {
		return head, fmt.Errorf("reading the log's length: %w", err)
	}
	return Walk(ctx, db, tenantID, head, func(at Head, _ string) error {
		if at.Seq <= length {
			db.Progress.Report("verifying the log", at.Seq-head.Seq, length-head.Seq)
		}
		return nil
	})
}

// Walk is Verify, and also calls visit for each good record. It stops once it has passed the end that the log had at
// the start, even if the log keeps growing. If its next records are gone because they are archived, it returns an
// ArchivedError. It does not go on after them, because only package proof can check that the new start is signed.
func Walk(
	ctx context.Context,
	db *store.Store,
	tenantID string,
	head Head,
	visit func(at Head, record string) error,
) (Head, error) {
	length, err := Length(ctx, db, tenantID)
	if err != nil {
		return head, fmt.Errorf("reading the log's length: %w", err)
	}
	for head.Seq < length {
		rows, err := db.Read.ListEventsAfter(ctx, tenantID, head.Seq)
		if err != nil {
			return head, fmt.Errorf("reading the log after record %d: %w", head.Seq, err)
		}
		if len(rows) == 0 {
			break
		}
		for _, row := range rows {
			head, err = head.Next(tenantID, row.Seq, row.Record, row.Hash)
			if err != nil {
				return head, explainGap(ctx, db, tenantID, head, err)
			}
			if err := visit(head, row.Record); err != nil {
				return head, err
			}
		}
	}
	return head, nil
}

// explainGap returns an ArchivedError if the record after a head is archived, and else the error that Next gave for it.
func explainGap(ctx context.Context, db *store.Store, tenantID string, head Head, broken error) error {
	archive, err := ArchiveOf(ctx, db.Read, tenantID)
	if err != nil {
		return err
	}
	if head.Seq < archive.Seq {
		return ArchivedError{After: head.Seq, Through: archive.Seq}
	}
	return broken
}

// Length returns the number of a tenant's last record, or 0 if it has none.
func Length(ctx context.Context, db *store.Store, tenantID string) (int64, error) {
	last, err := db.Read.LastEvent(ctx, tenantID)
	if errors.Is(err, store.ErrNotFound) {
		return 0, nil
	}
	return last.Seq, err
}

// VerifyIndex returns a *BrokenError for the first record that a search would miss. The
// chain does not cover the index, so a record could otherwise be hidden from the ledger.
func VerifyIndex(ctx context.Context, db *store.Store, tenantID string) error {
	archive, err := ArchiveOf(ctx, db.Read, tenantID)
	if err != nil {
		return err
	}
	kept := indexCheck{has: keptIndex(db, tenantID), checked: map[store.Term]bool{}}
	err = EachKept(ctx, db, tenantID, 0, archive.Seq, func(row store.ListEventsRow) error {
		record, err := decode(row)
		if err != nil {
			return err
		}
		return kept.check(ctx, record)
	})
	if err != nil {
		return err
	}
	inLog := indexCheck{has: logIndex(db, tenantID), checked: map[store.Term]bool{}}
	const step = "verifying the log's index"
	for record, err := range SearchWithProgress(ctx, db, tenantID, Filter{After: archive.Seq}, db.Progress, step) {
		if err != nil {
			return err
		}
		if err := inLog.check(ctx, record); err != nil {
			return explainGap(ctx, db, tenantID, Head{Seq: record.Seq - 1}, err)
		}
	}
	return nil
}

// An index reports whether a search for a term would read a block.
type index func(ctx context.Context, term store.Term, block int64) (bool, error)

// keptIndex returns the index of the records that are kept from the archived part of a log.
func keptIndex(db *store.Store, tenantID string) index {
	return func(ctx context.Context, term store.Term, block int64) (bool, error) {
		found, err := db.Read.NextKeptBlock(ctx, tenantID, term.Facet, term.Value, block)
		if errors.Is(err, store.ErrNotFound) {
			return false, nil
		}
		return found == block, err
	}
}

// logIndex returns the index of a log. It makes one query for each term of a span of blocks, so it must be asked only
// about records that were stored before its first use.
func logIndex(db *store.Store, tenantID string) index {
	var span int64
	blocksOf := map[store.Term]int64{} // for each term, a bit for each block of span
	return func(ctx context.Context, term store.Term, block int64) (bool, error) {
		if block/store.SpanBlocks != span {
			span = block / store.SpanBlocks
			clear(blocksOf)
		}
		blocks, known := blocksOf[term]
		if !known {
			var err error
			blocks, err = db.Read.TermSpan(ctx, tenantID, term, span)
			if err != nil {
				return false, err
			}
			blocksOf[term] = blocks
		}
		return blocks&(1<<(block%store.SpanBlocks)) != 0, nil
	}
}

// An indexCheck compares records, oldest first, with one index.
type indexCheck struct {
	has index
	// checked has the terms that the index is known to have for block.
	block   int64
	checked map[store.Term]bool
}

// check returns a *BrokenError unless the index has each of a record's terms.
func (c *indexCheck) check(ctx context.Context, record Record) error {
	block := record.Seq / store.BlockSize
	if block != c.block {
		c.block = block
		clear(c.checked)
	}
	for _, term := range record.indexed() {
		if term.Value == "" || c.checked[term] {
			continue
		}
		isIndexed, err := c.has(ctx, term, block)
		if err != nil {
			return err
		}
		if !isIndexed {
			return &BrokenError{
				Seq:   record.Seq,
				Cause: "is hidden from searches by " + term.Facet + ": the index has been altered",
			}
		}
		c.checked[term] = true
	}
	return nil
}

// EachKept calls visit for each kept record after one number and up to another, oldest first. It returns a
// *BrokenError for one that does not match its number and hash. Package proof checks that none is missing.
func EachKept(
	ctx context.Context, db *store.Store, tenantID string, after, through int64, visit func(store.ListEventsRow) error,
) error {
	for after < through {
		rows, err := db.Read.ListKeptEvents(ctx, tenantID, after+1, through)
		if err != nil {
			return fmt.Errorf("reading the kept records after %d: %w", after, err)
		}
		if len(rows) == 0 {
			break
		}
		for _, row := range rows {
			hash := sha256.Sum256([]byte(row.Record))
			if !bytes.Equal(row.Hash, hash[:]) || !strings.HasPrefix(row.Record, fmt.Sprintf(`{"seq":%d,`, row.Seq)) {
				return &BrokenError{Seq: row.Seq, Cause: altered}
			}
			if err := visit(row); err != nil {
				return err
			}
			after = row.Seq
		}
	}
	return nil
}
