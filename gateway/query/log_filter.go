package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file turns the filters that a person typed into an audit.Filter, and finds the mistakes in them.

// A LogQuery holds the filters on the log as a person typed them. An empty field does not filter.
type LogQuery struct {
	// Ledger limits the search to consents.
	Ledger bool
	// From and To are a date, or a date with a time. They are in UTC unless they have an offset.
	From, To string
	// Person is a name, an address or an id. Agent is a name or an id.
	Person, Agent string
	// Letter case is ignored in these. Request is the id of a request.
	Event, Server, Tool, Risk, Result, Request string
	// Observed is what enforcing would have done to a call that passed: held or refused.
	Observed string
	// After is the number of a record. Only later ones are selected.
	After string
	// Columns has the wanted value for any other column of an export, by the column's name.
	Columns map[string]string
}

var timeOfDay = regexp.MustCompile(`^\d\d:\d\d(:\d\d)?$`)

// IsTimeOfDay reports whether a text is a time with no date, such as 09:30.
func IsTimeOfDay(typed string) bool { return timeOfDay.MatchString(typed) }

// logFilter converts a query. If the query has mistakes, it returns the first as a fault that names the filter,
// together with what it did understand.
func (rd *reading) logFilter(ctx context.Context, query LogQuery, known Choices) (audit.Filter, error) {
	filter := audit.Filter{
		Event:          strings.ToLower(query.Event),
		Result:         strings.ToLower(query.Result),
		RiskLevel:      config.Risk(strings.ToLower(query.Risk)),
		Observed:       config.Observation(strings.ToLower(query.Observed)),
		ConfirmationID: strings.ToLower(query.Request),
		UserID:         idByName(query.Person, known.People),
		AgentID:        idByName(query.Agent, known.Agents),
		Server:         knownSpelling(query.Server, known.Servers),
		Tool:           knownSpelling(query.Tool, known.Tools),
	}
	if query.Ledger && filter.Event == "" {
		filter.Event = audit.Approved
	}
	if user := rd.snap.UserByEmail(query.Person); user != nil {
		filter.UserID = user.ID
	}
	var afterErr, fromErr, toErr error
	filter.After, afterErr = audit.ParseSeq(cmp.Or(query.After, "0"))
	filter.From, fromErr = parseMoment(query.From, "from", 0)
	filter.To, toErr = parseMoment(query.To, "to", 24*time.Hour)
	for column, value := range query.Columns {
		cell, ok := audit.CellOf(column, value)
		if !ok {
			return filter, fault.New(fault.Invalid, "There is no column %q.", column)
		}
		filter.Cells = append(filter.Cells, cell)
	}

	switch {
	case afterErr != nil:
		return filter, fault.New(fault.Invalid, "%v. For a time, use from.", afterErr).On("after")
	case query.Ledger && filter.Event != audit.Approved:
		const message = "The ledger holds only the event %s. Look for %q in the audit log."
		return filter, fault.New(fault.Invalid, message, audit.Approved, filter.Event)
	case slices.ContainsFunc(known.People, Named{Name: filter.UserID}.sameName):
		// UserID still holds a name, so idByName found more than one person with it.
		const message = "Several people are called %q. Give an address."
		return filter, fault.New(fault.Invalid, message, filter.UserID).On("person")
	case filter.RiskLevel != "" && !slices.Contains(config.Risks, filter.RiskLevel):
		return filter, fault.New(fault.Invalid, "%q is not a risk level.", query.Risk).On("risk")
	case filter.Observed != "" && !slices.Contains(config.Observations, filter.Observed):
		return filter, fault.New(fault.Invalid, "Observed is held or refused, and not %q.", query.Observed).On("observed")
	case !filter.To.IsZero() && !filter.To.After(filter.From):
		return filter, fault.New(fault.Invalid, "The end must be after the start.").On("to")
	case fromErr != nil:
		return filter, fromErr
	case toErr != nil:
		return filter, toErr
	}
	if err := rd.checkID(ctx, "person", "user", filter.UserID, known.People); err != nil {
		return filter, err
	}
	return filter, rd.checkID(ctx, "agent", "agent", filter.AgentID, known.Agents)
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

// parseMoment reads a time in UTC unless it has an offset. A bare date stands for its midnight plus afterMidnight.
func parseMoment(typed, field string, afterMidnight time.Duration) (time.Time, error) {
	clean := strings.ToUpper(strings.Replace(typed, " ", "T", 1))
	if clean == "" {
		return time.Time{}, nil
	}
	if IsTimeOfDay(clean) {
		return time.Time{}, fault.New(fault.Invalid, "Give a day for the time %s.", clean).On(field)
	}
	if day, err := time.Parse(time.DateOnly, clean); err == nil {
		return day.Add(afterMidnight), nil
	}
	for _, layout := range []string{"2006-01-02T15:04", "2006-01-02T15:04:05", time.RFC3339} {
		if moment, err := time.Parse(layout, clean); err == nil {
			return moment.UTC(), nil
		}
	}
	const message = "%q is not a time. Write 2026-12-31, or 2026-12-31T09:30."
	return time.Time{}, fault.New(fault.Invalid, message, typed).On(field)
}
