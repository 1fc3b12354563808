package impact

import (
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file shortens lists of names for messages, and compares lists.

// ToolNames names the first few tools.
func ToolNames(tools []*snapshot.Tool) string {
	names := make([]string, len(tools))
	for i, tool := range tools {
		names[i] = tool.Name
	}
	return firstFew(names)
}

// firstFew lists the first few names, and counts the rest.
func firstFew(names []string) string {
	const few = 3
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}

// FirstTen lists some names, and counts those that it leaves out.
func FirstTen(names []string) string {
	const named = 10
	if len(names) <= named {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s, and %d more", strings.Join(names[:named], ", "), len(names)-named)
}

// without returns, once each and in order, the items of the first list that the second does not have.
func without(these, those []string) (left []string) {
	for _, item := range these {
		if !slices.Contains(those, item) && !slices.Contains(left, item) {
			left = append(left, item)
		}
	}
	return left
}

// inBoth returns the items that both lists have, once each and in the order of the first list.
func inBoth(these, those []string) []string { return without(these, without(these, those)) }
