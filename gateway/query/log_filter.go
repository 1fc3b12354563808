package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/audit/lookup"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file turns the filters that a person typed into an audit.Filter, and finds the mistakes in them.

// A LogQuery holds the filters on the log as a person typed them. An empty field does not filter.
type LogQuery struct {
	// Ledger limits the search to consents.
	Ledger bool
	// From and To are a date, or a date with a time. They are in the Zone unless they have an offset.
	From, To string
	// Period is one of Periods, in place of From and To.
	Period string
	// Zone is what ParseZone reads. It is UTC if it is empty.
	Zone string
	// Person is a name, an address or an id. Agent is a name or an id.
	Person, Agent string
	// Letter case is ignored in these. Request is the id of a request.
	Event, Server, Tool, Risk, Result, Request string
	// History is what lookup.ParseItem reads. It selects the changes of that item, under all of its names.
	History string
	// After is the number of a record. Only later ones are selected.
	After string
	// Columns has the wanted value for any other column of an export, by the column's name.
	Columns map[string]string
	// Words, if set, gives the words that may be typed in place of a stored value.
	Words Words
}

// A ResolvedFilter is a LogQuery after its times have been parsed, and its names matched with those in the log.
type ResolvedFilter struct {
	From, To time.Time
	Zone     Zone
	// Person is an id, or an address that several accounts have had.
	Person, AgentID             string
	Event, Server, Tool, Result string
	RiskLevel                   config.Risk
	// Columns has the value of each column, as exports write it.
	Columns map[string]string
}

// A filterReader converts one query. It goes on after a mistake, so that a form can show all that was understood.
type filterReader struct {
	*reading
	query    LogQuery
	known    Choices
	filter   audit.Filter
	resolved ResolvedFilter
	// err is the first mistake or failure.
	err error
}

func (r *filterReader) note(err error) {
	if r.err == nil {
		r.err = err
	}
}

// logFilter converts a query. If the query has mistakes, it returns the first as a fault that names the filter,
// together with what it did understand.
func (rd *reading) logFilter(ctx context.Context, query LogQuery, known Choices) (audit.Filter, ResolvedFilter, error) {
	r := &filterReader{reading: rd, query: query, known: known}
	r.readTimes()
	r.readValues()
	r.readColumns()
	r.readPerson(ctx)
	r.filter.AgentID = idByName(query.Agent, known.Agents)
	r.note(rd.checkID(ctx, "agent", "agent", r.filter.AgentID, known.Agents))
	r.readHistory(ctx)
	r.filter.Annotate = rd.lookups.Annotator(rd.cache, rd.snap.ID, r.resolved.Zone.Location()).Annotate

	r.resolved.From = r.filter.From
	r.resolved.To = r.filter.To
	r.resolved.AgentID = r.filter.AgentID
	r.resolved.Event = r.filter.Event
	r.resolved.Server = r.filter.Server
	r.resolved.Tool = r.filter.Tool
	r.resolved.Result = r.filter.Result
	r.resolved.RiskLevel = r.filter.RiskLevel
	return r.filter, r.resolved, r.err
}

// readTimes reads the zone, and the filters that say where in the log to look.
func (r *filterReader) readTimes() {
	var err error
	r.filter.After, err = audit.ParseSeq(withoutCommas(cmp.Or(r.query.After, "0")))
	if err != nil {
		r.note(fault.New(fault.Invalid, "%v. For a time, use from.", err).On("after"))
	}
	r.resolved.Zone, err = ParseZone(r.query.Zone)
	r.note(err)
	r.query, err = r.query.WithDays(r.now)
	r.note(err)
	r.filter.From, err = parseMoment(r.query.From, "from", r.resolved.Zone, 0)
	r.note(err)
	r.filter.To, err = parseMoment(r.query.To, "to", r.resolved.Zone, 1)
	r.note(err)
	if !r.filter.To.IsZero() && !r.filter.To.After(r.filter.From) {
		r.note(fault.New(fault.Invalid, "The end must be after the start.").On("to"))
	}
}

// readValues reads the filters that take one value of a record.
func (r *filterReader) readValues() {
	words := r.query.Words
	var err error
	r.filter.Event, err = words.event(r.query.Event, r.known.Events)
	r.note(err)
	if r.query.Ledger && r.filter.Event == "" {
		r.filter.Event = audit.Approved
	}
	if r.query.Ledger && r.filter.Event != audit.Approved {
		const message = "The ledger holds only the event %s. Look for %q in the audit log."
		r.note(fault.New(fault.Invalid, message, audit.Approved, r.filter.Event))
	}
	results := slices.Compact(slices.Sorted(slices.Values(slices.Concat(knownResults, r.known.Results))))
	r.filter.Result, err = words.oneOf("result", "a result", r.query.Result, results)
	r.note(err)
	risk, err := words.oneOf("risk", "a risk level", r.query.Risk, texts(config.Risks...))
	r.note(err)
	r.filter.RiskLevel = config.Risk(risk)
	r.filter.ConfirmationID = strings.ToLower(r.query.Request)
	r.filter.Server = knownSpelling(r.query.Server, r.known.Servers)
	r.filter.Tool = knownSpelling(r.query.Tool, r.known.Tools)
}

