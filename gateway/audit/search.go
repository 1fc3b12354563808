package audit

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/store"
)

// This file searches a tenant's log. The index says which blocks of store.BlockSize records hold each term.
// A search reads only the blocks that hold all of its terms, and then checks each record in them.
// The records that are kept from the archived part of a log have an index of their own, with the same blocks.

// Order is the direction of a search.
type Order bool

// The orders.
const (
	OldestFirst Order = false
	NewestFirst Order = true
)

// Search yields a tenant's events that pass a filter, up to the end of the log as it is now.
// It reads one block at a time, so memory is constant and no read stays open.
// It ends with a *BrokenError at a record that cannot be read. Oldest first, it ends with an ArchivedError if the
// records that it would read next are archived, unless the filter ReadsKept.
func Search(
	ctx context.Context,
	db *store.Store,
	tenantID string,
	filter Filter,
	order Order,
) iter.Seq2[Record, error] {
	s := search{db: db, tenantID: tenantID, filter: filter, order: order, effortLeft: math.MaxInt64}
	s.refusesGap = order == OldestFirst
	return find(ctx, s)
}

// Skim is Search for a page: newest first, and for a bounded time, whatever the filter and the length of the log.
// If that is not enough, it ends with an UnfinishedError.
func Skim(ctx context.Context, db *store.Store, tenantID string, filter Filter) iter.Seq2[Record, error] {
	return find(ctx, search{db: db, tenantID: tenantID, filter: filter, order: NewestFirst, effortLeft: skimEffort})
}

// An UnfinishedError says that a Skim has not looked at the records before a sequence number.
type UnfinishedError struct{ Before int64 }

func (e UnfinishedError) Error() string {
	return fmt.Sprintf("the records before %d have not been searched", e.Before)
}

// A search's effort is counted in units of reading one record, and not in time, so that a Skim stops at the same place
// on every machine. skimEffort is enough for a page whose every record is in a block of its own, as in the ledger.
const (
	decodeEffort = 4
	lookUpEffort = 16
	skimEffort   = 64 * store.BlockSize
)

// A search is the state of one pass over the log.
type search struct {
	db       *store.Store
	tenantID string
	filter   Filter
	order    Order
	// effortLeft is how much more effort it may spend.
	effortLeft int64
	// refusesGap is whether it fails rather than skip records that have been archived.
	refusesGap bool

	terms []store.Term
	// quoted are the terms as a record spells them, less the opening quote, which is too common to look for quickly.
	quoted []string
	// first and last are the sequence numbers between which records can pass.
	first, last int64
	// archived is the last record that is archived, as of the latest look.
	archived int64
}

// find prepares a search's terms, and returns an iterator that runs it.
func find(ctx context.Context, s search) iter.Seq2[Record, error] {
	s.terms = s.filter.terms()
	for _, term := range s.terms {
		if term.Facet == userFacet && len(s.filter.OtherUserIDs) > 0 {
			continue
		}
		if term.Facet == traceFacet {
			term.Value = s.filter.TraceID // The record has the whole id.
		}
		quoted, _ := jsontext.AppendQuote(nil, term.Value) // invalid UTF-8 is replaced, as it is in a record
		s.quoted = append(s.quoted, string(quoted[1:]))
	}
	return func(yield func(Record, error) bool) {
		s := s // each pass has the whole effort to spend
		if err := s.run(ctx, func(r Record) bool { return yield(r, nil) }); err != nil {
			yield(Record{}, err)
		}
	}
}

