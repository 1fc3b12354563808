package config

import "strings"

// NormalScope gives a scope the spelling that is stored. What follows its first colon may be the id
// of a resource, such as project:ABC-1, and so keeps its letter case.
func NormalScope(typed string) string {
	parts := strings.Split(typed, ":")
	for i, part := range parts {
		parts[i] = strings.TrimSpace(part)
		if lower := strings.ToLower(parts[i]); i == 0 || lower == "read" || lower == "write" {
			parts[i] = lower
		}
	}
	return strings.Join(parts, ":")
}
