package guard

import (
	"encoding/base64"
	"encoding/hex"
	"iter"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/guard/detect"
)

// This file finds base64 and hex within a text, decodes it, and encodes it again after it has been masked.

var (
	hexDigits      = detect.NewByteSet("0123456789abcdefABCDEF")
	standardDigits = detect.NewByteSet(detect.Alphanumeric + "+/")
	base64Digits   = detect.NewByteSet(detect.Alphanumeric + "+/-_")
	lineBreaks     = detect.NewByteSet(" \t\r\n")
)

const (
	// These are the shortest runs that are decoded.
	shortestString = 8  // base64 that is a whole string
	shortestRun    = 12 // base64 within a text
	shortestHex    = 24
	// shortestLine is the least width at which base64 is wrapped.
	shortestLine = 60
	// A run counts as a file from these lengths on, depending on whether it decodes to text.
	shortestTextFile   = 32
	shortestBinaryFile = 256
)

// An encodedRun is a part of a text that can be read as base64 or hex.
type encodedRun struct {
	start, end int
	isHex      bool
	// isFile is whether the run certainly encodes something, and is not just a long name or path.
	isFile bool
	// isMedia is whether it encodes an image, sound or video.
	isMedia bool
}

// encodedRuns yields, in order, each run of a text that can be decoded, with its bytes.
// Where it stands does not matter, so this covers blobs, data URLs, mail attachments and the parts of a JWT.
func encodedRuns(text string) iter.Seq2[encodedRun, []byte] {
	return func(yield func(encodedRun, []byte) bool) {
		shortest := min(shortestRun, max(shortestString, len(text)))
		fewestDigits := shortest - len("==")
		for start := base64Digits.NextRun(text, 0, fewestDigits); start < len(text); {
			end := runEnd(text, start)
			if end-start >= shortest && !yieldRun(text, start, end, yield) {
				return
			}
			start = base64Digits.NextRun(text, end, fewestDigits)
		}
	}
}

// yieldRun yields a run, or else its parts if it is more likely a path with base64 in it. It reports false if yield
// did.
func yieldRun(text string, start, end int, yield func(encodedRun, []byte) bool) bool {
	run, data := decodeRun(text, start, end)
	if run.isFile || !strings.Contains(text[start:end], "/") || isText(data) || printableText(data) != "" {
		return data == nil || yield(run, data)
	}
	for part := range strings.SplitSeq(text[start:end], "/") {
		if len(part) >= shortestRun {
			run, data := decodeRun(text, start, start+len(part))
			if data != nil && !yield(run, data) {
				return false
			}
		}
		start += len(part) + 1
	}
	return true
}

// runEnd returns the end of the base64 that begins at start, with its further lines and its padding.
func runEnd(text string, start int) int {
	end := base64Digits.End(text, start)
	line := start
	// Each round takes in one more line, if the current one is a full line of wrapped base64.
	for end-line >= shortestLine && (end-line)%4 == 0 && standardDigits.End(text, line) == end {
		next := lineBreaks.End(text, end)
		nextEnd := standardDigits.End(text, next)
		padded := afterPadding(text, nextEnd)
		endsLine := padded == len(text) || strings.IndexByte("\r\n\"'<)", text[padded]) >= 0
		isHex := hexDigits.End(text, line) == end && hexDigits.End(text, next) == padded
		endsAtByte := (padded-next)%4 == 0 || isHex && (padded-next)%2 == 0
		if strings.Count(text[end:next], "\n") != 1 || nextEnd == next || !endsLine || !endsAtByte {
			break
		}
		line = next
		end = nextEnd
	}
	// An equals sign with more digits after it is not padding, but part of name=value.
	if padded := afterPadding(text, end); padded == len(text) || !base64Digits[text[padded]] {
		return padded
	}
	return end
}

// afterPadding returns the position after the one or two equals signs at end, if there are any.
func afterPadding(text string, end int) int {
	tail := text[end:min(len(text), end+len("=="))]
	return end + len(tail) - len(strings.TrimLeft(tail, "="))
}

// decodeRun decodes a part of a text. The bytes are nil if it is neither hex nor base64.
func decodeRun(text string, start, end int) (encodedRun, []byte) {
	run := encodedRun{start: start, end: end}
	digits := strings.TrimRight(text[start:end], "=")
	if strings.Contains(digits, "\n") {
		digits = strings.Join(strings.Fields(digits), "")
	}
	var data []byte
	var err error
	bare := strings.TrimPrefix(strings.TrimPrefix(digits, "0x"), "x") // PostgreSQL writes bytes as \x and then hex
	if len(bare) >= shortestHex && len(bare)%2 == 0 && hexDigits.End(bare, 0) == len(bare) {
		run.start = start + len(digits) - len(bare)
		run.isHex = true
		data, err = hex.DecodeString(bare)
	} else {
		if len(digits)%4 == 1 {
			digits = digits[:len(digits)-1] // what was cut short is still read
		}
		data, err = alphabetOf(digits).DecodeString(digits)
	}
	if err != nil {
		return run, nil
	}
	run.isMedia = isMedia(data)
	run.isFile = run.isMedia || isArchive(data) || len(digits) >= shortestTextFile && isText(data) ||
		len(digits) >= shortestBinaryFile && (run.isHex || hasFewSeparators(digits))
	return run, data
}

// alphabetOf returns the variant of base64 that the digits are written in, without padding.
func alphabetOf(digits string) *base64.Encoding {
	if strings.Contains(digits, "-") || strings.Contains(digits, "_") {
		return base64.RawURLEncoding
	}
	return base64.RawStdEncoding
}

// hasFewSeparators tells base64 from a long path or list of names. Two of its 64 digits are neither letter nor number.
func hasFewSeparators(digits string) bool {
	separators := 0
	for _, separator := range []string{"/", "+", "-", "_"} {
		separators += strings.Count(digits, separator)
	}
	const longFile = 4096 // binary data may be full of set bits, which are written as slashes
	return separators < len(digits)/16 || len(digits) >= longFile && alphabetOf(digits) == base64.RawStdEncoding
}

// encode writes bytes in the way that the run was written in the text: its alphabet, its padding and its lines.
func (run encodedRun) encode(text string, data []byte) string {
	original := text[run.start:run.end]
	var digits string
	if run.isHex {
		digits = hex.EncodeToString(data)
	} else {
		encoding := alphabetOf(original)
		unpadded := !strings.Contains(original, "\n") && len(original)%4 != 0
		if strings.HasSuffix(original, "=") || encoding == base64.RawStdEncoding && !unpadded {
			encoding = encoding.WithPadding(base64.StdPadding)
		}
		digits = encoding.EncodeToString(data)
	}
	width := lineBreaks.Next(original, 0)
	if width == len(original) || width < shortestLine {
		return digits
	}
	var lines []string
	for line := range slices.Chunk([]byte(digits), width) {
		lines = append(lines, string(line))
	}
	return strings.Join(lines, original[width:lineBreaks.End(original, width)])
}
