package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/store"
)

// This file says where a log starts once its oldest records are archived, and which of those records are kept.

const (
	// Archived is the event of moving a file's worth of records out of the log.
	Archived = "audit.archived"
	// Restored is the first event that a restore adds to a backup's log.
	Restored = "installation.restored"
)

// An Archive is the part of a tenant's log that has been moved to files. It is zero if the log is whole.
type Archive struct {
	// Head is the last archived record. The log starts after it.
	Head
	// Until is the latest time of any archived record.
	Until time.Time
	// Note is the installation's signed statement of the above. Package proof checks it.
	Note string
}

// ArchiveOf returns the archived part of a tenant's log, as the database has it.
func ArchiveOf(ctx context.Context, q *store.Queries, tenantID string) (Archive, error) {
	row, err := q.LastArchive(ctx, tenantID)
	if errors.Is(err, store.ErrNotFound) {
		return Archive{}, nil
	}
	if err != nil {
		return Archive{}, fmt.Errorf("reading where the log starts: %w", err)
	}
	archive := Archive{Head: Head{Seq: row.LastSeq}, Until: store.Time(row.LastAt), Note: row.Note}
	copy(archive.Hash[:], row.LastHash)
	return archive, nil
}

// Reaches reports whether some archived record may be from this time or later.
func (a Archive) Reaches(from time.Time) bool {
	return a.Seq > 0 && !from.Truncate(time.Millisecond).After(a.Until)
}

// Describe says where the log starts, with the time in a zone.
func (a Archive) Describe(zone *time.Location) string {
	until := a.Until.In(zone).Format("2 Jan 2006, 15:04 MST")
	return fmt.Sprintf("The log starts at record %d: the earlier ones, up to %s, are archived.", a.Seq+1, until)
}

// An ArchivedError ends a reading whose next records have been archived.
type ArchivedError struct {
	// After is the last record that the reader had, and Through is the last that is archived.
	After, Through int64
}

func (e ArchivedError) Error() string {
	return fmt.Sprintf("records %d to %d have been archived, and the log now starts at record %d",
		e.After+1, e.Through, e.Through+1)
}

// IsArchived reports whether an error is an ArchivedError.
func IsArchived(err error) bool { return errors.As(err, new(ArchivedError)) }

// keptKinds are the kinds of configured item whose changes are kept. Those records are the only source of an item's
// history, of a removed person's address, and of the origin of an item that was stored without one.
var keptKinds = []string{
	"settings", "sign_on", "group", "user", "agent", "client", "server", "policy", "guardrail", "channel",
}

// AlwaysKept reports whether every record of an event stays in the database when it is archived.
func AlwaysKept(event string) bool {
	kind, verb, _ := strings.Cut(event, ".")
	isChange := slices.Contains(keptKinds, kind) && (verb == "created" || verb == "updated" || verb == "deleted")
	return isChange || event == Approved || event == Restored || event == Archived
}

// IsKept reports whether a record stays in the database when it is archived. The outcome of an approved call does,
// because the ledger says whether that call ran.
func (e *Event) IsKept() bool {
	return AlwaysKept(e.Event) || e.Event == ToolExecuted && e.Authority == Once
}

// Keep copies records to where they stay when they are archived. No reader sees the copies before that.
func Keep(ctx context.Context, tx *store.Tx, tenantID string, records []Record) error {
	kept := make([]store.KeptRecord, len(records))
	for i, r := range records {
		head := r.Head()
		row := store.ListEventsRow{Seq: r.Seq, Record: r.JSON, Hash: head.Hash[:]}
		kept[i] = store.KeptRecord{ListEventsRow: row, Terms: r.indexed()}
	}
	return tx.Keep(ctx, tenantID, kept)
}

// readOne returns a record's row, from the log or from those that are kept, or no row. It also returns the Archive.
func readOne(ctx context.Context, db *store.Store, tenantID string, seq int64) ([]store.ListEventsRow, Archive, error) {
	// The start is read after the record, so that one which is archived at this moment is still found.
	rows, err := db.Read.ListEvents(ctx, tenantID, seq, seq)
	if err != nil {
		return nil, Archive{}, fmt.Errorf("reading record %d: %w", seq, err)
	}
	archive, err := ArchiveOf(ctx, db.Read, tenantID)
	if err != nil || seq > archive.Seq {
		return rows, archive, err
	}
	rows, err = db.Read.ListKeptEvents(ctx, tenantID, seq, seq)
	return rows, archive, err
}

// HashAt returns the hash that the database has for a record, or nil if it has none. Of the archived records, it has
// the hashes of the last one and of those that are kept. It also returns the Archive.
func HashAt(ctx context.Context, db *store.Store, tenantID string, seq int64) ([]byte, Archive, error) {
	rows, archive, err := readOne(ctx, db, tenantID, seq)
	switch {
	case err != nil:
		return nil, archive, err
	case seq == archive.Seq:
		return archive.Hash[:], archive, nil
	case len(rows) == 0:
		return nil, archive, nil
	default:
		return rows[0].Hash, archive, nil
	}
}

// NextTerm returns the first value of a facet after a given one that any record has, kept records included.
// If there is none, it returns store.ErrNotFound.
func NextTerm(ctx context.Context, db *store.Store, tenantID, facet, after string) (string, error) {
	inLog, logErr := db.Read.NextTerm(ctx, tenantID, facet, after)
	if logErr != nil && !errors.Is(logErr, store.ErrNotFound) {
		return "", logErr
	}
	kept, err := db.Read.NextKeptTerm(ctx, tenantID, facet, after)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return inLog, logErr
	case err != nil || logErr != nil:
		return kept, err
	default:
		return min(inLog, kept), nil
	}
}
