package audit

import (
	"context"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store"
)

// This file says which events a search is for.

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
