package guard

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// A result is an envelope of MCP's around the server's own data: structured content, and texts that may be JSON.
// Fields are looked for in the data alone, so that one named "text" or "type" does not break the envelope.

func (p *pass) result(n *node) {
	if p.Action == config.Keep {
		p.keepResult(n)
		return
	}
	p.envelope(n, func(data *node) { p.search(data, nil, p.paths == nil) })
	if p.paths == nil {
		return
	}
	// Prose has no fields, but it repeats their values and labels them.
	slices.SortFunc(p.hidden, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	pairs := make([]string, 0, 2*len(p.hidden))
	for _, value := range p.hidden {
		pairs = append(pairs, value, masked)
	}
	repeats := strings.NewReplacer(pairs...)
	p.envelope(n, func(data *node) { p.prose(data, repeats) })
}

// envelope visits the data within a part of a result.
func (p *pass) envelope(n *node, visit func(data *node)) {
	for _, m := range n.items {
		switch m.name {
		case "type", "mimeType", "role", "method", "mode", "code", "resultType", "requestState", "isError", "ttlMs", "cacheScope",
			"annotations", "size", "maxTokens", "nextCursor":
		case "requestedSchema":
			if p.paths == nil { // a form's fields are empty, but its choices and defaults are data
				visit(m)
			}
		case "content", "contents", "resource", "messages", "inputRequests", "params", errorMember, "":
			if m.container() {
				p.envelope(m, visit)
			} else {
				visit(m)
			}
		case "blob":
			p.blob(m, visit)
		case "data":
			if kind := member(n, "type"); kind != "image" && kind != "audio" {
				visit(m)
			}
		default:
			if n.name == "inputRequests" {
				p.envelope(m, visit)
			} else {
				visit(m)
			}
		}
	}
}

// blob visits an embedded file that is text. Nothing can be found in any other.
func (p *pass) blob(n *node, visit func(data *node)) {
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(n.text, "=\r\n"))
	if err != nil || !utf8.Valid(decoded) {
		return
	}
	before, file := p.edits, &node{kind: '"', text: string(decoded)}
	if visit(file); p.edits > before {
		n.text = base64.StdEncoding.EncodeToString([]byte(file.text))
	}
}

var maskRun = regexp.MustCompile(`(?:` + regexp.QuoteMeta(masked) + `){2,}`)

// prose masks, in every text of the data, the values of masked fields and what follows a field's name on its line.
func (p *pass) prose(n *node, repeats *strings.Replacer) {
	before := p.edits
	if p.enter(n, func(inner *node) { p.prose(inner, repeats) }) {
		return
	}
	for _, item := range n.items {
		p.prose(item, repeats)
	}
	if n.kind != '"' || n.text == masked {
		return
	}
	var out strings.Builder
	end := 0
	for _, match := range p.labelled.FindAllStringSubmatchIndex(n.text, -1) {
		value := masked
		if p.finders != nil {
			value = p.scan(n.text[match[2]:match[3]])
		}
		out.WriteString(repeats.Replace(n.text[end:match[2]]) + value)
		end = match[3]
	}
	if text := out.String() + repeats.Replace(n.text[end:]); text != n.text {
		if n.text = maskRun.ReplaceAllLiteralString(text, masked); p.edits == before {
			p.note("the field " + strings.Join(p.Fields, " or "))
		}
	}
}

const unstructured = "[withheld by a guardrail that keeps only named fields: this part has none]"

// keepResult leaves nothing of a result that it could not choose fields from.
func (p *pass) keepResult(n *node) {
	p.drop(n, func(m *node) bool {
		switch m.name {
		case "resultType", "isError", "requestState", "inputRequests":
			return false
		case "structuredContent":
			return !p.keep(m, p.paths)
		case "content":
			for _, part := range m.items {
				p.keepPart(part)
			}
			return m.kind != '['
		case errorMember:
			m.items = []*node{{kind: '"', name: "message", text: unstructured}}
			p.note("an error")
			return false
		default:
			return true
		}
	})
}

// keepPart turns a part of a result's content into a text that holds only the fields to keep.
func (p *pass) keepPart(part *node) {
	text := &node{kind: '"', name: "text", text: member(part, "text")}
	for _, m := range part.items {
		if m.name == "resource" {
			text.text = member(m, "text")
		}
	}
	if !p.keep(text, p.paths) {
		text.text = unstructured
	}
	if len(part.items) != 2 || text.text != member(part, "text") {
		p.note("other fields")
	}
	part.kind, part.items = '{', []*node{{kind: '"', name: "type", text: "text"}, text}
}

// member returns the text of an object's member, or "".
func member(n *node, name string) string {
	if at := slices.IndexFunc(n.items, func(m *node) bool { return m.name == name }); at >= 0 {
		return n.items[at].text
	}
	return ""
}
