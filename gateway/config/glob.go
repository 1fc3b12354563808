package config

import (
	"slices"
	"strings"
)

// IsGlob reports whether a pattern can match more than one name.
func IsGlob(pattern string) bool { return strings.Contains(pattern, "*") }

// Match reports whether a name fits a pattern in which * stands for any run of characters.
func Match(pattern, name string) bool {
	prefix, pattern, wild := strings.Cut(pattern, "*")
	if !wild {
		return prefix == name
	}
	name, ok := strings.CutPrefix(name, prefix)
	for ok {
		part, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
		pattern = rest
	}
	return false
}

// Overlap reports whether some name fits all the patterns.
func Overlap(patterns ...string) bool {
	var prefix, suffix string
	for _, pattern := range patterns {
		if !IsGlob(pattern) {
			return !slices.ContainsFunc(patterns, func(other string) bool { return !Match(other, pattern) })
		}
		parts := strings.Split(pattern, "*")
		if len(parts[0]) > len(prefix) {
			prefix = parts[0]
		}
		if last := parts[len(parts)-1]; len(last) > len(suffix) {
			suffix = last
		}
	}
	// Between the longest ends there is room for whatever each pattern needs in its middle.
	return Overlap(append(slices.Clip(patterns), prefix+strings.ReplaceAll(strings.Join(patterns, ""), "*", "")+suffix)...)
}
