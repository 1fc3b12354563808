package display

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/guard/detect"
)

// This file parses a call's arguments: first into tokens, each marked if its name says that it is a secret, and then
// into a tree of limited size.

// A token is one name, scalar or bracket of the arguments. A number's text is its literal.
type token struct {
	value
	kind  jsontext.Kind
	name  bool // whether it is the name of an object's member
	depth int  // of the container that it is in; 0 for the outer brackets
	end   int  // the offset in the JSON after it
}

func (t token) opens() bool  { return t.kind == '{' || t.kind == '[' }
func (t token) closes() bool { return t.kind == '}' || t.kind == ']' }

// scope is what is known about the secrets of one object or list.
type scope struct {
	secret bool   // whether everything in it is secret
	member string // the name of the member being read
	// labelled is set in a pair such as {"name": "API_KEY", "value": "…"}.
	labelled bool
}

// holdsSecret reports whether the value that is being read is a secret.
func (s *scope) holdsSecret() bool {
	return s.secret || (s.member != "" && detect.NamesSecret(s.member)) ||
		(s.labelled && strings.EqualFold(s.member, "value"))
}

// walk visits every token in order. If revealed is set, the tokens are marked so that no secret in them is masked.
func walk(arguments []byte, revealed bool, visit func(token)) error {
	return walkLevels(arguments, revealed, maxInnerLevels, visit)
}

// walkLevels is walk, and looks for secrets in so many levels of JSON within text.
func walkLevels(arguments []byte, revealed bool, levels int, visit func(token)) error {
	// The gateway has refused duplicate names already, and looking for them is the costly part.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(arguments), jsontext.AllowDuplicateNames(true))
	scopes := []scope{{}}
	for {
		container, read := decoder.StackIndex(decoder.StackDepth())
		next, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		t := token{value: value{text: next.String(), revealed: revealed}, kind: next.Kind(), depth: len(scopes) - 1}
		t.end = int(decoder.InputOffset())
		current := &scopes[t.depth]
		switch {
		case t.closes():
			scopes = scopes[:t.depth]
			t.depth--
		case t.opens():
			scopes = append(scopes, scope{secret: current.holdsSecret()})
		case container == '{' && read%2 == 0: // Names and values alternate in an object.
			t.name = true
			current.member = t.text
		case t.kind == '"' || t.kind == '0':
			t.secret = current.holdsSecret() && (current.secret || !namesCoin(current.member, t.text))
			if !t.secret && !revealed {
				t.findInner = innerSecretsOnce(t.text, levels)
			}
			isLabel := strings.EqualFold(current.member, "name") || strings.EqualFold(current.member, "key")
			if isLabel && !current.labelled {
				current.labelled = detect.NamesSecret(t.text)
			}
		}
		visit(t)
	}
}

// Limits on the tree that the readers get. What is beyond them is counted, and is in the raw JSON.
const (
	maxTopFields = 200
	// Each argument has its own limit, so that one cannot use up the limit for all of them.
	maxNestedEach = 20_000
	maxNestedAll  = 30_000
	maxDepth      = 32
)

// parse returns the arguments as a tree, and counts the invisible characters in all of them.
// If they are embedded in a text, outer holds the secrets of that text.
func parse(arguments []byte, revealed bool, outer *secretIndex) (root *node, hidden int, err error) {
	builder := treeBuilder{root: &node{}}
	err = walk(arguments, revealed, func(t token) {
		hidden += countInvisible(t.text)
		t.outer = outer
		builder.add(t)
	})
	return builder.root, hidden, err
}

// A treeBuilder makes a tree of tokens, within the limits above.
type treeBuilder struct {
	root *node
	// open holds the containers that have not been closed, starting with the root. Omitted ones are not in it.
	open []*node
	// label is the last name that was read.
	label value
	// nestedAll counts the nested nodes of all arguments, and nestedHere those of the current one.
	nestedAll, nestedHere int
}

// add takes the next token of the arguments.
func (b *treeBuilder) add(t token) {
	switch {
	case t.name:
		b.label = t.value
	case t.closes():
		b.open = b.open[:min(len(b.open), t.depth)]
	case t.depth == 0:
		b.root.token = t
		b.open = []*node{b.root}
	case t.depth > len(b.open):
		// The token is inside a container that was omitted.
	default:
		b.addValue(t)
	}
}

// addValue adds a scalar or a container to its parent, or counts it as omitted if it does not fit.
func (b *treeBuilder) addValue(t token) {
	parent := b.open[t.depth-1]
	if t.depth == 1 {
		b.nestedHere = 0
		if len(parent.children) >= maxTopFields {
			parent.omitted++
			return
		}
	} else {
		if t.depth > maxDepth || b.nestedHere >= maxNestedEach || b.nestedAll >= maxNestedAll {
			parent.omitted++
			return
		}
		b.nestedHere++
		b.nestedAll++
	}
	child := &node{token: t, parent: parent}
	if parent.isObject() {
		child.label = b.label
	}
	for n := child; n != nil && !t.opens(); n = n.parent {
		n.size += len(t.text)
	}
	parent.children = append(parent.children, child)
	if t.opens() {
		b.open = append(b.open, child)
	}
}
