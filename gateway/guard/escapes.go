package guard

import (
	"html"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/countersign-mcp/countersign/gateway/guard/detect"
)

// This file resolves escapes, so that they cannot hide a value. It also maps positions in the resolved text back to the
// original, where the masks are put.

// plainBytes are the bytes that begin no escape. An equals sign does only before a line end, or before its own code.
var plainBytes = func() (set detect.ByteSet) {
	for c := 1; c < utf8.RuneSelf; c++ {
		set[c] = !strings.ContainsRune("\\%&=\x1b", rune(c))
	}
	return set
}()

// unescape resolves the escapes of JSON, URLs and HTML in a text, and reports whether it had any.
// It drops a terminal's colour codes, which stand right against a value or within it.
// It also reads bytes that are not UTF-8 as Latin-1, and drops the zero bytes of UTF-16 that was read as UTF-8.
func unescape(text string) (string, bool) {
	var out strings.Builder
	copied := 0
	for {
		start, length, meaning := nextEscape(text, copied)
		if length == 0 {
			break
		}
		if copied == 0 {
			out.Grow(len(text))
		}
		out.WriteString(text[copied:start])
		out.WriteString(meaning)
		copied = start + length
	}
	if copied == 0 {
		return text, false
	}
	out.WriteString(text[copied:])
	return out.String(), true
}

// nextEscape returns the first escape from a position on, with what it stands for. Its length is 0 if there is none.
func nextEscape(text string, from int) (start, length int, meaning string) {
	for start = plainBytes.End(text, from); start < len(text); start = plainBytes.End(text, start) {
		_, size := utf8.DecodeRuneInString(text[start:])
		if size == 1 { // A valid rune of several bytes is no escape.
			length, meaning = escapeAt(text, start)
		}
		if length > 0 {
			return start, length, meaning
		}
		start += size
	}
	return len(text), 0, ""
}

// escapeAt returns the length and the meaning of the escape that begins at a position. The length is 0 if none does.
func escapeAt(text string, at int) (length int, meaning string) {
	rest := text[at:]
	switch rest[0] {
	case '\\':
		length, meaning = backslashEscape(rest)
		if code := colourCodeLength(rest[length:]); meaning == "\x1b" && code > 0 {
			return length + code, ""
		}
		return length, meaning
	case '\x1b':
		if code := colourCodeLength(rest[1:]); code > 0 {
			return 1 + code, ""
		}
	case '%':
		if len(rest) >= 3 && hexDigits[rest[1]] && hexDigits[rest[2]] {
			code, _ := strconv.ParseUint(rest[1:3], 16, 8) // both digits were checked
			return 3, string([]byte{byte(code)})
		}
	case '&':
		const longestEntity = len("&#x10FFFF;")
		entity := rest[:strings.IndexByte(rest[:min(len(rest), longestEntity)], ';')+1]
		meaning = html.UnescapeString(entity)
		if meaning != entity {
			return len(entity), meaning
		}
	case '=':
		return quotedPrintableEscape(text, at)
	case 0:
		if isWidePadding(text, at) {
			return 1, ""
		}
	default:
		if r, size := utf8.DecodeRuneInString(rest); r == utf8.RuneError && size == 1 {
			return 1, string(rune(rest[0]))
		}
	}
	return 0, ""
}

var colourParameters = detect.NewByteSet("0123456789;:")

// colourCodeLength returns the length of the code that follows an escape character, such as "[1;31m", or 0.
// It includes "[K", which grep writes with each colour.
func colourCodeLength(text string) int {
	if !strings.HasPrefix(text, "[") {
		return 0
	}
	end := colourParameters.End(text, 1)
	if end == len(text) || text[end] != 'm' && text[end] != 'K' {
		return 0
	}
	return end + 1
}

// backslashEscape is escapeAt for a text that begins with a backslash.
func backslashEscape(text string) (length int, meaning string) {
	if len(text) < 2 {
		return 0, ""
	}
	if strings.IndexByte(`/"'`, text[1]) >= 0 {
		return 2, text[1:2]
	}
	if strings.IndexByte(`nrtux\`, text[1]) < 0 {
		return 0, ""
	}
	if text[1] == 'x' && hexDigits.End(text, 2) >= shortestHex { // one prefix for many bytes, as PostgreSQL writes them
		return 0, ""
	}
	r, _, rest, err := strconv.UnquoteChar(text, '"')
	if err != nil {
		return 0, ""
	}
	return len(text) - len(rest), string(r)
}

// quotedPrintableEscape reads the two escapes of mail that split a value or part it from its name:
// an equals sign that ends a full line, and the code of the equals sign itself.
func quotedPrintableEscape(text string, at int) (length int, meaning string) {
	const shortestFullLine = 70
	rest := text[at:]
	if strings.HasPrefix(rest, "=3D") {
		return len("=3D"), "="
	}
	for _, softBreak := range []string{"=\r\n", "=\n"} {
		if strings.HasPrefix(rest, softBreak) && at >= shortestFullLine {
			line := text[at-shortestFullLine : at]
			// A line without a space may be base64, whose padding looks the same.
			if !strings.Contains(line, "\n") && strings.Contains(line, " ") {
				return len(softBreak), ""
			}
		}
	}
	return 0, ""
}

// isWidePadding reports whether a zero byte has another close by, as in UTF-16 and UTF-32. A single one is a separator.
func isWidePadding(text string, at int) bool {
	return strings.Count(text[max(0, at-2):min(len(text), at+3)], "\x00") > 1
}

// latin1ToUTF8 reads each byte that is not UTF-8 as Latin-1.
func latin1ToUTF8(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	var out strings.Builder
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)) {
			r = rune(text[i])
		}
		out.WriteRune(r)
	}
	return out.String()
}

// originalPositions finds the parts of a text that became given parts of the unescaped text.
// They must be asked in order.
type originalPositions struct {
	text string
	// original and plain are the same position in the two texts. No escape is open there.
	original, plain int
	// The next escape from there on is kept, so that each is looked for once.
	escapeStart, escapeLength, meaningLength int
	looked                                   bool
}

// span maps a part of the unescaped text to the original.
func (o *originalPositions) span(start, end int) (int, int) {
	start = o.position(start, false)
	return start, o.position(end, true)
}

// position maps one position. One that lies within an escape's meaning moves outwards.
func (o *originalPositions) position(plain int, isEnd bool) int {
	for {
		if !o.looked {
			start, length, meaning := nextEscape(o.text, o.original)
			o.escapeStart = start
			o.escapeLength = length
			o.meaningLength = len(meaning)
			o.looked = true
		}
		escapeInPlain := o.plain + o.escapeStart - o.original
		if o.escapeLength == 0 || plain < escapeInPlain || isEnd && plain == escapeInPlain {
			return o.original + max(0, plain-o.plain)
		}
		if !isEnd && plain < escapeInPlain+o.meaningLength {
			return o.escapeStart
		}
		o.original = o.escapeStart + o.escapeLength
		o.plain = escapeInPlain + o.meaningLength
		o.looked = false
	}
}
