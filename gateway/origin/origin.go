// Package origin decides which web pages may call the MCP endpoints. Without
// it, any page could reach a gateway on its visitor's own network by DNS rebinding.
package origin

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/wire"
)

// A Set is the origins that may call.
type Set []string

// Allow returns the set of the public URL's origin and the others.
func Allow(publicURL *url.URL, others []string) Set {
	set := Set{Of(publicURL)}
	for _, other := range others {
		if u, err := url.Parse(strings.TrimSpace(other)); err == nil && u.Host != "" {
			set = append(set, Of(u))
		}
	}
	return set
}

// Admit reports whether r comes from no page at all, from a page in the set, or
// from a loopback page to a loopback address. For such a page it sets the
// headers that let a browser make the call and read the answer.
func (s Set) Admit(r *http.Request, answer http.Header) bool {
	origins := r.Header["Origin"]
	if len(origins) == 0 {
		return true
	}
	u, err := url.Parse(origins[0])
	if err != nil || len(origins) > 1 || !slices.Contains(s, Of(u)) && !local(r, u) {
		return false
	}
	answer.Set("Access-Control-Allow-Origin", origins[0])
	answer.Set("Access-Control-Expose-Headers", wire.HeaderSession+", WWW-Authenticate, Retry-After")
	answer.Set("Vary", "Origin")
	if r.Method == http.MethodOptions {
		answer.Set("Access-Control-Allow-Methods", "POST, GET, DELETE")
		answer.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	}
	return true
}

func local(r *http.Request, page *url.URL) bool {
	listener, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	address, _ := netip.ParseAddr(page.Hostname())
	return ok && listener.IP.IsLoopback() && (address.IsLoopback() || strings.EqualFold(page.Hostname(), "localhost"))
}

// Of writes a URL's origin as browsers do.
func Of(u *url.URL) string {
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), defaultPort)
}
