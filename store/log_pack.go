package store

import (
	"context"
	"errors"
	"fmt"
)

// This file moves whole blocks of records from their runs into event_blocks, where they take a tenth of the space.

// blocksPerCommit bounds how long calls wait for one step of packing.
const blocksPerCommit = 8

// errNoRoomToPack means that packing has stopped short of the reserve.
var errNoRoomToPack = errors.New("the disk is too full to pack the log: make a few megabytes of room")

// A backlog is the blocks of one tenant's log that are due to be packed.
type backlog struct {
	tenantID string
	// first is the first such block, and end is the one after the last.
	first, end int64
}

// PackLogs packs every whole block of every tenant's log, except for the block of the last record.
// Any number of processes may do so at once. On a full disk it leaves them for later.
func (s *Store) PackLogs(ctx context.Context) error {
	backlogs, _, err := s.findBacklogs(ctx)
	if err != nil {
		return err
	}
	err = s.packBacklogs(ctx, backlogs, func(int64) {})
	if errors.Is(err, errNoRoomToPack) {
		return nil
	}
	return err
}

// findBacklogs returns what is due to be packed, and the number of blocks in all.
func (s *Store) findBacklogs(ctx context.Context) (backlogs []backlog, blocks int64, err error) {
	tenants, err := s.Read.listUnpackedRuns(ctx)
	if err != nil {
		return nil, 0, fmt.Errorf("finding the records to pack: %w", err)
	}
	for _, runs := range tenants {
		b := backlog{tenantID: runs.TenantID, first: runs.FirstSeq / BlockSize, end: runs.LastSeq / BlockSize}
		if runs.FirstSeq > 0 && b.first < b.end {
			backlogs = append(backlogs, b)
			blocks += b.end - b.first
		}
	}
	return backlogs, blocks, nil
}

// packBacklogs packs the blocks in order. After each commit it tells advanced how many more it has dealt with.
func (s *Store) packBacklogs(ctx context.Context, backlogs []backlog, advanced func(blocks int64)) error {
	for _, b := range backlogs {
		for b.first < b.end {
			if !s.hasRoomToTidy() {
				return errNoRoomToPack
			}
			step := backlog{tenantID: b.tenantID, first: b.first, end: min(b.end, b.first+blocksPerCommit)}
			if err := s.pack(ctx, step); err != nil {
				return fmt.Errorf("packing the records from %d on: %w", firstSeqOf(step.first), err)
			}
			advanced(step.end - step.first)
			b.first = step.end
		}
	}
	return nil
}

// pack packs some blocks in one commit. They are compressed before it starts, so that calls do not wait for that.
func (s *Store) pack(ctx context.Context, b backlog) error {
	var blocks []EventBlock
	for block := b.first; block < b.end; block++ {
		rows, err := s.Read.ListEvents(ctx, b.tenantID, firstSeqOf(block), lastSeqOf(block))
		if err != nil {
			return err
		}
		if packed, ok := packBlock(b.tenantID, block, rows); ok {
			blocks = append(blocks, packed)
		}
	}
	if len(blocks) == 0 {
		return nil
	}
	return s.WriteTenant(ctx, b.tenantID, func(tx *Tx) error { return tx.replaceRuns(ctx, blocks) })
}

// replaceRuns stores packed blocks, and deletes their runs. It skips those that another process has packed or archived
// since they were read. Both remove runs from the start on, so the first run that is left tells which they are.
func (tx *Tx) replaceRuns(ctx context.Context, blocks []EventBlock) error {
	tenantID := blocks[0].TenantID
	firstLeft, err := tx.nextRun(ctx, tenantID, firstSeqOf(blocks[0].Block))
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	const columns = 5
	var values []any
	for _, b := range blocks {
		if firstSeqOf(b.Block) >= firstLeft {
			values = append(values, b.TenantID, b.Block, b.PrevHash, b.LastHash, b.Packed)
		}
	}
	if err := insert(ctx, tx.db, "event_blocks", columns, values); err != nil {
		return err
	}
	if tx.writer.store.postgres == nil {
		// The log holds no secret, and overwriting its runs would write each a second time. If either statement fails,
		// the writer closes the connection, and so the setting never lasts.
		tx.writer.exec(`PRAGMA secure_delete = FAST`)
		defer tx.writer.exec(`PRAGMA secure_delete = ON`)
	}
	return tx.deletePackedRuns(ctx, tenantID, firstLeft, lastSeqOf(blocks[len(blocks)-1].Block))
}
