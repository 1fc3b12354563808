package guard

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file decides whether a name is one of the fields that a guardrail lists.

// fieldAt returns the guardrail's field that a path ends in, or "". Depth, letter case and the kind of spaces
// do not count, so that a field cannot slip by.
func (r *compiledGuardrail) fieldAt(path []string) string {
	if len(path) == 0 || r.paths == nil {
		return ""
	}
	name := path[len(path)-1]
	for i, field := range r.paths {
		endsInField := len(field) <= len(path) && slices.EqualFunc(field, path[len(path)-len(field):], sameName)
		if endsInField || len(field) > 1 && sameName(r.Fields[i], name) {
			return r.Fields[i]
		}
	}
	return r.fieldsSpelling(name)
}

// sameName compares two names, and ignores letter case and differences in white space.
func sameName(a, b string) bool {
	a = strings.TrimSpace(a)
	b = strings.TrimSpace(b)
	if !strings.EqualFold(firstRune(a), firstRune(b)) { // This tells most names apart quickly.
		return false
	}
	if strings.EqualFold(a, b) {
		return true
	}
	return (hasSpace(a) || hasSpace(b)) && slices.EqualFunc(strings.Fields(a), strings.Fields(b), strings.EqualFold)
}

func firstRune(text string) string {
	_, size := utf8.DecodeRuneInString(text)
	return text[:size]
}

func hasSpace(name string) bool { return strings.ContainsFunc(name, unicode.IsSpace) }

// fieldsSpelling matches a name of several words if each word is one of the guardrail's fields, and returns those
// fields.
// A stored list such as [Date, of, birth] does not show whether one name or three were meant, so both are guarded.
func (r *compiledGuardrail) fieldsSpelling(name string) string {
	if len(r.paths) < 2 || !hasSpace(name) {
		return ""
	}
	var spelled []string
	for word := range strings.FieldsSeq(name) {
		at := slices.IndexFunc(r.paths, func(path []string) bool { return strings.EqualFold(path[len(path)-1], word) })
		if at < 0 {
			return ""
		}
		spelled = append(spelled, r.Fields[at])
	}
	if len(spelled) < 2 {
		return ""
	}
	return strings.Join(spelled, " ")
}
