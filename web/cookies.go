package web

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gorilla/sessions"
)

const (
	tokenKey = "token"
	// cookieLifetime outlasts any session: the database decides when one ends.
	cookieLifetime = 30 * 24 * time.Hour
	markLifetime   = time.Hour
	// browserLifetime is the longest that browsers keep a cookie.
	browserLifetime = 400 * 24 * time.Hour

	// Installations on one host share these two, so that they do not pile up in the headers of every request.
	browserIDCookie    = "countersign-browser"
	deviceTokensCookie = "countersign-devices"
)

// Cookies keeps a browser's session token in a signed cookie, and what else is known of the browser in others.
type Cookies struct {
	store *sessions.CookieStore
	name  string
	// prefix starts the name of every cookie.
	prefix string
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
	prefix := ""
	if secure {
		prefix = "__Host-"
	}
	return &Cookies{store: store, name: prefix + "countersign-" + hex.EncodeToString(fingerprint[:4]), prefix: prefix}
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
	c.trimOtherCookies(w, r)
	session := sessions.NewSession(c.store, c.name)
	session.Options = c.store.Options
	session.Values[tokenKey] = token
	return c.store.Save(r, w, session)
}

// Clear makes the browser forget its session token.
func (c *Cookies) Clear(w http.ResponseWriter) { c.expire(w, c.name) }

func (c *Cookies) expire(w http.ResponseWriter, name string) {
	expired := *c.store.Options
	expired.MaxAge = -1
	http.SetCookie(w, sessions.NewCookie(name, "", &expired))
}

// Mark returns the secret by which a browser is known when it comes back from another site, or "".
func (c *Cookies) Mark(r *http.Request) string { return cookieValue(r, c.name+"-mark") }

// GiveMark marks a browser that is about to leave. One that has a mark keeps it, for the sake of its other tabs.
func (c *Cookies) GiveMark(w http.ResponseWriter, r *http.Request) string {
	mark := cmp.Or(c.Mark(r), rand.Text())
	c.setPlain(w, c.name+"-mark", mark, markLifetime)
	return mark
}

// BrowserID returns the secret that tells one browser from another before sign-in, or "".
func (c *Cookies) BrowserID(r *http.Request) string { return cookieValue(r, c.prefix+browserIDCookie) }

// GiveBrowserID gives a browser an id, unless it has one.
func (c *Cookies) GiveBrowserID(w http.ResponseWriter, r *http.Request) {
	if c.BrowserID(r) == "" {
		c.setPlain(w, c.prefix+browserIDCookie, rand.Text(), browserLifetime)
	}
}

// RenewBrowserID starts the lifetime of a browser's id again, if it has one.
func (c *Cookies) RenewBrowserID(w http.ResponseWriter, r *http.Request) {
	if id := c.BrowserID(r); id != "" {
		c.setPlain(w, c.prefix+browserIDCookie, id, browserLifetime)
	}
}

// DeviceTokens returns the tokens that show which accounts a browser has signed in to. Signing out keeps them.
func (c *Cookies) DeviceTokens(r *http.Request) []string {
	return strings.FieldsFunc(cookieValue(r, c.prefix+deviceTokensCookie), func(r rune) bool { return r == '.' })
}

// SetDeviceTokens replaces a browser's device tokens, which must have no dots.
func (c *Cookies) SetDeviceTokens(w http.ResponseWriter, tokens []string) {
	c.setPlain(w, c.prefix+deviceTokensCookie, strings.Join(tokens, "."), browserLifetime)
}

// setPlain sets a cookie that is not signed.
func (c *Cookies) setPlain(w http.ResponseWriter, name, value string, lifetime time.Duration) {
	options := *c.store.Options
	options.MaxAge = int(lifetime.Seconds())
	http.SetCookie(w, sessions.NewCookie(name, value, &options))
}

func cookieValue(r *http.Request, name string) string {
	cookie, err := r.Cookie(name)
	if err != nil {
		return ""
	}
	return cookie.Value
}
