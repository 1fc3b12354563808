package audit

import (
	"slices"
	"strings"
)

// A Cell asks for a value in a column of an export. No index serves it.
type Cell struct {
	column
	value string
}

// CellOf returns the Cell for a column of either table, in any letter case. It reports false if there is no such column.
func CellOf(name, value string) (Cell, bool) {
	for _, c := range slices.Concat(LogTable, LedgerTable) {
		if strings.EqualFold(c.name, name) {
			return Cell{c, value}, true
		}
	}
	return Cell{}, false
}

// Column is the column's name, as exports spell it.
func (c Cell) Column() string { return c.name }

// holds takes the start of a time, such as its date, for all of it.
func (c Cell) holds(e *Event) bool {
	has := c.cell(e)
	if c.name == "runBy" || strings.HasSuffix(c.name, "At") {
		has = has[:min(len(has), len(c.value))]
	}
	return strings.EqualFold(has, c.value)
}
