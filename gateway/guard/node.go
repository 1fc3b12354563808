package guard

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file is the editable JSON tree that guardrails work on.

// A node is a JSON value that can be edited in place. Members keep their order, and numbers their digits.
type node struct {
	kind jsontext.Kind // the value's first byte, such as '{' or '"'; every number has '0'
	name string        // as a member of an object
	// text is a string's content, or any other scalar's literal.
	text  string
	items []*node
}

var errTooMany = errors.New("too many values")

// parse reads one JSON value. It keeps duplicate names, so that neither of the two values goes unchecked. Each value is
// subtracted from valuesLeft, and parse fails with errTooMany if that runs out.
func parse(data io.Reader, valuesLeft *int64) (*node, error) {
	in := jsontext.NewDecoder(data, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	n, err := read(in, valuesLeft)
	if err != nil {
		return nil, err
	}
	if _, err := in.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("more follows the value")
	}
	return n, nil
}

// parseStart reads the value that a text begins with, or returns nil. It also returns how many bytes it read.
func parseStart(text string, valuesLeft *int64) (*node, int) {
	in := jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	n, _ := read(in, valuesLeft) // what is not JSON is checked as prose
	return n, int(in.InputOffset())
}

// read reads the decoder's next value, with all that it contains.
func read(in *jsontext.Decoder, valuesLeft *int64) (*node, error) {
	r := treeReader{in: in, valuesLeft: valuesLeft}
	return r.read()
}

// A treeReader makes a tree of a decoder's tokens. It allocates little for each, since there may be millions.
type treeReader struct {
	in         *jsontext.Decoder
	valuesLeft *int64
	// batch has the latest nodes, and room for the next.
	batch []node
	// items has the items so far of all containers that are being read, those of the innermost last.
	items []*node
}

func (r *treeReader) newNode(kind jsontext.Kind) *node {
	const largestBatch = 256
	if len(r.batch) == cap(r.batch) {
		r.batch = make([]node, 0, min(2*len(r.batch)+4, largestBatch))
	}
	r.batch = append(r.batch, node{kind: kind})
	return &r.batch[len(r.batch)-1]
}

func (r *treeReader) read() (*node, error) {
	*r.valuesLeft--
	if *r.valuesLeft < 0 {
		return nil, errTooMany
	}
	token, err := r.in.ReadToken()
	if err != nil {
		return nil, err
	}
	n := r.newNode(token.Kind())
	if !n.isContainer() {
		n.text = token.String()
		return n, nil
	}
	first := len(r.items)
	for next := r.in.PeekKind(); next != '}' && next != ']'; next = r.in.PeekKind() {
		var name string
		if n.kind == '{' {
			token, err = r.in.ReadToken()
			if err != nil {
				return nil, err
			}
			name = token.String()
		}
		item, err := r.read()
		if err != nil {
			return nil, err
		}
		item.name = name
		r.items = append(r.items, item)
	}
	n.items = slices.Clone(r.items[first:])
	r.items = r.items[:first]
	_, err = r.in.ReadToken()
	return n, err
}

// isContainer reports whether n is an object or an array.
func (n *node) isContainer() bool { return n.kind == '{' || n.kind == '[' }

// trimLead removes what may stand before JSON in a text.
func trimLead(text string) string {
	return strings.TrimLeftFunc(text, func(r rune) bool {
		return r == ' ' || r == '\t' || r == '\r' || r == '\n' || r == '\uFEFF'
	})
}

// mayHoldDocument reports whether n is a string that begins as an object or an array does.
func (n *node) mayHoldDocument() bool {
	text := trimLead(n.text)
	return n.kind == '"' && (strings.HasPrefix(text, "{") || strings.HasPrefix(text, "["))
}

// document returns the object or array that such a string holds as JSON, or nil.
func (n *node) document(valuesLeft *int64) *node {
	text := trimLead(n.text)
	inner, _ := parse(strings.NewReader(latin1ToUTF8(text)), valuesLeft) // prose may begin with a bracket too
	return inner
}

// memberText returns the text of an object's member, or "".
func memberText(n *node, name string) string {
	if at := slices.IndexFunc(n.items, func(m *node) bool { return m.name == name }); at >= 0 {
		return n.items[at].text
	}
	return ""
}

// setString replaces the value with a string.
func (n *node) setString(text string) {
	n.kind = '"'
	n.text = text
	n.items = nil
}

// encode appends the value's JSON to b.
func (n *node) encode(b []byte) []byte {
	switch n.kind {
	case '"':
		return wire.AppendString(b, n.text)
	case '{', '[':
		b = append(b, byte(n.kind))
		for i, item := range n.items {
			if i > 0 {
				b = append(b, ',')
			}
			if n.kind == '{' {
				b = append(wire.AppendString(b, item.name), ':')
			}
			b = item.encode(b)
		}
		return append(b, byte(n.kind)+2) // in ASCII, each closing bracket comes two after its opening one
	default:
		return append(b, n.text...)
	}
}
