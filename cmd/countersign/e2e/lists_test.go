package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/countersign-mcp/countersign/store/assert"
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
	i.keys(kb.Tab + kb.Enter + "nunez" + kb.Enter)
	i.sees("1 other found")
	i.inspect("a picker of one")
	i.keys(kb.ArrowDown + kb.Enter)
	assert.Equal(t, i.eval(`document.activeElement.textContent.trim()`), "Acts for:  José Núñez")
	i.fill("name", kb.Enter)
	eventually(t, "the agent is added", func() bool { return strings.Contains(o.run("export"), "keyed-bot") })
	i.visit(o.url + "/agents?user=" + url.QueryEscape("staff-077@example.com"))
	i.sees("keyed-bot")
}
