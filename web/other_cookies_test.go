package web_test

import (
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/web"
)

func TestTheCookiesOfEarlierKeysDoNotPileUp(t *testing.T) {
	for _, public := range []*url.URL{publicURL, {Scheme: "http", Host: "localhost:8080"}} {
		jar := assert.Must(cookiejar.New(nil))
		jar.SetCookies(public, assert.Must(http.ParseCookie("another-app=kept")))
		request := func() *http.Request {
			r := httptest.NewRequest(http.MethodGet, "/", nil)
			for _, cookie := range jar.Cookies(public) {
				r.AddCookie(cookie)
			}
			return r
		}

		var earlier *web.Cookies
		for key := range 100 {
			cookies := web.NewCookies(fmt.Appendf(nil, "%032d", key), public)
			w := httptest.NewRecorder()
			assert.NoError(t, cookies.Set(w, request(), "secret"))
			cookies.SetLists(w, request(), []string{strings.Repeat("/", 1400)})
			jar.SetCookies(public, w.Result().Cookies())

			assert.Equal(t, cookies.Token(request()), "secret")
			if earlier != nil {
				assert.Equal(t, earlier.Token(request()), "secret", "the session at another installation")
			}
			earlier = cookies
		}
		header := request().Header.Get("Cookie")
		assert.Contains(t, header, "another-app=kept")
		if len(header) > 7<<10 {
			t.Errorf("%s: the cookies take %d bytes", public, len(header))
		}
	}
}
