package web

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"strings"
	"time"
)

// This file has the cookie that remembers how a person left the console's lists.

const (
	listsLifetime = 12 * time.Hour
	// maxListsBytes keeps the cookie small, since every request carries it.
	maxListsBytes = 1500
)

// Lists returns the URLs that SetLists stored during the browser's present session.
func (c *Cookies) Lists(r *http.Request) []string {
	encoded, ok := strings.CutPrefix(cookieValue(r, c.name+"-lists"), c.sessionTag(r))
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ok || err != nil {
		return nil
	}
	return strings.Fields(string(decoded))
}

// SetLists stores as many of the URLs as fit, from the first on. They must have no spaces.
func (c *Cookies) SetLists(w http.ResponseWriter, r *http.Request, urls []string) {
	var kept []byte
	for _, address := range urls {
		if len(kept)+len(address) < maxListsBytes {
			kept = append(append(kept, address...), ' ')
		}
	}
	c.setPlain(w, c.name+"-lists", c.sessionTag(r)+base64.RawURLEncoding.EncodeToString(kept), listsLifetime)
}

// sessionTag differs between sessions, so that the next person at this browser is not shown what was searched for.
func (c *Cookies) sessionTag(r *http.Request) string {
	digest := sha256.Sum256([]byte("lists " + c.Token(r)))
	return hex.EncodeToString(digest[:4]) + "."
}
