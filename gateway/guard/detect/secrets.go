package detect

import (
	"strings"

	"github.com/countersign-mcp/countersign/gateway/guard/pattern"
)

// This file finds secrets, by combining known tokens, known shapes and labelled values.

// A secretShape is a regular expression whose first group is a secret. It is tried only on a text that has its marker.
type secretShape struct {
	marker string
	shape  *pattern.Pattern
}

var (
	// wholeShapes run to a secret's end, whatever it holds.
	wholeShapes = []secretShape{
		{"PRIVATE KEY", pattern.MustCompile(`(?s)BEGIN[A-Z\d ]* PRIVATE KEY(?: BLOCK)?-----(.+?)(?:-----END|$)`)},
		{"@", pattern.MustCompile(`://[\w.%+-]*:([^\s/?#"]+)@`)},
		{"curl ", pattern.MustCompile(`curl (?:[^\n]*? )??(?:-u|--user) ["']?[^\s:]*:([^\s"']+)`)},
		{"mysql", pattern.MustCompile(`mysql(?:dump|admin)? (?:[^\n|;&]*? )??-p["']?([^\s"']{4,})`)},
		{"sshpass ", pattern.MustCompile(`sshpass -p ?["']?([^\s"']+)`)},
		{"redis-cli ", pattern.MustCompile(`redis-cli (?:[^\n|;&]*? )??-a ["']?([^\s"']+)`)},
		{"@", pattern.MustCompile(`://([A-Za-z\d]{32,})@`)},
		{" code", pattern.MustCompile(` code(?: is:?|:) (\d{6,8})\b`)},
		{"IDENTIFIED ", pattern.MustCompile(`IDENTIFIED (?:WITH \w+ )?BY '([^'\n]+)'`)},
	}
	// displayShapes take in no space and no character that a shell acts on.
	displayShapes = []secretShape{
		{"PRIVATE KEY", pattern.MustCompile(
			`PRIVATE KEY(?: BLOCK)?-----\s+((?:[A-Za-z0-9+/=]{16,}\r?\n)+(?:[A-Za-z0-9+/=]*=)?)`)},
		{"@", pattern.MustCompile(`://[\w.%+-]*:([\w.%+!*~=,^-]+)@`)},
	}
	// inertBytes are those that a shell does not act on within a word, and inertStart those that begin no path.
	inertBytes = NewByteSet(Alphanumeric + "_.+/=@%!#^~-")
	inertStart = NewByteSet(Alphanumeric + "_+@%-")
)

// Secrets finds keys, tokens and passwords in what a person must still be able to judge. It would rather show
// the end of one than hide anything else, so that an agent cannot hide a command behind a mask.
func Secrets(text string) [][]int {
	found := append(findTokens(text), findShapes(displayShapes, text)...)
	for _, secret := range append(findLabelled(text), findSQLPasswords(text)...) {
		end := inertBytes.End(text[:secret.end], secret.start)
		value := text[secret.start:end]
		if len(value) >= 6 && inertStart[value[0]] && (secret.assigned || isLongAndGenerated(value)) {
			found = append(found, []int{secret.start, end})
		}
	}
	return Merge(found)
}

// findSecrets is the Finder for secrets. Unlike Secrets, it would rather hide too much than show any part of one.
func findSecrets(field, text string) [][]int {
	if isSecretValue(kindOfName(field), text) {
		return [][]int{{0, len(text)}}
	}
	found := findTokens(text)
	for _, span := range findShapes(wholeShapes, text) {
		if value := text[span[0]:span[1]]; !placeholder.MatchString(value) {
			found = append(found, span)
		}
	}
	for _, secret := range findLabelled(text) {
		found = append(found, []int{secret.start, secret.end})
	}
	return Merge(found)
}

// findShapes returns where the first group of any of the shapes matches.
func findShapes(shapes []secretShape, text string) (found [][]int) {
	for _, s := range shapes {
		if !strings.Contains(text, s.marker) {
			continue
		}
		for _, match := range s.shape.FindAllSubmatches(text) {
			found = append(found, match[2:4])
		}
	}
	return found
}
