package inputschema

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file says where arguments disagree with their schema, without quoting them.

// maxPathLength is how many characters of a path are kept.
const maxPathLength = 200

// A Disagreement is how a call's arguments differ from what the tool's schema allows. A request stores it as JSON,
// in the clear and for good. So it has no value of an argument, and no name but those that the schema declares.
type Disagreement struct {
	// Mistakes are the first few, by path. More counts the others.
	Mistakes []Mistake `json:"mistakes"`
	More     int       `json:"more,omitzero"`
	// Agreeing are the call's top-level arguments that the schema declares, and that have no mistake.
	Agreeing []string `json:"agreeing,omitempty"`
	// Unchecked is set if the patterns took too long. The arguments may then have mistakes that were not found.
	Unchecked bool `json:"unchecked,omitzero"`
}

// A Mistake is one value that the schema does not allow.
type Mistake struct {
	// Path is like edits[0].text, with * for a name that the schema does not declare. It is empty for the whole call.
	Path string `json:"path,omitempty"`
	// Problem continues a sentence that starts with the path. It is in the gateway's own words.
	Problem string `json:"problem"`
}

// Agrees reports whether a top-level argument is known to be as the schema describes it. Without a disagreement,
// all are.
func (d *Disagreement) Agrees(name string) bool { return d == nil || slices.Contains(d.Agreeing, name) }

// KeepAgreeing returns only those of a call's arguments that agree.
func (d *Disagreement) KeepAgreeing(arguments wire.Raw) wire.Raw {
	if d == nil {
		return arguments
	}
	members, _ := wire.ParseObject(arguments) // They were parsed when they were checked.
	return members.Filter(d.Agrees).Raw()
}

// A Phrase is a piece of the words for a disagreement. A path in it comes from the server's schema, and the rest is
// the gateway's own.
type Phrase struct{ Path, Words string }

// Phrases words the mistakes, for agents and approvers alike. Each phrase is its path, if it has one, followed by its
// words.
func (d *Disagreement) Phrases() []Phrase {
	var phrases []Phrase
	for _, m := range d.Mistakes {
		phrase := Phrase{Path: m.Path, Words: " " + m.Problem}
		if m.Path == "" {
			phrase.Words = "the call " + m.Problem
		}
		phrases = append(phrases, phrase)
	}
	if d.More > 0 {
		phrases = append(phrases, Phrase{Words: "and " + humanize.Comma(int64(d.More)) + " more"})
	}
	return phrases
}

// String says what is wrong, as a sentence without its capital and its full stop.
func (d *Disagreement) String() string {
	if d.Unchecked {
		return "the arguments could not be checked against the tool's schema, whose patterns are too costly to run on them"
	}
	var parts []string
	for _, phrase := range d.Phrases() {
		if phrase.Path != "" {
			phrase.Words = strconv.Quote(phrase.Path) + phrase.Words
		}
		parts = append(parts, phrase.Words)
	}
	return "the arguments disagree with the tool's schema: " + strings.Join(parts, "; ")
}

// describe turns the validator's errors about some arguments into a Disagreement. It returns nil if there are none.
func (s *Schema) describe(arguments any, failures []*jsonschema.ValidationError) *Disagreement {
	members, _ := arguments.(map[string]any)
	agreeing := maps.Clone(members)
	var mistakes []Mistake
	for _, failure := range failures {
		for _, e := range closestCauses(failure) {
			path, value := s.locate(arguments, e.InstanceLocation)
			problem := problemOf(e, value)
			if problem == "" {
				continue
			}
			mistakes = append(mistakes, Mistake{Path: path, Problem: problem})
			dropDisputed(agreeing, e)
		}
	}
	if len(mistakes) == 0 {
		return nil
	}
	slices.SortFunc(mistakes, func(a, b Mistake) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Problem, b.Problem))
	})
	mistakes = slices.Compact(mistakes)
	kept := min(len(mistakes), maxMistakes)
	d := &Disagreement{Mistakes: slices.Clone(mistakes[:kept]), More: len(mistakes) - kept}
	for name := range agreeing {
		if hasProperty(s.names, name) {
			d.Agreeing = append(d.Agreeing, name)
		}
	}
	slices.Sort(d.Agreeing)
	return d
}

// dropDisputed removes the top-level arguments that an error is about.
func dropDisputed(arguments map[string]any, e *jsonschema.ValidationError) {
	if len(e.InstanceLocation) > 0 {
		delete(arguments, e.InstanceLocation[0])
		return
	}
	unlisted := unlistedNames(e)
	for _, name := range unlisted {
		delete(arguments, name)
	}
	if unlisted == nil {
		clear(arguments)
	}
}

// locate returns the value at a location in the arguments, and its path for a Mistake.
func (s *Schema) locate(value any, location []string) (string, any) {
	var path strings.Builder
	outlines := s.names
	for _, step := range location {
		var inner []*outline
		switch parent := value.(type) {
		case []any:
			index, _ := strconv.Atoi(step) // The validator wrote it.
			value = parent[index]
			fmt.Fprintf(&path, "[%d]", index)
			for _, o := range outlines {
				inner = include(inner, o.items...)
			}
		case map[string]any:
			value = parent[step]
			inner, _ = outlinesForKey(nil, outlines, step)
			if !hasProperty(outlines, step) {
				step = "*"
			}
			path.WriteString("." + step)
		}
		outlines = inner
	}
	return fmt.Sprintf("%.*s", maxPathLength, strings.TrimPrefix(path.String(), ".")), value
}

// hasProperty reports whether any of the outlines declares a name.
func hasProperty(outlines []*outline, name string) bool {
	return slices.ContainsFunc(outlines, func(o *outline) bool {
		_, declared := o.properties[name]
		return declared
	})
}
