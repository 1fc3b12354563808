package handlers_test

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover the pages, filters and exports of the audit log and the consent ledger.

// ran makes a small refund, has it approved and runs it. It returns the id of the request.
func (s *site) ran() string {
	id := s.Bot.Refund(small).ID
	s.Approve(approver, id, 0)
	s.Bot.Refund(small)
	return id
}

func TestOneIDLinksCallConsentAndExecution(t *testing.T) {
	s := newSite(t)
	s.Bot.ClientName = "=1+1"
	id := s.ran()
	v := s.signedIn(viewer)
	log := v.get("/audit.csv?request=" + id).lacks("order-7731")
	assert.Items(t, "events", log.column("event"), audit.ToolHeld, audit.Approved, audit.ToolStarted, audit.ToolExecuted)
	assert.Items(t, "the client's name", slices.Compact(log.column("clientName")), "'=1+1")
	assert.Items(t, "headers", []string{log.header.Get("Content-Type"), log.header.Get("Content-Disposition")},
		"text/csv; charset=utf-8", `attachment; filename="countersign-2026-12-01-audit.csv"`)

	ledger := v.get("/ledger.csv").lacks("order-7731")
	for name, want := range map[string]string{
		"confirmationId":    id,
		"userName":          "Controller",
		"requesterUserName": "Support",
		"agentName":         "support-bot",
		"toolName":          "refund",
		"approvalMethod":    "manual",
		"validity":          "once",
		"inputHash":         log.column("inputHash")[3],
	} {
		assert.Items(t, name, ledger.column(name), want)
	}
	entry := v.get("/ledger").shows(200, "Chain intact", "Controller", "refund on payments").find(`href="(/ledger/\d+)"`)
	v.get(entry).
		shows(200, ledger.column("consentId")[0], ledger.column("hash")[0], `href="/requests/`+id).
		lacks("order-7731")
}

func TestAnExportHasWhatItsPageShows(t *testing.T) {
	s := newSite(t)
	s.ran()
	s.Clock.Advance(24 * time.Hour)
	s.Deny(second, s.PartnerBot.Call("payments", "quote", small).ID, "")
	s.Bot.Call("files", "write_file", `{}`)
	v := s.signedIn(viewer)
	held := audit.ToolHeld
	approved := audit.Approved
	denied := audit.Denied
	for query, want := range map[string][]string{
		"event=+MCP.tool.held":              {held, held, held},
		"result=Succeeded&tool=refund":      {audit.ToolExecuted},
		"risk=Medium":                       {held, denied},
		"person=Controller%40example.com":   {approved},
		"person=+treasurer":                 {denied},
		"person=" + s.As(second).User.ID:    {denied},
		"agent=Partner-Bot":                 {held, denied},
		"server=+Files":                     {held},
		"tool=QUOTE+&event=approval.denied": {denied},
		"to=2026-12-01&event=mcp.tool.held": {held},
		"from=2026-12-02&server=payments":   {held, denied},
		"from=2026-12-02+08:59&to=2026-12-02T11:01:00%2B02:00&tool=quote": {held, denied},
		"tool=refund&risk=low": nil,
		"from=2026-12-02&from=&to=2026-12-02&to=&tool=quote&column=&value=": {held, denied},
		"to=2026-12-02&to=08:59&tool=quote":                                 nil,
		"column=agentName&value=+Partner-Bot":                               {held, denied},
	} {
		page := v.get("/audit?" + query).shows(200)
		shown := page.all(`href="/audit/(\d+)"`)
		slices.Reverse(shown)
		export := v.get(page.find(`href="(/audit\.csv[^"]*)"`))
		assert.Items(t, query, export.column("event"), want...)
		assert.Items(t, query, export.column("seq"), shown...)
	}
	assert.Items(t, "the ledger of an approver", v.get("/ledger.csv?person=controller").column("toolName"), "refund")
	assert.Items(t, "the ledger of somebody who denied", v.get("/ledger.csv?person=treasurer").column("toolName"))
	v.get("/audit?server=+Files&risk=HIGH&event=MCP.tool.held").
		shows(200, `value="files" selected`, `value="high" selected`, `value="mcp.tool.held" selected`)
}

func TestARepeatIsNotShownAsASecondHeldCall(t *testing.T) {
	s := newSite(t)
	id := s.Bot.Refund(small).ID
	s.Bot.Refund(small)
	assert.Items(t, "the rows",
		s.signedIn(viewer).get("/audit?request="+id).all(`class="event clip">(Call held(?: again)?)`),
		"Call held again", "Call held")
}

func TestTheFiltersFoldAwayAboveWhatTheyFound(t *testing.T) {
	s := newSite(t)
	s.ran()
	v := s.signedIn(viewer)
	open := `<details class="fold" open>`
	v.get("/ledger?tool=refund&person="+s.As(approver).User.ID).
		shows(200, "Filter: person Controller (controller@example.com), tool refund").
		lacks(open)
	v.get("/ledger?tool=quote").shows(200, "Nothing matches", open)
	v.get("/ledger?risk=scary").shows(422, open)
}

