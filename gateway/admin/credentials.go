package admin

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file finds the credentials in a server's settings, so that they can be kept out of what the server says.

// tooCommon matches a value that a server may well write without meaning a credential: a very short one, a short
// number, or one word such as the "postgres" of a development database. Hiding that would damage the text, and show
// what the value is.
var tooCommon = regexp.MustCompile(`^(?s:.{0,4}|[0-9.]{0,7}|[A-Z]{0,7}|[A-Za-z][a-z]{0,14})$`)

// Credentials returns the values in a server's settings that are named as secrets or look like one, longest first.
// Unlike an export, it leaves out the other values of headers and variables, such as "production", since a tool's
// schema may depend on those.
func Credentials(server *config.Server) []string {
	found := hiddenParts(server.URL.Value, shownURL(server.URL.Value))
	for _, settings := range []map[string]config.Secret{server.Headers, server.Env} {
		for name, secret := range settings {
			shown := shownWord(secret.Value, secretNamed.MatchString(name+"="))
			found = append(found, hiddenParts(secret.Value, shown)...)
		}
	}
	previous := ""
	for _, word := range server.Argv() {
		found = append(found, hiddenParts(word, shownWord(word, secretFlag.MatchString(previous)))...)
		previous = word
	}
	found = slices.DeleteFunc(found, tooCommon.MatchString)
	slices.SortFunc(found, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	return slices.Compact(found)
}

// hiddenParts returns what is in a value and not in the form in which it is shown: the whole of it, and its words.
func hiddenParts(value, shown string) []string {
	if value == shown {
		return nil
	}
	parts := []string{strings.TrimSpace(value)}
	isSeparator := func(r rune) bool { return strings.ContainsRune(" \t\r\n=:/@?&#,;\"'", r) }
	for _, word := range slices.Concat(strings.Fields(value), strings.FieldsFunc(value, isSeparator)) {
		if strings.Contains(shown, word) {
			continue
		}
		decoded, _ := url.PathUnescape(word) // It is empty for a word that is not URL-encoded properly.
		parts = append(parts, word, decoded)
	}
	return parts
}
