package handlers_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests are about the pages of feeds, and what a change to one needs.

func TestAFeedIsMadeAndTestedInForms(t *testing.T) {
	s := newSite(t)
	v := s.operator()
	siem := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer siem.Close()

	page := v.get("/channels/_new?type=feed").shows(200, "Earlier records").lacks("Alerts for admins")
	v.form(page).set("name", "siem").set("url", siem.URL).set("history", "false").send().leadsTo("/channels?done=added")
	id := s.Snapshot().Channels[0].ID
	v.get("/channels").shows(200, "Log feed", "every record", "1 record behind", "whpk_").lacks("stay silent")
	v.post("/channels/" + id + "/test")
	v.get("/channels?tested="+id).shows(200, "took the test")

	v.get("/servers/payments/edit").shows(200).lacks(`value="siem"`)
	v.form(v.get("/channels/"+id)).set("servers", "payments").send().shows(422, "is a feed")
	v.form(v.get("/channels/"+id)).set("alerts", "referrals").send().shows(422, "type feed")
}

func TestEveryChangeToAFeedButItsNameLoosens(t *testing.T) {
	s := newSite(t)
	loosenings := func(edit func(*config.Tenant)) []string {
		before := s.Snapshot()
		s.Edit(edit)
		return impact.FindLoosenings(before, s.Snapshot(), s.As(admin).User).Reasons
	}
	add := func(t *config.Tenant) { t.Channels = []*config.Channel{{Name: "old", Type: config.Feed}} }
	assert.Items(t, "adding", loosenings(add), "the whole log goes to the new feed old")
	assert.Items(t, "renaming", loosenings(func(t *config.Tenant) { t.Channels[0].Name = "siem" }))
	for what, edit := range map[string]func(*config.Channel){
		"url":           func(c *config.Channel) { c.URL.Value = "https://siem.example.com" },
		"headers":       func(c *config.Channel) { c.Headers = map[string]config.Secret{"Key": {Value: "1"}} },
		"secret":        func(c *config.Channel) { c.Secret.Value = "another" },
		"allow_private": func(c *config.Channel) { c.AllowPrivate = true },
	} {
		found := loosenings(func(t *config.Tenant) { edit(t.Channels[0]) })
		assert.Items(t, what, found, "where or how the feed siem sends the log changes")
	}
	found := loosenings(func(t *config.Tenant) { t.Channels[0].Type = "webhook" })
	assert.Items(t, "another type", found, "the log no longer goes to the feed siem")
}

func TestAFeedWaitsForTheSecondAdmin(t *testing.T) {
	s, first := twoAdmins(t)
	second := s.signedIn(secondAdmin)
	fresh := first.form(first.get("/channels/_new?type=feed")).set("name", "siem").set("url", "https://siem.example.com")
	referral := s.referred(fresh.send())
	assert.Equal(t, len(assert.Must(s.DB.Read.ListFeeds(t.Context()))), 0)
	second.form(second.get(referral).shows(200, "the new feed siem")).send().shows(303)
	assert.Equal(t, len(assert.Must(s.DB.Read.ListFeeds(t.Context()))), 1)

	removal := first.form(first.get("/channels/" + s.Snapshot().Channels[0].ID + "/remove"))
	second.form(second.get(s.referred(removal.send()))).send().shows(303)
	assert.Equal(t, len(assert.Must(s.DB.Read.ListFeeds(t.Context()))), 0)
}
