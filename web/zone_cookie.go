package web

import "net/http"

// zoneCookie is set by static/times.js.
const zoneCookie = "countersign-zone"

// BrowserZone returns the name of the time zone that a browser says it is in, or "".
func BrowserZone(r *http.Request) string { return cookieValue(r, zoneCookie) }
