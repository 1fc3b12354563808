package audit

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/countersign-mcp/countersign/store"
)

// A Head is the end of a verified stretch of a log. The zero Head is the start of every log.
type Head struct {
	Seq  int64
	Hash [sha256.Size]byte
}

// BrokenError names the first record at which a log does not verify.
type BrokenError struct {
	Seq   int64
	Cause string
}

func (e *BrokenError) Error() string { return fmt.Sprintf("record %d %s", e.Seq, e.Cause) }

// Verify checks a tenant's chain from a head to its end. It returns how far the chain is good,
// and a *BrokenError if that is not the end.
func Verify(ctx context.Context, db *store.Store, tenantID string, head Head) (Head, error) {
	for {
		rows, err := db.Read.ListEventsAfter(ctx, tenantID, head.Seq)
		if err != nil || len(rows) == 0 {
			return head, err
		}
		for _, row := range rows {
			next := Head{Seq: head.Seq + 1, Hash: sha256.Sum256([]byte(row.Record))}
			broken := &BrokenError{Seq: next.Seq}
			switch {
			case row.Seq != next.Seq:
				broken.Cause = "is missing"
			case !bytes.Equal(row.Hash, next.Hash[:]):
				broken.Cause = "has been altered: it does not match its hash"
			case !strings.HasPrefix(row.Record, fmt.Sprintf(`{"seq":%d,"prevHash":"%x",`, next.Seq, head.Hash)):
				broken.Cause = "does not follow the record before it: one of the two was altered or moved"
			case !strings.Contains(row.Record, `,"tenantId":"`+tenantID+`"`):
				broken.Cause = "belongs to another tenant's log"
			default:
				head = next
				continue
			}
			return head, broken
		}
	}
}