// readColumns reads the filters on other columns. The few that have an index are given to that.
func (r *filterReader) readColumns() {
	r.resolved.Columns = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(r.query.Columns)) {
		cell, ok := audit.CellOf(name, "")
		if !ok {
			r.note(fault.New(fault.Invalid, "There is no column %q.", name))
			continue
		}
		if cell.IsTime() {
			r.readTimeColumn(cell, r.query.Columns[name])
			continue
		}
		value, err := r.query.Words.column(cell, r.query.Columns[name])
		r.note(err)
		r.resolved.Columns[cell.Column()] = value
		switch cell.Column() {
		case "traceId":
			r.filter.TraceID = value
		case "observed":
			r.filter.Observed = config.Observation(value)
		default:
			r.filter.Cells = append(r.filter.Cells, cell.With(value, nil))
		}
	}
}

func (r *filterReader) readTimeColumn(cell audit.Cell, typed string) {
	prefix, location, err := parseTimePrefix(typed, cell.Column(), r.resolved.Zone)
	r.note(err)
	r.resolved.Columns[cell.Column()] = typed
	r.filter.Cells = append(r.filter.Cells, cell.With(prefix, location))
}

func (r *filterReader) readPerson(ctx context.Context) {
	ids, err := personIDs(r.query.Person, r.known.People)
	r.note(err)
	if len(ids) == 0 {
		return
	}
	r.filter.UserID = ids[0]
	r.filter.OtherUserIDs = ids[1:]
	r.resolved.Person = ids[0]
	if len(ids) > 1 {
		i := slices.IndexFunc(r.known.People, func(p Named) bool { return p.ID == ids[0] })
		r.resolved.Person = r.known.People[i].Email
	}
	r.note(r.checkID(ctx, "person", "user", ids[0], r.known.People))
}

func (r *filterReader) readHistory(ctx context.Context) {
	if r.query.History == "" {
		return
	}
	item, ok := lookup.ParseItem(r.query.History)
	if !ok {
		const message = "%q does not name an item. Write its kind and its name, such as: policy refunds. The kind is %s."
		r.note(fault.New(fault.Invalid, message, r.query.History, listOf(lookup.Kinds)).On("history"))
		return
	}
	var err error
	r.filter.Only, err = r.lookups.History(ctx, r.snap.ID, item)
	r.note(err)
	if len(r.filter.Only) == 0 {
		r.note(fault.New(fault.Invalid, "The log has no change of a %s called %q.", item.Kind, item.Name).On("history"))
	}
}

// checkID refuses an id that neither the configuration nor the log knows. It may be the name of a person or an agent
// that was removed, and a search would then wrongly report that they have no records.
// Field is the name of the filter, and facet is what the log's index calls it.
func (rd *reading) checkID(ctx context.Context, field, facet, id string, present []Named) error {
	if id == "" || slices.ContainsFunc(present, func(n Named) bool { return n.ID == id }) {
		return nil
	}
	_, err := rd.db.Read.NextTermBlock(ctx, rd.snap.ID, facet, audit.Printable(id), 0)
	if errors.Is(err, store.ErrNotFound) {
		const message = "No %s is called %q now. For a former name, filter by the column %sName."
		return fault.New(fault.Invalid, message, field, id, facet).On(field)
	}
	if err != nil {
		return fmt.Errorf("looking for the %s in the log: %w", field, err)
	}
	return nil
}

// idByName returns the id of the one candidate that has the typed name. If there is none, or several, it returns
// the text unchanged, to be used as an id.
func idByName(typed string, candidates []Named) string {
	wanted := Named{Name: typed}
	i := slices.IndexFunc(candidates, wanted.sameName)
	if i < 0 || slices.ContainsFunc(candidates[i+1:], wanted.sameName) {
		return typed
	}
	return candidates[i].ID
}

// knownSpelling returns a name in the letter case that the log has. An exact match comes first, because the names of
// two tools may differ by case alone.
func knownSpelling(typed string, names []string) string {
	if slices.Contains(names, typed) {
		return typed
	}
	for _, name := range names {
		if strings.EqualFold(name, typed) {
			return name
		}
	}
	return typed
}
