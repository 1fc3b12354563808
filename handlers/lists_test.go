package handlers_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests search and page the lists of a company, as a browser without scripts does.

func staffEmail(i int) string { return fmt.Sprintf("staff-%03d@example.com", i) }

// newCompany is newSite with 120 more people, who each have an agent, and 60 more servers and policies.
// Staff member 77 is José Núñez, a manager. Each tenth is disabled, and the first 60 are in the group sales.
func newCompany(t *testing.T) *site {
	t.Helper()
	s := newSite(t)
	s.Edit(func(tenant *config.Tenant) {
		for i := range 120 {
			user := &config.User{Email: staffEmail(i), Name: fmt.Sprint("Person ", i), Role: config.Employee}
			user.ID = fmt.Sprint("usr_", i)
			user.Disabled = i%10 == 9
			user.Scopes = []string{"*"}
			if i < 60 {
				user.Groups = []string{"sales"}
			}
			if i == 77 {
				user.Name, user.Role = "José Núñez", config.Manager
			}
			agent := config.NewAgent(fmt.Sprintf("bot-%03d", i), user.ID)
			agent.ID = fmt.Sprint("agt_", i)
			if i < 100 {
				agent.Scopes = []string{"app-*"}
			}
			tenant.Users = append(tenant.Users, user)
			tenant.Agents = append(tenant.Agents, agent)
		}
		for i := range 60 {
			server := &config.Server{Name: fmt.Sprintf("app-%02d", i), Catalog: gatewaytest.Catalog("get", "put")}
			server.URL.Value = "https://app.invalid/mcp?key=hunter2"
			tenant.Servers = append(tenant.Servers, server)
			tenant.Policies = append(tenant.Policies, &config.Policy{
				Name: "rule of " + server.Name, Server: server.Name, Tools: []string{"put"}, Confirmation: config.StepUp,
			})
		}
	})
	return s
}

// rows returns the links of a list's rows.
func (r reply) rows() []string { return r.shows(http.StatusOK).all(`href="([^"]*)" data-row`) }

// follow gets the page that the link with this relation leads to.
func (v *visitor) follow(from reply, relation string) reply {
	path, _, _ := strings.Cut(from.find(`href="([^"]*)" rel="`+relation+`"`), "#")
	return v.get(path)
}

func TestTheNextLinksLeadThroughEveryRowOnce(t *testing.T) {
	v := newCompany(t).signedIn(admin)
	for path, want := range map[string]int{
		"/people": 128, "/agents": 122, "/servers": 62, "/policies": 62, "/people?q=staff&group=SALES": 60,
	} {
		seen := map[string]bool{}
		shown := 0
		for page := v.get(path); ; page = v.follow(page, "next") {
			assert.Equal(t, len(page.rows()) <= 50, true, "a page of "+path+" is short")
			for _, row := range page.rows() {
				seen[row] = true
				shown++
			}
			if !strings.Contains(page.body, `rel="next"`) {
				break
			}
		}
		assert.Equal(t, [2]int{len(seen), shown}, [2]int{want, want}, "the rows of "+path)
	}
	v.get("/people?page=99").shows(200, "101–128 of 128 people")
	v.get("/people?page=x").shows(200, "1–50 of 128 people")
}

func TestPeopleAndAgentsAreFoundAndFiltered(t *testing.T) {
	s := newCompany(t)
	v := s.signedIn(admin)
	for path, want := range map[string]string{
		"/people?q=+JOSE++nunez":          "/people/usr_77",
		"/people?q=staff-042@example.com": "/people/usr_42",
		"/people?q=staff+manager":         "/people/usr_77",
		"/people?q=staff&role=Manager":    "/people/usr_77",
		"/people?q=sales+059":             "/people/usr_59",
		"/people?state=enrolled":          s.personPath(admin),
		"/agents?q=nunez":                 "/agents/agt_77",
		"/agents?q=bot+042":               "/agents/agt_42",
		"/agents?user=" + staffEmail(5):   "/agents/agt_5",
		"/agents?q=bot-11&state=disabled": "/agents/agt_119",
		"/servers?q=APP+07":               "/servers/app-07",
		"/people/groups?q=fin":            "/people/groups/edit?name=finance",
		"/servers/payments?q=critical":    "/servers/payments/tool?name=payout",
	} {
		assert.Items(t, path, v.get(path).rows(), want)
	}
	for path, want := range map[string]string{
		"/people?state=disabled":           "12 people found among 128",
		"/people?state=not_enrolled":       "1–50 of 115 people found among 128",
		"/agents?state=no_tools&q=staff":   "18 agents found",
		"/agents?state=no_token":           "1–50 of 120 agents found",
		"/agents?server=app-07&q=staff":    "1–50 of 90 agents found",
		"/agents?group=sales&state=active": "1–50 of 54 agents found",
		"/agents/agt_1?q=app-07":           "2 tools found among 120",
		"/agents/agt_1?hidden_q=payout":    "1 hidden tool found among 4",
		"/people?q=nobody":                 "No person matches",
		"/people?state=unknown":            `<a href="/people">show all people</a>`,
		"/servers?q=hunter2":               "No server matches",
		"/people?q=%3Cb%3E%FF":             "No person matches",
	} {
		v.get(path).shows(200, want)
	}
	v.get("/servers/app-07").shows(200, "more agents", `href="/agents?server=app-07"`).lacks("bot-050")
}

