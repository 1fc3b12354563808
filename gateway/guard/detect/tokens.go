package detect

import "strings"

// This file finds tokens that are known by how they begin, such as API keys, JWTs and secret links.

// A tokenShape is a kind of token that is known by how it begins.
type tokenShape struct {
	prefix string
	// body has the bytes that may follow the prefix, and there must be at least minBody of them.
	body    *ByteSet
	minBody int
	// valid, if set, rules out ordinary names that begin in the same way. It is given the start of the body.
	valid func(body string) bool
}

var (
	urlSafe     = NewByteSet(Alphanumeric + "_-")
	dotted      = NewByteSet(Alphanumeric + "_-.")
	base64Bytes = NewByteSet(Alphanumeric + "_-+/=")
	upperDigits = NewByteSet(upperChars + digitChars)
	lowerDigits = NewByteSet(lowerChars + digitChars)
	// tokenBytes has every byte that a token of any shape may have.
	tokenBytes = NewByteSet(Alphanumeric + "_-.+/=")
)

// shortestToken is the length of the shortest JWT. Every other token is longer.
const shortestToken = 18

// tokenShapes lists the shapes by the first byte of their prefix.
var tokenShapes = func() (byFirstByte [256][]tokenShape) {
	add := func(prefixes string, shape tokenShape) {
		for prefix := range strings.FieldsSeq(prefixes) {
			shape.prefix = prefix
			byFirstByte[prefix[0]] = append(byFirstByte[prefix[0]], shape)
		}
	}
	// Countersign's own: agents' and API tokens, OAuth codes, access and refresh tokens, and a webhook's secret.
	add("cs_ csk_", tokenShape{body: alphanumeric, minBody: 20})
	add("csc_ csa_ csr_", tokenShape{body: urlSafe, minBody: 20, valid: notWords})
	add("whsec_", tokenShape{body: base64Bytes, minBody: 20})

	add("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- glrt- gldt- glptt- AIza GOCSPX- xapp- dckr_pat_ "+
		"xoxa- xoxb- xoxc- xoxd- xoxe- xoxo- xoxp- xoxr- xoxs- shpat_ shpss_ shpca_ dop_v1_ lin_api_ pypi-AgE "+
		"sk_live_ sk_test_ rk_live_ rk_test_ sk-ant- sk-proj- AGE-SECRET-KEY-1",
		tokenShape{body: urlSafe, minBody: 20})
	add("sk- sk_ rk- rk_ npm_ hf_ gsk_ xai- sbp_ ntn_ glsa_ tskey- hvs. ATATT",
		tokenShape{body: urlSafe, minBody: 20, valid: notWords})
	add("ya29. SG.", tokenShape{body: dotted, minBody: 30, valid: notWords})
	add("AKIA ASIA", tokenShape{body: upperDigits, minBody: 16, valid: func(body string) bool { return len(body) == 16 }})
	return byFirstByte
}()

// notWords reports whether a token's body is something else than short words, as in sk-learn-model-selection.
func notWords(body string) bool {
	const longestWord = 15
	for part := range strings.FieldsFuncSeq(body, func(r rune) bool { return r == '-' || r == '_' || r == '.' }) {
		if len(part) > longestWord || len(part) >= 8 && looksGenerated(part) {
			return true
		}
	}
	return false
}

// findTokens finds tokens with a well-known prefix, and JWTs. None has a character that a shell acts on.
func findTokens(text string) (found [][]int) {
	for start := tokenBytes.NextRun(text, 0, shortestToken); start < len(text); {
		end := tokenBytes.End(text, start)
		found = appendTokens(found, text[:end], start)
		start = tokenBytes.NextRun(text, end, shortestToken)
	}
	return append(found, findLinkTokens(text)...)
}

// appendTokens appends the tokens that begin a word of the text, from a position on.
func appendTokens(found [][]int, text string, from int) [][]int {
	jwtFrom := 0
	for start := wordBytes.Next(text, from); start < len(text); {
		end := start + prefixedLength(text[start:])
		if end == start && start >= jwtFrom && strings.HasPrefix(text[start:], "eyJ") {
			end += jwtLength(text[start:])
			// A JWT that begins later in this run would fail in the same way.
			jwtFrom = urlSafe.End(text, start)
		}
		if end > start {
			found = append(found, []int{start, end})
		}
		start = wordBytes.Next(text, wordBytes.End(text, end))
	}
	return found
}

// prefixedLength returns the length of the token that the text begins with, or 0.
func prefixedLength(text string) int {
	const judged = 64 // reading no further before a token is accepted keeps the cost linear
	for _, shape := range tokenShapes[text[0]] {
		rest, ok := strings.CutPrefix(text, shape.prefix)
		if !ok {
			continue
		}
		body := rest[:shape.body.End(rest[:min(len(rest), judged)], 0)]
		if len(body) >= shape.minBody && (shape.valid == nil || shape.valid(body)) {
			return len(strings.TrimRight(text[:shape.body.End(text, len(shape.prefix))], "."))
		}
	}
	return 0
}

// jwtLength returns the length of the JWT that the text begins with, or 0.
func jwtLength(text string) int {
	const shortestPart = 8
	header := urlSafe.End(text, 0)
	if header < shortestPart || !hasByte(text, header, '.') {
		return 0
	}
	claims := urlSafe.End(text, header+1)
	if claims-header <= shortestPart || !hasByte(text, claims, '.') {
		return 0
	}
	return urlSafe.End(text, claims+1)
}

// secretLinks are links that let anybody who has them in, with the least length of the secret that follows.
var secretLinks = []struct {
	prefix  string
	body    *ByteSet
	minBody int
}{
	// Countersign's own links for the first admin, for an invitation and for a recovery.
	{"/setup/", lowerDigits, 26},
	{"/invite/", lowerDigits, 26},
	{"hooks.slack.com/services/", NewByteSet(Alphanumeric + "/"), 30},
	{"discord.com/api/webhooks/", NewByteSet(Alphanumeric + "/_-"), 40},
}

// findLinkTokens finds the secret part of each of the secretLinks.
func findLinkTokens(text string) (found [][]int) {
	if !strings.Contains(text, "/") {
		return nil
	}
	for _, link := range secretLinks {
		for from := 0; ; {
			offset := strings.Index(text[from:], link.prefix)
			if offset < 0 {
				break
			}
			start := from + offset + len(link.prefix)
			from = link.body.End(text, start)
			if from-start >= link.minBody {
				found = append(found, []int{start, from})
			}
		}
	}
	return found
}
