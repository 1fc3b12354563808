package search

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// This file makes texts comparable whatever their letter case, accents, spaces and punctuation.

// terms are the folded words that a person typed.
type terms struct {
	// words has each word once.
	words []string
	// whole is all the words as one text.
	whole string
}

func newTerms(typed string) terms {
	var words []string
	for _, word := range strings.FieldsFunc(typed, func(r rune) bool { return unicode.IsSpace(r) || r == ',' }) {
		folded := fold(word)
		if folded != "" {
			words = append(words, folded)
		}
	}
	whole := strings.Join(words, "")
	slices.Sort(words)
	return terms{words: slices.Compact(words), whole: whole}
}

// allIn reports whether each word is part of one of the folded texts.
func (t terms) allIn(folded []string) bool {
	for _, word := range t.words {
		if !slices.ContainsFunc(folded, func(text string) bool { return strings.Contains(text, word) }) {
			return false
		}
	}
	return true
}

// spelledOut has the letters that people write as two when their keyboard lacks them, as in Mueller for Müller.
var spelledOut = strings.NewReplacer("ä", "ae", "ö", "oe", "ü", "ue", "ø", "oe", "å", "aa", "đ", "dj")

// spellings folds the texts, and adds the second spelling of each text that has one.
func spellings(texts []string) []string {
	folded := make([]string, 0, len(texts))
	for _, text := range texts {
		folded = append(folded, fold(text))
		if !isASCII(text) {
			folded = append(folded, fold(spelledOut.Replace(strings.ToLower(norm.NFC.String(text)))))
		}
	}
	return folded
}

// plainLetters has the Latin letters that Unicode does not split into a plain letter and an accent.
var plainLetters = strings.NewReplacer(
	"ø", "o", "ł", "l", "đ", "d", "ð", "d", "ħ", "h", "ı", "i", "æ", "ae", "œ", "oe", "þ", "th")

// fold returns a text in lower case, and without the characters that a search ignores.
func fold(text string) string {
	if !isASCII(text) {
		text = plainLetters.Replace(cases.Fold().String(norm.NFKD.String(text)))
	}
	return strings.Map(func(r rune) rune {
		if isIgnored(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, text)
}

// isIgnored reports whether a character is an accent, is invisible, or only separates or encloses words. So
// "support bot" finds support-bot, and a pasted "Ann <ann@example.com>" finds Ann.
func isIgnored(r rune) bool {
	if r < utf8.RuneSelf {
		return r <= ' ' || strings.IndexByte(`-_.,;'"()<>`, byte(r)) >= 0
	}
	return r == 'ʼ' || unicode.In(r, unicode.Mn, unicode.Cf, unicode.Z, unicode.P)
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}
