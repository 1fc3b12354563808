package wire

import (
	"net/http"
	"regexp"
	"strings"
)

var (
	// challengePart is the name of a scheme, or a parameter with its value.
	challengePart = regexp.MustCompile(`([\w!#$%&'*+.^|~-]+)(\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,"]*)))?`)
	quotedPair    = regexp.MustCompile(`\\(.)`)
)

// BearerChallenge returns the parameters of a reply's Bearer challenge, by their names in lower case, or nil if it has none.
func BearerChallenge(header http.Header) (params map[string]string) {
	for _, part := range challengePart.FindAllStringSubmatch(strings.Join(header.Values("WWW-Authenticate"), ","), -1) {
		switch name, isScheme := strings.ToLower(part[1]), part[2] == ""; {
		case isScheme && params != nil:
			return params
		case isScheme && name == "bearer":
			params = map[string]string{}
		case params != nil:
			params[name] = quotedPair.ReplaceAllString(part[3], "$1") + part[4]
		}
	}
	return params
}
