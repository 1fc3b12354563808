package handlers_test

import (
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
)

const secondAdmin = "security@example.com"

// twoAdmins returns a site that requires a second admin, and its first one.
func twoAdmins(t *testing.T) (*site, *visitor) {
	s := newSite(t)
	s.AddUser(secondAdmin, config.Admin)
	s.Edit(func(t *config.Tenant) { t.Settings.SecondAdmin = true })
	return s, s.signedIn(admin)
}

func TestTheRuleStartsWithTwoEnrolledAdminsAndEndsTheirLinks(t *testing.T) {
	s := newSite(t)
	v := s.signedIn(admin)
	turnOn := func() reply { return v.form(v.get("/settings")).set("second_admin", "true").send() }
	turnOn().marks("second_admin")
	s.AddUser(secondAdmin, config.Admin)
	invitation := v.post(s.personPath(secondAdmin) + "/link").find(shownLink)
	turnOn().shows(422, "Two admins must have enrolled").marks("second_admin")
	s.enrolled(invitation)
	kept, other := v.post(s.personPath(secondAdmin)+"/link").find(shownLink), v.post(s.personPath(manager)+"/link").find(shownLink)
	turnOn().leadsTo("/settings?done=saved")
	s.visitor().get(kept).shows(404)
	s.visitor().get(other).shows(200)
}

// referred checks that a form was not saved, and returns the page where it waits.
func (s *site) referred(r reply) string {
	s.t.Helper()
	for _, referral := range s.Snapshot().Referrals {
		if path := "/referrals/" + referral.ID; r.header.Get("Location") == path {
			return path
		}
	}
	s.t.Fatalf("not referred: %d %s", r.status, r.text())
	return ""
}

func TestLooseningAGateTakesASecondAdmin(t *testing.T) {
	s, first := twoAdmins(t)
	first.form(first.get(refundForm)).set("risk", "critical").send().leadsTo(paymentsSaved)
	page := s.referred(first.form(first.get(refundForm)).set("risk", "low").send())
	first.get(page).shows(200, "refund on payments", "another admin must agree")
	first.form(first.get(page)).send().shows(422, "another admin must agree")
	equal(t, "the risk", []config.Risk{s.refundRule().Risk}, config.Critical)

	second := s.signedIn(secondAdmin)
	second.get("/referrals").shows(200, "server payments: updated")
	second.form(second.get(page).shows(200, `"risk": "low"`)).send().leadsTo("/referrals?done=saved")
	equal(t, "the risk", []config.Risk{s.refundRule().Risk}, config.Low)
	agreed := s.Events(audit.Filter{Event: "referral.agreed"})
	if len(agreed) != 1 || agreed[0].UserID != s.As(secondAdmin).User.ID || !strings.Contains(agreed[0].Reason, admin) || len(s.Snapshot().Referrals) > 0 {
		t.Errorf("recorded as %+v", agreed)
	}
	second.get(page).shows(404)
}

func TestTheRuleCannotBeDroppedAlone(t *testing.T) {
	s, first := twoAdmins(t)
	page := s.referred(first.form(first.get("/settings")).set("second_admin").send())
	first.form(first.get(page + "/discard")).send().leadsTo("/referrals?done=removed")
	if tenant := s.Snapshot(); !tenant.Settings.SecondAdmin || len(tenant.Referrals) > 0 {
		t.Errorf("got %+v", tenant.Settings)
	}
}

func TestAReferralDoesNotOutliveItsGrounds(t *testing.T) {
	for cause, move := range map[string]func(*site){
		"has moved on": func(s *site) {
			s.Edit(func(t *config.Tenant) { config.Find(t.Servers, "payments").Timeout = config.Duration(time.Minute) })
		},
		"no longer an admin": func(s *site) { s.Edit(func(t *config.Tenant) { config.Find(t.Users, admin).Disabled = true }) },
		"set up or recovered": func(s *site) {
			s.Edit(func(t *config.Tenant) { config.Find(t.Users, secondAdmin).Since = s.DB.Now().Add(time.Second) })
		},
		"Nobody agreed in time": func(s *site) { s.Clock.Advance(8 * 24 * time.Hour) },
	} {
		t.Run(cause, func(t *testing.T) {
			s, first := twoAdmins(t)
			page := s.referred(first.form(first.get(refundForm)).set("risk", "low").send())
			move(s)
			second := s.signedIn(secondAdmin)
			second.form(second.get(page)).send().shows(422, cause)
			equal(t, "the risk", []config.Risk{s.Snapshot().Server("payments").Tool("refund").Risk}, config.High)
		})
	}
}
