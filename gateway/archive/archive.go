// Package archive moves the oldest records of a log into signed files.
//
// For each file, in this order: it is written and synced, it is read back and verified, the records that stay are
// copied, the log's start is moved in one transaction, and then the rows before the start are deleted. Readers never
// look before the start. So a run may be killed at any point, and the next one finishes what it left.
package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/store"
)

// Options say what to archive, and where.
type Options struct {
	// Before is the time of the first record that must remain.
	Before time.Time
	// Folder must exist.
	Folder string
	// FileRecords is the most records that a file has. If it is 0, that is defaultFileRecords.
	FileRecords int64
	// Done, if set, is called for each file once the log starts after it.
	Done func(File)
}

// A File is one that holds consecutive records.
type File struct {
	Path        string
	First, Last int64
}

// A Result says what a run has done.
type Result struct {
	// Old and New are where the log started, and where it starts now.
	Old, New proof.Start
	// Obstacle is what kept the next record in the log although it is old enough, or "".
	Obstacle Obstacle
	// NextAt is the time of the next record, if that is too new to be archived.
	NextAt time.Time
}

// A run is the state of one call of Run.
type run struct {
	Options
	db     *store.Store
	signer *proof.Signer
	actor  access.Actor
	Result
	// last is the last record that the run means to archive.
	last int64
}

// Run archives the log of the actor's tenant. The Result is valid even if there is an error.
func Run(ctx context.Context, db *store.Store, signer *proof.Signer, actor access.Actor, o Options) (Result, error) {
	o.FileRecords = cmp.Or(o.FileRecords, defaultFileRecords)
	r := &run{Options: o, db: db, signer: signer, actor: actor}
	err := r.archive(ctx)
	if audit.IsArchived(err) {
		err = errOtherRun
	}
	return r.Result, err
}

var errOtherRun = errors.New("another run is archiving this log: wait until it has ended, and run this one again")

func (r *run) archive(ctx context.Context) (err error) {
	r.Folder, err = filepath.Abs(r.Folder)
	if err != nil {
		return err
	}
	r.Old, err = r.signer.Start(ctx, r.actor.TenantID)
	if err != nil {
		return explainBreak(err)
	}
	r.New = r.Old
	parts, err := r.plan(ctx)
	if err != nil {
		return explainBreak(err)
	}
	for _, p := range parts {
		err := r.archivePart(ctx, p)
		if errors.Is(err, errFeedBehind) {
			r.Obstacle = Feed
			break
		}
		if err != nil {
			return err
		}
	}
	r.reportProgress(r.last, r.last)
	// This also deletes what a run that was killed has left.
	if err := r.deleteArchived(ctx); err != nil {
		return err
	}
	if err := r.db.DeleteArchivedIndex(ctx, r.actor.TenantID, r.New.Seq); err != nil {
		return fmt.Errorf("deleting the index of the archived records: %w", err)
	}
	return r.db.ReclaimSpace(ctx)
}

func explainBreak(err error) error {
	if errors.As(err, new(*audit.BrokenError)) && !errors.As(err, new(fileInTheWayError)) {
		return fmt.Errorf("nothing is archived, because the log does not verify: %w", err)
	}
	return err
}

// reportProgress says how far the files have been written and read back. Each counts as half of the work.
func (r *run) reportProgress(written, read int64) {
	r.db.Progress.Report("archiving the log", written+read-2*r.Old.Seq, 2*(r.last-r.Old.Seq))
}

// archivePart moves the records from the log's start to the end of a part.
func (r *run) archivePart(ctx context.Context, p part) error {
	file := File{Path: r.pathAfter(r.New.Seq), First: r.New.Seq + 1, Last: p.end.Seq}
	if err := r.write(ctx, file.Path, p); err != nil {
		return fmt.Errorf("writing %s: %w", file.Path, err)
	}
	next, err := r.readBack(ctx, file.Path, p)
	if err != nil {
		return err
	}
	next, err = r.signer.SignStart(ctx, r.New, next)
	if err != nil {
		return fmt.Errorf("checking the copies of the records that stay: %w", err)
	}
	err = r.db.WriteTenant(ctx, next.TenantID, func(tx *store.Tx) error { return r.moveStart(ctx, tx, next, file) })
	if err != nil {
		return err
	}
	r.New = next
	if r.Done != nil {
		r.Done(file)
	}
	return r.deleteArchived(ctx)
}

