package audit

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file searches a tenant's log. The index says which blocks of store.BlockSize records hold each term.
// A search reads only the blocks that hold all of its terms, and then checks each record in them.
// The records that are kept from the archived part of a log have an index of their own, with the same blocks.

// A Filter selects events. Unset fields select everything.
type Filter struct {
	// From is inclusive and To is exclusive.
	From, To  time.Time
	Event     string
	UserID    string
	AgentID   string
	Server    string
	Tool      string
	RiskLevel config.Risk
	Result    string
	// ConfirmationID is a request's id.
	ConfirmationID string
	TraceID        string
	Cells          []Cell
	// Observed selects calls that passed in observe mode, by what enforcing would have done.
	Observed config.Observation
	// After and Before are sequence numbers, both exclusive.
	After, Before int64
	// AnyEvent, unless it is nil, has the events that can pass. Other records are skipped without being decoded.
	AnyEvent []string
	// OtherUserIDs pass as well as UserID, which must then be set.
	OtherUserIDs []string
	// Only, unless it is nil, has the sequence numbers that can pass, in order.
	Only []int64
	// WithKept also searches the records that are kept from the archived part of the log. See ReadsKept.
	WithKept bool
	// Annotate, if set, fills in the Notes of each event that is found.
	Annotate func(context.Context, *Event) error
}

// Order is the direction of a search.
type Order bool

// The orders.
const (
	OldestFirst Order = false
	NewestFirst Order = true
)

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

// hourFacet is the facet under which an event is indexed by its time.
const hourFacet = "hour"

// hour spells a time so that text order is time order.
func hour(t time.Time) string { return t.UTC().Format("2006-01-02T15") }

// terms returns the values that an event is indexed by, except for its hour. The slice has capacity for that one.
func (e *Event) terms() []store.Term {
	return append(make([]store.Term, 0, 11),
		store.Term{Facet: "request", Value: e.ConfirmationID}, store.Term{Facet: "tool", Value: e.Tool},
		store.Term{Facet: "agent", Value: e.AgentID}, store.Term{Facet: userFacet, Value: e.UserID},
		store.Term{Facet: "server", Value: e.Server}, store.Term{Facet: "event", Value: e.Event},
		store.Term{Facet: "result", Value: e.Result}, store.Term{Facet: "risk", Value: string(e.RiskLevel)},
		store.Term{Facet: "observed", Value: string(e.Observed)},
		store.Term{Facet: traceFacet, Value: traceTerm(e.TraceID)},
	)
}

// userFacet is the facet under which an event is indexed by who acted.
const userFacet = "user"

// traceFacet is the facet under which an event is indexed by its trace id.
const traceFacet = "trace"

// traceTerm shortens a trace id for the index, where each trace takes a row of its own. It is part of the stored
// format. Two ids seldom have the same term, and then a search only reads one more block.
func traceTerm(traceID string) string {
	if traceID == "" {
		return ""
	}
	return strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(traceID))), 36)
}

// indexed returns all that an event is found by.
func (e *Event) indexed() []store.Term {
	return append(e.terms(), hourTerm(e.CreatedAt))
}

func hourTerm(t time.Time) store.Term { return store.Term{Facet: hourFacet, Value: hour(t)} }

// terms returns the values that an event must be indexed by to pass the filter.
func (f Filter) terms() []store.Term {
	like := Event{
		ConfirmationID: f.ConfirmationID, Tool: f.Tool, AgentID: f.AgentID, UserID: f.UserID,
		Server: f.Server, Event: f.Event, Result: f.Result, RiskLevel: f.RiskLevel, TraceID: f.TraceID,
		Observed: f.Observed,
	}
	return slices.DeleteFunc(like.terms(), func(t store.Term) bool { return t.Value == "" })
}

// SameTerms reports whether two filters differ at most in times, sequence numbers and Cells.
func (f Filter) SameTerms(other Filter) bool { return slices.Equal(f.terms(), other.terms()) }

// ReadsKept reports whether a search also finds the records that are kept from the archived part of the log. It does
// when it asks for an event that is always kept, for one request, or for listed records. Any other search starts where
// the log now starts, because the kept records alone would give a false picture of the time before.
func (f Filter) ReadsKept() bool {
	return f.WithKept || AlwaysKept(f.Event) || f.ConfirmationID != "" || f.Only != nil
}

// Keeps reports whether an event passes the filter's times, After, Only and Cells.
func (f Filter) Keeps(e *Event) bool {
	_, isListed := slices.BinarySearch(f.Only, e.Seq)
	return e.Seq > f.After && f.spans(e.CreatedAt) && (f.Only == nil || isListed) &&
		!slices.ContainsFunc(f.Cells, func(c Cell) bool { return !c.holds(e) })
}

