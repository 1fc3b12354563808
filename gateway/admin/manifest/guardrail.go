package manifest

import (
	"cmp"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// guardrail reads an entry of the section "guardrails".
func (e editor) guardrail(it entry, old *config.Guardrail) *config.Guardrail {
	g := &config.Guardrail{Name: it.name}
	stored := cmp.Or(old, g).Service
	g.Service = e.service(it, stored, admin.ShownURL(stored.URL), fields{
		"name":    alreadyRead,
		"server":  word(&g.Server),
		"tools":   selectedTools(&g.Tools),
		"stage":   word(&g.Stage),
		"action":  word(&g.Action),
		"fields":  each(&g.Fields, value.text),
		"detect":  each(&g.Detect, value.word),
		"pattern": into(&g.Pattern, value.verbatim),
		"value":   func(v value) { g.Value = v.json(0) },
		"timeout": into(&g.Timeout, value.period),
	})
	return g
}

// json returns the value as JSON.
// A number keeps its digits, and one that JSON has no spelling for, such as 007, stays text.
func (v value) json(depth int) jsontext.Value {
	switch {
	case depth > maxMergeDepth:
		v.refuse("value nests more than %d deep", maxMergeDepth)
		return jsontext.Value("null")
	case v.node.Kind == yaml.MappingNode:
		var object wire.Object
		for _, item := range v.pairs() {
			object = append(object, wire.Member{Name: item.key, Value: item.json(depth + 1)})
		}
		return object.Raw()
	case v.node.Kind == yaml.SequenceNode:
		var items []wire.Raw
		for _, item := range v.list() {
			items = append(items, item.json(depth+1))
		}
		return wire.Array(items...)
	case isNull(v.node):
		return jsontext.Value("null")
	case v.node.Tag == "!!bool":
		return wire.Bool(v.boolean())
	case (v.node.Tag == "!!int" || v.node.Tag == "!!float") && jsontext.Value(v.node.Value).IsValid():
		return jsontext.Value(v.node.Value)
	case (v.node.Tag == "!!int" || v.node.Tag == "!!float") && v.isInTestCall():
		// As text it would leave a condition in doubt, and the test could pass for that reason.
		v.refuse("%s is not a number in JSON: write one that is, or put it in quotes to send it as text", v.node.Value)
		return jsontext.Value("null")
	default:
		return wire.String(v.verbatim())
	}
}
