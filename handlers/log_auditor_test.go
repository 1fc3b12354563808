package handlers_test

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	configure "github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests ask an auditor's questions of the log's pages: whether a call ran, on which day, by whom, and under
// which policy.

// changeAsAdmin edits the configuration as an admin does, so that the log records it.
func (s *site) changeAsAdmin(edit func(*configure.Draft)) {
	s.t.Helper()
	_, err := s.Admin.Apply(s.t.Context(), s.As(admin), &configure.Proposal{Edit: edit})
	assert.NoError(s.t, err)
}

// exported follows a page's link to its CSV.
func (v *visitor) exported(page reply) reply { return v.get(page.find(`href="(/\w+\.csv[^"]*)"`)) }

func TestTheLedgerSaysWhetherEachCallRan(t *testing.T) {
	s := newSite(t)
	s.Approve(approver, s.Bot.Refund(`{"amount":1}`).ID, 0)
	s.Clock.Advance(30 * 24 * time.Hour) // No sweep has ended it.
	ran := s.ran()
	s.Approve(approver, s.Bot.Refund(`{"amount":3}`).ID, 0)
	firstOfTwo := func(email, requestID string) {
		person := s.signedIn(email)
		person.post("/requests/"+requestID+"/approve", "totp", person.code()).leadsTo("/requests/" + requestID)
	}
	firstOfTwo(second, s.Bot.Refund(`{"amount":5000}`).ID)
	denied := s.Bot.Refund(`{"amount":6000}`).ID
	firstOfTwo(approver, denied)
	s.Deny(second, denied, "too much")

	v := s.signedIn(viewer)
	ledger := v.get("/ledger.csv")
	assert.Items(t, "ran", ledger.column("ran"), "never", "yes", "not_yet", "not_yet", "never")
	assert.Items(t, "outcome", ledger.column("outcome"), "expired", "succeeded", "approved", "pending", "denied")
	sentAt := v.get("/audit.csv?event=mcp.tool.started").column("createdAt")[0]
	assert.Items(t, "ranAt", ledger.column("ranAt"), "", sentAt, "", "", "")
	reasons := strings.Join(ledger.column("outcomeReason"), "|")
	assert.Contains(t, reasons, "did not come back for it in time|||", "too much")
	assert.Contains(t, ledger.body, ",seq,prevHash,hash,boundsDigest,traceId,")

	page := v.get("/ledger").shows(200, "Ran and succeeded · 31 Dec 2026, 09:00 UTC", "Never ran expired", "Not run yet")
	v.get(page.find(`href="(/ledger/\d+)"`)).shows(200, "Never ran denied", "too much")
	assert.Items(t, "as a filter", v.get("/ledger.csv?ran=yes").column("confirmationId"), ran)
	assert.Items(t, "in the page's words", v.get("/ledger.csv?ran=Never+ran").column("outcome"), "expired", "denied")

	check := proof.ExportCheck{Ledger: true, Pinned: s.Signer.Key()}
	lines := v.get("/ledger.jsonl?ran=yes").lacks(`"ran"`, approver).body
	assert.Equal(t, strings.Count(lines, "\n"), 1)
	assert.Equal(t, assert.Must(check.Verify(strings.NewReader(lines))).Records, 1)
}

