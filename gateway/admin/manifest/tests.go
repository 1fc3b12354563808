package manifest

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file reads and writes the entries of the section "tests".

// Refused is what a test expects of a call that neither runs nor is held.
const Refused = "refused"

// A Test is a call, and what should become of it.
type Test struct {
	// At locates it in the file, for Locate and Explain.
	At config.Path `json:"-"`
	// Name says what it is about. It may be empty.
	Name   string `json:"name,omitempty"`
	Agent  string `json:"agent"`
	Server string `json:"server"`
	Tool   string `json:"tool"`
	// Arguments are a JSON object.
	Arguments jsontext.Value `json:"arguments"`
	// Expect is a config.Confirmation, or Refused.
	Expect string `json:"expect"`
}

// Tests returns the tests that are written correctly. Call it after an edit, and Explain words the others' mistakes.
func (f *File) Tests() []Test {
	var tests []Test
	for i, v := range joined(f.testSections) {
		mistakes := len(f.mistakes)
		test := readTest(v.under(strconv.Itoa(i)))
		if len(f.mistakes) == mistakes {
			tests = append(tests, test)
		}
	}
	return tests
}

func readTest(v value) Test {
	test := Test{At: v.at, Arguments: jsontext.Value("{}")}
	if !v.is(yaml.MappingNode, "keys with values") {
		return test
	}
	pairs := v.pairs()
	v.dispatch(pairs, fields{
		"name":   into(&test.Name, value.name),
		"agent":  into(&test.Agent, value.name),
		"server": into(&test.Server, value.word),
		"tool":   into(&test.Tool, value.text),
		"expect": into(&test.Expect, value.expectation),
		"arguments": func(v value) {
			if !isNull(v.node) && v.is(yaml.MappingNode, "names with values, such as {amount: 5000}") {
				test.Arguments = v.json(0)
			}
		},
	})
	for _, key := range []string{"agent", "server", "tool", "expect"} {
		if !slices.ContainsFunc(pairs, func(pair value) bool { return pair.key == key }) {
			v.refuse("a test needs the key %q", key)
		}
	}
	return test
}

// isInTestCall reports whether a value is a test's arguments, or is in them. They are read exactly as written.
func (v value) isInTestCall() bool { return len(v.at) > 2 && v.at[0] == "tests" }

func (v value) expectation() string {
	choices := append(slices.Clone(config.Confirmations), Refused)
	word := v.word()
	if word != "" && !slices.Contains(choices, config.Confirmation(word)) {
		v.refuse("a test cannot expect %q%s", word, config.Suggest(config.Confirmation(word), choices))
	}
	return word
}

// Line returns the test as one line to paste under the key "tests".
func (t Test) Line() (string, error) {
	document, err := json.Marshal(t)
	if err != nil {
		return "", fmt.Errorf("encoding a test: %w", err)
	}
	node, err := toNode(jsontext.NewDecoder(bytes.NewReader(document)))
	if err != nil {
		return "", fmt.Errorf("turning a test into YAML: %w", err)
	}
	keepOnOneLine(node)
	text, err := yaml.Dump(node, yaml.WithLineWidth(-1))
	if err != nil {
		return "", fmt.Errorf("turning a test into YAML: %w", err)
	}
	return "- " + strings.TrimSpace(string(text)), nil
}

// keepOnOneLine sets the styles in which YAML writes no line break.
func keepOnOneLine(node *yaml.Node) {
	if node.Kind != yaml.ScalarNode {
		node.Style = yaml.FlowStyle
	} else if node.Value == "<<" || strings.ContainsAny(node.Value, "\n\r\u0085\u2028\u2029") {
		node.Style = yaml.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		keepOnOneLine(child)
	}
}
