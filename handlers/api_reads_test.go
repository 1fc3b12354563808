package handlers_test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/handlers/api"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover what the API reads and stops, and how it answers bad input.

// everyPage follows the cursors of a list to its end. The path must have a query string.
func everyPage[T any](c *script, path string) (items []T) {
	c.site.t.Helper()
	for next := path; ; {
		page := bodyOf[api.Page[T]](c.get(next), http.StatusOK)
		items = append(items, page.Items...)
		if page.Next == "" {
			return items
		}
		next = path + "&cursor=" + url.QueryEscape(page.Next)
	}
}

func (c *script) requestIDs(filters string) (ids []string) {
	c.site.t.Helper()
	for _, request := range everyPage[api.Request](c, "/requests?limit=2"+filters) {
		ids = append(ids, request.ID)
	}
	return ids
}

func TestTheAPIListsRequestsPageByPage(t *testing.T) {
	s := newSite(t)
	c := s.script("ci", config.ReadScope)
	var ids []string
	for i := range 5 {
		ids = slices.Insert(ids, 0, s.Bot.Refund(fmt.Sprintf(`{"amount":%d}`, 2000+i)).ID)
	}
	quote := s.PartnerBot.Call("payments", "quote", `{}`).ID
	s.Deny(approver, ids[1], "too much")

	assert.Items(t, "all", c.requestIDs(""), append([]string{quote}, ids...)...)
	assert.Items(t, "pending", c.requestIDs("&state=pending&tool=refund"), ids[0], ids[2], ids[3], ids[4])
	assert.Items(t, "denied", c.requestIDs("&state=denied"), ids[1])
	assert.Items(t, "by agent", c.requestIDs("&agent=Partner-Bot"), quote)
	assert.Items(t, "by person", c.requestIDs("&person="+client), quote)
	assert.Items(t, "by risk", c.requestIDs("&risk=medium&server=payments"), quote)

	denied := bodyOf[api.RequestDetails](c.get("/requests/"+ids[1]), http.StatusOK)
	assert.Equal(t, denied.Reason, "too much")
	assert.Equal(t, denied.URL, local+"/requests/"+ids[1])
	assert.Equal(t, denied.Decisions[0].UserName, "Controller")
	assert.Equal(t, denied.Decisions[0].Approved, false)
	assert.Equal(t, bodyOf[api.RequestDetails](c.get("/requests/"+ids[0]), http.StatusOK).ApprovalsMissing, 2)

	// A request that is past its deadline is expired, even before the sweep has stored that.
	s.Clock.Advance(23 * time.Hour)
	c = s.script("later", config.ReadScope)
	s.Clock.Advance(2 * time.Hour)
	assert.Items(t, "pending a day later", c.requestIDs("&state=pending"))
	assert.Equal(t, len(c.requestIDs("&state=expired")), 5)
}

func TestTheAPIPagesThroughTheLogWhileItGrows(t *testing.T) {
	s := newSite(t)
	c := s.script("siem", config.ReadScope)
	request := s.Bot.Refund(`{"amount":5}`).ID
	s.Approve(approver, request, time.Hour)
	for range 30 {
		s.Record(audit.Event{Event: "test.filler"})
	}
	first := bodyOf[api.RecordPage](c.get("/audit?limit=7"), http.StatusOK)
	s.Record(audit.Event{Event: "test.later"})
	records := slices.Concat(first.Items, everyPage[api.Record](c, "/audit?limit=7&after=0")[8:])
	rest := bodyOf[api.RecordPage](c.get("/audit?limit=1000&cursor="+first.Next), http.StatusOK)
	assert.Equal(t, len(first.Items)+len(rest.Items), len(records))
	for i, record := range records {
		assert.Equal(t, record.Seq, int64(len(records)-i))
		if i > 0 {
			assert.Equal(t, records[i-1].PrevHash, record.RecordHash)
		}
	}
	newer := everyPage[api.Record](c, fmt.Sprint("/audit?after=", records[0].Seq))
	assert.Equal(t, len(newer), 1)
	assert.Equal(t, newer[0].Event.Event, "test.later")

	consents := everyPage[api.Record](c, "/ledger?person="+approver+"&tool=refund")
	assert.Equal(t, len(consents), 1)
	assert.Equal(t, consents[0].ConfirmationID, request)
	assert.Equal(t, consents[0].Consent.Validity.String(), "1h")
	assert.Equal(t, len(everyPage[api.Record](c, "/audit?apiToken=siem")), 1, "the records of all that reading")
	c.get("/ledger?from=yesterday").isProblem(422, "is not a time", `"location":"from"`)

	assert.NoError(t, s.Insights.CatchUp(t.Context()))
	insights := bodyOf[api.Insights](c.get("/insights?period=7d"), http.StatusOK)
	assert.Equal(t, fmt.Sprint(insights.Total.Held, insights.Total.Approved, insights.Total.Grants), "1 1 1")
	assert.Equal(t, len(insights.Steps), 7)
	assert.Equal(t, insights.Tools[0].Tool, "refund")
}

