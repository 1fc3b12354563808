// Package detect finds secrets and personal data in text, by their shape and by the words next to them. It does no I/O.
//
// Results can be tens of megabytes long, and regular expressions are slow on long texts. So each finder first
// looks for candidates with a plain loop, and applies regular expressions to those alone.
package detect

import (
	"cmp"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file lists the finders, and has the helpers for their callers.

// Masked is what stands in place of a finding.
const Masked = "[masked]"

// A Finder returns where a text holds something, as pairs of start and end, in order.
// If the text is the value of a JSON field, field is that field's name. Otherwise it is empty.
type Finder func(field, text string) [][]int

// Finders has the finder of every detector that is no group.
var Finders = map[config.Detector]Finder{
	config.Secrets: findSecrets,
	config.Email:   findEmails,
	config.Card:    findCards,
	config.IBAN:    findIBANs,
	config.SSN:     findSSNs,
	config.Phone:   findPhones,
}

// Expand replaces a group of detectors by its members.
func Expand(detectors []config.Detector) (members []config.Detector) {
	for _, d := range detectors {
		if d == config.PersonalData {
			members = append(members, config.Email, config.IBAN, config.Card, config.SSN, config.Phone)
		} else {
			members = append(members, d)
		}
	}
	return members
}

// IsLabel reports whether a name, such as "password" or "phone", makes a finder accept a value that it would not accept
// by its shape alone.
func IsLabel(name string) bool {
	label := snakeCase(name)
	return NamesSecret(name) || isPhoneLabel(name) || ssnLabel.MatchString(label) || cardLabel.MatchString(label)
}

// Merge orders spans, and joins those that overlap.
func Merge(spans [][]int) (merged [][]int) {
	if len(spans) < 2 {
		return spans
	}
	merged = make([][]int, 0, len(spans))
	slices.SortFunc(spans, func(a, b []int) int { return cmp.Compare(a[0], b[0]) })
	for _, span := range spans {
		if last := len(merged) - 1; last >= 0 && span[0] < merged[last][1] {
			merged[last][1] = max(merged[last][1], span[1])
		} else {
			merged = append(merged, span)
		}
	}
	return merged
}
