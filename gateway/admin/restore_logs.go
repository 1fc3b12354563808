package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/store"
)

// This file finds how much of a backup's log the data that it replaces has too. Either log may have an archived start.

// A logPair is one tenant's log in a backup and in the data that the backup replaces.
type logPair struct {
	backup, replaced *store.Store
	tenantID         string
	// replacedIsOld is whether the replaced data has a format from before archiving. A restore does not upgrade it.
	replacedIsOld bool
}

// whenLogsParted returns the value for replacedTenant.partedAt.
func whenLogsParted(ctx context.Context, backup, replaced *store.Store, tenantID string) (time.Time, error) {
	logs := logPair{backup: backup, replaced: replaced, tenantID: tenantID}
	last, err := audit.Length(ctx, backup, tenantID)
	if err != nil {
		return time.Time{}, err
	}
	theirLast, err := replaced.Read.LastWritten(ctx, tenantID)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return time.Time{}, err
	}
	logs.replacedIsOld, err = replaced.PredatesArchives(ctx)
	if err != nil {
		return time.Time{}, err
	}
	archive, archivedIn, err := logs.longerArchive(ctx)
	if err != nil {
		return time.Time{}, err
	}
	inBoth := min(last, theirLast.Seq)
	if inBoth < archive.Seq {
		return logs.whenKeptParted(ctx, archivedIn, inBoth, inBoth == last)
	}
	if archive.Seq > 0 {
		isShared, err := logs.share(ctx, archive.Seq)
		if err != nil {
			return time.Time{}, err
		}
		if !isShared {
			return logs.whenKeptParted(ctx, archivedIn, archive.Seq, false)
		}
	}
	// Each hash covers all earlier records, so a binary search finds the last one that the logs share.
	shared := archive.Seq
	differs := inBoth + 1
	for shared+1 < differs {
		seq := (shared + differs) / 2
		isShared, err := logs.share(ctx, seq)
		if err != nil {
			return time.Time{}, err
		}
		if isShared {
			shared = seq
		} else {
			differs = seq
		}
	}
	switch shared {
	case last:
		return time.Time{}, nil
	case 0:
		return time.Time{}, errNothingShared
	case archive.Seq:
		return archive.Until, nil
	default:
		record, err := audit.Get(ctx, backup, tenantID, shared)
		return record.CreatedAt, err
	}
}

var errNothingShared = errors.New("they have no record in common")

// longerArchive returns the archived part of the log that has the longer one, and that log's store.
func (l logPair) longerArchive(ctx context.Context) (audit.Archive, *store.Store, error) {
	ofBackup, err := audit.ArchiveOf(ctx, l.backup.Read, l.tenantID)
	if err != nil || l.replacedIsOld {
		return ofBackup, l.backup, err
	}
	ofReplaced, err := audit.ArchiveOf(ctx, l.replaced.Read, l.tenantID)
	if ofReplaced.Seq > ofBackup.Seq {
		return ofReplaced, l.replaced, err
	}
	return ofBackup, l.backup, err
}

// share reports whether both logs are known to have the same hash at a record.
func (l logPair) share(ctx context.Context, seq int64) (bool, error) {
	ours, _, err := audit.HashAt(ctx, l.backup, l.tenantID, seq)
	if err != nil {
		return false, err
	}
	if l.replacedIsOld {
		rows, err := l.replaced.Read.ListEvents(ctx, l.tenantID, seq, seq)
		return len(rows) == 1 && ours != nil && bytes.Equal(ours, rows[0].Hash), err
	}
	theirs, _, err := audit.HashAt(ctx, l.replaced, l.tenantID, seq)
	return ours != nil && bytes.Equal(ours, theirs), err
}

// whenKeptParted compares the records up to last that are kept in the store with the longer archive.
// endsInArchive is whether last is the end of the backup's log, which the replaced data has archived.
//
// Two logs part only where one was restored, and the record of a restore is kept. So if they share the newest kept
// record, and the backup was not restored after that, then the replaced data continues the backup.
func (l logPair) whenKeptParted(
	ctx context.Context, archivedIn *store.Store, last int64, endsInArchive bool,
) (time.Time, error) {
	mayContinue := endsInArchive
	kept := audit.Filter{WithKept: true, Before: last + 1}
	for record, err := range audit.Search(ctx, archivedIn, l.tenantID, kept, audit.NewestFirst) {
		if err != nil {
			return time.Time{}, fmt.Errorf("reading the kept records: %w", err)
		}
		isShared, err := l.share(ctx, record.Seq)
		if err != nil {
			return time.Time{}, err
		}
		if !isShared {
			mayContinue = false
			continue
		}
		if !mayContinue {
			return record.CreatedAt, nil
		}
		restores := audit.Filter{Event: audit.Restored, After: record.Seq}
		for _, err := range audit.Search(ctx, l.backup, l.tenantID, restores, audit.NewestFirst) {
			return record.CreatedAt, err
		}
		return time.Time{}, nil
	}
	return time.Time{}, errNothingShared
}
