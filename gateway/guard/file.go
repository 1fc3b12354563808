package guard

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/countersign-mcp/countersign/gateway/guard/detect"
)

// This file checks a file that was decoded from base64 or hex, in the way that suits its format.

// maxEncodings bounds files within files. Each is decoded and read again.
const maxEncodings = 4

// withheldFile stands in place of a file that holds a finding and cannot be edited.
const withheldFile = "[withheld by a guardrail: this file is not text, so what was found in it cannot be masked]"

// checkFile gives the text in a file to visit. If that made edits, it returns the file as the agent may see it.
// A file's own bytes decide how it is read, because its name and media type may be wrong.
func (p *pass) checkFile(data []byte, visit func(file *node)) (checked []byte, changed bool) {
	before := p.edits
	switch {
	case isPNG(data):
		checked = p.checkPNG(data, visit)
	case isJPEG(data):
		checked = p.checkJPEG(data, visit)
	case isMedia(data):
		// Other images, sound and video are not searched.
	case isArchive(data):
		checked = p.checkArchive(data, visit)
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		checked = p.checkUTF16(data, unicode.LittleEndian, visit)
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		checked = p.checkUTF16(data, unicode.BigEndian, visit)
	case isText(data):
		checked = []byte(p.checkText(string(data), visit))
	case p.findsInBinary(data, visit):
		checked = []byte(withheldFile)
	}
	return checked, p.edits > before
}

// checkText returns the text of a file as visit has edited it.
func (p *pass) checkText(text string, visit func(file *node)) string {
	if p.encodings == maxEncodings {
		p.tooEncoded = true
		return text
	}
	file := &node{kind: '"', text: text}
	p.encodings++
	visit(file)
	p.encodings--
	return file.text
}

// checkUTF16 returns a UTF-16 file as visit has edited it, or withheldFile.
func (p *pass) checkUTF16(data []byte, order unicode.Endianness, visit func(file *node)) []byte {
	encoding := unicode.UTF16(order, unicode.UseBOM)
	decoded, err := encoding.NewDecoder().Bytes(data)
	if err == nil {
		data, err = encoding.NewEncoder().Bytes([]byte(p.checkText(string(decoded), visit)))
	}
	if err != nil {
		p.noteEdit("a file that it could not read as UTF-16")
		return []byte(withheldFile)
	}
	// Another program may have appended lines in ASCII, which are nonsense when read as UTF-16.
	if p.findsInBinary(bytes.ReplaceAll(data, []byte{0}, []byte{'\n'}), visit) {
		return []byte(withheldFile)
	}
	return data
}

// findsInBinary reports whether visit finds anything in the pieces of text within binary data.
func (p *pass) findsInBinary(data []byte, visit func(file *node)) bool {
	before := p.edits
	if text := printableText(data); text != "" {
		p.checkText(text, visit)
	}
	return p.edits > before
}

// isText reports whether bytes are text in UTF-8, or in an older encoding that includes ASCII.
func isText(data []byte) bool {
	var controls, zeros, high int
	for _, c := range data {
		switch {
		case c == 0:
			zeros++
		case c >= utf8.RuneSelf:
			high++
		case !isPrintable(c) && c != '\f' && c != '\x1b':
			controls++
			if controls > len(data)/64 {
				return false
			}
		}
	}
	if len(data) == 0 || zeros > len(data)/4 {
		return false
	}
	// One random byte in nine is a control character, so their absence proves something only in a longer file.
	const conclusive = 128
	return len(data) >= conclusive || high <= len(data)/6 || utf8.Valid(data)
}

// isPrintable reports whether a byte is visible ASCII or ordinary white space.
func isPrintable(c byte) bool { return c >= ' ' && c <= '~' || c == '\t' || c == '\r' || c == '\n' }

// printableOrZero has the bytes that a piece of printableText may have.
var printableOrZero = func() (set detect.ByteSet) {
	for c := range byte(utf8.RuneSelf) {
		set[c] = c == 0 || isPrintable(c)
	}
	return set
}()

// shortestPrintable is the shortest piece of text in binary data. Shorter ones turn up in random bytes too often.
const shortestPrintable = 12

// printableText returns the runs of ASCII within binary data, each on a line. The zero bytes that UTF-16 and UTF-32
// put between characters are kept.
func printableText(data []byte) string {
	all := string(data)
	var text []byte
	for start := printableOrZero.NextRun(all, 0, shortestPrintable); start < len(all); {
		end := printableOrZero.End(all, start)
		text = appendPieces(text, all[start:end])
		start = printableOrZero.NextRun(all, end, shortestPrintable)
	}
	return string(text)
}

// appendPieces appends the pieces of a run of printableOrZero. More zero bytes than UTF-32 has end a piece.
func appendPieces(text []byte, run string) []byte {
	const tooManyZeros = "\x00\x00\x00\x00"
	for piece := range strings.SplitAfterSeq(run, tooManyZeros) {
		if strings.HasSuffix(piece, tooManyZeros) {
			piece = piece[:len(piece)-1]
		}
		if len(piece)-strings.Count(piece, "\x00") >= shortestPrintable {
			text = append(append(text, piece...), '\n')
		}
	}
	return text
}