func TestAMistypedFilterIsNamedAndExportsNothing(t *testing.T) {
	s := newSite(t)
	v := s.signedIn(viewer)
	for query, want := range map[string]string{
		"from=yesterday":                `"yesterday" is not a time`,
		"risk=scary":                    `"scary" is not a risk level`,
		"from=2026-12-02&to=2026-11-01": "after the start",
		"from=&from=09:30":              "a day for the time",
		"column=policy&value=":          "with its value",
		"column=&value=refunds":         "with its value",
		"agent=old-bot":                 "filter by the column agentName",
		"person=gone@example.com":       "filter by the column userName",
	} {
		v.get("/audit?tool=refund&"+query).
			shows(422, want, `value="refund"`, `aria-invalid="true"`).
			lacks("Nothing matches", "/audit.csv")
		v.get("/ledger.csv?"+query).shows(422, want)
	}
	v.get("/audit?to=&to=09:30").shows(422, `type="time" value="09:30"`)
	v.get("/audit/999").shows(404, "no record 999")
	v.get("/audit?before=x").shows(404, "not the number of a record")
	assert.Items(t, "exports recorded", []int{len(s.Events(audit.Filter{Event: query.Exported}))}, 0)
}

func TestAFullExportNeedsARecentStepUp(t *testing.T) {
	s := newSite(t)
	s.ran()
	v := s.signedIn(viewer)
	s.Clock.Advance(6 * time.Minute)
	for export, page := range map[string]string{
		"/audit.csv":                 "/audit?",
		"/audit.jsonl":               "/audit?",
		"/ledger.csv?bom=true":       "/ledger?bom=true&",
		"/audit.csv?from=2001-01-01": "/audit?from=2001-01-01&",
		"/audit.csv?tool=+":          "/audit?tool=+&",
	} {
		page += "interrupted=true"
		v.get(export).leadsTo("/step-up?next=" + url.QueryEscape(page))
		v.get(page).shows(200, "Press Export again", "JSON Lines").lacks("interrupted")
	}
	v.get("/audit.csv?tool=refund").shows(200)
	v.post("/step-up", "totp", v.code(), "next", "/ledger").leadsTo("/ledger")
	v.get("/ledger").shows(200, "Export all as CSV").lacks("Press Export again")
	v.get("/ledger.csv").shows(200, "Controller")
	assert.Items(t, "exports recorded", v.get("/audit.csv?event="+query.Exported).column("subject"),
		"part of the log", "the ledger", "part of the log")
}

func TestTheLogIsForItsTenantsAuditors(t *testing.T) {
	s := newSite(t)
	id := s.ran()
	other := s.neighbour()
	other.AddUser("ops@other.example", config.Admin)
	employee := s.signedIn(second)
	outsider := s.signedIn(client)
	neighbour := other.signedIn("ops@other.example")
	for _, page := range []string{"/audit", "/audit/1", "/audit/2", "/audit.csv", "/ledger", "/ledger/2", "/ledger.csv"} {
		employee.get(page).shows(403)
		outsider.get(page).shows(403)
		neighbour.get(page).shows(200).lacks(id, "refund", "payments", "support-bot", "Controller")
	}
	assert.Items(t, "a neighbour's search", neighbour.get("/audit.csv?request="+id).column("seq"))
}

func TestPagesOfTheLogLeaveNoRecordOut(t *testing.T) {
	s := newSite(t)
	for i := range 60 {
		s.Deny(approver, s.Bot.Refund(fmt.Sprintf(`{"amount":%d}`, i)).ID, "")
	}
	v := s.signedIn(viewer)
	var shown []string
	for next := []string{"/audit?tool=refund"}; next != nil; {
		page := v.get(next[0])
		shown = append(shown, page.all(`href="/audit/(\d+)"`)...)
		next = page.all(`href="([^"]*)" rel="next"`)
		if export := page.find(`href="(/audit\.csv[^"]*)"`); strings.Contains(export, "before") {
			t.Errorf("the export is of one page: %s", export)
		}
	}
	slices.Reverse(shown)
	assert.Items(t, "records", []int{len(shown)}, 120)
	assert.Items(t, "records", shown, v.get("/audit.csv?tool=refund").column("seq")...)
}

