// Package search finds the items of a list by the words that a person types, and divides them into pages. The console's
// lists and pickers all use it. It does no I/O, and the caller passes only the items that the person may see.
package search

import (
	"cmp"
	"slices"
	"strings"
)

// PageSize is how many rows a page has, unless the Query says otherwise.
const PageSize = 50

// A Query asks for one page of a list. The zero Query asks for the first page of all items.
type Query struct {
	// Text has the words that must all be found in an item.
	Text string
	// Page counts from 1. A number outside the list gives the nearest page, since the list may have become shorter.
	Page int
	// Size is the most rows on a page. Zero means PageSize.
	Size int
}

// A Position says where a page lies in its list.
type Position struct {
	// Page is the number of this page, and Pages that of the last one. Both are at least 1.
	Page, Pages int
	// From and To count the first and the last row of the page among the matching items, from 1.
	From, To int
	// Matching counts the items that fit the search and the filters, and Total counts all items.
	Matching, Total int
}

// A Page is one page of the items that match.
type Page[T any] struct {
	Rows []T
	Position
}

// Find returns a page of the items whose texts have all the words of the query. The items keep their order, except
// that one with a text that is exactly what was typed comes first.
func Find[T any](items []T, query Query, texts func(T) []string) Page[T] {
	return FindWhere(items, query, texts, func(T) bool { return true })
}

// FindWhere is Find among the items that a filter keeps. It asks the filter only about items that have the words.
func FindWhere[T any](items []T, query Query, texts func(T) []string, keep func(T) bool) Page[T] {
	typed := newTerms(query.Text)
	var exact, others []T
	for _, item := range items {
		var folded []string
		if len(typed.words) > 0 {
			folded = spellings(texts(item))
		}
		switch {
		case !typed.allIn(folded) || !keep(item):
		case slices.Contains(folded, typed.whole):
			exact = append(exact, item)
		default:
			others = append(others, item)
		}
	}
	page := Cut(append(exact, others...), query)
	page.Total = len(items)
	return page
}

// Cut returns a page of the items, and ignores the query's text.
func Cut[T any](items []T, query Query) Page[T] {
	size := cmp.Or(query.Size, PageSize)
	pages := max(1, (len(items)+size-1)/size)
	number := min(max(query.Page, 1), pages)
	start := (number - 1) * size
	end := min(start+size, len(items))
	return Page[T]{
		Rows: items[start:end:end],
		Position: Position{
			Page: number, Pages: pages, From: min(start+1, end), To: end, Matching: len(items), Total: len(items),
		},
	}
}

// Describe returns the page with each row replaced by its description. Costly work for a row belongs here, so that it
// is done only for the rows that are shown.
func Describe[T, Row any](page Page[T], describe func(T) Row) Page[Row] {
	rows := make([]Row, len(page.Rows))
	for i, item := range page.Rows {
		rows[i] = describe(item)
	}
	return Page[Row]{Rows: rows, Position: page.Position}
}

// Selects reports whether a filter keeps an item that has these values. An empty filter keeps all. Any other must be
// one of the values, in any letter case.
func Selects(filter string, values ...string) bool {
	filter = strings.TrimSpace(filter)
	return filter == "" || slices.ContainsFunc(values, func(value string) bool { return strings.EqualFold(filter, value) })
}
