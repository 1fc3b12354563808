package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/store"
)

// This file verifies the log, and decides where each file ends.

const (
	// A file ends at defaultFileRecords records, or once their text has fileBytes.
	defaultFileRecords = 250_000
	fileBytes          = 256 << 20
)

// A part is the records of one file. It begins where the one before it ends.
type part struct {
	end audit.Head
	// isWritten is whether an earlier run has left the file.
	isWritten bool
}

// A fileInTheWayError is about a file that has the name of the next one, and cannot serve as that.
type fileInTheWayError struct{ cause error }

func (e fileInTheWayError) Error() string {
	return fmt.Sprintf("%v. No file is overwritten: give another folder, or move that file away", e.cause)
}

func (e fileInTheWayError) Unwrap() error { return e.cause }

// A planner is given each record of the log in turn, and divides those that may go into parts.
type planner struct {
	*run
	limit limit
	parts []part
	// The last part is open while it takes more records. It begins after the record before, and has size bytes.
	isOpen       bool
	before, size int64
	// written is the end of the last part's file, if that exists already.
	written audit.Head
	// hasEnded is set at the first record that must remain.
	hasEnded bool
}

// plan returns the parts to archive. Their ends are on the chain that leads to the log's latest checkpoint.
func (r *run) plan(ctx context.Context) ([]part, error) {
	r.last = r.Old.Seq
	latest, err := r.signer.Sign(ctx, r.actor.TenantID)
	if err != nil {
		return nil, err
	}
	p := &planner{run: r}
	p.limit, err = lowestLimit(ctx, r.db, r.actor.TenantID)
	if err != nil {
		return nil, err
	}
	err = r.signer.Trace(ctx, r.Old, latest, func(at audit.Head, record string) error {
		if at.Seq%store.BlockSize == 0 || at.Seq == latest.Seq {
			r.db.Progress.Report("verifying the log", at.Seq-r.Old.Seq, latest.Seq-r.Old.Seq)
		}
		return p.add(ctx, at, record)
	})
	if err != nil {
		return nil, err
	}
	if p.isOpen && p.written.Seq > 0 {
		const text = "%s holds records %d to %d, and only those up to %d can be archived now"
		return nil, fileInTheWayError{fmt.Errorf(text, r.pathAfter(p.before), p.before+1, p.written.Seq, r.last)}
	}
	return p.parts, nil
}

// add puts the next record into a part, unless it or an earlier one must remain.
func (p *planner) add(ctx context.Context, at audit.Head, record string) error {
	if p.hasEnded {
		return nil
	}
	createdAt, err := audit.TimeOf(record)
	if err != nil {
		return &audit.BrokenError{Seq: at.Seq, Cause: "has no time"}
	}
	if !createdAt.Before(p.Before) {
		p.hasEnded = true
		p.NextAt = createdAt
		return nil
	}
	if at.Seq > p.limit.seq {
		p.hasEnded = true
		p.Obstacle = p.limit.obstacle
		return nil
	}
	if !p.isOpen {
		if err := p.openPart(ctx); err != nil {
			return err
		}
	}
	current := &p.parts[len(p.parts)-1]
	current.end = at
	p.last = at.Seq
	p.size += int64(len(record))
	if !current.isWritten {
		p.isOpen = at.Seq-p.before < p.FileRecords && p.size < fileBytes
		return nil
	}
	p.isOpen = at.Seq < p.written.Seq
	if !p.isOpen && at != p.written {
		const text = "%s holds other records than the log has under those numbers, as it would after a restore"
		return fileInTheWayError{fmt.Errorf(text, p.pathAfter(p.before))}
	}
	return nil
}

// openPart begins a part. If its file exists, the part will end where that does.
func (p *planner) openPart(ctx context.Context) error {
	p.before = p.last
	p.size = 0
	p.written = audit.Head{}
	path := p.pathAfter(p.before)
	_, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		p.parts = append(p.parts, part{})
		return nil
	}
	if err != nil {
		return err
	}
	check := proof.ExportCheck{Pinned: p.signer.Key(), After: p.before}
	check.Visit = func(audit.Record) error { return ctx.Err() }
	found, err := check.VerifyFile(path)
	if err != nil {
		return fileInTheWayError{err}
	}
	p.written = found.Checkpoint.Head
	p.parts = append(p.parts, part{isWritten: true})
	return nil
}
