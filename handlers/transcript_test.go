package handlers_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/capture"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover the pages of a transcript, and who may read the values on them.

const capturedSecret = "ghp_A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6Q7r8"

// textResult returns the response of a tool that answers with one text.
func textResult(text string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":%s}]}}`, wire.String(text))
}

// capturedCall records a call that an agent made without a request, with its values. It returns the path of its page.
func (s *site) capturedCall(bearer, arguments, response string) string {
	p := s.Principal(bearer)
	e := audit.ByAgent(audit.ToolStarted, p)
	e.Server = "payments"
	e.Tool = "quote"
	e.CallID = "call_" + rand.Text()
	executed := e
	executed.Event = audit.ToolExecuted
	executed.Result = "succeeded"
	executed.DurationMS = 1250
	s.Record(e, executed)
	call := capture.Call{
		TenantID: s.ID, AgentID: p.Agent.ID, UserID: capture.UserOf(p.Agent, p.User.ID), ID: e.CallID,
		KeepFor: config.Duration(time.Hour),
	}
	s.Capture(call, capture.Arguments, arguments)
	s.Capture(call, capture.Result, response)
	return fmt.Sprintf("/transcripts/%s/calls/%d", p.Agent.ID, s.lastEvent().Seq-1)
}

func transcriptOf(call string) string {
	transcript, _, _ := strings.Cut(call, "/calls/")
	return transcript
}

// pagesWithValues returns every page that can show a call's arguments or result.
func pagesWithValues(call string) []string {
	return []string{transcriptOf(call) + "?values=shown", call, call + "/raw", call + "/raw?of=result"}
}

func (s *site) readings() int {
	return len(s.Events(audit.Filter{Event: query.TranscriptRead})) +
		len(s.Events(audit.Filter{Event: query.TranscriptRevealed}))
}

// cannotRead checks that no page gives a person the text "private", and that nothing is recorded as read.
func (s *site) cannotRead(v *visitor, call string) {
	s.t.Helper()
	before := s.readings()
	for _, page := range append(pagesWithValues(call), transcriptOf(call)) {
		r := v.get(page).lacks("private")
		assert.Equal(s.t, r.status < 500, true, page)
	}
	v.post(call + "/reveal").lacks("private")
	v.post(call + "/raw?of=result").lacks("private")
	assert.Equal(s.t, s.readings(), before, "readings recorded")
}

func (s *site) editBot(change func(*config.Agent)) {
	s.Edit(func(t *config.Tenant) { change(config.Find(t.Agents, "support-bot")) })
}

func TestValuesAreForTheAgentsUserAndAdmins(t *testing.T) {
	s := newSite(t)
	call := s.capturedCall(s.Bot.Bearer, `{"note":"private note"}`, textResult("private answer"))
	for _, who := range []string{requester, admin} {
		v := s.signedIn(who)
		v.get(transcriptOf(call)).shows(200, "quote", "Needed no approval", "Succeeded", "1.2 s", "Arguments: kept").
			lacks("private")
		for _, page := range pagesWithValues(call) {
			before := s.readings()
			v.get(page).shows(200, "private")
			assert.Equal(t, s.readings(), before+1, page)
			assert.Equal(t, s.lastEvent().UserID+" "+s.lastEvent().AgentName, s.As(who).User.ID+" support-bot")
		}
	}
	for _, who := range []string{approver, viewer} {
		v := s.signedIn(who)
		v.get(transcriptOf(call)).shows(200, "quote").lacks("kept", "values=shown")
		v.get(call).shows(200, "Only the agent's user and admins")
		s.cannotRead(v, call)
	}
	for _, who := range []string{bystander, client} {
		v := s.signedIn(who)
		v.get(transcriptOf(call)).shows(404).lacks("support-bot")
		v.get(call).shows(404)
		s.cannotRead(v, call)
	}
}

func TestViewersAndExternalClientsCannotReadEvenTheirOwnAgentsValues(t *testing.T) {
	s := newSite(t)
	for who, bearer := range map[string]string{viewer: s.NewAgent("reader", viewer).Bearer, client: s.PartnerBot.Bearer} {
		s.cannotRead(s.signedIn(who), s.capturedCall(bearer, `{"note":"private"}`, textResult("private")))
	}
}

