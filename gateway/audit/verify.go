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

// A Head is the end of a verified stretch of a log. The zero Head is the start of every log.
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
// and a *BrokenError if that is not the end.
func Verify(ctx context.Context, db *store.Store, tenantID string, head Head) (Head, error) {
	return Walk(ctx, db, tenantID, head, func(Head, string) error { return nil })
}

// Walk is Verify, and also calls visit for each good record. It stops once it has passed the end that the log had at
// the start, even if the log keeps growing.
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
				return head, err
			}
			if err := visit(head, row.Record); err != nil {
				return head, err
			}
		}
	}
	return head, nil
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
	checked := map[store.Term]bool{} // in the present block
	for record, err := range Search(ctx, db, tenantID, Filter{}, OldestFirst) {
		if err != nil {
			return err
		}
		if record.Seq%store.BlockSize == 0 {
			clear(checked)
		}
		for _, term := range record.indexed() {
			if term.Value == "" || checked[term] {
				continue
			}
			block := record.Seq / store.BlockSize
			found, err := db.Read.NextTermBlock(ctx, tenantID, term.Facet, term.Value, block)
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
			if err != nil || found != block {
				return &BrokenError{
					Seq:   record.Seq,
					Cause: "is hidden from searches by " + term.Facet + ": the index has been altered",
				}
			}
			checked[term] = true
		}
	}
	return nil
}