// run passes each matching record to yield, until that returns false or no block is left.
func (s *search) run(ctx context.Context, yield func(Record) bool) error {
	if err := s.setBounds(ctx); err != nil {
		return fmt.Errorf("finding the records to search: %w", err)
	}
	if s.filter.After > 0 {
		if err := s.checkGap(s.filter.After); err != nil {
			return err
		}
	}
	if s.first > s.last {
		return nil
	}
	if s.filter.Only != nil {
		return s.runListed(ctx, yield)
	}
	block, step := s.first/store.BlockSize, int64(1)
	if s.order == NewestFirst {
		block, step = s.last/store.BlockSize, -1
	}
	for ; ; block += step {
		found, rows, err := s.nextBlock(ctx, block)
		if errors.Is(err, store.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		if more, err := s.yieldMatches(ctx, rows, yield); !more {
			return err
		}
		block = found
	}
}

// nextBlock seeks from a block, and returns the one that it found with its rows, or store.ErrNotFound.
func (s *search) nextBlock(ctx context.Context, from int64) (block int64, rows []store.ListEventsRow, err error) {
	if !s.covers(from) {
		return 0, nil, store.ErrNotFound
	}
	err = s.despiteArchiving(ctx, max(s.first, from*store.BlockSize)-1, func() (err error) {
		if s.order == OldestFirst {
			from = max(from, s.first/store.BlockSize)
		}
		block, err = s.seek(ctx, from)
		if err == nil {
			rows, err = s.readBlock(ctx, block)
		}
		return err
	})
	return block, rows, err
}

// despiteArchiving runs a read of the records after some seq. If records were archived meanwhile it runs it again,
// because they and their index may have been deleted.
func (s *search) despiteArchiving(ctx context.Context, after int64, read func() error) error {
	for {
		readErr := read()
		archive, err := ArchiveOf(ctx, s.db.Read, s.tenantID)
		if err != nil {
			return err
		}
		if archive.Seq == s.archived {
			return readErr
		}
		s.setArchived(archive.Seq)
		if err := s.checkGap(after); err != nil {
			return err
		}
	}
}

// covers reports whether a block is within the bounds.
func (s *search) covers(block int64) bool {
	return block >= s.first/store.BlockSize && block <= s.last/store.BlockSize
}

// setArchived notes the last archived record. Unless the filter reads kept records, only later ones can pass.
func (s *search) setArchived(seq int64) {
	s.archived = seq
	if !s.filter.ReadsKept() {
		s.first = max(s.first, seq+1)
	}
}

// checkGap returns an ArchivedError if the search must go on after a record, and the next one is archived.
func (s *search) checkGap(after int64) error {
	if s.refusesGap && !s.filter.ReadsKept() && after < s.archived {
		return ArchivedError{After: after, Through: s.archived}
	}
	return nil
}

// runListed is run for a filter that lists its records. It reads those of one block together, since a packed block is
// read whole.
func (s *search) runListed(ctx context.Context, yield func(Record) bool) error {
	start, _ := slices.BinarySearch(s.filter.Only, s.first)
	end, _ := slices.BinarySearch(s.filter.Only, s.last+1)
	groups := groupByBlock(s.filter.Only[start:end])
	if s.order == NewestFirst {
		slices.Reverse(groups)
	}
	for _, group := range groups {
		first, last := group[0], group[len(group)-1]
		if s.effortLeft <= 0 {
			return UnfinishedError{Before: last + 1}
		}
		var rows []store.ListEventsRow
		err := s.despiteArchiving(ctx, first-1, func() (err error) {
			rows, err = s.read(ctx, first, last)
			return err
		})
		if err != nil {
			return err
		}
		s.effortLeft -= store.BlockSize
		rows = slices.DeleteFunc(rows, func(row store.ListEventsRow) bool {
			_, isListed := slices.BinarySearch(group, row.Seq)
			return !isListed
		})
		if more, err := s.yieldMatches(ctx, rows, yield); !more {
			return err
		}
	}
	return nil
}

// groupByBlock splits ascending sequence numbers into those of each block.
func groupByBlock(seqs []int64) (groups [][]int64) {
	for len(seqs) > 0 {
		nextBlockStart := (seqs[0]/store.BlockSize + 1) * store.BlockSize
		n, _ := slices.BinarySearch(seqs, nextBlockStart)
		groups = append(groups, seqs[:n])
		seqs = seqs[n:]
	}
	return groups
}

// yieldMatches passes the matching rows to yield, and reports whether the search is to go on.
func (s *search) yieldMatches(ctx context.Context, rows []store.ListEventsRow, yield func(Record) bool) (bool, error) {
	for _, row := range rows {
		if !s.worthDecoding(row.Record) {
			continue
		}
		s.effortLeft -= decodeEffort
		record, err := decode(row)
		if err != nil {
			return false, err
		}
		passes, err := s.passes(ctx, &record.Event)
		if err != nil || passes && !yield(record) {
			return false, err
		}
	}
	return true, nil
}

// readBlock returns the rows of a block that are within the bounds, in the search's order.
func (s *search) readBlock(ctx context.Context, block int64) ([]store.ListEventsRow, error) {
	first := max(s.first, block*store.BlockSize)
	last := min(s.last, (block+1)*store.BlockSize-1)
	rows, err := s.read(ctx, first, last)
	s.effortLeft -= int64(len(rows))
	return rows, err
}

// read returns the rows from first to last, in the search's order.
func (s *search) read(ctx context.Context, first, last int64) ([]store.ListEventsRow, error) {
	var rows []store.ListEventsRow
	if first <= s.archived {
		kept, err := s.db.Read.ListKeptEvents(ctx, s.tenantID, first, min(last, s.archived))
		if err != nil {
			return nil, fmt.Errorf("reading the kept records from %d: %w", first, err)
		}
		rows = kept
		first = s.archived + 1
	}
	if first <= last {
		inLog, err := s.db.Read.ListEvents(ctx, s.tenantID, first, last)
		if err != nil {
			return nil, fmt.Errorf("reading records %d to %d: %w", first, last, err)
		}
		rows = append(rows, inLog...)
	}
	if s.order == NewestFirst {
		slices.Reverse(rows)
	}
	return rows, nil
}

// worthDecoding is a quick check of a record's text. It is false if the record lacks a term or is from another time.
// The index cannot tell that, since it knows only blocks and hours.
func (s *search) worthDecoding(record string) bool {
	if slices.ContainsFunc(s.quoted, func(term string) bool { return !strings.Contains(record, term) }) {
		return false
	}
	if s.filter.AnyEvent != nil && !slices.Contains(s.filter.AnyEvent, textAfter(record, `"event":"`)) {
		return false
	}
	at, err := TimeOf(record)
	return err != nil || s.filter.spans(at)
}

// passes reports whether an event meets every condition of the filter. If it does, it has been annotated.
func (s *search) passes(ctx context.Context, e *Event) (bool, error) {
	has := e.terms()
	if slices.Contains(s.filter.OtherUserIDs, e.UserID) {
		has = append(has, store.Term{Facet: userFacet, Value: s.filter.UserID})
	}
	lacksTerm := slices.ContainsFunc(s.terms, func(t store.Term) bool { return !slices.Contains(has, t) })
	if lacksTerm || s.filter.TraceID != "" && e.TraceID != s.filter.TraceID {
		return false, nil
	}
	if s.filter.Annotate == nil {
		return s.filter.Keeps(e), nil
	}
	// Annotating may read the database, so it comes last unless a condition needs it.
	if !s.filter.NeedsNotes() && !s.filter.Keeps(e) {
		return false, nil
	}
	if e.Consent != nil {
		s.effortLeft -= lookUpEffort
	}
	err := s.filter.Annotate(ctx, e)
	return err == nil && s.filter.Keeps(e), err
}
