package guard

import (
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/guard/detect"
	"github.com/countersign-mcp/countersign/gateway/guard/pattern"
)

// This file walks a JSON tree for one guardrail, and masks what the guardrail looks for.

// A pass is one run of one guardrail over one JSON tree. Block and mask make the same pass, but a block throws the
// edited tree away and refuses.
type pass struct {
	*compiledGuardrail
	// found says what the pass last edited, in words that quote nothing. It is empty while there are no edits.
	found string
	edits int
	// drops is whether the pass removes what holds a finding, so that a block need not refuse.
	drops bool
	// hidden are values that were masked because of their field or label. Other parts of the tree may repeat them.
	hidden []string
	// harmlessNames are names of members in which the finders found nothing.
	harmlessNames map[string]bool
	// latest is the JSON that was last read from a string. Most large results are one such string, and the second pass
	// would read it again.
	latest heldDocument
	// depth counts the strings of JSON that the pass is now inside. tooDeep is whether it met one past maxDepth.
	depth   int
	tooDeep bool
	// encodings counts the encoded files that the pass is now inside.
	// tooEncoded is whether it met one past maxEncodings.
	encodings  int
	tooEncoded bool
	// valuesLeft is how many more JSON values may be held decoded. tooMany is whether the pass met JSON with more.
	valuesLeft int64
	tooMany    bool
	// unpackLimit is how many bytes may be taken out of compressed files, and unpackLeft how many of them remain.
	unpackLimit, unpackLeft int64
	// needsMemory is whether the pass met files that unpack to more, and must be repeated with a higher limit.
	needsMemory bool
}

const masked = detect.Masked

// findingWords names each kind of finding, for the cause of a Stop.
var findingWords = map[config.Detector]string{
	config.Secrets: "a secret",
	config.Email:   "an email address",
	config.Card:    "a card number",
	config.IBAN:    "an IBAN",
	config.SSN:     "a social security number",
	config.Phone:   "a phone number",
	byPattern:      "text that fits its pattern",
}

// noteEdit counts an edit, and remembers what was found.
func (p *pass) noteEdit(found string) {
	p.found = found
	p.edits++
}

// maxDepth bounds JSON that is nested in strings. Each level is read again, and doubles its backslashes when it is
// written.
const maxDepth = 4

// visitJSONInString visits the JSON that a string holds, and writes back any edits. It reports false if the value holds
// none.
func (p *pass) visitJSONInString(n *node, visit func(inner *node)) bool {
	if p.tooMany || p.needsMemory {
		return true // the tree is thrown away
	}
	if !n.mayHoldDocument() {
		return false
	}
	inner, valuesLeft := p.documentIn(n)
	if p.visitDocument(inner, valuesLeft, visit) {
		n.text = string(inner.encode(make([]byte, 0, len(n.text))))
	}
	if inner != nil && p.depth == 0 && p.encodings == 0 {
		p.latest = heldDocument{text: n.text, tree: inner, valuesLeft: valuesLeft}
	}
	return inner != nil
}

// A heldDocument is the tree of the JSON in a text, and how many more values may be decoded beside it.
type heldDocument struct {
	text       string
	tree       *node
	valuesLeft int64
}

// documentIn returns the JSON that a string holds, or nil, and how many more values may be decoded beside it.
// It lets go of the latest document first, so that no more values are held than the limit allows.
func (p *pass) documentIn(n *node) (*node, int64) {
	latest := p.latest
	p.latest = heldDocument{}
	if latest.tree != nil && latest.text == n.text {
		return latest.tree, latest.valuesLeft
	}
	valuesLeft := p.valuesLeft
	tree := n.document(&valuesLeft)
	return tree, valuesLeft
}

// visitDocument visits JSON that was read from a text, if any was, and reports whether the visit edited it.
// valuesLeft is how many more values may be decoded while the document is held.
func (p *pass) visitDocument(document *node, valuesLeft int64, visit func(*node)) bool {
	switch {
	case valuesLeft < 0:
		p.tooMany = true
		return false
	case document == nil:
		return false
	case p.depth == maxDepth:
		p.tooDeep = true
		return false
	}
	editsBefore := p.edits
	leftBefore := p.valuesLeft
	p.depth++
	p.valuesLeft = valuesLeft
	visit(document)
	p.depth--
	p.valuesLeft = leftBefore
	return p.edits > editsBefore
}

// checkArguments applies the guardrail to a call's arguments.
func (p *pass) checkArguments(n *node) {
	switch p.Action {
	case config.Set:
		for _, path := range p.paths {
			p.set(n, path)
		}
	case config.Keep:
		p.keep(n, p.paths)
	default:
		p.search(n, nil, p.paths == nil)
		// Masking a common word in every other argument would change what the call does.
		p.hidden = slices.DeleteFunc(p.hidden, func(value string) bool { return !detect.Distinctive(value) })
		if p.needsSecondPass(false) {
			newCopySearch(p, p.hidden, false).search(n)
		}
	}
}

