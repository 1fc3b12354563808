package handlers_test

import (
	"bufio"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/query/querytest"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests check the pages that start, show and end a pause.

func (s *site) pause(server, reason string) {
	assert.Must(s.Admin.Pause(s.t.Context(), s.As(querytest.Admin), server, reason))
}

func TestPausingTakesTwoTapsAndEndingTakesAStepUp(t *testing.T) {
	s := newSite(t)
	ops := s.signedIn(querytest.Admin)
	s.Edit(func(t *config.Tenant) { t.Settings.SecondAdmin = true })
	s.Clock.Advance(10 * time.Minute)
	ops.get("/").shows(200, `href="/pause"`)
	ops.get("/servers/payments").shows(200, `href="/pause?server=payments"`)
	ops.get("/pause").shows(200, `name="reason" value="Security incident"`).lacks(`name="totp"`)
	ops.post("/pause", "reason", "Security incident").leadsTo("/pause")
	ops.get("/settings").shows(200, "Calls to all servers are paused", "Security incident", "just now", `href="/unpause"`)

	seen := ops.get("/unpause").shows(200, `name="totp"`).find(`name="seen" value="(\w+)"`)
	ops.post("/unpause", "seen", seen).shows(http.StatusForbidden, "Confirm that it is you")
	assert.Equal(t, len(s.Snapshot().Pauses), 1)
	ops.post("/unpause", "seen", seen, "totp", ops.code()).leadsTo("/servers?done=unpaused")
	assert.Equal(t, len(s.Snapshot().Pauses)+len(s.Snapshot().Referrals), 0)
	ops.post("/unpause", "seen", seen).leadsTo("/unpause")
	ops.get("/unpause").shows(200, "There is no such pause")
}

func TestAnOldPageCannotEndALaterPause(t *testing.T) {
	s := newSite(t)
	ops := s.signedIn(querytest.Admin)
	s.pause("payments", "Maintenance")
	const path = "/unpause?server=payments"
	seen := ops.get(path).find(`name="seen" value="(\w+)"`)
	s.pause("payments", "A key has leaked")
	again := ops.post(path, "seen", seen).shows(http.StatusConflict, "paused this again", "A key has leaked")
	ops.post(path, "seen", again.find(`name="seen" value="(\w+)"`)).leadsTo("/servers?done=unpaused")
}

func TestThePauseFormNamesWhatIsWrong(t *testing.T) {
	s := newSite(t)
	ops := s.signedIn(querytest.Admin)
	ops.post("/pause", "reason", " ").shows(http.StatusUnprocessableEntity, "needs a reason", `aria-invalid="true"`)
	long := strings.Repeat("x", 301)
	ops.post("/pause", "reason", long).shows(http.StatusUnprocessableEntity, "301 characters", long)
	ops.post("/pause?server=nowhere", "reason", "Maintenance").shows(http.StatusNotFound, "no server")
	assert.Equal(t, len(s.Snapshot().Pauses), 0)
}

func TestAServersPauseIsShownToThoseWhomItConcerns(t *testing.T) {
	s := newSite(t)
	const reason = `<img src=x> & more`
	s.Edit(func(t *config.Tenant) { config.Find(t.Agents, "partner-bot").Scopes = nil })
	concerned := map[string]bool{
		querytest.Admin: true, querytest.Viewer: true, querytest.Requester: true, querytest.Second: true,
		querytest.Bystander: false, querytest.Client: false,
	}
	visitors := map[string]*visitor{}
	for email := range concerned {
		visitors[email] = s.signedIn(email)
	}
	s.pause("payments", reason)
	for email, sees := range concerned {
		page := visitors[email].get("/account").lacks("<img src=x>")
		assert.Equal(t, strings.Contains(page.body, "&lt;img src=x&gt; &amp; more"), sees, email)
		assert.Equal(t, strings.Contains(page.body, "payments"), sees, email)
		assert.Equal(t, strings.Contains(page.body, "/unpause"), email == querytest.Admin, email)
	}
	s.pause("", "Maintenance")
	for _, v := range visitors {
		v.get("/").shows(200, "Calls to all servers are paused", "Maintenance")
	}
	visitors[querytest.Admin].get("/unpause").shows(200, "pause of its own stays paused")
	visitors[querytest.Admin].get("/unpause?server=payments").shows(200, "the pause of all servers still holds")
}

func TestARequestAndTheServersListSayThatTheyArePaused(t *testing.T) {
	s := newSite(t)
	ops := s.signedIn(querytest.Admin)
	request := "/requests/" + s.Bot.Refund(`{"amount":5}`).ID
	const waits = "will not run until the pause ends"
	s.pause("files", "Maintenance")
	ops.get(request).lacks(waits)
	assert.Equal(t, len(ops.get("/servers").all(`(Paused)</span>`)), 1)
	s.pause("payments", "Maintenance")
	ops.get(request).shows(200, waits)
	ops.get(request+"/status").shows(200, waits)
}

func TestAnOpenPageIsToldOfAPause(t *testing.T) {
	s := newSite(t)
	person := s.signedIn(querytest.Bystander)
	response := person.open(http.MethodGet, "/events", nil)
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	lines.Scan()
	assert.Equal(t, lines.Text(), "data: 0")
	s.pause("", "Maintenance")
	for lines.Text() != "event: pauses" {
		assert.Equal(t, lines.Scan(), true)
	}
	person.get("/events/pauses").shows(200, "Maintenance")
}