func TestDaysArePickedInTheReadersZone(t *testing.T) {
	s := newSite(t) // It is 1 Dec 2026, 09:00 UTC.
	for _, step := range []struct {
		wait time.Duration
		name string
	}{{0, "morning"}, {18 * time.Hour, "evening"}, {6 * time.Hour, "next night"}} {
		s.Clock.Advance(step.wait)
		s.Record(audit.Event{Event: audit.ToolRefused, Tool: "t", Reason: step.name})
	}
	s.Clock.Advance(18 * time.Hour) // In Los Angeles it is 2 Dec, 19:00, and in UTC it is 3 Dec.
	v := s.signedIn(viewer)
	const la = "&tz=America%2FLos_Angeles"
	for query, want := range map[string][]string{
		"period=yesterday" + la:                   {"morning", "evening"},
		"period=Today" + la:                       {"next night"},
		"period=yesterday":                        {"evening", "next night"},
		"from=2026-12-01&to=2026-12-01&tz=-08:00": {"morning", "evening"},
		"createdAt=2026-12-01" + la:               {"morning", "evening"},
		"createdAt=2026-12-01":                    {"morning"},
		"from=2026-12-02T00:00-08:00":             {"next night"},
		"to=2026-12-02T04:00+01:00":               {"morning"},
	} {
		assert.Items(t, query, v.get("/audit.csv?tool=t&"+query).column("reason"), want...)
		assert.Items(t, "the page of "+query, v.exported(v.get("/audit?tool=t&"+query)).column("reason"), want...)
	}

	v.header.Set("Cookie", "countersign-zone=America/Los_Angeles")
	start := v.get("/audit?tool=t").shows(200, "times are in America/Los_Angeles", "1 Dec 2026, 19:00 PST")
	utc := v.get("/audit?tool=t&to=2026-12-01").shows(200, "times are in UTC")
	assert.Items(t, "a URL with a day and no zone", v.exported(utc).column("reason"), "morning")
	v.get("/audit?tz=utc").shows(200, "times are in UTC", "tz=UTC")

	v.header.Del("Cookie")
	yesterday := v.get(start.find(`href="([^"]*)">Yesterday<`)).shows(200, `aria-current="true">Yesterday`)
	record := v.get(yesterday.find(`href="([^"]*)" data-row`)).shows(200, "1 Dec 2026, 19:00:00 PST")
	v.get(record.find(`href="(/audit\?tool=[^"]*)"`)).shows(200, "19:00 PST")
	s.Clock.Advance(6 * time.Hour)
	v = s.signedIn(viewer)
	assert.Items(t, "a download after midnight", v.exported(yesterday).column("localTime"),
		"2026-12-01T01:00:00.000-08:00", "2026-12-01T19:00:00.000-08:00")
	assert.Equal(t, v.exported(yesterday).column("createdAt")[0], "2026-12-01T09:00:00.000Z")

	for query, want := range map[string]string{
		"tz=Mars/Olympus":              "is not a time zone",
		"period=fortnight":             "is not a period",
		"period=today&from=2026-12-01": "either a period",
		"createdAt=1+Dec":              "is not the start of a time",
	} {
		v.get("/audit?"+query).shows(422, want)
		v.get("/audit.csv?"+query).shows(422, want)
	}
}

func TestPeopleOfOneNameAreToldApartAfterTheirRemoval(t *testing.T) {
	s := newSite(t)
	const first, other = "sam@example.com", "sam.lee@example.com"
	amount := 0
	joinAndApprove := func(email string) {
		s.changeAsAdmin(func(d *configure.Draft) {
			user := &config.User{Email: email, Name: "Sam Lee", Role: config.Employee, Groups: []string{"finance"}}
			d.Users = append(d.Users, user)
		})
		s.Clock.Advance(time.Second)
		amount++
		s.Approve(email, s.Bot.Call("payments", "quote", fmt.Sprintf(`{"amount":%d}`, amount)).ID, 0)
	}
	joinAndApprove(first)
	joinAndApprove(other)
	v := s.signedIn(viewer)
	v.get("/ledger?person=sam+lee").shows(422, "Several people", other+" or "+first)
	s.changeAsAdmin(func(d *configure.Draft) {
		d.Users = slices.DeleteFunc(d.Users, func(u *config.User) bool { return u.Name == "Sam Lee" })
	})

	page := v.get("/ledger").shows(200, "Sam Lee "+first+", removed", "Sam Lee "+other+", removed", requester)
	v.get(page.find(`href="(/ledger/\d+)"`)).shows(200, "Sam Lee ("+other+", removed)", "Support ("+requester+")")
	assert.Items(t, "approvers", v.exported(page).column("userEmail"), first, other)
	assert.Items(t, "requesters", v.exported(page).column("requesterEmail"), requester, requester)
	for _, query := range []string{"person=SAM@example.com", "userEmail=" + first, "person=Sam+Lee+<" + first + ">"} {
		assert.Items(t, query, v.get("/ledger.csv?"+query).column("userEmail"), first)
	}

	// The address stands for the person, through both of their accounts.
	s.Record(make([]audit.Event, 600)...)
	joinAndApprove(first)
	page = v.get("/ledger?person="+first).shows(200, `value="`+first+`" selected`)
	assert.Equal(t, len(page.all(`href="(/ledger/\d+)"`)), 2)
	assert.Equal(t, len(slices.Compact(v.exported(page).column("userId"))), 2)
}