func TestRemovingAnItemBetweenPagesSkipsNoOther(t *testing.T) {
	s := newSite(t)
	c := s.script("ci", config.ReadScope)
	first := bodyOf[api.Page[api.Person]](c.get("/people?limit=3"), http.StatusOK)
	s.editPerson(viewer, nil)
	assert.Equal(t, first.Items[0].Email, viewer)
	rest := bodyOf[api.Page[api.Person]](c.get("/people?cursor="+first.Next), http.StatusOK)
	assert.Equal(t, len(rest.Items), 5)
	assert.Equal(t, rest.Items[0].Email, admin)
}

func TestTheAPIStopsThings(t *testing.T) {
	s := newSite(t)
	c := s.script("pager", config.ReadScope, config.StopScope)
	pending := s.Bot.Refund(`{"amount":5}`).ID
	c.post("/requests/"+pending+"/revoke", "").isProblem(409, "still pending")
	s.Approve(approver, pending, time.Hour)
	grant := everyPage[api.Grant](c, "/grants?agent=support-bot")[0]
	assert.Equal(t, grant.RequestID, pending)
	c.post("/grants/"+grant.ID+"/revoke", `{"reason":"an incident"}`).isDone()
	c.post("/grants/"+grant.ID+"/revoke", "").isProblem(409, "already ended")
	revoked := bodyOf[api.RequestDetails](c.get("/requests/"+pending), http.StatusOK)
	assert.Equal(t, revoked.State, approval.Revoked)
	assert.Contains(t, revoked.Reason, "an incident")

	paused := bodyOf[api.Pauses](c.post("/pause", `{"server":"Payments","reason":"a drill"}`), http.StatusOK)
	assert.Equal(t, paused.Items[0].Server, "payments")
	assert.Equal(t, s.Snapshot().PauseFor("files") == nil, true, "whether the other server runs")
	c.post("/pause", `{"server":"payment","reason":"a drill"}`).isProblem(404, "did you mean")

	assert.Contains(t, c.post("/people/"+requester+"/disable", "").body, `"tokens":1`, `"agents":["support-bot"]`)
	assert.Equal(t, len(everyPage[api.Token](c, "/tokens?agent=support-bot")), 0)
	assert.Equal(t, everyPage[api.Person](c, "/people?email="+requester)[0].Disabled, true)
	c.post("/people/"+admin+"/disable", "").isProblem(422, "the last admin")

	c.post("/api-tokens/"+everyPage[api.APIToken](c, "/api-tokens?limit=1")[0].ID+"/revoke", "").isDone()
	c.get("/pauses").isProblem(401, "revoked")
	assert.Items(t, "the token's records", s.eventsByToken("pager", "Operations"), identity.APITokenUsed,
		audit.GrantRevoked, audit.Revoked, "pause.started", "user.updated", "token.deleted", "api_token.deleted")
}

