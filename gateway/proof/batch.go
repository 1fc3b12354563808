package proof

import (
	"context"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file cuts the log into batches for a feed. Put one after another, their lines are an export in JSON Lines.

// BatchLimits say which records a batch may have.
type BatchLimits struct {
	// After is the record before its first, or 0 for the start of the log.
	// Through is the last that it may have, or 0 for any.
	After, Through int64
	// Bytes bounds its size. A batch has at least one record, however large that is.
	Bytes int64
}

// A Batch is consecutive records of a log.
type Batch struct {
	// Lines have no line ends. If the last one ends the log, it has the log's checkpoint.
	Lines []string
	// Bytes is their size as JSON strings, without the checkpoint.
	Bytes int64
	// LastSeq, LastHash and LastAt are those of the last record.
	LastSeq  int64
	LastHash string
	LastAt   time.Time
	// More is whether the log had later records.
	More bool
}

// Batch reads the next records of a tenant's log. As in an export, those of a broken log are given unsigned.
func (s *Signer) Batch(ctx context.Context, tenantID string, limits BatchLimits) (Batch, error) {
	end, err := s.signInMemory(ctx, tenantID)
	if isBroken(err) {
		end.Seq, err = audit.Length(ctx, s.db, tenantID)
	}
	if err != nil {
		return Batch{}, err
	}
	start, err := s.startFor(ctx, tenantID, audit.Filter{After: limits.After})
	if err != nil {
		return Batch{}, err
	}
	after := max(limits.After, start.Seq)
	rows, err := s.db.Read.ListEventsAfter(ctx, tenantID, after)
	if err != nil {
		return Batch{}, fmt.Errorf("reading the log after record %d: %w", after, err)
	}
	var batch Batch
	var last string
	for _, row := range rows {
		hash := hex.EncodeToString(row.Hash)
		text := exportLine(row.Record, hash, startNote(start, row.Seq), "")
		size := int64(len(wire.String(text)) + len(","))
		isFull := batch.Bytes+size > limits.Bytes || limits.Through > 0 && row.Seq > limits.Through
		if row.Seq > end.Seq || isFull && len(batch.Lines) > 0 {
			break
		}
		if row.Seq == end.Seq {
			text = exportLine(row.Record, hash, startNote(start, row.Seq), end.Note)
		}
		batch.Lines = append(batch.Lines, text)
		batch.Bytes += size
		batch.LastSeq = row.Seq
		batch.LastHash = hash
		last = row.Record
	}
	var event audit.Event
	_ = json.Unmarshal([]byte(last), &event) // A record that cannot be read is still sent, as evidence.
	batch.LastAt = event.CreatedAt
	batch.More = batch.LastSeq < end.Seq
	return batch, nil
}
