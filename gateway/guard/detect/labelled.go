package detect

import (
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/guard/pattern"
)

// This file finds secrets that have no shape of their own, by the name before them, as in password=….

// A labelledSecret is a value in a text that the name before it marks as a secret.
type labelledSecret struct {
	start, end int
	// assigned is whether only an equals sign or a colon, and at most a space, lies between the two.
	assigned bool
}

// A label is a name in a text that may be followed by a secret.
type label struct {
	text       string
	start, end int
	kind       nameKind
}

var (
	nameBytes = NewByteSet(Alphanumeric + "_.-")
	// spaceBytes end any value that has no quotes. A zero byte separates the variables of a process's environment.
	spaceBytes = NewByteSet(" \t\r\n\x00")
	// inlineEnds end a value that shares its line with others.
	inlineEnds = NewByteSet(" \t\r\n\x00\"'`,;")
	queryEnds  = NewByteSet(" \t\r\n\x00\"'`,;&#)<>")
	lineEnds   = NewByteSet("\r\n\x00")
	headerEnds = NewByteSet("\r\n\x00\"'")

	// These match what else than an assignment may lie between a name and its value.
	// nextValue is for a pair such as "name: DB_PASSWORD" and "value: …", or the arguments of define('DB_PASSWORD', …).
	nextValue    = pattern.MustCompile(`^["']?,?\s*["']?[Vv]alue["']?[ \t]*[=:][ \t]*`)
	nextArgument = pattern.MustCompile(`^["'], ?["']`)
	spaced       = pattern.MustCompile(`^[ \t]+(?:(?:for [\w .-]+? )?(?:is now|is|was|to):? )?`)
	tagEnd       = pattern.MustCompile(`^(?: [^<>]*)?>`)

	authScheme = pattern.MustCompile(`^(?i:bearer|basic|token|bot|apikey|digest|negotiate) +`)
)

// longestGap is the most that may lie between a name and its value, or before a name that begins its line.
const longestGap = 64

// findLabelled finds the values that follow a secret's name, in configuration, commands, URLs, markup and prose.
func findLabelled(text string) (found []labelledSecret) {
	from := 0
	for last := nextSecretEnding(text, 0); last < len(text); {
		start := nameBytes.runStart(text, from, last)
		end := nameBytes.End(text, last)
		if l := labelAt(text, start, end); l.kind != ordinaryName {
			if secret, ok := l.secret(); ok {
				found = append(found, secret)
				end = secret.end
			}
		}
		from = end
		last = nextSecretEnding(text, from)
	}
	return found
}

// labelAt returns the name at a place in the text, with its kind.
func labelAt(text string, start, end int) label {
	l := label{text: text, start: start, end: end}
	if text[end-1] == '.' { // the end of a sentence
		return l
	}
	l.kind = kindOfName(text[start:end])
	// "API key" is one name of two words.
	if strings.EqualFold(text[start:end], "key") && hasByte(text, start-1, ' ') {
		before := text[max(0, start-longestName) : start-1]
		previousWord := before[len(strings.TrimRight(before, lowerChars+upperChars)):]
		if slices.Contains(keyQualifiers, strings.ToLower(previousWord)) {
			l.kind = secretName
		}
	}
	return l
}

func (l label) name() string { return l.text[l.start:l.end] }

// secret returns the secret that follows the label, if one does.
func (l label) secret() (labelledSecret, bool) {
	gap := l.text[l.end:min(len(l.text), l.end+longestGap)]
	if operator, rest := cutAssignment(gap); operator != "" {
		spaces := blanks.End(rest, 0)
		start, end := l.assignedValue(l.end+len(gap)-len(rest)+spaces, operator, spaces > 0)
		return labelledSecret{start, end, spaces <= 1}, start < end
	}
	var start, end int
	pair := nextValue.FindString(gap)
	switch {
	case pair != "":
		start, end = l.assignedValue(l.end+len(pair), ":", true)
	case hasByte(l.text, l.start-2, '(') && nextArgument.MatchString(gap):
		start, end = l.argumentValue(l.end + len(nextArgument.FindString(gap)) - 1)
	case (hasByte(l.text, l.start-1, '<') || hasByte(l.text, l.start-1, ':')) && tagEnd.MatchString(gap):
		start, end = l.elementValue(l.end + len(tagEnd.FindString(gap)))
	case blanks.at(gap, 0) && !hasByte(l.text, l.start-1, '/'): // the end of a path is no label
		start, end = l.spacedValue(l.end + len(spaced.FindString(gap)))
	}
	return labelledSecret{start: start, end: end}, start < end
}

