package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// This file appends events to a tenant's log. Each record holds the hash of the one before, so the log is a chain.
// The records of one commit are stored together, in one row of events for each block that they fall in.

// BlockSize is how many consecutive records are indexed, and later packed, together. Record n is in block
// n / BlockSize. It is part of the stored format.
const BlockSize = 256

// An Entry is an event on its way into a tenant's log.
type Entry struct {
	TenantID string
	// Fields is a JSON object with at least one member, on one line. The stored record is this object with
	// "seq", "prevHash" and "createdAt" put first, and its hash is the SHA-256 of those bytes.
	Fields []byte
	// Terms with an empty value are skipped.
	Terms []Term
}

// chain is the end of one tenant's log, as this process last saw it.
type chain struct {
	tenantID string
	seq      int64
	hash     [sha256.Size]byte
	indexed  map[Term]bool // the terms that this process has added for the block of seq
	buffer   []byte        // for the record that is being added

	// runs and terms are the rows that the commit under way has yet to store.
	runs  []run
	terms []addTermBitsParams
}

// A run is a row of events: consecutive records of one block.
type run struct {
	firstSeq int64
	records  []string
	hashes   []byte
}

// appendEntries stores the entries of the jobs that have succeeded, each at the end of its tenant's log.
// The statements that insert go to inserts.
func (w *writer) appendEntries(batch []*job, inserts *Queries) error {
	ctx := context.Background()
	extended := map[string]*chain{}
	for _, j := range batch {
		if j.err != nil {
			continue
		}
		for _, entry := range j.tx.entries {
			if extended[entry.TenantID] == nil {
				c, err := w.findEnd(ctx, entry.TenantID)
				if err != nil {
					return err
				}
				extended[entry.TenantID] = c
			}
			extended[entry.TenantID].add(entry, j.tx.Now)
		}
	}
	for _, c := range extended {
		if err := c.store(ctx, inserts); err != nil {
			return err
		}
	}
	return nil
}

// findEnd returns the end of a tenant's log, which another process may have moved since this one last wrote.
//
// If somebody has deleted the last records, the remembered end is kept. The result is a gap, which verifying the log
// reports. The remembered end is never ahead for another reason, since the writer forgets it when a commit fails,
// and when there is a new connection to the database.
func (w *writer) findEnd(ctx context.Context, tenantID string) (*chain, error) {
	last, err := w.lastEvent(ctx, tenantID)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, fmt.Errorf("finding the end of the log: %w", err)
	}
	c := w.chains[tenantID]
	if c == nil {
		c = &chain{tenantID: tenantID, indexed: map[Term]bool{}}
		w.chains[tenantID] = c
	}
	if last.Seq > c.seq {
		c.moveTo(last.Seq)
		copy(c.hash[:], last.Hash)
	}
	return c, nil
}

// lastEvent is LastWritten, without a query if the commit read the answer when it began.
func (w *writer) lastEvent(ctx context.Context, tenantID string) (LastEventRow, error) {
	if w.logEnd != nil && tenantID == w.scope.tenantID {
		return *w.logEnd, nil
	}
	return w.queries.LastWritten(ctx, tenantID)
}

func (c *chain) moveTo(seq int64) {
	if seq/BlockSize != c.seq/BlockSize {
		clear(c.indexed)
	}
	c.seq = seq
}

// add makes an entry the next record, and indexes its terms. It stores nothing yet.
func (c *chain) add(entry Entry, at time.Time) {
	c.moveTo(c.seq + 1)
	if len(c.runs) == 0 || c.seq%BlockSize == 0 {
		c.runs = append(c.runs, run{firstSeq: c.seq})
	}
	r := &c.runs[len(c.runs)-1]
	record := appendLink(c.buffer[:0], c.seq, c.hash[:])
	record = append(record, `"createdAt":"`...)
	record = at.AppendFormat(record, time.RFC3339Nano)
	record = append(record, `",`...)
	record = append(record, entry.Fields[1:]...) // without the opening brace
	c.buffer = record
	c.hash = sha256.Sum256(record)
	r.records = append(r.records, string(record))
	r.hashes = append(r.hashes, c.hash[:]...)

	for _, term := range entry.Terms {
		if term.Value != "" && !c.indexed[term] {
			c.indexed[term] = true
			c.terms = append(c.terms, termBit(c.tenantID, term, c.seq/BlockSize))
		}
	}
}

// appendLink appends the start of a record, which gives its place in the chain.
func appendLink(text []byte, seq int64, prevHash []byte) []byte {
	text = append(text, `{"seq":`...)
	text = strconv.AppendInt(text, seq, 10)
	text = append(text, `,"prevHash":"`...)
	text = hex.AppendEncode(text, prevHash)
	return append(text, `",`...)
}

// store inserts the rows that add has collected. Two writers that went on from the same end would insert the same key,
// so the database refuses a fork.
func (c *chain) store(ctx context.Context, q *Queries) error {
	for _, r := range c.runs {
		if err := q.insertRun(ctx, c.tenantID, r.firstSeq, strings.Join(r.records, "\n"), r.hashes); err != nil {
			return err
		}
	}
	for _, term := range c.terms {
		if err := q.addTermBits(ctx, term); err != nil {
			return err
		}
	}
	c.runs = nil
	c.terms = nil
	return nil
}