// spans reports whether a time is between From and To.
func (f Filter) spans(t time.Time) bool {
	return !t.Before(f.From) && (f.To.IsZero() || t.Before(f.To))
}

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

// setBounds sets first, last and archived.
func (s *search) setBounds(ctx context.Context) (err error) {
	s.last, err = Length(ctx, s.db, s.tenantID)
	if err != nil {
		return err
	}
	s.first = max(s.filter.After, 0) + 1
	if s.filter.Before > 0 {
		s.last = min(s.last, s.filter.Before-1)
	}
	if !s.filter.From.IsZero() || !s.filter.To.IsZero() {
		firstBlock, lastBlock, err := s.blocksInPeriod(ctx)
		if err != nil {
			return err
		}
		s.first = max(s.first, firstBlock*store.BlockSize)
		s.last = min(s.last, (lastBlock+1)*store.BlockSize-1)
	}
	archive, err := ArchiveOf(ctx, s.db.Read, s.tenantID)
	s.setArchived(archive.Seq)
	return err
}

// blocksInPeriod returns the first and the last block with a record in the hours from the filter's From to its To.
// If there is none, the last is -1.
func (s *search) blocksInPeriod(ctx context.Context) (first, last int64, err error) {
	latest := "9999"
	if !s.filter.To.IsZero() {
		latest = hour(s.filter.To.Add(-time.Nanosecond))
	}
	inLog, err := s.db.Read.TermBlockRange(ctx, s.tenantID, hourFacet, hour(s.filter.From), latest)
	if err != nil || !s.filter.ReadsKept() {
		return inLog.FirstBlock, inLog.LastBlock, err
	}
	kept, err := s.db.Read.KeptBlockRange(ctx, s.tenantID, hourFacet, hour(s.filter.From), latest)
	switch {
	case kept.LastBlock < 0:
		return inLog.FirstBlock, inLog.LastBlock, err
	case inLog.LastBlock < 0:
		return kept.FirstBlock, kept.LastBlock, err
	default:
		return min(inLog.FirstBlock, kept.FirstBlock), max(inLog.LastBlock, kept.LastBlock), err
	}
}

// seek returns the nearest block, from this one on and within the bounds, that holds every term, or store.ErrNotFound.
// It asks the index about each term in turn, and moves on whenever a term's nearest block is further away.
func (s *search) seek(ctx context.Context, block int64) (int64, error) {
	for i, agreed := 0, 0; ; i = (i + 1) % len(s.terms) {
		switch {
		case !s.covers(block):
			return 0, store.ErrNotFound
		case s.effortLeft <= 0:
			return 0, UnfinishedError{Before: (block + 1) * store.BlockSize}
		case agreed == len(s.terms):
			return block, nil
		}
		found, err := s.nearest(ctx, s.terms[i], block)
		if err != nil {
			return 0, err
		}
		if found != block {
			block, agreed = found, 0
		}
		agreed++
	}
}

// A blockLookUp asks one index for the nearest block, from a given one on, that holds a term.
type blockLookUp = func(ctx context.Context, tenantID, facet, term string, from int64) (int64, error)

// nearest returns the nearest block, from this one on, that holds a term, or store.ErrNotFound.
// For the user's term, a block with any of the filter's OtherUserIDs counts too.
func (s *search) nearest(ctx context.Context, term store.Term, from int64) (int64, error) {
	indexes, nearer := []blockLookUp{s.db.Read.NextTermBlock, s.db.Read.NextKeptBlock}, slices.Min[[]int64]
	if s.order == NewestFirst {
		indexes, nearer = []blockLookUp{s.db.Read.PreviousTermBlock, s.db.Read.PreviousKeptBlock}, slices.Max[[]int64]
	}
	if s.first > s.archived {
		indexes = indexes[:1]
	}
	values := []string{term.Value}
	if term.Facet == userFacet {
		values = append(values, s.filter.OtherUserIDs...)
	}
	var blocks []int64
	for _, value := range values {
		s.effortLeft -= lookUpEffort
		for _, lookUp := range indexes {
			block, err := lookUp(ctx, s.tenantID, term.Facet, value, from)
			if err == nil {
				blocks = append(blocks, block)
			} else if !errors.Is(err, store.ErrNotFound) {
				return 0, err
			}
		}
	}
	if len(blocks) == 0 {
		return 0, store.ErrNotFound
	}
	return nearer(blocks), nil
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
	if !slices.ContainsFunc(s.filter.Cells, Cell.needsNotes) && !s.filter.Keeps(e) {
		return false, nil
	}
	if e.Consent != nil {
		s.effortLeft -= lookUpEffort
	}
	err := s.filter.Annotate(ctx, e)
	return err == nil && s.filter.Keeps(e), err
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
