package web

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"time"

	"github.com/gorilla/sessions"
)

const (
	tokenKey = "token"
	// cookieLifetime outlasts any session: the database decides when one ends.
	cookieLifetime = 30 * 24 * time.Hour
	markLifetime   = time.Hour
)

// Cookies keeps a browser's session token in a signed cookie, and its mark in another.
type Cookies struct {
	store *sessions.CookieStore
	name  string
}

// NewCookies returns Cookies signed with key.
func NewCookies(key []byte, publicURL *url.URL) *Cookies {
	secure := publicURL.Scheme == "https"
	store := sessions.NewCookieStore(key)
	store.Options = &sessions.Options{Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: secure}
	store.MaxAge(int(cookieLifetime.Seconds()))

	// Cookies ignore ports. A name of its own keeps one installation from
	// signing people out of another on the same host.
	fingerprint := sha256.Sum256(key)
	name := "countersign-" + hex.EncodeToString(fingerprint[:4])
	if secure {
		name = "__Host-" + name
	}
	return &Cookies{store: store, name: name}
}

// Token returns the session token that r carries, or "".
func (c *Cookies) Token(r *http.Request) string {
	session, err := c.store.New(r, c.name)
	if err != nil {
		return ""
	}
	token, _ := session.Values[tokenKey].(string)
	return token
}

// Set gives the browser a session token.
func (c *Cookies) Set(w http.ResponseWriter, r *http.Request, token string) error {
	session := sessions.NewSession(c.store, c.name)
	session.Options = c.store.Options
	session.Values[tokenKey] = token
	return c.store.Save(r, w, session)
}

// Clear makes the browser forget its session token.
func (c *Cookies) Clear(w http.ResponseWriter) {
	expired := *c.store.Options
	expired.MaxAge = -1
	http.SetCookie(w, sessions.NewCookie(c.name, "", &expired))
}

// Mark returns the secret by which a browser is known when it comes back from another site, or "".
func (c *Cookies) Mark(r *http.Request) string {
	cookie, err := r.Cookie(c.name + "-mark")
	if err != nil {
		return ""
	}
	return cookie.Value
}

// GiveMark marks a browser that is about to leave. One that has a mark keeps it, for the sake of its other tabs.
func (c *Cookies) GiveMark(w http.ResponseWriter, r *http.Request) string {
	mark, options := cmp.Or(c.Mark(r), rand.Text()), *c.store.Options
	options.MaxAge = int(markLifetime.Seconds())
	http.SetCookie(w, sessions.NewCookie(c.name+"-mark", mark, &options))
	return mark
}
