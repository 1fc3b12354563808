package approval_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// These tests cover which pending requests a change of configuration revokes.

// Reconcile checks one request of each kind. That must not decide for the others if the change treats them differently.
func TestAChangeRevokesExactlyTheSiblingsThatItBearsOn(t *testing.T) {
	condition := func(when string) func(*config.Tenant) {
		return func(t *config.Tenant) {
			t.Policies = []*config.Policy{{Name: "odd", When: when, Confirmation: config.StepUp}}
		}
	}
	bind := func(t *config.Tenant) {
		t.Servers[0].Tools = map[string]config.ToolRule{"refund": {Bind: map[string][]string{"order": {"order"}}}}
	}
	narrow := func(order int) func(*config.Tenant) {
		return func(t *config.Tenant) { t.Agents[0].Scopes = []string{"payments:*", fmt.Sprint("order:", order)} }
	}
	for odd := range 2 {
		for name, c := range map[string]struct{ setUp, change func(*config.Tenant) }{
			"a first condition": {func(*config.Tenant) {}, condition(fmt.Sprint("args.order == ", odd))},
			"another condition": {condition("args.order == 9"), condition(fmt.Sprint("args.order == ", odd))},
			"a bound argument":  {narrow(1 - odd), bind},
			"a narrower scope":  {bind, narrow(1 - odd)},
			"the user's address": {
				condition(fmt.Sprintf(`args.order == %d && requester.user == "sales@example.com"`, odd)),
				func(t *config.Tenant) { config.Find(t.Users, "support@example.com").Email = "sales@example.com" },
			},
		} {
			t.Run(name, func(t *testing.T) {
				f := newFixture(t)
				f.reconfigure(c.setUp)
				ids := []string{f.call(`{"order":0}`, approval.Pending).ID, f.call(`{"order":1}`, approval.Pending).ID}
				f.reconfigure(c.change)
				f.expectState(ids[odd], approval.Revoked)
				f.expectState(ids[1-odd], approval.Pending)
			})
		}
	}
}

func TestANewcomerKeepsOnlyLaterRequestsAlive(t *testing.T) {
	f := newFixture(t)
	f.AddPolicy(&config.Policy{Name: "two", Confirmation: config.FourEyes})
	f.AddUser("treasurer@example.com", config.Manager, "finance")
	earlier := f.call(`{"order":0}`, approval.Pending).ID
	f.Clock.Advance(time.Minute)
	f.AddUser("finance@example.com", config.Manager, "finance")
	var later []string
	for i := range 20 {
		later = append(later, f.call(fmt.Sprintf(`{"amount":%d}`, i), approval.Pending).ID)
	}
	f.reconfigure(func(t *config.Tenant) { config.Find(t.Users, "treasurer@example.com").Groups = nil })
	f.expectState(earlier, approval.Revoked)
	for _, id := range later {
		f.expectState(id, approval.Pending)
	}
}

func TestRequestsPastTheirDeadlineExpireAndAreNotCountedAsRevoked(t *testing.T) {
	f := newFixture(t)
	due := f.call(`{"order":0}`, approval.Pending)
	f.Clock.Advance(time.Minute)
	later := []string{f.call(`{"order":1}`, approval.Pending).ID, f.call(`{"order":2}`, approval.Pending).ID}
	f.Clock.Advance(due.ExpiresAt.Sub(f.DB.Now()))
	f.reconfigure(func(t *config.Tenant) { t.Servers = nil })
	f.expectState(due.ID, approval.Expired)
	for _, id := range later {
		f.expectState(id, approval.Revoked)
	}
}
