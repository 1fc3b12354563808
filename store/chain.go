package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strconv"
)

// BlockSize is how many consecutive events one row of event_terms stands for. It is part of the stored format.
const BlockSize = 256

// A Term is a value that events can be searched by, such as a tool's name.
type Term struct{ Facet, Value string }

// An Entry is an event on its way into a tenant's log.
type Entry struct {
	TenantID string
	// Fields is a JSON object with at least one member. The stored record is this object with
	// "seq" and "prevHash" put first, and its hash is the SHA-256 of those bytes.
	Fields []byte
	// Terms with an empty value are skipped.
	Terms []Term
}

// chain is the end of one tenant's log.
type chain struct {
	current bool // whether seq and hash were read in this commit
	seq     int64
	hash    [sha256.Size]byte
	block   int64
	indexed map[Term]bool // the terms already stored for that block
}

// forgetHeads makes the next commit read where each log ends, since another process may have appended.
func (w *writer) forgetHeads() {
	for _, c := range w.chains {
		c.current = false
	}
}

func (w *writer) chain(ctx context.Context, tenantID string) (*chain, error) {
	c := w.chains[tenantID]
	if c == nil {
		c = &chain{indexed: map[Term]bool{}}
		w.chains[tenantID] = c
	}
	if !c.current {
		last, err := w.queries.LastEvent(ctx, tenantID)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return nil, err
		}
		c.current, c.seq, c.hash = true, last.Seq, [sha256.Size]byte{}
		copy(c.hash[:], last.Hash)
	}
	return c, nil
}

func (w *writer) append(entry Entry) error {
	ctx := context.Background()
	c, err := w.chain(ctx, entry.TenantID)
	if err != nil {
		return err
	}
	c.seq++
	record := append(make([]byte, 0, len(entry.Fields)+128), `{"seq":`...)
	record = append(strconv.AppendInt(record, c.seq, 10), `,"prevHash":"`...)
	record = append(append(hex.AppendEncode(record, c.hash[:]), `",`...), entry.Fields[1:]...)
	c.hash = sha256.Sum256(record)
	if err := w.queries.insertEvent(ctx, entry.TenantID, c.seq, string(record), c.hash[:]); err != nil {
		return err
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