func TestAFilterTakesTheWordsOfThePage(t *testing.T) {
	s := newSite(t)
	s.ran()
	consent := func(method config.Method, validity time.Duration) audit.Event {
		c := &audit.Consent{Method: method, Validity: config.Validity(validity)}
		return audit.Event{Event: audit.Approved, Tool: string(method), Consent: c}
	}
	s.Record(consent(config.TOTP, 15*time.Minute), consent(config.Passkey, 48*time.Hour),
		audit.Event{Event: audit.ToolExecuted, Tool: "slow", Result: "not_sent", DurationMS: 1234, AdminFallback: true},
		audit.Event{Event: "backup.made", Tool: "cli", UserID: "cli:cron", UserName: "cron"})
	v := s.signedIn(viewer)
	for query, want := range map[string]string{
		"approvalMethod=code":              "totp",
		"method=With an app’s code":        "totp",
		"column=approvalMethod&value=TOTP": "totp",
		"approvalMethod=click":             "refund",
		"validity=15 min":                  "totp",
		"validity=2 days":                  "passkey",
		"validity=48h":                     "passkey",
		"validity=Once":                    "refund",
		"result=Not sent":                  "slow",
		"event=Call sent":                  "refund",
		"event=call sent&authority=An approval of this one request": "refund",
		"durationMs=1,234 ms":        "slow",
		"adminFallback=yes":          "slow",
		"person=cron (command line)": "cli",
	} {
		query = strings.ReplaceAll(query, " ", "+")
		assert.Items(t, query, v.exported(v.get("/audit?"+query).shows(200)).column("tool"), want)
	}
	v.get("/ledger?approvalMethod=code&validity=15+min").
		shows(200, `value="totp" selected>Code<`, `value="15m" selected>15 min<`, `value="1h">1 hour<`)

	for query, want := range map[string]string{
		"approvalMethod=sms": "Use passkey, totp, password or manual",
		"validity=long":      "is not a validity",
		"result=good":        "is not a result",
		"event=Call+flew":    "no event called",
		"authority=mine":     "Use none, once or grant",
		"sameSession=maybe":  "Use true or false",
		"maxUses=many":       "is not a number",
		"traceId=abc":        "is not a trace id",
	} {
		v.get("/audit?"+query).shows(422, want, `aria-invalid="true"`).lacks("Nothing matches")
		v.get("/audit.csv?"+query).shows(422, want)
	}
	v.get("/audit?event=aproval.denied").shows(200, "No record at all has the event")
	v.get("/audit?server=paymnets").shows(200, "No record at all has the server")
	assert.Items(t, "what has not happened yet", v.get("/audit.csv?event=approval.denied&result=denied").column("seq"))
}

func TestATraceIDIsAFilterAndALink(t *testing.T) {
	s := newSite(t)
	const id = "0af7651916cd43dd8448eb211c80319c"
	events := make([]audit.Event, 20_000) // more than one page load reads without the index
	events[0] = audit.Event{Event: audit.ToolStarted, TraceID: id}
	events[1] = audit.Event{Event: audit.ToolExecuted, TraceID: id}
	s.Record(events...)
	v := s.signedIn(viewer)
	pasted := "00-" + strings.ToUpper(id) + "-00f067aa0ba902b7-01"
	page := v.get("/audit?traceId="+pasted).shows(200, "Call sent").lacks("not complete")
	record := v.get(page.find(`href="([^"]*)" data-row`))
	assert.Items(t, "the trace", v.exported(v.get(record.find(`href="(/audit\?traceId[^"]*)"`))).column("traceId"), id, id)
}

