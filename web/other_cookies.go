package web

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// This file keeps the cookies of other keys from piling up. Each rotation, and each new installation on a host such as
// localhost, brings cookies with new names. In time they would pass the limit on headers, and every page would fail.

// maxOtherCookieBytes is room for the session cookies of about fifteen other installations on the same host.
const maxOtherCookieBytes = 4 << 10

// namedAfterKey matches the names that NewCookies derives from a key.
var namedAfterKey = regexp.MustCompile(`^(__Host-)?countersign-[0-9a-f]{8}(-[a-z]+)?$`)

// trimOtherCookies makes the browser forget the oldest cookies of other keys, if they take too much room.
func (c *Cookies) trimOtherCookies(w http.ResponseWriter, r *http.Request) {
	size := 0
	// Browsers send the cookies of one path in the order that they were made (RFC 6265, section 5.4).
	for _, cookie := range slices.Backward(r.Cookies()) {
		if !namedAfterKey.MatchString(cookie.Name) || strings.HasPrefix(cookie.Name, c.name) {
			continue
		}
		size += len(cookie.Name) + len(cookie.Value)
		if size > maxOtherCookieBytes {
			c.expire(w, cookie.Name)
		}
	}
}
