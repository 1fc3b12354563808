package handlers_test

import (
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/store/assert"
)

// This test checks the expiry of a token in the console.

func TestATokenIsGivenAnExpiryInItsForm(t *testing.T) {
	s := newSite(t)
	v := s.signedIn(admin)
	path := s.agentPath("support-bot")
	v.form(v.get(path+"/token")).set("expires", "soon").send().shows(422).marks("expires")
	bearer := v.form(v.get(path+"/token")).set("expires", "2h").send().find(shownToken)
	assert.Equal(t, s.Principal(bearer).Expires.Sub(s.DB.Now()), 2*time.Hour)
	assert.Contains(t, string(s.lastEvent().After), `"expires"`)
	first := v.form(v.get("/agents/_new")).set("name", "new").set("expires", "90d").send().find(shownToken)
	assert.Equal(t, s.Principal(first).Expires.Sub(s.DB.Now()), 90*24*time.Hour)

	v.get(path).shows(200, "expires in 2 h")
	s.Clock.Advance(3 * time.Hour)
	v.get(path).shows(200, "expired 1 h ago")
}
