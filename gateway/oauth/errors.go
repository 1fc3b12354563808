package oauth

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// An Error is a refusal in OAuth's own terms.
type Error struct {
	Code        string `json:"error"`
	Description string `json:"error_description"`
}

func (e *Error) Error() string { return e.Description }

const (
	accessDenied       = "access_denied"
	invalidClient      = "invalid_client"
	invalidGrant       = "invalid_grant"
	invalidMetadata    = "invalid_client_metadata"
	invalidRedirect    = "invalid_redirect_uri"
	invalidRequest     = "invalid_request"
	invalidTarget      = "invalid_target"
	unauthorizedClient = "unauthorized_client"
)

// refuse keeps the description to the characters that RFC 6749 allows in it.
func refuse(code, format string, args ...any) *Error {
	return &Error{code, strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || r == '"' || r == '\\' {
			return '?'
		}
		return r
	}, fmt.Sprintf(format, args...))}
}

// checkSingle refuses a parameter that is sent twice, which two readers might take differently.
func checkSingle(params url.Values) *Error {
	for _, name := range slices.Sorted(maps.Keys(params)) {
		if len(params[name]) > 1 {
			return refuse(invalidRequest, "the parameter %.40s was sent more than once", name)
		}
	}
	return nil
}