func TestTheAPIRefusesInputThatItWouldMisread(t *testing.T) {
	s := newSite(t)
	c := s.script("ci")
	before := config.Fingerprint(s.Snapshot().Tenant)
	for path, cause := range map[string]string{
		"/requests?search=x":              "unknown query parameter",
		"/requests?state=open":            "expected value to be one of",
		"/requests?server=a&server=b":     "given twice",
		"/requests?server=":               "has no value",
		"/requests?server=a;tool=b":       "cannot be read",
		"/requests?server=%zz":            "cannot be read",
		"/requests?limit=0":               "expected number",
		"/requests?limit=1001":            "expected number",
		"/requests?cursor=%00":            "cursor",
		"/requests/%00":                   "path.id",
		"/people?cursor=x":                "cursor",
		"/audit?cursor=-1":                "cursor",
		"/audit?person=nobody":            "No person is called",
		"/audit/x":                        "invalid integer",
		"/insights?tool=refund":           "together with its server",
		"/insights/observed?period=never": "expected value to be one of",
	} {
		c.get(path).isProblem(422, cause)
	}
	for _, body := range []string{
		`{}`, `{"reason":" "}`, `{"reason":"x","server":""}`, `{"reason":"x","Server":"files"}`,
		`{"reason":"x","server":null}`, `{"reason":"x","servers":["files"]}`,
	} {
		c.post("/pause", body).isProblem(422)
	}
	for _, body := range []string{``, `{"reason":`, `{"reason":"x","server":"files","server":""}`} {
		c.post("/pause", body).isProblem(400)
	}
	c.post("/pause?server=files", `{"reason":"x"}`).isProblem(422, "unknown query parameter")
	c.post("/pause", `{"reason":"`+strings.Repeat("x", 20<<10)+`"}`).isProblem(413)
	c.post("/apply", "# "+strings.Repeat("x", 2<<20)).isProblem(413)
	c.post("/apply?dryRun", apiBodies["/apply"]).isProblem(422, "has no value")
	c.post("/apply?dry_run=true", apiBodies["/apply"]).isProblem(422, "unknown query parameter")
	c.get("/pause").isProblem(405, "only POST")
	c.get("/docs").isProblem(404, "openapi.json")
	c.header.Set("Content-Type", "application/x-www-form-urlencoded")
	c.post("/pause", "reason=x").isProblem(415)
	assert.Equal(t, config.Fingerprint(s.Snapshot().Tenant), before)
}

func TestAScriptThatReadsTooFastCanStillPause(t *testing.T) {
	s := newSite(t)
	c := s.script("ci")
	for range 50 {
		bodyOf[api.Pauses](c.sendNow(http.MethodGet, api.Prefix+"/pauses", nil), http.StatusOK)
	}
	refused := c.sendNow(http.MethodGet, api.Prefix+"/pauses", nil)
	refused.isProblem(429, "50 requests a second")
	assert.Equal(t, refused.header.Get("Retry-After"), "1")
	bodyOf[api.Pauses](c.sendNow(http.MethodPost, api.Prefix+"/pause", strings.NewReader(`{"reason":"x"}`)), 200)
	bodyOf[api.Pauses](c.get("/pauses"), http.StatusOK)
}

func TestATokenThatIsRevokedWhileItsBodyArrivesDoesNothing(t *testing.T) {
	s := newSite(t)
	c := s.script("ci")
	// With this header, the client asks for the body only once the server has admitted the request and reads.
	c.header.Set("Expect", "100-continue")
	s.listener.Client().Transport.(*http.Transport).ExpectContinueTimeout = time.Minute
	request := s.Bot.Refund(`{"amount":5}`).ID
	s.Approve(approver, request, 0)
	body := &revokingBody{Reader: strings.NewReader(`{"reason":"late"}`), revoke: func() {
		assert.NoError(t, s.Admin.RevokeAPIToken(t.Context(), s.As(admin), "ci"))
	}}
	c.sendNow(http.MethodPost, api.Prefix+"/requests/"+request+"/revoke", body).isProblem(401)
	assert.Items(t, "the token's records", s.eventsByToken("ci", "Operations"), identity.APITokenUsed)
}

// A revokingBody calls revoke when it is first read.
type revokingBody struct {
	io.Reader
	revoke func()
}

func (b *revokingBody) Read(p []byte) (int, error) {
	if b.revoke != nil {
		b.revoke()
		b.revoke = nil
	}
	return b.Reader.Read(p)
}

func TestAFloodOfBadAPITokensIsOneCount(t *testing.T) {
	s := newSite(t)
	for range throttle.FloodAfter + 30 {
		s.scriptWith(config.NewAPIBearer()).get("/pauses").isProblem(401)
	}
	assert.NoError(t, s.Identity.Flush(t.Context()))
	refusals := s.Events(audit.Filter{Event: identity.APITokenRefused})
	assert.Equal(t, len(refusals), throttle.FloodAfter+1)
	assert.Equal(t, refusals[throttle.FloodAfter].Count, 30)
}
