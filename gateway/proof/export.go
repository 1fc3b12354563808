package proof

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file writes exports of the log. export_check.go verifies them.

// A Format is a kind of export, by its file's extension.
type Format string

// The formats.
const (
	CSV       Format = "csv"
	JSONLines Format = "jsonl"
)

// An Export says what to write. With Ledger, the filter must select only consents.
type Export struct {
	TenantID string
	Filter   audit.Filter
	Ledger   bool
	Format   Format
}

// CanResume fails if a tenant's log ends before the record after. A reader that resumed there would get nothing at
// first, and would then miss the records up to that one.
func (s *Signer) CanResume(ctx context.Context, tenantID string, after int64) error {
	length, err := audit.Length(ctx, s.db, tenantID)
	if err == nil && after > length {
		return fault.New(fault.Invalid, "There is no record %d to resume after: the log ends at record %d.", after, length)
	}
	return err
}

// Export streams records, oldest first, in constant memory.
//
// In JSON Lines a record is exactly as it was hashed, followed by "hash". The log's last record,
// or in the ledger each, also has its "checkpoint". A broken log is still exported, unsigned.
func (s *Signer) Export(ctx context.Context, w io.Writer, e Export) error {
	if e.Format == JSONLines {
		return s.writeLines(ctx, w, e)
	}
	return audit.TableOf(e.Ledger).WriteCSV(w, audit.Search(ctx, s.db, e.TenantID, e.Filter, audit.OldestFirst))
}

// writeLines writes an export in JSON Lines. It signs the log first, and stops at the signed record.
func (s *Signer) writeLines(ctx context.Context, w io.Writer, e Export) error {
	end, err := s.Sign(ctx, e.TenantID)
	switch {
	case isBroken(err):
		s.log.WarnContext(ctx, notSignedWarning, "error", err)
	case err != nil:
		return err
	default:
		e.Filter.Before = end.Seq + 1
	}
	out := bufio.NewWriter(w)
	for record, err := range audit.Search(ctx, s.db, e.TenantID, e.Filter, audit.OldestFirst) {
		if err != nil {
			return err
		}
		if err := s.writeLine(ctx, out, record, e.Ledger, end); err != nil {
			return err
		}
	}
	return out.Flush()
}

const notSignedWarning = "the log does not verify, so its export is not signed"

// writeLine writes one record. It gets the checkpoint end if it is that one's record, or in the ledger its own.
func (s *Signer) writeLine(ctx context.Context, w io.Writer, r audit.Record, ledger bool, end Checkpoint) (err error) {
	c := end
	if ledger {
		c, err = s.checkpointFor(ctx, r)
		if err != nil && !isBroken(err) {
			return err
		}
	}
	if c.Seq != r.Seq {
		c.Note = ""
	}
	_, err = fmt.Fprintln(w, exportLine(r.JSON, r.Hash, c.Note))
	return err
}

// exportLine returns a record exactly as it was hashed, with its hash and its checkpoint, if any, as further members.
func exportLine(record, hash, checkpoint string) string {
	if checkpoint != "" {
		checkpoint = `,"checkpoint":` + string(wire.String(checkpoint))
	}
	return strings.TrimSuffix(record, "}") + `,"hash":"` + hash + `"` + checkpoint + "}"
}

func isBroken(err error) bool {
	_, broken := errors.AsType[*audit.BrokenError](err)
	return broken
}
