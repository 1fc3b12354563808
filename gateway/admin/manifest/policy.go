package manifest

import (
	"fmt"
	"reflect"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// readPolicy reads an entry of the section "policies". The keys come from the tags of config.Policy,
// so a new field needs a line here only if its type does not say how to read it.
func readPolicy(it entry, _ *config.Policy) *config.Policy {
	p := &config.Policy{Name: it.name}
	readers := fields{
		"name":   alreadyRead,
		"server": word(&p.Server),
		"mode":   func(v value) { p.Mode = config.Mode(v.word()).Stored() },
		"tools":  selectedTools(&p.Tools),
		"notify": each(&p.Notify, value.name),
		"destructive": func(v value) {
			// False reads as "harmless tools", and would select every tool.
			p.Destructive = v.boolean()
			if !p.Destructive {
				v.refuse("destructive can only be true: leave the key out to select tools whether they are or not")
			}
		},
	}
	for _, field := range p.KeyedFields() {
		if readers[field.Key] == nil {
			readers[field.Key] = readerByType(field.Value)
		}
	}
	it.fields(readers)
	return p
}

// readerByType returns the usual way to read a field of some type.
func readerByType(field reflect.Value) func(value) {
	switch target := field.Addr().Interface().(type) {
	case *string:
		return into(target, value.text)
	case *bool:
		return into(target, value.boolean)
	case **bool:
		return optional(target, value.boolean)
	case *config.Duration:
		return into(target, value.period)
	case **config.Validity:
		return optional(target, value.validity)
	case *[]config.Approver:
		return each(target, value.word)
	case *[]config.Method:
		return each(target, value.word)
	}
	if field.Kind() == reflect.String { // one of a few fixed words, such as a risk level
		return func(v value) { field.SetString(v.word()) }
	}
	panic(fmt.Sprintf("the YAML file has no reader for a field of type %s", field.Type()))
}

// selectedTools refuses an empty list, which reads as "no tool" and would select every tool.
func selectedTools(tools *[]string) func(value) {
	return func(v value) {
		each(tools, value.text)(v)
		if len(v.oneOrMany()) == 0 {
			v.refuse("tools is empty: name some, or leave the key out to select all")
		}
	}
}