// cutAssignment returns the operator that follows a name, or "", and the text after it. A quote, a bracket after that
// quote, or Markdown's stars may close the name.
func cutAssignment(gap string) (operator, rest string) {
	if hasByte(gap, 0, '"') || hasByte(gap, 0, '\'') {
		gap = strings.TrimPrefix(gap[1:], "]")
	} else {
		gap = strings.TrimPrefix(gap, "**")
	}
	gap = gap[blanks.End(gap, 0):]
	for _, operator := range []string{":=", "=>", "?=", "=", ":"} {
		if rest, ok := strings.CutPrefix(gap, operator); ok {
			return operator, strings.TrimPrefix(rest, "** ")
		}
	}
	return "", ""
}

// keepIfSecret returns the span if it holds a secret, and otherwise an empty one. So do the methods that follow.
func (l label) keepIfSecret(start, end int) (int, int) {
	if l.kind == headerName {
		start += len(authScheme.FindString(l.text[start:min(end, start+longestGap)]))
	}
	if !isSecretValue(l.kind, l.text[start:end]) {
		return 0, 0
	}
	return start, end
}

// assignedValue reads the value after an equals sign or a colon.
func (l label) assignedValue(at int, operator string, afterSpace bool) (start, end int) {
	if end, ok := closingQuote(l.text, at); ok {
		return l.keepIfSecret(at+1, end)
	}
	if at < len(l.text) && (l.text[at] == '"' || l.text[at] == '\'') { // the text may have been cut short
		at++
	}
	if at == len(l.text) || strings.IndexByte("[{(=:", l.text[at]) >= 0 {
		return 0, 0
	}
	if l.kind == headerName && operator == ":" {
		return l.headerValue(at)
	}
	ownLine := endsAtLineStart(l.text[max(0, l.start-longestGap):l.start])
	end = l.bareValueEnd(at, ownLine)
	value := l.text[at:end]
	if len(value) > longestHarmlessValue {
		return at, end
	}
	tooShort := len(value) < 6 && l.kind != pinName && (afterSpace || len(value) < 4)
	if tooShort && operator != ":" { // After a colon, it may be the first of several words.
		return 0, 0
	}
	if placeholder.MatchString(value) || l.isCode(at, end, operator, afterSpace) {
		return 0, 0
	}
	if operator == ":" && !looksGenerated(value) {
		return l.wordsAfterColon(at, end, ownLine)
	}
	if tooShort || operator == ":" && l.name() == "PASS" { // PASS: is a test's result.
		return 0, 0
	}
	return l.keepIfSecret(at, end)
}

// endsAtLineStart reports whether the last line of a text has only what may stand before a variable on a line of its
// own. This is asked for every assignment, which makes a regular expression too slow.
func endsAtLineStart(text string) bool {
	start := len(text)
	for start > 0 && text[start-1] != '\n' && text[start-1] != 0 {
		start--
	}
	line := text[start:]
	line = strings.TrimLeft(strings.TrimPrefix(line, "\uFEFF"), " \t+#-")
	return line == "" || line == "export " || line == "set " || line == "ENV "
}

// bareValueEnd returns where a value without quotes ends. One that has a line to itself may hold any punctuation.
func (l label) bareValueEnd(at int, ownLine bool) int {
	switch {
	case hasByte(l.text, l.start-1, '?') || hasByte(l.text, l.start-1, '&'):
		return queryEnds.Next(l.text, at)
	case ownLine:
		return at + len(strings.TrimRight(l.text[at:spaceBytes.Next(l.text, at)], ",;"))
	default:
		return at + len(trimClosing(l.text[at:inlineEnds.Next(l.text, at)]))
	}
}

// trimClosing removes a full stop, and closing brackets that were opened before the value.
func trimClosing(value string) string {
	if strings.ContainsAny(value, "([{") {
		return value
	}
	return strings.TrimRight(value, ".)]}")
}

// wordsAfterColon reads a value that could also be the rest of a sentence, as in "invalid token: expired".
func (l label) wordsAfterColon(start, end int, ownLine bool) (int, int) {
	value := l.text[start:end]
	continues := hasByte(l.text, end, ' ') && letters.at(l.text, end+1)
	switch {
	case l.kind == pinName:
		return l.keepIfSecret(start, end)
	case l.name() == "PASS" || l.kind != secretName && !ownLine && letters.count(value) == len(value):
		return 0, 0
	case continues && ownLine && lowers[l.text[l.start]]: // a passphrase in YAML
		line, _, _ := strings.Cut(l.text[start:lineEnds.Next(l.text, start)], " #")
		line = strings.TrimRight(line, " \t")
		if strings.HasSuffix(line, ".") {
			return 0, 0
		}
		return l.keepIfSecret(start, start+len(line))
	case len(value) < 6:
		return 0, 0
	default:
		return l.keepIfSecret(start, end)
	}
}

