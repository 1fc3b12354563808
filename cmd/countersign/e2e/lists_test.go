package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/views/page"
)

// These tests search the lists and pickers of a company in a real browser.

// openCompany is openOffice with 120 more people, who each have an agent. Number 77 is José Núñez.
func openCompany(t *testing.T) *office {
	t.Helper()
	o := openOffice(t)
	var users, agents strings.Builder
	for i := range 120 {
		name := fmt.Sprint("Person ", i)
		if i == 77 {
			name = "José Núñez"
		}
		fmt.Fprintf(&users, "  - {email: staff-%03d@example.com, name: %s, role: employee, groups: [team-%d]}\n",
			i, name, i%30)
		fmt.Fprintf(&agents, "  - {name: bot-%03d, user: staff-%03[1]d@example.com}\n", i)
	}
	o.apply("users:\n" + users.String() + "agents:\n" + agents.String())
	return o
}

// keys is press for keys that are no characters, such as kb.Tab.
func (b *browser) keys(keys string) {
	b.t.Helper()
	b.do("press keys", chromedp.KeyEvent(keys))
}

// pressEnter is press for Enter, which sends a form unless the page prevents that.
func (b *browser) pressEnter() {
	b.t.Helper()
	_, err := chromedp.Call(b.tab, input.DispatchKeyEvent, input.DispatchKeyEventParams{
		Type: input.DispatchKeyEventTypeKeyDown, Key: "Enter", Text: "\r", WindowsVirtualKeyCode: 13,
	})
	assert.NoError(b.t, err)
}

// findIn replaces the words in a field's picker, and waits for its matches.
func (b *browser) findIn(field, words string) {
	b.t.Helper()
	b.eval(fmt.Sprintf(`document.querySelector("[name='find:%s']").value = ""`, field))
	b.fill("find:"+field, words)
	b.do("wait for the picker", chromedp.WaitReady(chromedp.CSS("#"+field+":not([aria-busy])")))
}

func TestAListIsSearchedAsOneTypesAndFoundAgainAfterAnEdit(t *testing.T) {
	t.Parallel()
	i, o := openInspector(t), openCompany(t)
	i.enrol(o.url + o.invite(admin))
	i.visit(o.url + "/people?page=2")
	i.inspect("many people")
	i.press("/jose nunez")
	i.sees("1 person found")
	assert.Equal(t, i.eval("location.search"), "?q=jose+nunez")
	i.keys(kb.ArrowDown)
	i.follow("[data-row]:focus")
	i.fill("name", "Dr ")
	i.save()
	i.sees("1 person found")
	assert.Equal(t, i.eval("location.search"), "?done=saved&q=jose+nunez")

	i.visit(o.url + "/agents")
	i.click("#group summary")
	i.findIn("group", "team 17")
	i.inspect("a filter's picker")
	i.click(`#group [value="team-17"]`)
	i.sees("4 agents found")
	assert.Equal(t, i.eval("location.search"), "?group=team-17")
	i.fill("q", "nobody")
	i.sees("No agent matches")
	i.inspect("no agent matches")
}

func TestPickersAreSearchedAsOneTypesAndKeepTheForm(t *testing.T) {
	t.Parallel()
	i, o := openInspector(t), openCompany(t)
	i.enrol(o.url + o.invite(admin))

	// The policy form draws itself again at each edit, around its pickers.
	i.visit(o.url + "/policies/_new")
	i.fill("name", "two from staff")
	i.pick("server", "payments")
	i.pick("confirmation", "Two")
	i.catchUp()
	i.findIn("approvers", "nunez")
	i.click(`#approvers [value="staff-077@example.com"]`)
	i.findIn("approvers", "staff")
	i.click(`#approvers [name="turn:approvers"][value="2"]`)
	i.click(`#approvers [value="staff-020@example.com"]`)
	i.sees("any two from José Núñez and Person 20")
	i.catchUp()
	i.sees("13–24 of")
	i.inspect("pickers of approvers")
	i.save()
	assert.Contains(t, o.run("export"), "two from staff", "staff-020@example.com", "staff-077@example.com")
	assert.Equal(t, i.eval("location.pathname"), "/policies")

	// A picker of one is used with the keyboard alone, and Enter in another field still sends the form.
	i.visit(o.url + "/agents/_new")
	i.fill("name", "keyed-bot")
	i.keys(kb.Tab)
	i.pressEnter()
	i.press("nunez")
	i.pressEnter()
	i.sees("1 other found")
	i.inspect("a picker of one")
	i.keys(kb.ArrowDown)
	i.pressEnter()
	assert.Contains(t, i.eval(`document.activeElement.textContent`), "Acts for:", "José Núñez (staff-077@example.com)")
	i.fill("name", kb.Enter)
	eventually(t, "the agent is added", func() bool { return strings.Contains(o.run("export"), "keyed-bot") })
	i.visit(o.url + "/agents?user=" + url.QueryEscape("staff-077@example.com"))
	i.sees("keyed-bot")
}

func TestAConditionIsPickedAmongManyArguments(t *testing.T) {
	t.Parallel()
	properties := map[string]any{}
	for n := range 40 {
		properties[fmt.Sprintf("field_%02d", n)] = map[string]any{"type": "number"}
	}
	wide := mcp.NewServer(&mcp.Implementation{Name: "wide", Version: "1"}, nil)
	wide.AddTool(&mcp.Tool{Name: "update", InputSchema: map[string]any{"type": "object", "properties": properties}}, nil)
	listener := httptest.NewServer(mcp.NewStreamableHTTPHandler(
		func(*http.Request) *mcp.Server { return wide }, &mcp.StreamableHTTPOptions{Stateless: true}))
	t.Cleanup(listener.Close)
	i, o := openInspector(t), openOffice(t)
	o.apply(fmt.Sprintf("servers: [{name: wide, url: %q}]", listener.URL))
	i.enrol(o.url + o.invite(admin))
	subject, _, value := page.RowFields(0)

	i.visit(o.url + "/policies/_new?server=wide")
	i.pick("confirmation", "An admin")
	i.catchUp()
	i.click("#" + subject + " summary")
	i.findIn(subject, "field 37")
	i.inspect("a picker of arguments")
	i.click(`#` + subject + ` [value="args.field_37"]`)
	i.catchUp()
	i.fill(value, "5")
	i.sees("when field_37 is")
	i.catchUp()
	i.click("[data-clear-row]:enabled")
	i.sees("For every tool on wide:")

	// The few arguments of another server need no picker.
	i.pick("server", "payments")
	i.catchUp()
	assert.Equal(t, i.eval(fmt.Sprintf(`[...document.querySelectorAll("#%s")].map(e => e.tagName).join()`, subject)),
		"SELECT")
}
