package audit

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file reads single records.

// A Record is an event as it is stored.
type Record struct {
	Event
	// JSON is the exact bytes that Hash is the SHA-256 of.
	JSON string
}

// Check returns an error unless the record matches its own hash. It does not check that hash against the chain.
func (r Record) Check() *BrokenError {
	if hash := sha256.Sum256([]byte(r.JSON)); hex.EncodeToString(hash[:]) != r.Hash {
		return &BrokenError{Seq: r.Seq, Cause: altered}
	}
	return nil
}

// Head returns the record's number and the hash of its text.
func (r Record) Head() Head { return Head{Seq: r.Seq, Hash: sha256.Sum256([]byte(r.JSON))} }

// ParseSeq reads a record's number as it was typed. 0 stands for the start of the log.
func ParseSeq(typed string) (int64, error) {
	seq, err := strconv.ParseUint(strings.TrimSpace(typed), 10, 62)
	if err != nil {
		return 0, fmt.Errorf("%q is not the number of a record", typed)
	}
	return int64(seq), nil
}

// Get returns one of a tenant's events. For one that is archived and not kept, the fault says so.
func Get(ctx context.Context, db *store.Store, tenantID string, seq int64) (Record, error) {
	rows, archive, err := readOne(ctx, db, tenantID, seq)
	if err != nil {
		return Record{}, err
	}
	if len(rows) == 0 && seq > 0 && seq <= archive.Seq {
		const text = "Record %d is in the archive's files. %s"
		return Record{}, fault.New(fault.NotFound, text, seq, archive.Describe(time.UTC))
	}
	if len(rows) == 0 {
		return Record{}, fault.New(fault.NotFound, "The log has no record %d.", seq)
	}
	return decode(rows[0])
}

// TimeOf returns the time in a record's text, without decoding the rest.
func TimeOf(record string) (time.Time, error) {
	return time.Parse(time.RFC3339, textAfter(record, `"createdAt":"`))
}

// textAfter returns a record's text from the first place where it has the start of a field, up to the next quote.
// That is the field's value only for the first few fields, which come before any text that an outsider chose.
func textAfter(record, start string) string {
	_, rest, _ := strings.Cut(record, start)
	text, _, _ := strings.Cut(rest, `"`)
	return text
}

// decode turns a stored row into a Record. It does not check the hash.
func decode(row store.ListEventsRow) (Record, error) {
	if row.Hash == nil {
		return Record{}, &BrokenError{Seq: row.Seq, Cause: inAlteredBlock}
	}
	record := Record{JSON: row.Record}
	if err := json.Unmarshal([]byte(row.Record), &record.Event); err != nil {
		return Record{}, &BrokenError{Seq: row.Seq, Cause: "has been altered: it cannot be read"}
	}
	record.Hash = hex.EncodeToString(row.Hash)
	return record, nil
}
