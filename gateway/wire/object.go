package wire

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// This file reads and edits JSON objects without decoding their values.

// Raw is one JSON value, as it was written.
type Raw = jsontext.Value

// Member is one name and value of an Object.
type Member struct {
	Name  string
	Value Raw
}

// Object is a JSON object opened one level deep, in its original order. A nil
// Object is absent; an empty one is {}. No method changes its receiver, so an
// Object can be shared between goroutines.
type Object []Member

// Get returns the value of name, or nil.
func (o Object) Get(name string) Raw {
	for _, m := range o {
		if m.Name == name {
			return m.Value
		}
	}
	return nil
}

// Text returns the value of name if it is a string, or else "".
func (o Object) Text(name string) string {
	s, _ := Unquote(o.Get(name))
	return s
}

// True reports whether the value of name is true.
func (o Object) True(name string) bool { return o.Get(name).Kind() == jsontext.KindTrue }

// Object opens the value of name. It returns nil unless that is an object.
func (o Object) Object(name string) Object {
	v := o.Get(name)
	if v.Kind() != jsontext.KindBeginObject {
		return nil
	}
	inner, _ := ParseObject(v)
	return inner
}

// With returns a copy of o in which name has the given value.
func (o Object) With(name string, value Raw) Object {
	out := append(make(Object, 0, len(o)+1), o...)
	for i := range out {
		if out[i].Name == name {
			out[i].Value = value
			return out
		}
	}
	return append(out, Member{name, value})
}

// Without returns the members of o that have none of the given names.
func (o Object) Without(names ...string) Object {
	return o.Filter(func(name string) bool { return !slices.Contains(names, name) })
}

// Only returns the members of o that have one of the given names.
func (o Object) Only(names ...string) Object {
	return o.Filter(func(name string) bool { return slices.Contains(names, name) })
}

// Filter returns the members of o whose names keep accepts.
func (o Object) Filter(keep func(name string) bool) Object {
	drop := func(m Member) bool { return !keep(m.Name) }
	if !slices.ContainsFunc(o, drop) {
		return o
	}
	return slices.DeleteFunc(slices.Clone(o), drop)
}

// Raw encodes o.
func (o Object) Raw() Raw { return o.append(make([]byte, 0, o.Size())) }

// Size returns about how many bytes the object takes as JSON.
func (o Object) Size() int {
	n := 2
	for _, m := range o {
		n += len(m.Name) + len(m.Value) + 4
	}
	return n
}

// append appends the JSON of o to b.
func (o Object) append(b []byte) []byte {
	b = append(b, '{')
	for i, m := range o {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(append(appendQuote(b, m.Name), ':'), m.Value...)
	}
	return append(b, '}')
}

// checkCase refuses a member that a parser which ignores case would take for one of fields.
func (o Object) checkCase(fields ...string) error {
	for _, m := range o {
		for _, field := range fields {
			if m.Name != field && strings.EqualFold(m.Name, field) {
				return fmt.Errorf("the key %q differs only in case from the protocol's %q", m.Name, field)
			}
		}
	}
	return nil
}

// String encodes s as a JSON string.
func String(s string) Raw { return appendQuote(make([]byte, 0, len(s)+2), s) }

// AppendString appends s to b as a JSON string.
func AppendString(b []byte, s string) []byte { return appendQuote(b, s) }

// Int encodes n as a JSON number.
func Int(n int64) Raw { return strconv.AppendInt(nil, n, 10) }

// Bool encodes b as JSON.
func Bool(b bool) Raw { return strconv.AppendBool(nil, b) }

// Array encodes items as a JSON array.
func Array(items ...Raw) Raw {
	b := []byte{'['}
	for i, item := range items {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(b, item...)
	}
	return append(b, ']')
}

// Unquote decodes v if it is a JSON string.
func Unquote(v Raw) (string, bool) {
	if len(v) < 2 || v[0] != '"' {
		return "", false
	}
	if bytes.IndexByte(v, '\\') < 0 {
		return string(v[1 : len(v)-1]), true
	}
	// A lone surrogate is reported, and also replaced by U+FFFD, which is all that is wanted here.
	s, _ := jsontext.AppendUnquote(nil, v)
	return string(s), true
}

func appendQuote(b []byte, s string) []byte {
	// Invalid UTF-8 is reported, and also replaced by U+FFFD, which is all that is wanted here.
	b, _ = jsontext.AppendQuote(b, s)
	return b
}

// Canonical returns raw with sorted keys, minimal strings and no white space.
// Every number keeps its literal, so values that differ never share a form.
func Canonical(raw []byte) ([]byte, error) {
	v := Raw(raw).Clone()
	err := v.Canonicalize(jsontext.CanonicalizeRawInts(false), jsontext.CanonicalizeRawFloats(false))
	return v, err
}
