package detect

import (
	"regexp"
	"strings"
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

// NamesSecret reports whether a field of this name is likely to hold a secret.
func NamesSecret(name string) bool {
	end := name[max(0, len(name)-32):]
	return secretName.MatchString(end) && !harmlessName.MatchString(end)
}

// Secrets is the Finder of keys, tokens and passwords.
func Secrets(text string) [][]int {
	found := secretShape.FindAllStringSubmatchIndex(text, -1)
	for i, match := range found {
		group := 2 // the one that took part
		for match[group] < 0 {
			group += 2
		}
		found[i] = match[group : group+2]
	}
	return found
}
