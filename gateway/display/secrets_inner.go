package display

import (
	"strconv"
	"strings"
	"sync"
	"unicode/utf16"
	"unicode/utf8"
)

// This file finds where a text that holds JSON has values whose names mark them as secrets.

// maxInnerLevels is how many levels of JSON within text are searched. Each level is a copy of its text, and an agent
// can nest hundreds in one argument.
const maxInnerLevels = 4

// innerSecrets returns where a text that holds JSON has values that are masked when they are shown as fields.
func innerSecrets(text string, levels int) (found [][]int) {
	json := strings.TrimLeft(text, jsonLead)
	lead := len(text) - len(json)
	previousEnd := 0
	// If the JSON is not valid, what precedes the mistake is still masked.
	_ = walkLevels([]byte(json), false, levels-1, func(t token) {
		written := strings.TrimLeft(json[previousEnd:t.end], " \t\r\n,:")
		previousEnd = t.end
		quote := len(t.quote())
		start := lead + t.end - len(written) + quote
		if t.secret && t.text != "" {
			found = append(found, []int{start, lead + t.end - quote})
		}
		// Only the secrets within a string are masked. Otherwise an agent could add one to hide the rest.
		cursor := escapedText{text: text, written: start}
		for _, span := range t.inner() {
			found = append(found, []int{cursor.advanceTo(span[0]), cursor.advanceTo(span[1])})
		}
	})
	return found
}

// innerSecretsOnce returns a function that calls innerSecrets once. It is nil if the text is not searched as JSON.
func innerSecretsOnce(text string, levels int) func() [][]int {
	if levels == 0 || !startsLikeJSON(strings.TrimLeft(text, jsonLead)) {
		return nil
	}
	return sync.OnceValue(func() [][]int { return innerSecrets(text, levels) })
}

// An escapedText is a position within a valid JSON string.
type escapedText struct {
	text string
	// written is the offset in text, and decoded is the offset in the string's value.
	written, decoded int
}

// advanceTo moves forward to an offset in the string's value, and returns the offset at which that is written.
func (e *escapedText) advanceTo(decoded int) int {
	for e.decoded < decoded {
		writtenSize, decodedSize := nextSizes(e.text[e.written:])
		e.written += writtenSize
		e.decoded += decodedSize
	}
	return e.written
}

// nextSizes returns the size of the first byte or escape in the rest of a JSON string, as written and as decoded.
func nextSizes(rest string) (written, decoded int) {
	const escapeSize = len(`\u0000`)
	switch {
	case rest[0] != '\\':
		return 1, 1
	case rest[1] != 'u':
		return 2, 1
	}
	code, _ := strconv.ParseInt(rest[2:escapeSize], 16, 32) // The decoder has checked the digits.
	if utf16.IsSurrogate(rune(code)) {
		return 2 * escapeSize, utf8.UTFMax
	}
	return escapeSize, utf8.RuneLen(rune(code))
}