func TestACallIsNotReachedThroughAnotherAgent(t *testing.T) {
	s := newSite(t)
	theirs := s.capturedCall(s.Bot.Bearer, `{"note":"private"}`, textResult("private"))
	own := s.capturedCall(s.NewAgent("sketcher", bystander).Bearer, `{}`, textResult("ok"))
	_, number, _ := strings.Cut(theirs, "/calls/")
	v := s.signedIn(bystander)
	for _, call := range []string{number, s.Bot.Refund(`{"to":"private"}`).ID, "1", "999", "req_none", "-1"} {
		v.get(transcriptOf(own)+"/calls/"+call).shows(404, "no such call").lacks("private")
	}
}

func TestReadingValuesTakesAStepUpAndARecord(t *testing.T) {
	s := newSite(t)
	call := s.capturedCall(s.Bot.Bearer, `{"note":"private note"}`, textResult("private answer"))
	v := s.signedIn(requester)
	s.Clock.Advance(access.StepUpLasts + time.Second)
	v.get(transcriptOf(call)).shows(200, "Show arguments and results")
	for _, page := range pagesWithValues(call) {
		v.get(page).leadsTo("/step-up?next=" + url.QueryEscape(page))
	}
	s.cannotRead(v, call)

	v.post("/step-up", "totp", v.code(), "next", call).leadsTo(call)
	mend := s.BreakLog()
	for _, page := range pagesWithValues(call) {
		v.get(page).shows(500).lacks("private")
	}
	mend()
	v.get(call).shows(200, "private note", "private answer")
}

func TestSecretsInATranscriptAreMaskedUntilRevealed(t *testing.T) {
	s := newSite(t)
	call := s.capturedCall(s.Bot.Bearer, `{"note":"`+capturedSecret+`"}`, textResult("use "+capturedSecret))
	v := s.signedIn(requester)
	for _, page := range pagesWithValues(call) {
		v.get(page).shows(200, `class="mask"`).lacks(capturedSecret)
	}
	// A secret stays masked where a line is cut in the middle of it.
	s.capturedCall(s.Bot.Bearer, `{}`, textResult(strings.Repeat("word ", 25)+capturedSecret))
	v.get(transcriptOf(call)+"?values=shown").shows(200, "word word").lacks(capturedSecret[4:10])
	for _, page := range []string{call + "/reveal", call + "/raw?of=result"} {
		v.post(page).shows(200, "use "+capturedSecret, "Secrets are shown")
		assert.Equal(t, s.lastEvent().Event, query.TranscriptRevealed)
	}
}

func TestValuesStayWithTheUserForWhomTheAgentActed(t *testing.T) {
	s := newSite(t)
	earlier := s.capturedCall(s.Bot.Bearer, `{"note":"private note"}`, textResult("private"))
	s.editBot(func(a *config.Agent) { a.UserID = s.As(bystander).User.ID })
	later := s.capturedCall(s.Bot.Bearer, `{"note":"later note"}`, textResult("later"))
	former, present, operator := s.signedIn(requester), s.signedIn(bystander), s.signedIn(admin)
	list := transcriptOf(later) + "?values=shown"
	check := func() {
		former.get(list).shows(200, "private note").lacks("later note")
		former.get(later).shows(404)
		present.get(list).shows(200, "later note").lacks("private")
		present.get(earlier).shows(404)
		operator.get(list).shows(200, "private note", "later note", "support-bot")
	}
	check()

	s.Edit(func(t *config.Tenant) {
		t.Agents = nil
		t.Tokens = nil
	})
	check()
	operator.get(list).shows(200, "has been removed")
}

func TestOnlyAdminsReadWhatWasCapturedOfAServiceAgent(t *testing.T) {
	s := newSite(t)
	s.editBot(func(a *config.Agent) { a.Role = config.Manager })
	call := s.capturedCall(s.Bot.Bearer, `{"note":"private"}`, textResult("private"))
	s.editBot(func(a *config.Agent) { a.Role = "" })
	owner := s.signedIn(requester)
	owner.get(call).shows(200, "Only for admins, since the agent was a service agent")
	s.cannotRead(owner, call)
	s.signedIn(admin).get(call).shows(200, "private")
}