// isCode reports whether a value without quotes is an expression of a program, as in "token = config.token".
func (l label) isCode(start, end int, operator string, afterSpace bool) bool {
	value := l.text[start:end]
	environmentStyle := operator == "=" && !afterSpace && lowers.count(l.name()) == 0
	if environmentStyle {
		return false
	}
	if callStart.MatchString(value) {
		return true
	}
	if !identifier.MatchString(value) || looksGenerated(value) && !strings.ContainsAny(value, "._") {
		return false
	}
	inStatement := end < len(l.text) && strings.IndexByte(",;)}", l.text[end]) >= 0
	spacedAssignment := afterSpace && operator != ":"
	qualified := strings.ContainsAny(value, ".>:")
	if kindOfName(value) != ordinaryName {
		return inStatement || spacedAssignment || qualified
	}
	plainWord := lowers.count(value) == len(value)
	return spacedAssignment && qualified || afterSpace && inStatement && !plainWord
}

// headerValue reads the credentials of an Authorization header, or all the cookies of a Cookie header.
func (l label) headerValue(at int) (start, end int) {
	window := l.text[at:min(len(l.text), at+longestGap)]
	scheme := authScheme.FindString(window)
	at += len(scheme)
	end = inlineEnds.Next(l.text, at)
	value := l.text[at:end]
	if scheme == "" && !strings.Contains(value, "=") && !looksGenerated(value) {
		return 0, 0
	}
	if strings.EqualFold(l.name(), "cookie") && strings.Contains(value, "=") {
		return at, headerEnds.Next(l.text, at)
	}
	return l.keepIfSecret(at, end)
}

// argumentValue reads the second argument of a call whose first is the name of a variable.
func (l label) argumentValue(at int) (start, end int) {
	end, ok := closingQuote(l.text, at)
	if !ok || lowers.count(l.name()) > 0 {
		return 0, 0
	}
	return l.keepIfSecret(at+1, end)
}

// elementValue reads the content of an XML element.
func (l label) elementValue(at int) (start, end int) {
	const longestElement = 8 << 10
	length := strings.IndexByte(l.text[at:min(len(l.text), at+longestElement)], '<')
	if length < 0 {
		return 0, 0
	}
	nextTag := l.text[at+length : min(len(l.text), at+length+longestGap)]
	if !strings.HasPrefix(nextTag, "</") || !strings.Contains(nextTag, l.name()+">") {
		return 0, 0
	}
	return l.keepIfSecret(at, at+length)
}

// spacedValue reads a value that only a space separates from its name, as in a command or a sentence.
// Most such words are prose, so the value must be quoted, follow an option or look generated.
func (l label) spacedValue(at int) (start, end int) {
	if end, ok := closingQuote(l.text, at); ok {
		if l.kind != secretName && !isLongAndGenerated(l.text[at+1:end]) {
			return 0, 0
		}
		return l.keepIfSecret(at+1, end)
	}
	end = at + len(trimClosing(l.text[at:inlineEnds.Next(l.text, at)]))
	value := l.text[at:end]
	if l.kind == pinName && strings.HasPrefix(l.name(), "CV") {
		return l.keepIfSecret(at, end)
	}
	if len(value) < 6 || strings.IndexByte("-([{<", value[0]) >= 0 || strings.Contains(value, "://") ||
		callStart.MatchString(value) {
		return 0, 0
	}
	var plausible bool
	switch {
	case l.kind == secretName:
		isOption := strings.HasPrefix(l.name(), "--") && lowers.count(value) > 0
		plausible = isOption || looksGenerated(value)
	case strings.EqualFold(l.name(), "bearer"):
		plausible = looksGenerated(value) || len(value) >= 20
	case l.kind == vagueName:
		plausible = isLongAndGenerated(value)
	}
	if !plausible {
		return 0, 0
	}
	return l.keepIfSecret(at, end)
}

// isLongAndGenerated reports whether a value is unlike words even without a label to go by.
func isLongAndGenerated(value string) bool {
	const long = 20
	return len(value) >= long && looksGenerated(value) && notWords(value)
}

// closingQuote returns the position of the quote that closes the one at a position, if it is on the same line.
func closingQuote(text string, at int) (int, bool) {
	if at >= len(text) || strings.IndexByte("\"'`", text[at]) < 0 {
		return 0, false
	}
	for i := at + 1; i < len(text) && !lineEnds[text[i]]; i++ {
		if text[i] == text[at] {
			return i, true
		}
		if text[i] == '\\' {
			i++
		}
	}
	return 0, false
}
