package audit

import "time"

// This file has what pages and CSV exports show with a record, though the record does not hold it.

// Notes are looked up when a record is read, by package lookup. They are not part of the chain, so JSON Lines has none.
type Notes struct {
	// User is the event's user, and Requester is a consent's.
	User, Requester Address
	// Run is set for a consent.
	Run Run
	// LocalTime is the record's time in the reader's zone.
	LocalTime time.Time
}

// An Address says who the person with some id is.
type Address struct {
	// Email is empty for the user of a command, and for a person whom the log does not identify.
	Email   string
	Removed bool
}

// Ran says whether an approved call has run.
type Ran string

// The values of Ran.
const (
	HasRun     Ran = "yes"
	NotYetRun  Ran = "not_yet"
	NeverRun   Ran = "never"
	MayHaveRun Ran = "unknown"
)

// RanValues lists the values of Ran.
var RanValues = []Ran{HasRun, NotYetRun, NeverRun, MayHaveRun}

// A Run is what has become of the call that a consent is for.
type Run struct {
	Ran Ran
	// Outcome is the state of the call's request.
	Outcome string
	// At is when the call was sent, if it was.
	At time.Time
	// Reason says why it never ran, or why its outcome is unknown.
	Reason string
}

// The columns that are made from an event's Notes.
var (
	userEmailColumn = column{"userEmail", func(e *Event) string { return e.Notes.User.Email }}
	localTimeColumn = column{"localTime", func(e *Event) string { return optionalTime(e.Notes.LocalTime) }}

	ranColumn            = column{"ran", func(e *Event) string { return string(e.Notes.Run.Ran) }}
	outcomeColumn        = column{"outcome", func(e *Event) string { return e.Notes.Run.Outcome }}
	ranAtColumn          = column{"ranAt", func(e *Event) string { return optionalTime(e.Notes.Run.At) }}
	outcomeReasonColumn  = column{"outcomeReason", func(e *Event) string { return e.Notes.Run.Reason }}
	requesterEmailColumn = column{"requesterEmail", func(e *Event) string { return e.Notes.Requester.Email }}

	noteColumns = []column{
		userEmailColumn, localTimeColumn, ranColumn, outcomeColumn, ranAtColumn, outcomeReasonColumn, requesterEmailColumn,
	}
)

// timeLayout is how exports write a time. In UTC it ends with Z.
const timeLayout = "2006-01-02T15:04:05.000Z07:00"

// optionalTime writes a time in its own zone, and leaves the zero time empty.
func optionalTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(timeLayout)
}
