package detect

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

const secretWords = `pass(?:word|wd|phrase|code)|secret|token|credential|authorization|cookie|` +
	`(?:api|access|private|secret|signing|encryption|license|account)[-_ ]?key`

var (
	secretName = regexp.MustCompile(`(?i)(?:` + secretWords + `|(?:^|[-_])(?:pass|pin|otp|cvv|cvc))s?$`)
	// These end like a secret's name, and are counts or cursors.
	harmlessName = regexp.MustCompile(`(?i)(?:tokens|(?:page|next|continuation|progress|sync)[-_]?token)$`)

	// secretShapes find secrets inside a text. Each captures the part to mask. None takes in a space or a character
	// that a shell acts on, so an agent cannot hide a command behind a mask. They are apart, because in one
	// expression a long near miss of one would be read again for every match of another.
	secretShapes = compile(
		`PRIVATE KEY(?: BLOCK)?-----\s+((?:[A-Za-z0-9+/=]{16,}\r?\n)+(?:[A-Za-z0-9+/=]*=)?)`,
		prefixed, awsKey, jwt, bearer,
		`://[\w.%+-]*:([\w.%+!*~=,^-]+)@`,
		label+`["']? ?[=:] ?["']?([\w+@%-][\w.+/=@%!#^~-]{5,})`,
	)
	// wholeShapes run to a secret's end, whatever it holds.
	wholeShapes = compile(
		`(?s)BEGIN[A-Z\d ]* PRIVATE KEY(?: BLOCK)?-----(.+?)(?:-----END|$)`,
		prefixed, awsKey, jwt, bearer,
		`://[\w.%+-]*:([^\s/?#"]+)@`,
	)
	// standIn is a mask, or a variable that names a secret.
	standIn       = regexp.MustCompile(`^(?:` + regexp.QuoteMeta(Masked) + `|\$\{[^}]*\}+|\$[A-Z_]+)$`)
	labelledValue = regexp.MustCompile(`(` + label + `)["']?[ \t]*[=:][ \t]*` +
		`(?:"((?:[^"\\\r\n]|\\.)+)"|'([^'\r\n]+)'|["']?([^\s"'\[{(=:][^\s"',;]{5,}))`)
)

const (
	prefixed = `\b((?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|npm_|hf_|whsec_|cs_|AIza)[\w-]{20,})`
	awsKey   = `\b((?:AKIA|ASIA)[A-Z0-9]{16})\b`
	jwt      = `\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)`
	bearer   = `(?i:\bbearer|authorization["']?: ?["']?(?:basic|token)) ([\w.~+/=-]{12,})` //nolint:gosec // it finds credentials
)

var label = `(?i:` + strings.Replace(secretWords, "authorization|", "", 1) + `)`

func compile(patterns ...string) (shapes []*regexp.Regexp) {
	for _, pattern := range patterns {
		shapes = append(shapes, regexp.MustCompile(pattern))
	}
	return shapes
}

// NamesSecret reports whether a field of this name is likely to hold a secret.
func NamesSecret(name string) bool {
	end := name[max(0, len(name)-32):]
	return secretName.MatchString(end) && !harmlessName.MatchString(end)
}

// Secrets finds keys, tokens and passwords in what a person must still be able to judge. It would rather show the end of one than hide anything else.
func Secrets(text string) [][]int { return merge(captures(secretShapes, text)) }

// wholeSecrets finds them in what must not give any part of one away.
func wholeSecrets(text string) [][]int {
	found := captures(wholeShapes, text)
	for _, match := range labelledValue.FindAllStringSubmatchIndex(text, -1) {
		group := 4 // the way of quoting that took part
		for match[group] < 0 {
			group += 2
		}
		if NamesSecret(text[:match[3]]) && !standIn.MatchString(text[match[group]:match[group+1]]) {
			found = append(found, match[group:group+2])
		}
	}
	return merge(found)
}

// Masked is what stands in place of a finding.
const Masked = "[masked]"

func captures(shapes []*regexp.Regexp, text string) (found [][]int) {
	for _, shape := range shapes {
		for _, match := range shape.FindAllStringSubmatchIndex(text, -1) {
			found = append(found, match[2:4])
		}
	}
	return found
}

// merge orders spans, and joins those that overlap.
func merge(spans [][]int) (merged [][]int) {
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
