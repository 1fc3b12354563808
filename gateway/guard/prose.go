package guard

import (
	"regexp"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/guard/detect"
	"github.com/countersign-mcp/countersign/gateway/guard/pattern"
)

// This file finds a guardrail's fields in plain text, where a value is labelled by a name before a colon or an equals
// sign, or in an XML tag.

var lineEnds = detect.NewByteSet("\r\n")

// compileFieldNames matches the last name of any of the paths as a label or as an opening tag.
func compileFieldNames(paths [][]string) *pattern.Pattern {
	var names []string
	for _, path := range paths {
		words := strings.Fields(regexp.QuoteMeta(path[len(path)-1]))
		names = append(names, strings.Join(words, `[ \t\x{a0}]+`))
	}
	return pattern.MustCompile(`(?i)(?:^|\W)(` + strings.Join(names, "|") + `)(?:[\\"'*]*[ \t]*[:=][ \t*]*|>)`)
}

// findLabelled finds the rest of a line after "field:" or "field=", and the content of an element <field>.
func (p *pass) findLabelled(text string) (found []finding) {
	for from := 0; from < len(text); {
		match := p.fieldNames.FindStringSubmatchIndex(text[from:])
		if match == nil {
			break
		}
		nameStart := from + match[2]
		start := from + match[1]
		name := text[nameStart : from+match[3]]
		isTag := text[start-1] == '>'
		from = start
		switch {
		case isTag && !strings.HasSuffix(text[:nameStart], "<"):
		// It is not an opening tag, so the value is empty.
		case strings.HasPrefix(text[start:], `"`+masked+`"`):
			// It is JSON within the prose, which the first pass has masked.
		case isTag:
			from = elementEnd(text, start, name)
		default:
			from = lineEnds.Next(text, start)
		}
		found = append(found, p.findInValue(name, text, start, from)...)
	}
	return found
}

// elementEnd returns where the content of an element ends. If the next tag of its name does not close it,
// it is a placeholder, as in "mail <email>", and has no content.
func elementEnd(text string, start int, name string) int {
	length := strings.Index(text[start:], name+">")
	if length < 0 || !strings.HasSuffix(text[start:start+length], "</") {
		return start
	}
	return start + length - len("</")
}

// findInValue returns what the guardrail masks in a field's value that stands in a text.
func (p *pass) findInValue(field, text string, start, end int) []finding {
	if start == end || text[start:end] == masked {
		return nil
	}
	if p.finders == nil {
		return []finding{{start, end, byField}}
	}
	found := p.find(field, text[start:end])
	for i := range found {
		found[i].start += start
		found[i].end += start
	}
	return found
}
