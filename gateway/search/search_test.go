package search_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/search"
	"github.com/countersign-mcp/countersign/store/assert"
)

func fields(item string) []string { return strings.Split(item, "|") }

func TestWordsAreFoundAsPeopleTypeThem(t *testing.T) {
	for text, searches := range map[string][]string{
		"José Núñez|jose@example.com": {
			"jose nunez", "NÚÑEZ", "  nunez,  josé ", "Jose\u0301", "José Núñez <jose@example.com>", "\u200Bjose\u00A0n",
		},
		"Jürgen Müller":   {"muller", "mueller", "MÜLLER"},
		"Søren Łukasz":    {"soren lukasz", "soeren"},
		"Işıl İnan":       {"isil inan", "IŞIL"},
		"Straße":          {"strasse", "STRASSE"},
		"Siobhán O’Brien": {"o'brien", "obrien", "o brien"},
		"support-bot":     {"support bot", "supportbot", "Support_Bot", "ｓｕｐｐｏｒｔ"},
		"Οδυσσεύς":        {"ΟΔΥΣΣΕΥΣ"},
		"山田 太郎":           {"山田太郎", "太郎"},
		"Ann|finance":     {"fin ann", "", " - "},
	} {
		for _, typed := range searches {
			found := search.Find([]string{text}, search.Query{Text: typed}, fields)
			assert.Equal(t, found.Matching, 1, fmt.Sprintf("matches of %q in %q", typed, text))
		}
	}
	for _, typed := range []string{"ann sales", "annfinance", "*", "%", "\xff"} {
		found := search.Find([]string{"Ann|finance"}, search.Query{Text: typed}, fields)
		assert.Equal(t, found.Position, search.Position{Page: 1, Pages: 1, Total: 1}, typed)
	}
}

func TestAnExactMatchComesFirst(t *testing.T) {
	found := search.Find([]string{"a-bot", "bot-2", "Bot", "other"}, search.Query{Text: "bot"}, fields)
	assert.Items(t, "the rows", found.Rows, "Bot", "a-bot", "bot-2")
}

func TestPagesCoverTheMatchesOnce(t *testing.T) {
	items := []string{"a1", "b", "a2", "a3", "a4", "a5", "a6"}
	find := func(page int) search.Page[string] {
		query := search.Query{Text: "a", Page: page, Size: 2}
		return search.FindWhere(items, query, fields, func(item string) bool { return item != "a3" })
	}
	assert.Items(t, "the first page", find(math.MinInt).Rows, "a1", "a2")
	assert.Items(t, "the second page", find(2).Rows, "a4", "a5")
	assert.Items(t, "the last page", find(math.MaxInt).Rows, "a6")
	assert.Equal(t, find(2).Position, search.Position{Page: 2, Pages: 3, From: 3, To: 4, Matching: 5, Total: 7})
}
