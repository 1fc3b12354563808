package legible

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

const secretWords = `pass(?:word|wd|phrase|code)|secret|token|credential|authorization|cookie|` +
	`(?:api|access|private|secret|signing|encryption|license|account)[-_ ]?key`

var (
	secretName = regexp.MustCompile(`(?i)(?:` + secretWords + `|(?:^|[-_])(?:pass|pin|otp|cvv|cvc))s?$`)
	// These end like a secret's name, and are counts or cursors.
	harmlessName = regexp.MustCompile(`(?i)(?:tokens|(?:page|next|continuation|progress|sync)[-_]?token)$`)

	// secretShape finds secrets inside a text. Each alternative captures the part to mask. None takes
	// in a space or a character that a shell acts on, so an agent cannot hide a command behind a mask.
	secretShape = regexp.MustCompile(strings.Join([]string{
		`PRIVATE KEY(?: BLOCK)?-----\s+((?:[A-Za-z0-9+/=]{16,}\r?\n)+(?:[A-Za-z0-9+/=]*=)?)`,
		`\b((?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|npm_|hf_|whsec_|cs_|AIza)[\w-]{20,})`,
		`\b((?:AKIA|ASIA)[A-Z0-9]{16})\b`,
		`\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)`,
		`(?i:\bbearer|authorization["']?: ?["']?(?:basic|token)) ([\w.~+/=-]{12,})`,
		`://[\w.%+-]*:([\w.%+!*~=,^-]+)@`,
		`(?i:` + strings.Replace(secretWords, "authorization|", "", 1) + `)["']? ?[=:] ?["']?([\w+@%-][\w.+/=@%!#^~-]{5,})`,
	}, "|"))
)

func namesSecret(name string) bool {
	end := name[max(0, len(name)-32):]
	return secretName.MatchString(end) && !harmlessName.MatchString(end)
}

// A value is one string or number of the arguments.
type value struct {
	text     string
	secret   bool // its name says so
	revealed bool
}

// searchMargin is how far around an excerpt secrets are looked for, so that a cut exposes no half of one.
// It covers the longest kind, a private key.
const searchMargin = 8 << 10

// excerpt prepares text[from:to], passing all that is not masked through show.
func (v value) excerpt(from, to int, show func(string) Text) Text {
	switch {
	case from == to:
		return nil
	case v.revealed:
		return show(v.text[from:to])
	case v.secret:
		return Text{mask(v.text[from:to])}
	}
	var text Text
	base := max(0, from-searchMargin)
	for _, match := range secretShape.FindAllStringSubmatchIndex(v.text[base:min(len(v.text), to+searchMargin)], -1) {
		start, end := captured(match)
		if start, end = max(base+start, from), min(base+end, to); start < end {
			text = append(append(text, show(v.text[from:start])...), mask(v.text[start:end]))
			from = end
		}
	}
	return append(text, show(v.text[from:to])...)
}

// captured returns the bounds of the one group that took part in a match.
func captured(match []int) (start, end int) {
	group := 2
	for match[group] < 0 {
		group += 2
	}
	return match[group], match[group+1]
}

func mask(secret string) Span {
	return Span{Mask, fmt.Sprintf("•••• %d masked", utf8.RuneCountInString(secret))}
}
