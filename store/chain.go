package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strconv"
	"time"
)

// BlockSize is how many consecutive events one row of event_terms stands for. It is part of the stored format.
const BlockSize = 256

// A Term is a value that events can be searched by, such as a tool's name.
type Term struct{ Facet, Value string }

// An Entry is an event on its way into a tenant's log.
type Entry struct {
	TenantID string
	// Fields is a JSON object with at least one member. The stored record is this object with
	// "seq", "prevHash" and "createdAt" put first, and its hash is the SHA-256 of those bytes.
	Fields []byte
	// Terms with an empty value are skipped.
	Terms []Term
}

// chain is the end of one tenant's log, as this process last saw it.
type chain struct {
	seq     int64
	hash    [sha256.Size]byte
	block   int64
	indexed map[Term]bool // the terms already stored for that block
}

// readEnd finds where the log ends now.
func (w *writer) readEnd(ctx context.Context, tenantID string) (*chain, error) {
	last, err := w.queries.LastEvent(ctx, tenantID)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	c := &chain{seq: last.Seq, indexed: map[Term]bool{}}
	copy(c.hash[:], last.Hash)
	w.chains[tenantID] = c
	return c, nil
}

// extend stores an entry after the chain's end. It reports false if another process has taken that place.
func (w *writer) extend(ctx context.Context, c *chain, entry Entry, at time.Time) (bool, error) {
	record := append(strconv.AppendInt(append(w.record[:0], `{"seq":`...), c.seq+1, 10), `,"prevHash":"`...)
	record = append(hex.AppendEncode(record, c.hash[:]), `","createdAt":"`...)
	w.record = append(append(at.AppendFormat(record, time.RFC3339Nano), `",`...), entry.Fields[1:]...)
	c.seq, c.hash = c.seq+1, sha256.Sum256(w.record)
	added, err := w.queries.insertEvent(ctx, entry.TenantID, c.seq, string(w.record), c.hash[:])
	return added == 1, err
}

// append does not ask where the log ends unless it must: no record is ever removed, so a free place is the right one.
func (w *writer) append(entry Entry, at time.Time) (err error) {
	ctx := context.Background()
	c := w.chains[entry.TenantID]
	for added := false; !added; {
		if c == nil {
			if c, err = w.readEnd(ctx, entry.TenantID); err != nil {
				return err
			}
		}
		if added, err = w.extend(ctx, c, entry, at); err != nil {
			return err
		} else if !added {
			c = nil
		}
	}

	if block := c.seq / BlockSize; block != c.block {
		c.block = block
		clear(c.indexed)
	}
	for _, term := range entry.Terms {
		if term.Value == "" || c.indexed[term] {
			continue
		}
		if err := w.queries.insertEventTerm(ctx, entry.TenantID, term.Facet, term.Value, c.block); err != nil {
			return err
		}
		c.indexed[term] = true
	}
	return nil
}