// search masks what the guardrail looks for in the value at a path. within is whether the value is in one of the
// guardrail's fields, which is always so if it names none.
func (p *pass) search(n *node, path []string, within bool) {
	// A guardrail with no detector and no pattern masks its fields whole.
	if within && p.finders == nil {
		if n.kind != 'n' {
			p.rememberValues(n)
			n.setString(masked)
			p.noteEdit("the field " + p.fieldAt(path))
		}
		return
	}
	switch n.kind {
	case '{':
		p.searchBuffer(n, func(file *node) { p.search(file, path, within) })
		p.searchMembers(n, path, within)
	case '[':
		for _, item := range n.items {
			p.search(item, path, within)
		}
	case '"', '0':
		p.searchScalar(n, path, within)
	default:
	}
}

// searchScalar is search for a string or a number.
func (p *pass) searchScalar(n *node, path []string, within bool) {
	visit := func(inner *node) { p.search(inner, path, within) }
	var field string
	if len(path) > 0 {
		field = path[len(path)-1]
	}
	isDocument := p.visitJSONInString(n, visit)
	switch {
	case isDocument && within && p.Pattern != "":
		p.maskText(n, p.findPattern, nil) // a pattern may span the parts of the JSON
	case isDocument:
		// Its parts have been searched.
	case within:
		p.maskText(n, func(text string) []finding { return p.findWithColumns(field, text) }, visit)
	default:
		p.searchEmbeddedJSON(n, visit)
		p.maskText(n, nil, visit)
	}
}

// objectStart matches the start of a JSON object that has members.
var objectStart = pattern.MustCompile(`\{\s*"`)

// searchEmbeddedJSON visits the JSON objects that stand within a text, as in a code block or a log.
func (p *pass) searchEmbeddedJSON(n *node, visit func(*node)) {
	var edits []edit
	from := 0
	for !p.tooMany && strings.Contains(n.text[from:], "{") {
		match := objectStart.FindStringIndex(n.text[from:])
		if match == nil {
			break
		}
		start := from + match[0]
		p.latest = heldDocument{}
		valuesLeft := p.valuesLeft
		document, length := parseStart(n.text[start:], &valuesLeft)
		from = start + max(length, 1)
		if p.visitDocument(document, valuesLeft, visit) {
			edits = append(edits, edit{start, from, string(document.encode(nil))})
		}
	}
	n.text = applyEdits(n.text, edits)
}

// searchName masks findings in a member's name, since an object may be keyed by an address or the like.
func (p *pass) searchName(m *node, index int) {
	p.maskName(m, index, p.findInName, func(inner *node) { p.search(inner, nil, true) })
}

// findInName is find for a member's name. The rows of a list repeat their names, so it remembers harmless ones.
func (p *pass) findInName(name string) []finding {
	const mostRemembered = 1024
	if p.harmlessNames[name] {
		return nil
	}
	found := p.find("", name)
	if found == nil && len(p.harmlessNames) < mostRemembered {
		p.harmlessNames[name] = true
	}
	return found
}

// maskName is maskText for the name of a member, which has the given index in its object.
func (p *pass) maskName(m *node, index int, find findFunc, visit func(*node)) {
	name := node{kind: '"', text: m.name}
	p.maskText(&name, find, visit)
	if name.text != m.name {
		m.name = fmt.Sprintf("%s %d", name.text, index+1) // names must stay unique
	}
}

// find runs the guardrail's finders. They all read the original, so that one mask cannot spoil another's match.
func (p *pass) find(field, text string) (found []finding) {
	for _, f := range p.finders {
		found = appendFindings(found, f.find(field, text), f.kind)
	}
	return found
}

// findWithColumns adds what the detectors find in a table by the names of its columns.
func (p *pass) findWithColumns(field, text string) []finding {
	found := p.find(field, text)
	if p.paths == nil && len(p.Detect) > 0 && strings.Contains(text, "\n") {
		// A pattern has read the whole text, and its anchors do not mean the ends of a cell.
		inCells := slices.DeleteFunc(p.findInTables(text), func(f finding) bool { return f.kind == byPattern })
		found = append(found, inCells...)
	}
	return found
}

// findPattern finds only the matches of the guardrail's pattern, which is its last finder.
func (p *pass) findPattern(text string) []finding {
	last := p.finders[len(p.finders)-1]
	return appendFindings(nil, last.find("", text), byPattern)
}
