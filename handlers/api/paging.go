package api

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/fault"
)

// This file has what all lists and answers share.

// An answer is a JSON body.
type answer[T any] struct{ Body T }

// answerWith returns the answer that has this body.
func answerWith[T any](body T) *answer[T] { return &answer[T]{Body: body} }

// Identified is the parameter of a route about one thing.
type Identified struct {
	ID string `path:"id" maxLength:"200" pattern:"^[^\\x00-\\x1f]+$" patternDescription:"an id"`
}

// Paging is the parameters of every list.
type Paging struct {
	Cursor string `query:"cursor" maxLength:"1000" doc:"The next of the previous page."`
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"100" doc:"The most items to return."`
}

// A Page is a part of a list.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitzero" doc:"The cursor of the next page. Only its absence marks the end of the list."`
}

var errBadCursor = fault.New(fault.Invalid, "The cursor is not the next of a page of this list.").On("cursor")

// sequenceNumber reads the cursor of a list that is in the order of the log. It is 0 for the first page.
func (p Paging) sequenceNumber() (int64, error) {
	if p.Cursor == "" {
		return 0, nil
	}
	seq, err := strconv.ParseInt(p.Cursor, 10, 64)
	if err != nil || seq < 1 {
		return 0, errBadCursor
	}
	return seq, nil
}

// sequenceCursor is the reverse of sequenceNumber.
func sequenceCursor(seq int64) string {
	if seq == 0 {
		return ""
	}
	return strconv.FormatInt(seq, 10)
}

// keyCursorPrefix lets pageByKey tell its cursors from other text.
const keyCursorPrefix = "after:"

// pageByKey sorts a whole list by a key that is unique, and returns the page that was asked for. The cursor holds the
// last key and not a position, so no item is skipped when an earlier one is removed between two pages.
func pageByKey[T any](items []T, key func(T) string, paging Paging) (*answer[Page[T]], error) {
	if paging.Cursor != "" {
		decoded, err := base64.RawURLEncoding.DecodeString(paging.Cursor)
		last, isCursor := strings.CutPrefix(string(decoded), keyCursorPrefix)
		if err != nil || !isCursor {
			return nil, errBadCursor
		}
		items = slices.DeleteFunc(items, func(item T) bool { return key(item) <= last })
	}
	slices.SortFunc(items, func(a, b T) int { return cmp.Compare(key(a), key(b)) })
	if len(items) <= paging.Limit {
		return answerWith(Page[T]{Items: items}), nil
	}
	next := base64.RawURLEncoding.EncodeToString([]byte(keyCursorPrefix + key(items[paging.Limit-1])))
	return answerWith(Page[T]{Items: items[:paging.Limit], Next: next}), nil
}

// selects reports whether a value passes a filter. An empty filter passes all, and letter case is ignored.
func selects(filter string, values ...string) bool {
	isWanted := func(value string) bool { return strings.EqualFold(value, strings.TrimSpace(filter)) }
	return filter == "" || slices.ContainsFunc(values, isWanted)
}
