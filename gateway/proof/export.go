package proof

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store"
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
	// Progress, if set, is told how far Signer.Export has come.
	Progress store.Progress
}

// CanResume fails if a tenant's log ends before the record after. A reader that resumed there would get nothing at
// first, and would then miss the records up to that one. It also fails if the next records are archived.
func (s *Signer) CanResume(ctx context.Context, tenantID string, filter audit.Filter) error {
	after := filter.After
	length, err := audit.Length(ctx, s.db, tenantID)
	if err != nil {
		return err
	}
	if after > length {
		return fault.New(fault.Invalid, "There is no record %d to resume after: the log ends at record %d.", after, length)
	}
	archive, err := audit.ArchiveOf(ctx, s.db.Read, tenantID)
	if err == nil && after > 0 && after < archive.Seq && !filter.ReadsKept() {
		const text = "Records %d to %d have been archived. Take them from the archive's files, and resume after %[2]d."
		return fault.New(fault.Invalid, text, after+1, archive.Seq)
	}
	return err
}

// Export streams records, oldest first, in constant memory.
//
// In JSON Lines a record is exactly as it was hashed, followed by "hash". The log's last record,
// or in the ledger each, also has its "checkpoint". A broken log is still exported, unsigned.
// If the export begins where an archived log starts, its first record also has that Start, as "archived".
func (s *Signer) Export(ctx context.Context, w io.Writer, e Export) error {
	if e.Format == JSONLines {
		return s.writeLines(ctx, w, e)
	}
	return audit.TableOf(e.Ledger).WriteCSV(w, s.recordsOf(ctx, e))
}

func (s *Signer) recordsOf(ctx context.Context, e Export) iter.Seq2[audit.Record, error] {
	return audit.SearchWithProgress(ctx, s.db, e.TenantID, e.Filter, e.Progress, "exporting the log")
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
	start, err := s.startFor(ctx, e.TenantID, e.Filter)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	for record, err := range s.recordsOf(ctx, e) {
		if err != nil {
			return err
		}
		if err := s.writeLine(ctx, out, record, e.Ledger, start, end); err != nil {
			return err
		}
	}
	return out.Flush()
}

const notSignedWarning = "the log does not verify, so its export is not signed"

// startFor returns the archived part of a log if a reader begins where it ends, and else the zero Archive.
func (s *Signer) startFor(ctx context.Context, tenantID string, filter audit.Filter) (audit.Archive, error) {
	if filter.After > 0 || filter.ReadsKept() {
		return audit.Archive{}, nil
	}
	return audit.ArchiveOf(ctx, s.db.Read, tenantID)
}

// startNote returns the signed statement that the log starts at a record, or "" for any other record.
func startNote(start audit.Archive, seq int64) string {
	if seq != start.Seq+1 {
		return ""
	}
	return start.Note
}

// writeLine writes one record. It gets the checkpoint end if it is that one's record, or in the ledger its own.
func (s *Signer) writeLine(
	ctx context.Context, w io.Writer, r audit.Record, ledger bool, start audit.Archive, end Checkpoint,
) (err error) {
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
	_, err = fmt.Fprintln(w, exportLine(r.JSON, r.Hash, startNote(start, r.Seq), c.Note))
	return err
}

// exportLine returns a record exactly as it was hashed, with its hash and any signed notes as further members.
func exportLine(record, hash, start, checkpoint string) string {
	if start != "" {
		start = `,"archived":` + string(wire.String(start))
	}
	if checkpoint != "" {
		checkpoint = `,"checkpoint":` + string(wire.String(checkpoint))
	}
	return strings.TrimSuffix(record, "}") + `,"hash":"` + hash + `"` + start + checkpoint + "}"
}

func isBroken(err error) bool {
	_, broken := errors.AsType[*audit.BrokenError](err)
	return broken
}
