package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file reads YAML nodes as typed values, and notes each mistake with its line.

// Aliases can make a small file stand for an endless one. These bound the work.
const maxSteps, maxMergeDepth = 2_000_000, 16

// A value is a node of the file, and the setting that it is for. A value of
// the wrong form notes a mistake and reads as zero, so that reading goes on.
type value struct {
	file *File
	node *yaml.Node
	at   config.Path
	key  string
	place
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// refuse notes a mistake at this value.
func (v value) refuse(format string, args ...any) {
	at := v.at
	if len(at) == 0 {
		at = config.Path{"file"}
	}
	problem := config.Problem{At: at, Message: fmt.Sprintf(format, args...)}
	v.file.mistakes = append(v.file.mistakes, mistake{Problem: problem, place: v.place})
}

// within returns a node inside this one, with an alias followed.
func (v value) within(node *yaml.Node) value {
	v.node, v.line = node, node.Line
	if node.Kind == yaml.AliasNode {
		v.node = node.Alias
	}
	v.file.steps++
	if v.file.steps == maxSteps {
		v.refuse("with its aliases written out, the file has more than %d values", maxSteps)
	}
	return v
}

// under returns the value as the setting one step down the path, and notes its line.
func (v value) under(step string) value {
	v.at = v.at.To(step)
	v.file.places[pathKey(v.at)] = v.place
	return v
}

// is reports whether the node is of a kind. If not, it notes a mistake that says which form is expected.
func (v value) is(kind yaml.Kind, form string) bool {
	switch {
	case v.file.steps >= maxSteps: // that has been noted already
	case v.node.Tag != "" && !strings.HasPrefix(v.node.Tag, "!!"):
		v.refuse("%s starts with !, which YAML takes for a tag: put the value in quotes", v.key)
	case v.node.Kind == kind:
		return true
	case v.key == "":
		v.refuse("the file must be %s, such as users:, servers: and policies:", form)
	default:
		v.refuse("%s must be %s", v.key, form)
	}
	return false
}

// pairs returns a mapping's values, each with its key. Its own keys come before those that it merges in.
func (v value) pairs() []value { return v.mergedPairs(0) }

// mergedPairs is pairs for a mapping that has been reached through so many << keys.
func (v value) mergedPairs(depth int) []value {
	if isNull(v.node) || !v.is(yaml.MappingNode, "keys with values") {
		return nil
	}
	var pairs, merged []value
	lines := map[string]int{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		name, item := v.within(pair[0]), v.within(pair[1])
		if !name.is(yaml.ScalarNode, "keys with values") {
			continue
		}
		item.key, item.line = strings.TrimSpace(name.node.Value), name.line
		if v.isInTestCall() {
			item.key = name.node.Value
		}
		first := lines[item.key]
		switch {
		case first != 0:
			item.refuse("the key %q is given twice: it is also on line %d", item.key, first)
		case name.node.Tag != "!!merge":
			pairs = append(pairs, item)
		case depth == maxMergeDepth:
			item.refuse("<< merges a mapping into itself")
		default:
			for _, base := range item.oneOrMany() {
				merged = append(merged, base.mergedPairs(depth+1)...)
			}
		}
		lines[item.key] = item.line
	}
	for _, item := range merged {
		if lines[item.key] == 0 {
			item.at = v.at
			lines[item.key] = item.line
			pairs = append(pairs, item)
		}
	}
	return pairs
}

// fields says what to do with each key that a mapping may have.
type fields map[string]func(value)

// fields passes each key of a mapping to its reader.
func (v value) fields(known fields) { v.dispatch(v.pairs(), known) }

// dispatch passes each pair to the reader of its key, and refuses a key that has none.
func (v value) dispatch(pairs []value, known fields) {
	for _, item := range pairs {
		item.at = v.at
		item = item.under(item.key)
		if read := known[item.key]; read != nil {
			read(item)
		} else {
			item.refuse("there is no key %q here%s", item.key, config.Suggest(item.key, slices.Sorted(maps.Keys(known))))
		}
	}
}

// list returns the items of a sequence.
func (v value) list() []value {
	if isNull(v.node) || !v.is(yaml.SequenceNode, "a list, with a dash before each entry") {
		return nil
	}
	items := make([]value, len(v.node.Content))
	for i, node := range v.node.Content {
		items[i] = v.within(node)
	}
	return items
}

// oneOrMany lets a list of one be written without brackets.
func (v value) oneOrMany() []value {
	if v.node.Kind == yaml.SequenceNode || isNull(v.node) {
		return v.list()
	}
	return []value{v}
}

// verbatim returns a scalar as it is written, so that 1.10 and no stay text.
func (v value) verbatim() string {
	if !v.is(yaml.ScalarNode, "one value: put it in quotes if it has brackets or a colon") {
		return ""
	}
	return v.node.Value
}

// text returns a scalar without its outer spaces. It refuses an empty one,
// since a blank condition or server would silently widen a policy.
func (v value) text() string {
	text := strings.TrimSpace(v.verbatim())
	if v.node.Kind == yaml.ScalarNode && (isNull(v.node) || text == "") && strings.HasPrefix(v.node.Tag, "!!") {
		v.refuse("%s has no value: give it one, or leave the key out", v.key)
		return ""
	}
	return text
}

// name returns text in the form in which names are stored.
func (v value) name() string { return admin.NormalName(v.text()) }

// word returns text in lower case, without spaces around a colon.
func (v value) word() string {
	parts := strings.Split(strings.ToLower(v.text()), ":")
	for i, part := range parts {
		parts[i] = strings.TrimSpace(part)
	}
	return strings.Join(parts, ":")
}

func (v value) scope() string { return config.NormalScope(v.text()) }

func (v value) boolean() bool {
	word := v.word()
	switch word {
	case "true", "yes", "on":
		return true
	case "false", "no", "off", "":
	default:
		v.refuse("%s must be true or false, not %q", v.key, word)
	}
	return false
}

func (v value) integer() int { return parsed(v, "a whole number", strconv.Atoi) }

func (v value) duration() config.Duration {
	return parsed(v, "a number and a unit, such as 20s, 30m, 8h or 7d", config.ParseDuration)
}

// period returns a duration, and refuses zero, which would be taken for the default.
func (v value) period() config.Duration {
	mistakes := len(v.file.mistakes)
	d := v.duration()
	if d == 0 && len(v.file.mistakes) == mistakes {
		v.refuse("%s must be longer than zero", v.key)
	}
	return d
}

func (v value) validity() config.Validity {
	return parsed(v, "once, or a duration such as 30m", config.ParseValidity)
}

// parsed reads text with a parser. If that fails, it notes a mistake that says which form is expected.
func parsed[T any](v value, form string, parse func(string) (T, error)) (result T) {
	text := v.text()
	result, err := parse(text)
	if err != nil && text != "" {
		v.refuse("%s must be %s, not %q", v.key, form, text)
	}
	return result
}

// into returns a reader that stores what read makes of a value.
func into[T any](field *T, read func(value) T) func(value) {
	return func(v value) { *field = read(v) }
}

// optional is into for a pointer, where nil means that the key was left out.
func optional[T any](field **T, read func(value) T) func(value) {
	return func(v value) { *field = new(read(v)) }
}

// word returns a reader that stores one of a few fixed words.
func word[T ~string](field *T) func(value) {
	return func(v value) { *field = T(v.word()) }
}

// each returns a reader that stores a list without its repeats, and notes the line of each entry.
func each[T ~string](field *[]T, read func(value) string) func(value) {
	return func(v value) {
		seen := map[string]bool{"": true}
		for _, item := range v.oneOrMany() {
			if text := read(item); !seen[text] {
				seen[text] = true
				item.under(text)
				*field = append(*field, T(text))
			}
		}
	}
}
