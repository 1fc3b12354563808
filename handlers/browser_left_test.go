package handlers_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/store/assert"
)

// A leavingBrowser ends its request's context when the response's headers are asked for a given time. The middleware
// asks at several points, and the last of them is just before the handler runs.
type leavingBrowser struct {
	*httptest.ResponseRecorder
	leave     func()
	asksAhead int
}

func (b *leavingBrowser) Header() http.Header {
	b.asksAhead--
	if b.asksAhead == 0 {
		b.leave()
	}
	return b.ResponseRecorder.Header()
}

// sendAndLeave posts a form from a leavingBrowser, and returns the status that it would have got.
func (f filledForm) sendAndLeave(asksAhead int) int {
	ctx, cancel := context.WithCancel(f.v.site.t.Context())
	defer cancel()
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, local+f.action, strings.NewReader(f.values.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.Header.Set("Origin", local)
	for _, cookie := range f.v.jar.Cookies(r.URL) {
		r.AddCookie(cookie)
	}
	browser := &leavingBrowser{ResponseRecorder: httptest.NewRecorder(), leave: cancel, asksAhead: asksAhead}
	f.v.site.web.ServeHTTP(browser, r)
	if browser.asksAhead > 0 {
		f.v.site.t.Fatalf("%s was never stopped", f.action)
	}
	return browser.Code
}

func TestAPostThatOnlyShowsSomethingStopsWhenTheBrowserLeaves(t *testing.T) {
	s := newSite(t)
	v := s.signedIn(admin)
	const try = "/policies/_try"
	tryForm := v.formTo(v.get(try), try+"#trial")
	tryForm.action = try
	refund := s.Snapshot().Server("payments").Tool("refund").Qualified()
	for shown, f := range map[string]filledForm{
		"Matches 3 tools": v.form(v.get("/policies/_new")).set("server", "payments").set("do", "update"),
		"Tool scope":      tryForm.set("agent", "support-bot").set("tool", refund),
	} {
		for asksAhead := 1; f.sendAndLeave(asksAhead) != http.StatusConflict; {
			asksAhead++
			f.set("form_nonce", s.Identity.NewFormNonce())
		}
		// The second tap of a double tap is answered in full.
		f.send().shows(http.StatusOK, shown)
	}
	assert.Equal(t, s.logged.String(), "", "what was logged")
}

func TestAWrongGuessCountsOnceWhenTheBrowserLeavesBeforeThePreview(t *testing.T) {
	s := newSite(t)
	v := s.signedIn(admin)
	s.Clock.Advance(6 * time.Minute)
	f := v.form(v.get("/policies/_new")).set("server", "payments").set("totp", "000000")
	guesses := func() int { return len(s.Events(audit.Filter{Event: identity.StepUpFailed})) }
	for asksAhead := 1; guesses() == 0; asksAhead++ {
		f.set("form_nonce", s.Identity.NewFormNonce()).sendAndLeave(asksAhead)
	}
	f.send().shows(http.StatusUnprocessableEntity).marks("totp")
	assert.Equal(t, guesses(), 1, "the wrong guesses of a double tap")
}
