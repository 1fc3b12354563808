package handlers_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests use the pickers of a company, as a browser without scripts does.

// search presses the Search button of a field's picker, and returns the page that comes back.
func (f filledForm) search(field, words string) reply {
	return f.set("find:"+field, words).set("turn:"+field, "1").send().shows(200)
}

// tick ticks a box, which must be on the page.
func (v *visitor) tick(page reply, field, value string) filledForm {
	page.shows(page.status, fmt.Sprintf(`type="checkbox" name=%q value=%q`, field, value))
	f := v.form(page)
	return f.set(field, append(f.values[field], value)...)
}

func (s *site) members(group string) []string {
	var emails []string
	for _, user := range s.Snapshot().Users {
		if user.In(group) {
			emails = append(emails, user.Email)
		}
	}
	return emails
}

func TestAPickerKeepsWhatIsChosenAndTyped(t *testing.T) {
	s := newCompany(t)
	v := s.signedIn(admin)
	version := s.Snapshot().Version

	opened := v.get("/people/groups/_new").lacks(staffEmail(77))
	page := v.form(opened).set("name", "sales").set("scopes", "project:1").search("members", "NUNEZ")
	page = v.tick(page, "members", staffEmail(77)).search("picked", "app 41 read")
	page = v.tick(page, "picked", "app-41:read").search("members", "nobody").shows(200, "Nothing else matches")
	// Enter in a search field presses the form's own button, which must not save it.
	page = v.form(page).set("find:members", "staff").send().shows(200, "1–12 of 119 others")
	page = v.form(page).set("turn:members", "2").send().shows(200, "13–24 of 119 others")
	rejected := v.tick(page, "members", staffEmail(20)).send().marks("name")
	assert.Equal(t, s.Snapshot().Version, version, "the version after searches and a rejection")

	v.form(rejected).set("name", "buyers").send().leadsTo("/people/groups?done=added")
	assert.Items(t, "the members", s.members("buyers"), staffEmail(20), staffEmail(77))
	assert.Items(t, "the scopes", config.Find(s.Snapshot().Groups, "buyers").Scopes, "app-41:read", "project:1")
}

func TestChosenBoxesOnOtherPagesStayChosen(t *testing.T) {
	s := newCompany(t)
	v := s.signedIn(admin)
	before := s.members("sales")
	page := v.form(v.get("/people/groups/edit?name=sales").shows(200, "60 chosen")).search("members", "staff-033")
	f := v.form(page.shows(200, fmt.Sprintf(`value=%q checked`, staffEmail(33))))
	is33 := func(email string) bool { return email == staffEmail(33) }
	f.set("members", slices.DeleteFunc(f.values["members"], is33)...).send().leadsTo("/people/groups?done=saved")
	assert.Items(t, "the members", s.members("sales"), slices.DeleteFunc(before, is33)...)
}

func TestTwoAdminsTicksAreMerged(t *testing.T) {
	s := newCompany(t)
	v := s.signedIn(admin)
	mine := v.tick(v.form(v.get("/people/groups/edit?name=sales")).search("members", "nunez"), "members", staffEmail(77))
	s.Edit(func(tenant *config.Tenant) {
		config.Find(tenant.Users, staffEmail(3)).Groups = nil
		config.Find(tenant.Users, staffEmail(100)).Groups = []string{"sales"}
	})
	theirs := s.members("sales")
	merged := mine.send().shows(409, "They ticked "+staffEmail(100)+". They unticked "+staffEmail(3)+".")
	v.form(merged).send().leadsTo("/people/groups?done=saved")
	assert.Items(t, "the members", s.members("sales"), slices.Sorted(slices.Values(append(theirs, staffEmail(77))))...)
}

func TestSearchingAPickerNeverSendsItsForm(t *testing.T) {
	s := newCompany(t)
	v := s.signedIn(admin)
	version := s.Snapshot().Version
	policy := "/policies/" + config.Find(s.Snapshot().Policies, "quotes").ID
	for path, field := range map[string]string{
		"/agents/_new": "user", "/agents/agt_1/edit": "user", "/people/usr_1/remove": "heir",
		"/servers/app-01/edit": "people", policy: "backups", "/policies/_new": "approvers",
	} {
		f := v.form(v.get(path)).set("name", "changed").set("timeout", "9m").set("rate_limit", "9")
		f.search(field, "jose").shows(200, fmt.Sprintf(`name=%q value=%q`, field, staffEmail(77))).lacks("Not saved")
	}
	v.post("/servers/_new", "catalog", "x", "name", "new", "find:agents", "nunez").shows(200, `value="bot-077"`)
	v.post("/policies/_try", "find:agent", "nunez", "arguments", `{"kept":1}`).shows(200, `value="bot-077"`, `{"kept":1}`)
	assert.Equal(t, s.Snapshot().Version, version)
}

func TestAPickerOfOneStartsWithThePresentValue(t *testing.T) {
	s := newCompany(t)
	v := s.signedIn(admin)
	v.form(v.get("/agents/_new")).has("user", admin)
	v.form(v.get("/people/usr_1/remove")).has("heir", "")
	page := v.form(v.get("/agents/agt_110/edit")).has("user", staffEmail(110)).search("user", "jose")
	v.form(page).has("user", staffEmail(110)).set("user", staffEmail(77)).send().leadsTo("/agents/agt_110?done=saved")
	assert.Equal(t, s.Snapshot().Agent("agt_110").UserID, "usr_77")
}
