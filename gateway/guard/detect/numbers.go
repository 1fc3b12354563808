package detect

import (
	"iter"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/guard/pattern"
)

// This file has the search that all finders of numbers share, and the finder of US social security numbers.

// numberBytes are those of numbers that are written in groups. The last two are a no-break space.
var numberBytes = NewByteSet(digitChars + " ().+-\u00a0")

// A numberRun is a run of digits and their punctuation in a text.
type numberRun struct {
	text               string
	start, end, digits int
}

// numberRuns yields each run that has enough digits.
func numberRuns(text string, minDigits int) iter.Seq[numberRun] {
	return func(yield func(numberRun) bool) {
		// Such a run is at least minDigits long, so it cannot lie between two of the bytes that are tested.
		for at := minDigits - 1; at < len(text); at += minDigits {
			if !numberBytes[text[at]] {
				continue
			}
			start := numberBytes.runStart(text, 0, at)
			at = numberBytes.End(text, at)
			if at-start < minDigits {
				continue
			}
			start = digits.Next(text[:at], start)
			run := numberRun{text: text, start: start, end: at, digits: digits.count(text[start:at])}
			for run.start > 0 && (text[run.start-1] == '(' || text[run.start-1] == '+') {
				run.start--
			}
			if run.digits >= minDigits && !yield(run) {
				return
			}
		}
	}
}

// find appends the matches of a shape that stand alone and that valid accepts. A match has at least minDigits.
func (r numberRun) find(found [][]int, minDigits int, shape *pattern.Pattern, valid func(start, end int) bool) [][]int {
	for from := r.start; r.digits >= minDigits && r.end-from >= minDigits; {
		// The window is short, so that the cost stays linear however many matches are refused.
		const window, longestNumber = 128, 48
		to := min(r.end, from+window)
		match := shape.FindStringIndex(r.text[from:to])
		if match == nil && to == r.end {
			break
		}
		if match == nil || to < r.end && match[0] > window-longestNumber {
			from = to - longestNumber
			continue
		}
		start := from + match[0]
		end := from + match[1]
		if standsAlone(r.text, start, end) && valid(start, end) {
			found = append(found, []int{start, end})
			from = end
		} else {
			// The first group may be a neighbour of the number, so the search goes on with the second.
			from = digits.End(r.text, digits.Next(r.text, start))
		}
	}
	return found
}

// standsAlone reports whether a number is neither part of a word nor one side of a decimal point.
func standsAlone(text string, start, end int) bool {
	inWord := wordBytes.at(text, start-1) && text[start] != '(' || wordBytes.at(text, end)
	isFraction := hasByte(text, start-1, '.') && digits.at(text, start-2)
	hasFraction := hasByte(text, end, '.') && digits.at(text, end+1)
	return !inWord && !isFraction && !hasFraction
}

// labelOf returns the words just before a position, in snake case. At the start of a text, they are its field's name.
func labelOf(field, text string, start int) string { return snakeCase(wordsBefore(field, text, start)) }

// wordsBefore returns the words of labelOf as they are written.
func wordsBefore(field, text string, start int) string {
	if start == 0 {
		return field
	}
	before := text[max(0, start-longestName):start]
	if !strings.HasSuffix(strings.TrimSpace(before), ":") { // only a colon carries a label over to the next line
		before = before[strings.LastIndexByte(before, '\n')+1:]
	}
	return before
}

func onlyDigits(text string) string {
	return strings.Map(func(r rune) rune {
		if r < '0' || r > '9' {
			return -1
		}
		return r
	}, text)
}

var (
	ssnShape = pattern.MustCompile(`\d{3}(?:-\d{2}-| \d{2} |\d{2})\d{4}`)
	ssnLabel = pattern.MustCompile(`(?:(?:^|_)ssn|social_security(?:_number|_no)?)(?:_is)?$`)
)

// findSSNs is the Finder for social security numbers. One without dashes counts only after a label.
func findSSNs(field, text string) (found [][]int) {
	isSSN := func(start, end int) bool {
		number := onlyDigits(text[start:end])
		area := number[:3]
		group := number[3:5]
		serial := number[5:]
		if area == "000" || area == "666" || area[0] == '9' || group == "00" || serial == "0000" {
			return false
		}
		if text[start+3] == '-' && !continuesWithDash(text, start, end) {
			return true
		}
		return ssnLabel.MatchString(labelOf(field, text, start))
	}
	for run := range numberRuns(text, 9) {
		found = run.find(found, 9, ssnShape, isSSN)
	}
	return found
}

// continuesWithDash reports whether a number is part of a longer one, such as a part number.
func continuesWithDash(text string, start, end int) bool {
	return hasByte(text, start-1, '-') && digits.at(text, start-2) || hasByte(text, end, '-') && digits.at(text, end+1)
}
