package proof

import (
	"bufio"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/store"
)

// This file writes an export that goes on as the log grows.

// A ReplacedError ends a Follow whose log is no longer the one that it has been reading.
type ReplacedError struct {
	// Seq is the last record that it had read.
	Seq int64
}

func (e ReplacedError) Error() string {
	return fmt.Sprintf("the log has been replaced, as by restore or move, after record %d was read", e.Seq)
}

// A follower is the state of one Follow.
type follower struct {
	*Signer
	export Export
	out    *bufio.Writer
	// seq and hash are those of the last record that has been dealt with. The hash is empty until it has been read.
	seq  int64
	hash string
	// warned is the last problem that was logged, so that one which lasts is logged once.
	warned string
}

// Follow is Export for a log that grows: it writes each record once and in order. Whenever it has reached the end of
// the log it flushes w and calls wait, and it returns nil once that reports false or the context has ended.
// No read stays open meanwhile, or while w blocks. If the database fails, it logs that and tries again after wait.
func (s *Signer) Follow(ctx context.Context, w io.Writer, e Export, wait func() bool) error {
	f := &follower{Signer: s, export: e, out: bufio.NewWriter(w), seq: e.Filter.After}
	if e.Format == CSV {
		if err := audit.TableOf(e.Ledger).WriteHeader(f.out); err != nil {
			return err
		}
	}
	for {
		err := f.catchUp(ctx)
		// A bufio.Writer keeps its first error, so this also returns any that catchUp met in writing.
		if err := f.out.Flush(); err != nil {
			return err
		}
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // The end of the context is how following is meant to stop.
		case errors.As(err, new(ReplacedError)), isBroken(err), audit.IsArchived(err):
			return err
		case err != nil:
			f.warn(ctx, "could not read the log, and will try again", err)
		}
		if !wait() {
			return nil
		}
	}
}

func (f *follower) warn(ctx context.Context, problem string, cause error) {
	if f.warned != problem {
		f.log.WarnContext(ctx, problem, "error", cause)
	}
	f.warned = problem
}

// catchUp writes the records that the log has gained.
func (f *follower) catchUp(ctx context.Context) error {
	if err := f.checkSameLog(ctx); err != nil {
		return err
	}
	last, err := f.db.Read.LastEvent(ctx, f.export.TenantID)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil || last.Seq == f.seq {
		return err
	}
	end, err := f.signEnd(ctx, last)
	if err != nil {
		return err
	}
	filter := f.export.Filter
	filter.After = f.seq
	filter.Before = end.Seq + 1
	start, err := f.startFor(ctx, f.export.TenantID, filter)
	if err != nil {
		return err
	}
	for record, err := range audit.Search(ctx, f.db, f.export.TenantID, filter, audit.OldestFirst) {
		if err != nil {
			return err
		}
		if err := f.write(ctx, record, start, end); err != nil {
			return err
		}
		f.seq = record.Seq
		f.hash = record.Hash
	}
	f.seq = end.Seq
	f.hash = hex.EncodeToString(end.Hash[:])
	return nil
}

// signEnd returns a checkpoint of the log's end. For CSV and for a broken log, it has only the Head of the last record.
func (f *follower) signEnd(ctx context.Context, last store.LastEventRow) (Checkpoint, error) {
	unsigned := Checkpoint{Head: audit.Head{Seq: last.Seq}}
	copy(unsigned.Hash[:], last.Hash)
	if f.export.Format == CSV {
		f.warned = ""
		return unsigned, nil
	}
	end, err := f.signInMemory(ctx, f.export.TenantID)
	if isBroken(err) {
		f.warn(ctx, notSignedWarning, err)
		return unsigned, nil
	}
	if err == nil {
		f.warned = ""
	}
	return end, err
}

func (f *follower) write(ctx context.Context, record audit.Record, start audit.Archive, end Checkpoint) error {
	if f.export.Format == CSV {
		return audit.TableOf(f.export.Ledger).WriteRow(f.out, &record.Event)
	}
	return f.writeLine(ctx, f.out, record, f.export.Ledger, start, end)
}

// checkSameLog returns a ReplacedError unless the log still has the last record that was dealt with.
func (f *follower) checkSameLog(ctx context.Context) error {
	if f.db.Replaced() {
		return ReplacedError{Seq: f.seq}
	}
	if f.seq == 0 {
		return nil
	}
	hash, archive, err := audit.HashAt(ctx, f.db, f.export.TenantID, f.seq)
	if err != nil {
		return err
	}
	if hash == nil && f.seq < archive.Seq {
		return nil // The record has been archived. The search fails if that leaves a gap in the output.
	}
	if f.hash == "" {
		f.hash = hex.EncodeToString(hash)
	}
	if hash == nil || hex.EncodeToString(hash) != f.hash {
		return ReplacedError{Seq: f.seq}
	}
	return nil
}
