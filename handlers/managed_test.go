package handlers_test

import (
	"testing"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This test checks the notice on the forms of an item that a file lists.

func TestAFormSaysWhenAFileManagesItsItem(t *testing.T) {
	const notice = "A file manages this"
	s := newSite(t)
	s.AddPolicy(&config.Policy{Name: "careful", Confirmation: config.Confirm})
	v := s.signedIn(admin)
	tenant := s.Snapshot()
	policy := "/policies/" + config.Find(tenant.Policies, "careful").ID
	person := "/people/" + tenant.UserByEmail(approver).ID
	agent := s.agentPath("support-bot")
	paths := []string{
		policy, policy + "/remove", person, person + "/remove", agent + "/edit", agent + "/remove",
		"/servers/payments/edit", "/servers/payments/remove", "/people/groups/edit?name=finance", "/settings",
	}
	for _, path := range paths {
		v.get(path).shows(200).lacks(notice)
	}

	s.Edit(func(t *config.Tenant) {
		for _, item := range []config.Item{
			&t.Settings, config.Find(t.Policies, "careful"), config.Find(t.Users, approver),
			config.Find(t.Agents, "support-bot"), config.Find(t.Servers, "payments"),
		} {
			item.Stored().Origin = config.Origin{Source: config.FromFile, Listed: true}
		}
	})
	for _, path := range paths {
		v.get(path).shows(200, notice)
	}
	v.get(agent + "/token").shows(200).lacks(notice)
	v.get("/servers/files/edit").shows(200).lacks(notice)

	// An edit in the console leaves the item the file's.
	v.form(v.get(person)).set("name", "Another name").send().leadsTo("/people?done=saved")
	v.get(person).shows(200, notice, "Another name")
}
