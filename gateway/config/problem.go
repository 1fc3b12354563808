package config

import (
	"fmt"
	"slices"
	"strings"
)

// This file has the types that say what is wrong with a setting and where, and suggests what a mistyped word meant.

// A Path locates a setting: a list, an item's name, then keys, and last the value if the setting
// is a list. An example is {"policies", "large refunds", "tools", "refund"}.
type Path []string

// To returns the path of something inside this one.
func (p Path) To(steps ...string) Path { return slices.Concat(p, steps) }

// Field returns the key of the setting within its item, which is also the name of its input in a form.
func (p Path) Field() string { return p[min(2, len(p)-1)] }

// Subject names the item, such as `policy "large refunds"`. It is empty if the path leads to none.
func (p Path) Subject() string {
	if len(p) < 2 || itemNouns[p[0]] == "" {
		return ""
	}
	return fmt.Sprintf("%s %q", itemNouns[p[0]], p[1])
}

// itemNouns has the word for one item of each list.
var itemNouns = map[string]string{
	"groups":     "group",
	"users":      "user",
	"agents":     "agent",
	"api_tokens": "API token",
	"clients":    "client",
	"servers":    "server",
	"policies":   "policy",
	"guardrails": "guardrail",
	"channels":   "channel",
}

// A Problem is something wrong with one setting.
type Problem struct {
	At      Path
	Message string
}

func (p Problem) String() string {
	if subject := p.At.Subject(); subject != "" {
		return subject + ": " + p.Message
	}
	return p.Message
}

// Suggest returns the end of a message about a word that is none of the choices:
// the nearest choice, or else all of them if they are few.
func Suggest[T ~string](word T, choices []T) string {
	const few = 16
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	meant := Nearest(string(word), names)
	switch {
	case meant != "":
		return fmt.Sprintf("; did you mean %q?", meant)
	case len(names) == 0 || len(names) > few:
		return ""
	default:
		return "; the choices are " + strings.Join(names, ", ")
	}
}

// Nearest returns the choice of which the word is most likely a misspelling, or "" if none is close enough.
func Nearest(word string, choices []string) string {
	typed := []rune(strings.ToLower(word))
	if len(typed) > MaxNameLength {
		return ""
	}
	best := ""
	costToBeat := min(len(typed)/4+2, len(typed), 6) // a longer word may have more mistakes
	for _, choice := range choices {
		cost := editDistance(typed, []rune(strings.ToLower(choice)))
		if len(typed) > 3 && strings.HasPrefix(choice, string(typed)) {
			cost = min(cost, 1)
		}
		if cost < costToBeat {
			best = choice
			costToBeat = cost
		}
	}
	return best
}

// editDistance counts the letters to insert, delete or replace to turn one word into the other.
func editDistance(a, b []rune) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i, x := range a {
		diagonal := row[0]
		row[0] = i + 1
		for j, y := range b {
			if x != y {
				diagonal++
			}
			above := row[j+1]
			row[j+1] = min(diagonal, row[j]+1, above+1)
			diagonal = above
		}
	}
	return row[len(b)]
}
