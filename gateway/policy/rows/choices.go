package rows

import (
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file lists the subjects that a form offers, from the input schemas of tools.

// A Choice is a subject that a form offers.
type Choice struct {
	Subject Subject
	Kind    Kind
}

// Requester lists the facts about the requester.
var Requester = []Choice{{User, Text}, {Agent, Text}, {Role, Text}, {Groups, List}}

// These bound the work that a schema which refers to itself can cause.
const maxDepth, maxChoices = 4, 300

// Arguments returns what the tools' input schemas declare. Where two disagree, the kind is Unknown.
func Arguments(schemas []wire.Object) []Choice {
	w := schemaWalk{positions: map[Subject]int{}}
	for _, schema := range schemas {
		w.root = schema
		w.choicesLeft = maxChoices
		w.addMembers("args", w.resolve(w.root), maxDepth)
	}
	return w.found
}

// A schemaWalk collects choices from one schema after another. Root is the current schema.
type schemaWalk struct {
	root        wire.Object
	choicesLeft int
	found       []Choice
	positions   map[Subject]int // in found
}

// addMembers adds the properties of an object, or the items of a list.
func (w *schemaWalk) addMembers(at Subject, schema wire.Object, depth int) {
	if depth == 0 {
		return
	}
	for _, property := range schema.Object("properties") {
		inner, _ := wire.ParseObject(property.Value)
		w.add(at.Member(property.Name), w.resolve(inner), depth-1)
	}
	if _, macro, _ := at.split(); macro == "" && kindOf(schema) == List {
		items := w.resolve(schema.Object("items"))
		w.add(at+anyItem, items, depth-1)
		w.add(at+allItems, items, depth-1)
	}
}

// add adds a subject, and then all that is inside it.
func (w *schemaWalk) add(subject Subject, schema wire.Object, depth int) {
	w.choicesLeft--
	if w.choicesLeft < 0 {
		return
	}
	kind := kindOf(schema)
	i, known := w.positions[subject]
	switch {
	case kind == Object && !subject.optional():
		// The only test of an object is whether it is given, and CEL cannot ask that of this one.
	case !known:
		w.positions[subject] = len(w.found)
		w.found = append(w.found, Choice{subject, kind})
	case w.found[i].Kind != kind:
		w.found[i].Kind = Unknown
	}
	w.addMembers(subject, schema, depth)
}

// resolve follows a local reference, and takes "this or null" as this.
func (w *schemaWalk) resolve(schema wire.Object) wire.Object {
	for _, keyword := range []string{"anyOf", "oneOf", "allOf"} {
		options, _ := wire.ParseArray(schema.Get(keyword))
		options = slices.DeleteFunc(options, func(option wire.Raw) bool {
			object, _ := wire.ParseObject(option)
			return object.Text("type") == "null"
		})
		if len(options) == 1 && schema.Get("properties") == nil {
			schema, _ = wire.ParseObject(options[0])
		}
	}
	if pointer, local := strings.CutPrefix(schema.Text("$ref"), "#/"); local {
		schema = w.root
		for name := range strings.SplitSeq(pointer, "/") {
			schema = schema.Object(name)
		}
	}
	return schema
}

// kindOf returns the type that a schema declares, leaving null aside.
func kindOf(schema wire.Object) Kind {
	name := schema.Text("type")
	names, _ := wire.ParseArray(schema.Get("type"))
	names = slices.DeleteFunc(names, func(n wire.Raw) bool { return string(n) == `"null"` })
	if len(names) == 1 {
		name, _ = wire.Unquote(names[0])
	}
	kind := Kind(name)
	switch {
	case name == "integer":
		return Number
	case slices.Contains([]Kind{Text, Number, Boolean, List, Object}, kind):
		return kind
	default:
		return Unknown
	}
}
