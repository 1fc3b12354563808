package display

import (
	"fmt"
	"regexp"
	"sort"
	"unicode/utf8"

	"github.com/countersign-mcp/countersign/gateway/guard/detect"
)

// This file masks the parts of a value that are likely to be secrets.

// A value is one string or number of the arguments.
type value struct {
	text string
	// secret is set if the name of the value marks all of it as a secret, as "password" does.
	secret bool
	// revealed turns all masking off.
	revealed bool
	// outer holds the secrets of the text that the value is embedded in, if it is.
	outer *secretIndex
	// findInner is nil unless the text holds JSON. That is parsed only once its secrets are needed.
	findInner func() [][]int
}

// inner returns where the text has secrets because it holds JSON whose names say so, in order.
func (v value) inner() [][]int {
	if v.findInner == nil {
		return nil
	}
	return v.findInner()
}

// findSecrets returns where the value, or a part of it, has likely secrets.
func (v value) findSecrets(text string) [][]int {
	found := detect.Secrets(text)
	if v.outer != nil {
		found = detect.Merge(append(found, v.outer.find(text)...))
	}
	return found
}

// searchMargin is how far around an excerpt secrets are looked for, so that one is still found when the excerpt has
// only a part of it. It covers the longest kind, a private key.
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
	base := max(0, from-searchMargin)
	around := v.text[base:min(len(v.text), to+searchMargin)]
	secrets := v.findSecrets(around)
	for _, span := range v.inner() {
		if span[1] > from && span[0] < to {
			secrets = append(secrets, []int{span[0] - base, span[1] - base})
		}
	}
	return maskRange(around, from-base, to-base, detect.Merge(secrets), show)
}

// masked reports whether all of the value is hidden behind a mask.
func (v value) masked() bool { return v.secret && !v.revealed }

// maskRange prepares text[from:to], passing all but the secrets through show. Secrets are ranges of text, in order.
func maskRange(text string, from, to int, secrets [][]int, show func(string) Text) Text {
	var shown Text
	first := sort.Search(len(secrets), func(i int) bool { return secrets[i][1] > from })
	for _, secret := range secrets[first:] {
		start := max(secret[0], from)
		end := min(secret[1], to)
		if start >= end {
			break
		}
		shown = append(shown, show(text[from:start])...)
		shown = append(shown, mask(text[start:end]))
		from = end
	}
	return append(shown, show(text[from:to])...)
}

// namesCoin reports whether a value under a name such as "token" or "fromToken" is a coin: its symbol, such as ETH or
// wstETH, or the public address of its contract. An approver must see which coin is paid.
func namesCoin(name, text string) bool {
	return coinShape.MatchString(text) && coinName.MatchString(snakeCase(name))
}

var (
	coinShape = regexp.MustCompile(`^(?:[a-z]{0,3}[A-Z]{2,5}(?:\.?e)?|[a-z]{3,4}|0x[[:xdigit:]]{40})$`)
	coinName  = regexp.MustCompile(`^(?:(?:from|to|in|out|input|output|buy|sell|src|dst|source|dest|destination|target` +
		`|base|quote|pay|payment|fee|gas|reward|collateral)_)?token$`)
)

// mask returns the span that replaces a secret. It gives only the length.
func mask(secret string) Span {
	return Span{Mask, fmt.Sprintf("•••• %d masked", utf8.RuneCountInString(secret))}
}
