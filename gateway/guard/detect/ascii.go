package detect

// This file has the sets of bytes with which the finders scan a text quickly.

// A ByteSet is a set of bytes that is quick to test.
type ByteSet [256]bool

// NewByteSet returns the set of the bytes in members.
func NewByteSet(members string) *ByteSet {
	var set ByteSet
	for i := range len(members) {
		set[members[i]] = true
	}
	return &set
}

// End returns the end of the run of members that begins at start.
func (s *ByteSet) End(text string, start int) int {
	for start < len(text) && s[text[start]] {
		start++
	}
	return start
}

// Next returns the position of the first member from start on, or the length of the text.
func (s *ByteSet) Next(text string, start int) int {
	for start < len(text) && !s[text[start]] {
		start++
	}
	return start
}

// NextRun returns the start of the first run of at least length members from start on, or the length of the text.
// It is several times faster than Next and End on short runs, since it takes no branch at the ends of each.
func (s *ByteSet) NextRun(text string, start, length int) int {
	run := 0
	for i := start; i < len(text); i++ {
		run++
		if !s[text[i]] {
			run = 0
		}
		if run == length {
			return i + 1 - length
		}
	}
	return len(text)
}

// runStart returns the start of the run of members that ends at end, and goes no further back than limit.
func (s *ByteSet) runStart(text string, limit, end int) int {
	for end > limit && s[text[end-1]] {
		end--
	}
	return end
}

// at reports whether the text has a member at a position, which may lie outside the text.
func (s *ByteSet) at(text string, i int) bool { return i >= 0 && i < len(text) && s[text[i]] }

// count returns how many bytes of the text are members.
func (s *ByteSet) count(text string) (n int) {
	for i := range len(text) {
		if s[text[i]] {
			n++
		}
	}
	return n
}

const (
	digitChars = "0123456789"
	lowerChars = "abcdefghijklmnopqrstuvwxyz"
	upperChars = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

	// Alphanumeric lists the ASCII letters and digits.
	Alphanumeric = digitChars + lowerChars + upperChars

	lowerCaseBit = 0x20
)

var (
	digits       = NewByteSet(digitChars)
	lowers       = NewByteSet(lowerChars)
	uppers       = NewByteSet(upperChars)
	letters      = NewByteSet(lowerChars + upperChars)
	alphanumeric = NewByteSet(Alphanumeric)
	wordBytes    = NewByteSet(Alphanumeric + "_")
	blanks       = NewByteSet(" \t")
)

// hasByte reports whether the text has this byte at a position, which may lie outside the text.
func hasByte(text string, i int, c byte) bool { return i >= 0 && i < len(text) && text[i] == c }