func TestASearchTellsAnEmployeeOfNobodyElse(t *testing.T) {
	v := newCompany(t).signedIn(staffEmail(70))
	assert.Items(t, "their agents", v.get("/agents").lacks("sales", "app-07", "bot-071").rows(), "/agents/agt_70")
	for _, query := range []string{"q=bot-071", "q=nunez", "user=" + staffEmail(71), "group=sales", "server=payments"} {
		v.get("/agents?"+query).shows(200, "0 agents found among 1").lacks("agt_")
	}
	v.get("/agents/agt_70?hidden_q=payout").shows(200).lacks("on payments", "hidden tool")
	v.form(v.get("/agents/_new")).set("turn:user", "1").set("find:user", "staff").send().shows(200).lacks(staffEmail(71))
}

func TestAnEditLeadsBackToTheSameRows(t *testing.T) {
	s := newCompany(t)
	v := s.signedIn(admin)
	const left = "/people?page=2&q=staff"
	person := v.get(v.get(left).rows()[0])
	assert.Equal(t, person.find(`class="back" href="([^"]*)"`), left)
	v.form(person).set("name", "Renamed").send().leadsTo("/people?done=saved&page=2&q=staff")
	v.get("/people?done=saved&page=2&q=staff").shows(200, "Renamed", `href="/people?page=3&amp;q=staff#list"`)

	v.get("/agents?state=disabled")
	v.form(v.get("/agents/agt_9/remove")).send().leadsTo("/agents?done=removed&state=disabled")

	// The menu's link starts afresh, and so does the next session in this browser.
	v.get("/people")
	v.form(v.get("/people/usr_3")).send().leadsTo("/people?done=saved")
	v.post("/logout")
	next := s.signedIn(staffEmail(70))
	next.jar.SetCookies(s.publicURL, v.jar.Cookies(s.publicURL))
	assert.Equal(t, next.get("/agents/agt_70").find(`class="back" href="([^"]*)"`), "/agents")
}

func TestTheLogsFiltersFindAPersonOrAnAgent(t *testing.T) {
	v := newCompany(t).signedIn(admin)
	v.get("/audit").shows(200).lacks("usr_77", "agt_77")
	v.get("/audit?find:person=nunez&turn:person=1&risk=high").shows(200, `value="usr_77"`, `value="high" selected`)
	v.get("/ledger?find:agent=nunez&found:agent=").shows(200, `value="agt_77"`).lacks("agt_78")
	v.get("/audit?agent=bot-110&find:agent=&found:agent=").shows(200, `value="agt_110" checked`)
}

func TestTheInboxIsFilteredByOneOfManyAgents(t *testing.T) {
	s := newCompany(t)
	var last string
	for i := range 30 {
		last = s.NewAgent(fmt.Sprintf("caller-%02d", i), requester).Refund(`{"amount":1}`).ID
	}
	v := s.signedIn(approver)
	v.get("/?find:agent=caller+29&turn:agent=1").shows(200, `value="caller-29"`).lacks(`value="caller-28"`)
	v.get("/?agent=CALLER-29").lists(last).shows(200, `value="caller-29" checked`)
	v.get("/?find:agent=bot&turn:agent=1").shows(200, "Nothing else matches")
}

func TestNoPageOfACompanyIsLarge(t *testing.T) {
	v := newCompany(t).signedIn(admin)
	for _, path := range []string{
		"/", "/audit", "/ledger", "/agents", "/agents/agt_1", "/agents/agt_1/edit", "/agents/_new", "/people",
		"/people/usr_1", "/people/usr_1/remove", "/people/groups/_new", "/people/groups/edit?name=sales", "/servers",
		"/servers/app-01", "/servers/app-01/edit", "/policies", "/policies/_new", "/policies/_try", "/guardrails/_new",
		"/channels/_new?type=webhook",
	} {
		page := v.get(path).shows(200)
		shown := len(page.all(`<(option|li|input class="form-check-input")[ >]`))
		if shown > 200 { // The log has 100 rows, and more fixed choices than any other page.
			t.Errorf("%s has %d rows and choices", path, shown)
		}
	}
}
