package guard

import (
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/guard/detect"
)

// This file finds values in tables that are written as text, by the names of their columns.

// A cell is the part of a row between two delimiters, without the spaces around it.
type cell struct{ start, end int }

// findInTables finds what the guardrail masks in the columns of CSV, TSV, Markdown and the tables of SQL shells.
// A column's name counts as the field of its cells.
func (p *pass) findInTables(text string) (found []finding) {
	var previous delimiterCounts
	for start := 0; start < len(text); {
		counts, end := countDelimiters(text, start)
		line := text[start:end]
		next := nextLine(text, end)
		for i, delimiter := range delimiters {
			if next == len(text) || !mayBeHeader(line, counts[i], previous[i]) {
				continue
			}
			if columns, width := p.soughtColumns(line, delimiter); columns != nil {
				var cells []finding
				cells, next = p.findInRows(text, next, delimiter, columns, width)
				found = append(found, cells...)
				break
			}
		}
		start = next
		previous = counts
	}
	return found
}

// delimiters may separate the cells of a row. They are tried in this order.
var delimiters = [...]byte{'|', '\t', ',', ';'}

// delimiterCounts says how often a line has each of the delimiters.
type delimiterCounts [len(delimiters)]int

var delimitersAndLineEnds = detect.NewByteSet(string(delimiters[:]) + "\r\n")

// countDelimiters reads the line that begins at start, and also returns its end.
func countDelimiters(text string, start int) (counts delimiterCounts, end int) {
	end = delimitersAndLineEnds.Next(text, start)
	for end < len(text) && !lineEnds[text[end]] {
		counts[slices.Index(delimiters[:], text[end])]++
		end = delimitersAndLineEnds.Next(text, end+1)
	}
	return counts, end
}

// mayBeHeader rules out a line that has no columns, or that goes on with those of the line before. It is given how
// often each of the two has the delimiter.
func mayBeHeader(line string, count, previousCount int) bool {
	const longestHeader = 16 << 10
	return count > 0 && len(line) <= longestHeader && count != previousCount
}

// soughtColumns reads a header. It returns the names that matter to the guardrail, by the index of their column, and
// the number of columns.
func (p *pass) soughtColumns(line string, delimiter byte) (columns map[int]string, width int) {
	if p.paths == nil && looksLikeCode(line, delimiter) {
		return nil, 0
	}
	cells, _ := splitRow(make([]cell, 0, 16), line, 0, delimiter)
	for i, c := range cells {
		name := strings.TrimFunc(line[c.start:c.end], isQuoteOrMark)
		if p.seeksColumn(name) {
			if columns == nil {
				columns = map[int]string{}
			}
			columns[i] = name
		}
	}
	return columns, len(cells)
}

// isQuoteOrMark reports whether a rune may stand around a column's name.
func isQuoteOrMark(r rune) bool { return r == '"' || r == '*' || r == '`' || r == '\uFEFF' }

// seeksColumn reports whether the guardrail looks at the cells under a column's name.
func (p *pass) seeksColumn(name string) bool {
	if p.paths == nil {
		return !strings.Contains(name, "/") && detect.IsLabel(name)
	}
	isLastName := func(path []string) bool { return sameName(path[len(path)-1], name) }
	return p.fieldAt([]string{name}) != "" || slices.ContainsFunc(p.paths, isLastName)
}

// looksLikeCode reports whether a line is more likely a sentence or a program's list of names than a header.
func looksLikeCode(line string, delimiter byte) bool {
	spaced := delimiter != '|' && (line[0] == ' ' || line[0] == '\t' || line[len(line)-1] == delimiter ||
		strings.Contains(line, string([]byte{delimiter, ' '})))
	return spaced || strings.ContainsAny(line, "=:{}[]<>")
}

// findInRows searches rows until a line is not a row, and also returns where that line begins.
// The first row must be as wide as the header, since a sentence with commas can look like a header.
func (p *pass) findInRows(text string, start int, delimiter byte, columns map[int]string, width int) ([]finding, int) {
	var found []finding
	var cells []cell
	first := true
	for start < len(text) {
		lineEnd := lineEnds.Next(text, start)
		if line := text[start:lineEnd]; strings.Contains(line, "--") && strings.Trim(line, "-+|: ") == "" {
			start = nextLine(text, lineEnd) // the rule below a header
			continue
		}
		var end int
		cells, end = splitRow(cells[:0], text, start, delimiter)
		if len(cells) == 1 || first && len(cells) != width {
			break
		}
		for i, c := range cells {
			if name, ok := columns[i]; ok {
				found = append(found, p.findInValue(name, text, c.start, c.end)...)
			}
		}
		start = nextLine(text, end)
		first = false
	}
	return found, start
}

// splitRow appends the cells of the row that begins at start, and returns its end. A cell in quotes may span lines.
func splitRow(cells []cell, text string, start int, delimiter byte) ([]cell, int) {
	for end := start; ; end++ {
		start = end
		for start < len(text) && text[start] == ' ' {
			start++
		}
		end = afterQuotes(text, start)
		for end < len(text) && text[end] != delimiter && !lineEnds[text[end]] {
			end++
		}
		cells = append(cells, cell{start, start + len(strings.TrimRight(text[start:end], " "))})
		if end == len(text) || text[end] != delimiter {
			return cells, end
		}
	}
}

// afterQuotes skips the quoted part that a cell begins with. Within it, a quote is written twice.
func afterQuotes(text string, at int) int {
	for at < len(text) && text[at] == '"' {
		length := strings.IndexByte(text[at+1:], '"')
		if length < 0 {
			break
		}
		at += length + len(`""`)
	}
	return at
}

// nextLine returns the start of the line after the one that ends at a position.
func nextLine(text string, end int) int {
	if strings.HasPrefix(text[end:], "\r\n") {
		return end + len("\r\n")
	}
	return min(len(text), end+1)
}
