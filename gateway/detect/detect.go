// Package detect finds secrets and personal data in text, by their shape. It does no I/O.
package detect

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// A Finder returns where a text holds something, as pairs of start and end, in order.
type Finder func(text string) [][]int

// Finders has the finder of every detector that is no group.
var Finders = map[config.Detector]Finder{
	config.Secrets: wholeSecrets,
	config.Email:   shaped(`[\p{L}\d._%+'-]+@[\p{L}\d-]+(?:\.[\p{L}\d-]+)*\.\p{L}{2,}`, nil),
	config.Card:    grouped(`\b(?:[2-6]\d{12,18}|[2-6]\d{3}(?:[ -]\d{4}){3}|3\d{3}[ -]\d{6}[ -]\d{4,5})\b`, cardIn),
	config.IBAN:    grouped(`\b[A-Za-z]{2}\d{2}(?:[A-Za-z\d]{11,30}|(?: [A-Za-z\d]{4}){2,7}(?: [A-Za-z\d]{1,4})?)\b`, ibanIn),
	config.SSN:     shaped(`\b\d{3}-\d{2}-\d{4}\b`, isSSN),
	// A bare run of digits is more often an id or a time, so a number needs its country code or its usual punctuation.
	config.Phone: shaped(`\B\+[1-9](?:[ .()-]{0,2}\d){7,14}\b|(?:\([2-9]\d\d\) ?|\b[2-9]\d\d[.-])\d{3}[.-]\d{4}\b`, nil),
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

func shaped(pattern string, valid func(string) bool) Finder {
	shape := regexp.MustCompile(pattern)
	return func(text string) (found [][]int) {
		for _, span := range shape.FindAllStringIndex(text, -1) {
			if valid == nil || valid(text[span[0]:span[1]]) {
				found = append(found, span)
			}
		}
		return found
	}
}

// grouped finds numbers that are written in groups, where a neighbour may look like one more. Length says
// how much of a match is the number, and the search goes on from there, or else from the match's second group.
func grouped(pattern string, length func(string) int) Finder {
	shape := regexp.MustCompile(pattern)
	return func(text string) (found [][]int) {
		for at := 0; ; {
			span := shape.FindStringIndex(text[at:])
			if span == nil {
				return found
			}
			start, match := at+span[0], text[at+span[0]:at+span[1]]
			if n := length(match); n > 0 {
				found, at = append(found, []int{start, start + n}), start+n
			} else {
				at = start + strings.IndexAny(match+" ", " -")
			}
		}
	}
}

// cardIn checks the Luhn digit.
func cardIn(number string) int {
	sum, double := 0, false
	for i := len(number) - 1; i >= 0; i-- {
		if digit := int(number[i]) - '0'; digit >= 0 {
			if double {
				digit = digit*2%10 + digit/5
			}
			sum, double = sum+digit, !double
		}
	}
	if sum%10 != 0 {
		return 0
	}
	return len(number)
}

func isSSN(number string) bool {
	area := number[:3]
	return area != "000" && area != "666" && area[0] != '9' && number[4:6] != "00" && number[7:] != "0000"
}

// ibanIn drops groups from the end of a match until its check digits fit.
func ibanIn(match string) int {
	const shortest = 15
	for iban := match; len(iban) >= shortest; iban = iban[:max(0, strings.LastIndexByte(iban, ' '))] {
		if isIBAN(iban) {
			return len(iban)
		}
	}
	return 0
}

func isIBAN(iban string) bool {
	remainder := 0
	for _, c := range strings.ToUpper(iban[4:] + iban[:4]) {
		if unicode.IsDigit(c) {
			remainder = (remainder*10 + int(c-'0')) % 97
		} else if c != ' ' {
			remainder = (remainder*100 + int(c-'A') + 10) % 97
		}
	}
	return remainder == 1
}