func TestAnyResultCanBeRead(t *testing.T) {
	s := newSite(t)
	v := s.signedIn(requester)
	const start = `{"jsonrpc":"2.0","id":1,`
	deep := strings.Repeat("[", 5000) + strings.Repeat("]", 5000)
	for _, c := range []struct{ response, want string }{
		{textResult("<script>alert(1)</script>"), "&lt;script&gt;"},
		{textResult(`{"total":12}`), "total"},
		{textResult(""), "empty"},
		{textResult(deep), "Raw JSON"},
		{start + `"error":{"code":-32602,"message":"no such order"}}`, "no such order"},
		{start + `"result":{"content":[]}}`, "no content"},
		{start + `"result":{"content":7}}`, "no content"},
		{start + `"result":{"content":[{"type":"image","data":"AAAA"}]}}`, "1 more part"},
		{start + `"result":{"structuredContent":{"rows":` + deep + `}}}`, "Raw JSON"},
		{start + `"result":{"content":[{"type":"text","text":"caf` + "\xe9" + `"}]}}`, "caf"},
		{start + `"result":{"content":[],"structuredContent":{"twice":1,"twice":2}}}`, "twice"},
		{textResult(strings.Repeat("a", 2<<20)), "more than the agent's whole quota"},
	} {
		call := s.capturedCall(s.Bot.Bearer, `{}`, c.response)
		v.get(call).shows(200, c.want).lacks("<script>alert")
		if len(c.response) < 1<<20 {
			v.get(call + "/raw?of=result").shows(200).lacks("<script>alert")
		}
		v.get(transcriptOf(call) + "?values=shown").shows(200).lacks("<script>alert")
	}
}

func TestATranscriptRefusesParametersThatItDoesNotUnderstand(t *testing.T) {
	s := newSite(t)
	call := s.capturedCall(s.Bot.Bearer, `{}`, textResult("ok"))
	v := s.signedIn(requester)
	for parameters, cause := range map[string]string{
		"tool=refund":                   "no parameter",
		"order=random":                  "newest or oldest",
		"values=yes":                    "must be shown",
		"from=soon":                     "not a time",
		"from=&from=09:30":              "Give a day",
		"from=2026-01-02&to=2025-01-01": "after the start",
	} {
		v.get(transcriptOf(call)+"?"+parameters).shows(422, cause)
	}
	v.get(transcriptOf(call)+"?from=2001-01-01&from=09:30&to=2001-01-02&to=&order=").shows(200, "No calls in this period")
	v.get(transcriptOf(call)+"?past=x").shows(404, "not the number of a record")
	v.get(call+"/raw?of=headers").shows(422, "headers")
	v.get(call+"/raw?part=2").shows(404, "The last is 1")
}

func TestATranscriptsDaysAreThoseOfTheReadersZone(t *testing.T) {
	s := newSite(t)
	s.Clock.Advance(s.DB.Now().Truncate(24 * time.Hour).Add(27 * time.Hour).Sub(s.DB.Now())) // 03:00 UTC
	call := s.capturedCall(s.Bot.Bearer, `{}`, textResult("ok"))
	s.Clock.Advance(12 * time.Hour)
	v := s.signedIn(requester)
	page := v.get(transcriptOf(call)+"?period=yesterday&tz=-08:00").shows(200, "19:00:00 UTC-08:00")
	v.get(page.find(`class="entry call-row" href="([^"]+)"`)).shows(200, "19:00:00 UTC-08:00")
	v.get(transcriptOf(call)+"?period=yesterday").shows(200, "No calls in this period")
	v.get(transcriptOf(call)+"?tz=Mars").shows(422, "not a time zone")
	v.get(transcriptOf(call)+"?period=soon").shows(422, "not a period")
}

func TestAUserIsNotToldOfARefusedHiddenTool(t *testing.T) {
	s := newSite(t)
	s.Edit(func(t *config.Tenant) {
		config.Find(t.Servers, "payments").Tools["payout"] = config.ToolRule{Risk: config.Forbidden}
	})
	e := audit.ByAgent(audit.ToolRefused, s.Principal(s.Bot.Bearer))
	e.Server = "payments"
	e.Result = query.Refused
	hidden, visible := e, e
	hidden.Tool, hidden.Reason = "payout", "the tool is forbidden"
	visible.Tool, visible.Reason = "refund", "a guardrail stopped it"
	s.Record(hidden, visible)
	page := "/transcripts/" + e.AgentID
	s.signedIn(requester).get(page).shows(200, visible.Reason).lacks("payout", hidden.Reason)
	s.signedIn(viewer).get(page).shows(200, hidden.Reason)
}

// failedRefund makes a refund that is approved, and that the server answers with a response.
func (s *site) failedRefund(amount int, response string) string {
	id := s.Bot.Refund(fmt.Sprintf(`{"amount":%d}`, amount)).ID
	s.Approve(approver, id, 0)
	send := func(context.Context, approval.Dispatch) (approval.Response, error) {
		message, err := wire.Parse([]byte(response))
		return approval.Response{Message: message, Failed: true}, err
	}
	connect := func(context.Context, *snapshot.Tool) (approval.Send, error) { return send, nil }
	caller := approval.Caller{Principal: s.Principal(s.Bot.Bearer), Connect: connect}
	assert.Must(s.Approvals.Resume(s.t.Context(), caller, id))
	return id
}