func (r *run) pathAfter(seq int64) string {
	return filepath.Join(r.Folder, proof.ArchiveName(r.actor.TenantID, seq+1))
}

// write makes a part's file durable. If an earlier run has written it, it only makes sure that it is on the disk.
func (r *run) write(ctx context.Context, path string, p part) error {
	if p.isWritten {
		return store.FinishNewFile(path)
	}
	err := store.WriteNewFile(path, func(file *os.File) error {
		return r.signer.WriteArchive(ctx, file, r.New, p.end, func(seq int64) {
			if seq%store.BlockSize == 0 {
				r.reportProgress(seq, r.New.Seq)
			}
		})
	})
	if errors.Is(err, os.ErrExist) {
		return errOtherRun
	}
	return err
}

// keptPerCommit bounds how long calls wait while the records that stay are copied.
const keptPerCommit = 32

// readBack verifies a part's file as an auditor would, and copies the records that stay from it into the database.
// It returns the start that follows the file, unsigned.
func (r *run) readBack(ctx context.Context, path string, p part) (proof.Start, error) {
	next := proof.Start{TenantID: r.actor.TenantID, Kept: r.New.Kept}
	next.Head = p.end
	next.Until = r.New.Until
	var kept []audit.Record
	copyKept := func() error {
		batch := kept
		kept = nil
		return r.db.WriteInTurn(ctx, next.TenantID, func(tx *store.Tx) error {
			return audit.Keep(ctx, tx, next.TenantID, batch)
		})
	}
	visit := func(record audit.Record) error {
		if record.CreatedAt.After(next.Until) {
			next.Until = record.CreatedAt.Truncate(time.Millisecond)
		}
		if record.Seq%store.BlockSize == 0 && record.Seq < p.end.Seq {
			r.reportProgress(p.end.Seq, record.Seq)
		}
		if record.IsKept() {
			hash := record.Head().Hash
			next.Kept = next.Kept.With(hash[:])
			kept = append(kept, record)
		}
		if len(kept) == keptPerCommit || len(kept) > 0 && record.Seq == p.end.Seq {
			return copyKept()
		}
		return ctx.Err()
	}
	found, err := proof.ExportCheck{Pinned: r.signer.Key(), After: r.New.Seq, Visit: visit}.VerifyFile(path)
	if err != nil {
		return next, err
	}
	if found.Checkpoint.Head != p.end {
		return next, fmt.Errorf("%s has changed since it was written", path)
	}
	return next, nil
}

// moveStart makes the log start after a file, and records that.
func (r *run) moveStart(ctx context.Context, tx *store.Tx, next proof.Start, file File) error {
	current, err := audit.ArchiveOf(ctx, tx.Queries, next.TenantID)
	if err != nil {
		return err
	}
	if current.Seq != r.New.Seq {
		return errOtherRun
	}
	if err := checkFeeds(ctx, tx, next); err != nil {
		return err
	}
	err = tx.InsertArchive(ctx, store.InsertArchiveParams{
		TenantID: next.TenantID, LastSeq: next.Seq, LastHash: next.Hash[:], LastAt: store.Millis(next.Until),
		Path: audit.Printable(file.Path), Note: next.Note,
	})
	if err != nil {
		return fmt.Errorf("storing the log's new start: %w", err)
	}
	event := audit.ByActor(audit.Archived, r.actor)
	event.Subject = fmt.Sprintf("records %d to %d", file.First, file.Last)
	event.Reason = fmt.Sprintf("moved to %s, ending in hash %x", file.Path, next.Hash)
	return audit.Append(tx, event)
}

// deleteArchived deletes the records before the log's start, once the record of their archiving is signed.
func (r *run) deleteArchived(ctx context.Context) error {
	if _, err := r.signer.Sign(ctx, r.actor.TenantID); err != nil {
		return fmt.Errorf("signing the record of the archiving: %w", err)
	}
	if err := r.db.DeleteArchived(ctx, r.actor.TenantID, r.New.Seq); err != nil {
		return fmt.Errorf("deleting the archived records: %w", err)
	}
	return nil
}