func TestColumnsAreFiltersAndNoFilterIsIgnored(t *testing.T) {
	s := newSite(t)
	id := s.ran()
	other := s.Bot.Call("payments", "quote", small).ID
	s.Approve(second, other, time.Hour)
	v := s.signedIn(viewer)
	ledger := v.get("/ledger.csv")
	columns := []string{
		"confirmationId", "consentId", "userId", "userName", "toolName", "riskLevel", "validity", "seq",
	}
	for _, column := range columns {
		query := "?" + strings.ToUpper(column) + "=" + url.QueryEscape(ledger.column(column)[0])
		assert.Items(t, query, v.get("/ledger.csv"+query).column("confirmationId"), id)
		assert.Items(t, "the page's export for "+query,
			v.get(v.get("/ledger"+query).find(`href="(/ledger\.csv[^"]*)"`)).column("confirmationId"), id)
	}
	assert.Items(t, "by date",
		v.get("/ledger.csv?approvedAt="+ledger.column("approvedAt")[0][:10]).column("confirmationId"), id, other)
	assert.Items(t, "by authority", v.get("/audit.csv?authority=ONCE").column("event"),
		audit.ToolStarted, audit.ToolExecuted)
	v.get("/audit?authority=once").shows(200, `value="once"`, `name="authority"`)
	for query, want := range map[string]string{
		"confirmation=" + id:         `no filter "confirmation"`,
		"colour=":                    `no filter "colour"`,
		"after=2026-01-01":           "not the number of a record",
		"tool=refund&toolName=quote": "given twice",
		"event=approval.denied":      "The ledger holds only",
	} {
		v.get("/ledger.csv?"+query).shows(422, want)
		v.get("/ledger?"+query).shows(422, want).lacks("/ledger.csv")
	}
	v.get("/audit.csv?before=3").shows(422, `no filter "before"`)
	v.get("/audit.csv?tool=a;b").shows(422, "cannot be read")
	v.get("/audit?tool=a;b").shows(422, "cannot be read")

	s.Clock.Advance(6 * time.Minute)
	v.get("/audit.csv?tenantId=" + s.ID).shows(303)
	v.get("/ledger.csv?validity=once").shows(200)
}

func TestALongSearchGoesOnFromPageToPage(t *testing.T) {
	s := newSite(t)
	events := make([]audit.Event, 9000)
	for i := range events {
		events[i] = audit.Event{Event: audit.ToolStarted, CallID: fmt.Sprint("call_", i%4000)}
	}
	s.Record(events...)
	v := s.signedIn(viewer)
	v.get("/audit?callId=call_7").shows(200, "This search is not complete")
	v.get("/audit?callId=call_8&before=5").shows(200, "That is all").lacks("Nothing matches")
	v.get("/audit?callId=call_7&resume=5").shows(422, `no filter "resume"`)

	// A page that has found nothing says so only after further requests have searched to the start of the log.
	page := v.get("/audit?callId=none")
	asked := 0
	v.header.Set("HX-Request", "true")
	for page.all(`hx-get="([^"]*)"`) != nil {
		asked++
		page = v.get(page.shows(200, "The search has not finished").lacks("Nothing matches").find(`hx-get="([^"]*)"`))
	}
	page.shows(200, "Nothing matches")
	assert.Items(t, "further requests", []int{asked}, 2)

	var got []string
	pages := 0
	for next := []string{"/audit?callId=call_7"}; next != nil; pages++ {
		page := v.get(next[0]).shows(200)
		got = append(got, page.all(`href="/audit/(\d+)" data-row`)...)
		next = page.all(`href="([^"]*)" rel="next"`)
	}
	slices.Reverse(got)
	assert.Items(t, "the pages and the export", got, v.get("/audit.csv?callId=call_7").column("seq")...)
	if len(got) != 3 || pages < 2 {
		t.Errorf("found %q on %d pages, want three records on several", got, pages)
	}
}

func TestARecordLeadsToWhatRanUnderItsGrant(t *testing.T) {
	s := newSite(t)
	s.Approve(second, s.Bot.Call("payments", "quote", small).ID, time.Hour)
	s.Bot.Call("payments", "quote", small)
	s.Bot.Call("payments", "quote", `{"amount":7}`)
	v := s.signedIn(viewer)
	follow := func(page reply, label string) reply {
		return v.get(page.find(`href="([^"]*)">` + label + `<`)).shows(200)
	}
	first := func(list reply) reply { return v.get(list.find(`href="(/\w+/\d+)" data-row`)).shows(200) }
	exported := func(list reply, column string) []string {
		return v.get(list.find(`href="(/audit\.csv[^"]*)"`)).column(column)
	}

	consent := first(v.get("/ledger").shows(200, "1 Dec 2026, 09:00 UTC"))
	grant := follow(consent, "Its grant").lacks("for Treasurer")
	under := follow(first(grant), "All under its grant")
	assert.Items(t, "under the grant", exported(under, "event"),
		audit.GrantCreated, audit.Covered, audit.ToolStarted, audit.ToolExecuted)
	assert.Items(t, "from its last record", exported(follow(first(under), "All under its grant"), "seq"),
		exported(under, "seq")...)
}

func TestTheButtonsCSVIsMarkedForSpreadsheets(t *testing.T) {
	s := newSite(t)
	s.Record(audit.Event{Event: audit.ToolRefused, ClientName: strings.Repeat("é", 60)})
	v := s.signedIn(viewer)
	const query = "?event=" + audit.ToolRefused
	plain := v.get("/audit.csv" + query)
	marked := v.get(v.get("/audit" + query).find(`href="(/audit\.csv[^"]*)"`))
	if !strings.HasPrefix(plain.body, "seq,") || marked.body != "\uFEFF"+plain.body {
		t.Errorf("the plain export is %q, and the button's %q", plain.body, marked.body)
	}
}