func TestAFailedRequestShowsTheServersErrorWithoutCapture(t *testing.T) {
	s := newSite(t)
	id := s.failedRefund(5, textResult("The card has expired. Retried with "+capturedSecret))
	rpc := s.failedRefund(6, `{"jsonrpc":"2.0","id":1,"error":{"code":-32001,"message":"`+strings.Repeat("é", 9000)+`"}}`)
	s.Clock.Advance(3 * approval.ReplyKept)
	assert.NoError(t, s.Approvals.Sweep(t.Context()))

	for _, who := range []string{requester, admin} {
		v := s.signedIn(who)
		v.get("/requests/"+rpc).shows(200, "ééé", "code is -32001", "Only its start is kept")
		v.get("/requests/"+id+"/status").shows(200, "The card has expired")
		page := v.get("/requests/"+id).shows(200, "The card has expired").lacks(capturedSecret)
		call := page.find(`href="([^"]+)">this call in it`)
		v.get(transcriptOf(call)+"?values=shown").
			shows(200, "Failed", "Approved by Controller", "The card has expired")
		v.get(call).shows(200, "The card has expired").lacks(capturedSecret)
		v.post(call+"/reveal").shows(200, capturedSecret)
	}
	for _, who := range []string{approver, second, viewer} {
		s.signedIn(who).get("/requests/"+id).shows(200, "answered with an error").lacks("card has expired")
	}
	assert.Equal(t, strings.Contains(fmt.Sprint(s.Events(audit.Filter{})), "card has expired"), false)
}

func TestRecordsAndAgentsLinkToTheTranscript(t *testing.T) {
	s := newSite(t)
	call := s.capturedCall(s.Bot.Bearer, `{}`, textResult("the answer"))
	executed := s.lastEvent()
	v := s.signedIn(admin)
	v.get("/agents/"+executed.AgentID).shows(200, `href="`+transcriptOf(call)+`"`)
	link := v.get(fmt.Sprint("/audit/", executed.Seq)).find(`href="([^"]+)">In the transcript`)
	v.get(link).shows(200, "the answer")
	v.get(fmt.Sprint("/audit/", s.lastEvent().Seq)).shows(200, "Transcript values read").lacks("In the transcript")
}

func TestPeopleAreToldOfCaptureOnTheServersThatTheyReach(t *testing.T) {
	s := newSite(t)
	s.Edit(func(t *config.Tenant) {
		t.Clients = []*config.Client{{ClientID: "app", RedirectURIs: []string{"https://app.example.com/cb"}}}
	})
	consent := "/oauth/authorize?client_id=app&response_type=code&code_challenge_method=S256&code_challenge=" +
		strings.Repeat("c", 43)
	agentID := s.Principal(s.Bot.Bearer).Agent.ID
	pages := []string{"/account", consent, "/agents/" + agentID, "/transcripts/" + agentID}
	user := s.signedIn(requester)
	for _, page := range pages {
		user.get(page).shows(200).lacks("Capture is on")
	}

	s.Edit(func(t *config.Tenant) {
		for _, server := range t.Servers {
			server.Capture = config.Duration(30 * 24 * time.Hour)
		}
		config.Find(t.Users, requester).Scopes = []string{"payments:*"}
	})
	for _, page := range pages {
		user.get(page).shows(200, "Capture is on", "kept on payments for 30 days.").lacks("files for")
	}
	s.signedIn(client).get("/account").shows(200, "kept on files for 30 days, on payments for 30 days.")
	s.signedIn(admin).get("/servers/files").shows(200, "kept for 30 days")
}

func TestDeletingATenantErasesWhatWasCaptured(t *testing.T) {
	s := newSite(t)
	v, other := s.operator(), s.neighbour()
	other.AddUser("ops@example.org", config.Admin)
	other.capturedCall(other.NewAgent("bot", "ops@example.org").Bearer, `{}`, textResult("ok"))
	s.capturedCall(s.Bot.Bearer, `{}`, textResult("ok"))
	v.post("/tenants/"+other.ID+"/delete", "tenant", "neighbour").leadsTo("/tenants")
	var tenants []string
	for _, row := range assert.Must(s.DB.Read.ListDueCaptures(t.Context(), math.MaxInt64)) {
		tenants = append(tenants, row.TenantID)
	}
	assert.Items(t, "the tenants of the captured values", tenants, s.ID, s.ID)
}
