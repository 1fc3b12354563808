package query

import (
	"context"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/approval"
)

// This file decides whether a request matches the words of a search, and limits how much one page reads to find out.

const (
	// searchBudget is how many bytes of arguments one page may read for a search.
	searchBudget = 8 << 20
	// searchReadCost is the least that one read takes from that budget, because each is also a query.
	searchReadCost = 8 << 10
)

// A requestSearch is the state of one page's search.
type requestSearch struct {
	// words are in lower case. A request matches if it has all of them.
	words []string
	// bytesRead is how much of searchBudget is used.
	bytesRead int64
}

// newSearch splits what a person typed into words. Quotes and commas around a word are dropped, so that a piece of
// JSON or of a row can be pasted.
func newSearch(typed string) *requestSearch {
	separated := strings.ReplaceAll(strings.ToLower(typed), `":`, ": ")
	var words []string
	for word := range strings.FieldsSeq(separated) {
		if trimmed := strings.Trim(word, `"“”,{}[]`); trimmed != "" {
			words = append(words, trimmed)
		}
	}
	return &requestSearch{words: words}
}

// A match is the answer of a search about one request.
type match int

const (
	doesNotMatch match = iota
	matches
	// leftForNextPage means that this page has too little budget left to find out.
	leftForNextPage
)

// match looks for the words in what the row shows, and then in the whole arguments if the person may see them.
func (rd *reading) match(ctx context.Context, s *requestSearch, row Row, request *approval.Request) (match, error) {
	missing := row.lacks(s.words)
	if len(missing) == 0 {
		return matches, nil
	}
	if !request.CanBeReviewedBy(rd.actor.User) {
		return doesNotMatch, nil
	}
	if row.TooLarge && request.InputSize <= approval.SummaryLimit {
		return leftForNextPage, nil // which can read its summary
	}
	if !request.HasSearchText() {
		// The first arguments are read whatever their size, so that every page gets further.
		cost := max(request.InputSize, searchReadCost)
		if s.bytesRead > 0 && s.bytesRead+cost > searchBudget {
			return leftForNextPage, nil
		}
		s.bytesRead += cost
	}
	found, err := rd.approvals.Mentions(ctx, rd.actor, request, missing)
	if !found {
		return doesNotMatch, err
	}
	return matches, err
}

// lacks returns the words that the row does not show.
func (row *Row) lacks(words []string) []string {
	if len(words) == 0 {
		return nil
	}
	shown := []string{row.ID, row.Tool, row.Server, row.Agent, row.User}
	if row.Summary != nil {
		shown = append(shown, row.Summary.Line.String(), row.Summary.Fact.Text.String())
	}
	text := strings.ToLower(strings.Join(shown, " "))
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool { return strings.Contains(text, word) })
}
