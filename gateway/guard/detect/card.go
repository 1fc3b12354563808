package detect

import (
	"regexp"

	"github.com/countersign-mcp/countersign/gateway/guard/pattern"
)

// This file finds payment card numbers.

const groupSeparator = `[ \x{a0}-]`

var (
	cardShape = pattern.MustCompile(`[2-68]\d{12,18}` +
		`|[2-68]\d{3}(?:` + groupSeparator + `\d{4}){2}` + groupSeparator + `\d{3,4}` +
		`|3\d{3}` + groupSeparator + `\d{6}` + groupSeparator + `\d{4,5}`)
	longCardShape = pattern.MustCompile(`[3-6]\d{3}(?:` + groupSeparator + `\d{4}){3}` + groupSeparator + `\d{3}`)

	// knownCard has the first digits and the usual length of each card network, and commonCard those of the largest.
	knownCard  = regexp.MustCompile(`^(?:(?:4\d|5[0-8]|2[2-7]|35|6\d|8[12])\d{14}|3[47]\d{13}|3[0689]\d{12})$`)
	commonCard = regexp.MustCompile(`^(?:(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[068]\d{12})$`)

	// cardLabel matches a label that says that a number is a card's, and idLabel one that says it is something else.
	cardLabel = pattern.MustCompile(
		`(?:card|(?:^|_)(?:cc|pan|visa|amex|maestro|unionpay))(?:_?(?:number|num|no))?(?:_is)?$`)
	idLabel = pattern.MustCompile(`(?:^|_)(?:ids?|seq|nonce|offset|size|bytes|timestamp|ts|us|ns|seed|hash|imei)$`)
)

// findCards is the Finder for card numbers. It asks for more than the check digit, which one in ten of all numbers
// passes.
func findCards(field, text string) (found [][]int) {
	isCard := func(start, end int) bool {
		number := onlyDigits(text[start:end])
		if !passesLuhn(number) {
			return false
		}
		label := labelOf(field, text, start)
		if cardLabel.MatchString(label) {
			return true
		}
		if grouped := len(number) < end-start; grouped {
			return knownCard.MatchString(number)
		}
		return commonCard.MatchString(number) && !idLabel.MatchString(label)
	}
	isLongCard := func(start, end int) bool { return passesLuhn(onlyDigits(text[start:end])) }
	for run := range numberRuns(text, 13) {
		found = run.find(found, 13, cardShape, isCard)
		found = run.find(found, 19, longCardShape, isLongCard)
	}
	return Merge(found)
}

// passesLuhn reports whether a number's check digit is right, by the Luhn algorithm.
func passesLuhn(number string) bool {
	sum := 0
	double := false
	for i := len(number) - 1; i >= 0; i-- {
		digit := int(number[i] - '0')
		if double {
			digit = digit*2%10 + digit/5
		}
		sum += digit
		double = !double
	}
	return sum%10 == 0
}
