package audit

import (
	"slices"
	"strings"
	"time"
)

// A Cell is a search condition: one column of an export must have a given value.
// There is no index for it, so it is checked on each record that passes the other conditions.
type Cell struct {
	column
	value string
	// zone is that of a time's value. It is nil for UTC.
	zone *time.Location
}

// CellOf returns the Cell for a column of the log or the ledger, named in any letter case.
// It reports false if there is no such column.
func CellOf(name, value string) (Cell, bool) {
	for _, c := range slices.Concat(LogTable, LedgerTable) {
		if strings.EqualFold(c.name, name) {
			return Cell{column: c, value: value}, true
		}
	}
	return Cell{}, false
}

// With returns the Cell for another value. If that is the start of a time, it has no offset and is in the zone.
func (c Cell) With(value string, zone *time.Location) Cell {
	return Cell{column: c.column, value: value, zone: zone}
}

// Column is the column's name, as exports spell it.
func (c Cell) Column() string { return c.name }

// IsTime reports whether the column holds a time.
func (c Cell) IsTime() bool {
	return c.name == "runBy" || c.name == localTimeColumn.name || strings.HasSuffix(c.name, "At")
}

// needsNotes reports whether the column is made from an event's Notes.
func (c Cell) needsNotes() bool {
	return slices.ContainsFunc(noteColumns, func(other column) bool { return other.name == c.name })
}

// NeedsNotes reports whether an event must be annotated before the filter can tell whether it passes.
func (f Filter) NeedsNotes() bool { return slices.ContainsFunc(f.Cells, Cell.needsNotes) }

// holds reports whether an event has the value. For a time, a prefix such as its date is enough.
func (c Cell) holds(e *Event) bool {
	has := c.cell(e)
	if c.IsTime() {
		if moment, err := time.Parse(timeLayout, has); err == nil && c.zone != nil {
			has = moment.In(c.zone).Format(timeLayout)
		}
		has = has[:min(len(has), len(c.value))]
	}
	return strings.EqualFold(has, c.value)
}