func TestAPolicysHistorySurvivesARename(t *testing.T) {
	s := newSite(t)
	create := func(name string) {
		s.changeAsAdmin(func(d *configure.Draft) {
			d.Policies = append(d.Policies, &config.Policy{Name: name, Server: "files", Confirmation: config.StepUp})
		})
	}
	edit := func(name string, change func(*config.Policy)) {
		s.changeAsAdmin(func(d *configure.Draft) { change(config.Find(d.Policies, name)) })
	}
	create("writes")
	edit("writes", func(p *config.Policy) { p.Tools = []string{"write_file"} })
	request := s.Bot.Call("files", "write_file", `{}`).ID
	v := s.signedIn(viewer)
	v.get("/audit?history=policy+writes").shows(200) // The changes so far are now remembered.
	edit("writes", func(p *config.Policy) { p.Name = "edits@2" })
	create("writes")
	edit("writes", func(p *config.Policy) { p.Server = "payments" })
	edit("edits@2", func(p *config.Policy) { p.Tools = []string{"write_*"} })
	s.Clock.Advance(30 * 24 * time.Hour)
	assert.NoError(t, s.Approvals.Sweep(t.Context()))

	v = s.signedIn(viewer)
	reasons := func(page reply) []string { return v.exported(page.shows(200)).column("reason") }
	for _, e := range s.Events(audit.Filter{ConfirmationID: request}) {
		record := v.get(fmt.Sprint("/audit/", e.Seq))
		changes := v.get(record.find(`href="([^"]*)">Who changed it<`))
		assert.Items(t, "the changes, from "+e.Event, reasons(changes), "changed tools", "changed name", "changed tools")
		made := v.get(record.find(`href="([^"]*)">Who made it<`))
		assert.Equal(t, len(reasons(made)), 1)

		newest := v.get(changes.find(`href="([^"]*)" data-row`))
		assert.Equal(t, len(reasons(v.get(newest.find(`href="([^"]*)">Its history<`)))), 4)
	}
	assert.Items(t, "the present holder of the name", reasons(v.get("/audit?history=Policy+WRITES")), "", "changed server")
	v.get("/audit?history="+url.QueryEscape("policy nothing")).shows(422, `no change of a policy called "nothing"`)
	v.get("/audit?history=writes").shows(422, "does not name an item")
}

func TestAnAgentsHistorySurvivesARename(t *testing.T) {
	s := newSite(t)
	s.changeAsAdmin(func(d *configure.Draft) { config.Find(d.Agents, "support-bot").PendingAsError = true })
	s.changeAsAdmin(func(d *configure.Draft) { config.Find(d.Agents, "support-bot").Name = "help-bot" })
	subjects := s.signedIn(viewer).get("/audit.csv?history=agent+help-bot").column("subject")
	assert.Items(t, "subjects", subjects, "agent support-bot", "agent help-bot")
}

func TestTheLogsPickersAreSearchedInACompany(t *testing.T) {
	s := newSite(t)
	s.Edit(func(t *config.Tenant) {
		for i := range 40 {
			t.Users = append(t.Users, &config.User{Email: fmt.Sprintf("p%d@example.com", i), Role: config.Employee})
		}
	})
	s.ran()
	v := s.signedIn(viewer)
	v.get("/ledger").shows(200, `name="find:person"`).lacks("p39@example.com")
	page := v.get("/ledger?tool=refund&find:person=p39&turn:person=1").
		shows(200, "p39@example.com", `<details class="fold" open>`)
	assert.Items(t, "the export", v.exported(page).column("toolName"), "refund")
}
