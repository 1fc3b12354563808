package detect

import (
	"regexp"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/guard/pattern"
)

// This file finds phone numbers.

const phoneWords = "phone|tel|telefon|mobile|cell|fax|msisdn|whatsapp"

var (
	internationalPhone = pattern.MustCompile(`\+[1-9](?:[ \x{a0}.()-]{0,2}\d){7,14}`)
	northAmericanPhone = pattern.MustCompile(
		`(?:1[ .-])?(?:\([2-9]\d\d\)[ \x{a0}]?|[2-9]\d\d[ \x{a0}.-])\d{3}[ \x{a0}.-]\d{4}`)
	// anyPhone is a number in any national form. It counts only after a phoneLabel.
	anyPhone   = regexp.MustCompile(`^\(?\d(?:[ \x{a0}.()-]{0,2}\d){6,14}`)
	phoneWord  = pattern.MustCompile(`(?i)` + phoneWords)
	phoneLabel = regexp.MustCompile(
		`(?:phone|(?:^|_)(?:` + phoneWords + `))(?:_?(?:numbers?|num|no|nr))?(?:_is)?$`)
	// signedValue is a decimal number or a date after a plus sign, as in a ledger or a diff.
	signedValue = pattern.MustCompile(`^\+(?:\d+\.\d+$|\d{4}-\d\d-\d\d|\d{1,3}(?:\.\d{1,3}){3}$)`)
)

// findPhones is the Finder for phone numbers. A bare run of digits counts only after a label, since it is more often an
// id or a time.
func findPhones(field, text string) (found [][]int) {
	isInternational := func(start, end int) bool { return isInternationalPhone(text[start:end]) }
	isNorthAmerican := func(start, end int) bool {
		if strings.ContainsAny(text[start:end], "(.-") {
			return !continuesWithDash(text, start, end)
		}
		number := onlyDigits(text[start:end])
		exchange := number[len(number)-7:]
		return exchange[0] >= '2' && !inRowOfNumbers(text, start, end)
	}
	for run := range numberRuns(text, 7) {
		known := len(found)
		found = run.find(found, 8, internationalPhone, isInternational)
		if len(found) > known && found[known][0] == run.start && digits.Next(text[:run.end], found[known][1]) == run.end {
			continue // That number is the whole run, so the other forms can find only parts of it.
		}
		found = run.find(found, 10, northAmericanPhone, isNorthAmerican)
		if !isPhoneLabel(wordsBefore(field, text, run.start)) {
			continue
		}
		number := anyPhone.FindString(text[run.start:run.end])
		if number != "" && standsAlone(text, run.start, run.start+len(number)) {
			found = append(found, []int{run.start, run.start + len(number)})
		}
	}
	return Merge(found)
}

// isPhoneLabel tests for a label's words before it tries the slower regular expression.
func isPhoneLabel(name string) bool {
	return phoneWord.MatchString(name) && phoneLabel.MatchString(snakeCase(name))
}

// isInternationalPhone reports whether digits after a plus sign are a phone number, and not a signed value.
func isInternationalPhone(number string) bool {
	count := digits.count(number)
	dot := strings.IndexByte(number, '.')
	switch {
	case number[1] == '1' && count < 11:
		return false
	case count == len(number)-1:
		return count >= 10
	case strings.Count(number, ".") == 1 && dot <= 3 && (count-dot == 8 || count-dot == 9):
		return true // the form of domain registries: a country code, a dot, and nine or ten digits
	default:
		return !signedValue.MatchString(number)
	}
}

// inRowOfNumbers reports whether three groups of digits have other numbers on both sides, as in a table.
func inRowOfNumbers(text string, start, end int) bool {
	numberBefore := hasByte(text, start-1, ' ') && digits.at(text, start-2)
	numberAfter := hasByte(text, end, ' ') && digits.at(text, end+1)
	return numberBefore && numberAfter
}
