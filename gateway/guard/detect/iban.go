package detect

import (
	"regexp"
	"strings"
)

// This file finds international bank account numbers (IBANs).

const shortestIBAN, longestIBANText = 15, 64

var (
	ibanShape = regexp.MustCompile(
		`^[A-Za-z]{2}\d{2}(?:[A-Za-z\d]{11,30}|(?:[ \x{a0}][A-Za-z\d]{4}){2,7}(?:[ \x{a0}][A-Za-z\d]{1,4})?)\b`)
	// hexID has the lengths of an MD5 digest and a MongoDB id. One in 97 of them has fitting check digits.
	hexID = regexp.MustCompile(`^(?:[a-f\d]{24}|[a-f\d]{32})$`)
)

// findIBANs is the Finder for IBANs. It looks for the two check digits, and then for a country's letters before them.
func findIBANs(_, text string) (found [][]int) {
	for check := digits.NextRun(text, 0, 2); check < len(text); {
		start := check - 2
		next := digits.End(text, check)
		if !wordBytes.at(text, start-1) && letters.at(text, start) && letters.at(text, start+1) {
			match := ibanShape.FindString(text[start:min(len(text), start+longestIBANText)])
			if length := ibanLength(match); length > 0 {
				next = start + length
				found = append(found, []int{start, next})
			}
		}
		check = digits.NextRun(text, next, 2)
	}
	return found
}

// ibanLength drops groups from the end of a match until the rest is an IBAN. It returns 0 if none is.
func ibanLength(match string) int {
	for len(match) >= shortestIBAN {
		if isIBAN(match) {
			return len(match)
		}
		match = match[:max(0, strings.LastIndexAny(match, " \u00a0"))]
	}
	return 0
}

// isIBAN reports whether a text is written like an IBAN, and has the right check digits.
func isIBAN(iban string) bool {
	mixedCase := lowers.count(iban) > 0 && uppers.count(iban) > 0
	if mixedCase || digits.count(iban) < letters.count(iban) || hexID.MatchString(iban) {
		return false
	}
	remainder := 0
	for _, c := range []byte(strings.ToUpper(iban[4:] + iban[:4])) {
		if digits[c] {
			remainder = (remainder*10 + int(c-'0')) % 97
		} else if uppers[c] {
			remainder = (remainder*100 + int(c-'A') + 10) % 97
		}
	}
	return remainder == 1
}
