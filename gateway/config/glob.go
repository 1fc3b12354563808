package config

import "strings"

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
