package guard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/detect"
)

// A pass is one rail's way through one tree. Block and mask are the same pass: a block throws the edited tree away.
type pass struct {
	*rail
	// found says, in words that quote nothing, what it last edited. It is empty while there are no edits.
	found string
	edits int
	// hidden are the values of the fields that it masked whole. A result's prose may repeat them.
	hidden []string
	// depth counts the texts of JSON that it is within, and tooDeep is whether it met one past maxDepth.
	depth   int
	tooDeep bool
	// left is how many more values it may hold decoded, and tooMany is whether it met JSON with more.
	left    int64
	tooMany bool
}

const masked = detect.Masked

var findings = map[config.Detector]string{
	config.Secrets: "a secret", config.Email: "an email address", config.Card: "a card number", config.IBAN: "an IBAN",
	config.SSN: "a social security number", config.Phone: "a phone number", byPattern: "text that fits its pattern",
}

func (p *pass) note(found string) {
	p.found = found
	p.edits++
}

// maxDepth bounds JSON within text within JSON. Each level is read again, and doubles its backslashes when it is written.
const maxDepth = 4

// enter visits the JSON that a string holds, and writes back any edits. It reports false if the value holds none.
func (p *pass) enter(n *node, visit func(inner *node)) bool {
	if p.tooMany {
		return true // the tree is thrown away
	}
	defer func(left int64) { p.left = left }(p.left)
	inner := n.document(&p.left)
	switch before := p.edits; {
	case p.left < 0:
		p.tooMany = true
	case inner == nil:
	case p.depth == maxDepth:
		p.tooDeep = true
	default:
		p.depth++
		if visit(inner); p.edits > before {
			n.text = string(inner.encode(nil))
		}
		p.depth--
	}
	return inner != nil
}

func (p *pass) arguments(n *node) {
	switch p.Action {
	case config.Set:
		for _, path := range p.paths {
			p.set(n, path)
		}
	case config.Keep:
		p.keep(n, p.paths)
	default:
		p.search(n, nil, p.paths == nil)
	}
}

// search masks what the rail looks for in a value that stands at a path. Within is whether that is in one of its fields.
func (p *pass) search(n *node, path []string, within bool) {
	if within && p.finders == nil {
		if n.kind != 'n' {
			p.hide(n)
			n.become(masked)
			p.note("the field " + p.fieldAt(path))
		}
		return
	}
	before := p.edits
	switch {
	case p.enter(n, func(inner *node) { p.search(inner, path, within) }):
		if within {
			n.text = p.scan(n.text) // a pattern may span its parts
		}
	case n.kind == '{':
		for i, member := range n.items {
			here := append(path, member.name) //nolint:gocritic // each member reuses the place, and none keeps it
			p.search(member, here, within || p.fieldAt(here) != "")
			if within {
				p.searchName(member, i)
			}
		}
	case n.kind == '[':
		for _, item := range n.items {
			p.search(item, path, within)
		}
	case !within || n.kind != '"' && n.kind != '0' || n.text == "":
	case slices.Contains(p.Detect, config.Secrets) && len(path) > 0 && detect.NamesSecret(path[len(path)-1]):
		n.become(masked)
		p.note(findings[config.Secrets])
	default:
		if text := p.scan(n.text); p.edits > before {
			n.become(text)
		}
	}
}

// searchName covers objects that are keyed by an address or the like.
func (p *pass) searchName(member *node, index int) {
	if name := p.scan(member.name); name != member.name {
		member.name = fmt.Sprintf("%s %d", name, index+1) // names must stay unique
	}
}

// fieldAt returns the rail's field that a path ends in, or "". Depth and letter case do not count, so that a field cannot slip by.
func (p *pass) fieldAt(path []string) string {
	if len(path) == 0 {
		return ""
	}
	for i, field := range p.paths {
		if len(field) <= len(path) && slices.EqualFunc(field, path[len(path)-len(field):], strings.EqualFold) ||
			strings.EqualFold(p.Fields[i], path[len(path)-1]) {
			return p.Fields[i]
		}
	}
	return ""
}

// hiddenPiece is the size of the pieces in which a long value is looked for, since a near miss is compared anew at every byte.
const hiddenPiece = 512

// hide remembers the values in a field. Masking a very short one everywhere would only garble the rest.
func (p *pass) hide(n *node) {
	if len(n.text) >= 3 && (n.kind == '"' || n.kind == '0') {
		rest := n.text
		for len(rest) > 2*hiddenPiece {
			cut := hiddenPiece
			for !utf8.RuneStart(rest[cut]) {
				cut-- // the parser has made it valid UTF-8
			}
			p.hidden, rest = append(p.hidden, rest[:cut]), rest[cut:]
		}
		p.hidden = append(p.hidden, rest)
	}
	for _, item := range n.items {
		p.hide(item)
	}
}

// scan masks what the finders find in a text. They all read the original, so that one mask cannot spoil another's match.
func (p *pass) scan(text string) string {
	var spans [][]int
	for _, f := range p.finders {
		if found := f.find(text); len(found) > 0 {
			spans = append(spans, found...)
			p.note(findings[f.kind])
		}
	}
	return maskSpans(text, spans)
}

func maskSpans(text string, spans [][]int) string {
	if spans == nil {
		return text
	}
	slices.SortFunc(spans, func(a, b []int) int { return cmp.Compare(a[0], b[0]) })
	var out strings.Builder
	end := 0
	for _, span := range spans {
		if span[0] >= end {
			out.WriteString(text[end:span[0]] + masked)
		}
		end = max(end, span[1])
	}
	return out.String() + text[end:]
}
