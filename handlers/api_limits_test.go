package handlers_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/gateway/network/networktest"
	"github.com/countersign-mcp/countersign/gateway/query/querytest"
	"github.com/countersign-mcp/countersign/gateway/upstream/upstreamtest"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover what a token could learn or cause indirectly, by applying files that loosen no gate.

func TestATokenCannotWorkOutArgumentsFromWhatAFileWouldRevoke(t *testing.T) {
	s := newSite(t)
	c := s.script("ci", config.ConfigureScope)
	s.Bot.Refund(`{"amount":5}`)
	const guess = "policies: [{name: guess, server: payments, tools: [refund], %s confirmation: not_allowed_for_ai}]"
	for _, amount := range []int{5, 6} {
		r := c.post("/apply?dryRun=true", fmt.Sprintf(guess, fmt.Sprintf("when: args.amount == %d,", amount)))
		assert.Contains(t, r.body, `"outcome"`)
		r.lacks(`"revokes"`, "open request")
	}
	assert.Equal(t, c.apply("", fmt.Sprintf(guess, ""), "applied").Revokes.Requests, 1)
}

func TestANewTestOfArgumentsWaitsForAnAdminUnlessItStopsCalls(t *testing.T) {
	s := newSite(t)
	v := s.signedIn(admin)
	c := s.script("ci", config.ConfigureScope)
	const policy = "policies: [{name: %s, server: payments, mode: observe, when: '%s', confirmation: not_allowed_for_ai}]"
	waits := func(file, reason string) {
		t.Helper()
		pending := c.apply("", file, "pending")
		assert.Contains(t, strings.Join(pending.WaitsFor, "\n"), reason)
		v.form(v.get(pageOf(pending))).send().leadsTo("/referrals?done=saved")
		c.apply("", file, "unchanged")
	}
	waits(fmt.Sprintf(policy, "a", `args.to.startsWith("a")`), "a new condition on arguments")
	waits(fmt.Sprintf(policy, "a", `args.to.startsWith("b")`), "a new condition on arguments")
	waits(fmt.Sprintf(policy, "b", `size(args) > 2`), "a new condition on arguments")
	c.apply("", "guardrails: [{name: a, stage: after, action: block, pattern: '^a'}]", "applied")
	waits("guardrails: [{name: b, stage: after, action: mask, pattern: '^a'}]", "a new pattern")

	const stricter = "policies: [{name: %s, server: payments, when: '%s', confirmation: admin_approval_required}]"
	c.apply("", fmt.Sprintf(stricter, "large", "args.amount > 9"), "applied")
	waits(fmt.Sprintf(policy, "large too", "args.amount > 9"), "a new condition on arguments")

	c.apply("", fmt.Sprintf(policy, "known", `size(args) > 2`), "applied")
	c.apply("", fmt.Sprintf(policy, "by person", `requester.role == "employee"`), "applied")

	s.Edit(func(t *config.Tenant) { config.Find(t.Servers, "payments").Mode = config.Observe })
	waits(fmt.Sprintf(stricter, "larger", "args.amount > 99"), "a new condition on arguments")
}

// This test is not parallel, since it sends the process's requests through a proxy on loopback.
func TestAgreeingToAMoveSendsNoLaterSecretToTheNewAddress(t *testing.T) {
	backend := upstreamtest.Serve(t, wire.Versions()...)
	proxy := networktest.Behind(t, backend.Config.URL.Value, map[string]string{
		"two.example.com": networktest.PublicAddress,
	})
	s := serve(t, local, querytest.New)
	s.Edit(func(t *config.Tenant) {
		t.Servers = append(t.Servers, &config.Server{
			Name: "crm", URL: config.Secret{Value: "http://one.example.com/mcp"}, Catalog: gatewaytest.Catalog("touch"),
		})
	})
	v := s.signedIn(admin)
	pending := s.script("ci").apply("", "servers: [{name: crm, url: 'http://two.example.com/mcp'}]", "pending")
	page := v.get(pageOf(pending))
	s.Edit(func(t *config.Tenant) {
		config.Find(t.Servers, "crm").Headers = map[string]config.Secret{"X-Key": {Value: storedSecret}}
	})
	answer := v.form(page).send()
	assert.Items(t, "the hosts contacted", proxy.Asked())
	answer.shows(422, "has also set how the server crm is reached")
}

func TestAPolicyThatTakesItsChannelToAnotherServerWaits(t *testing.T) {
	s := newSite(t)
	v := s.signedIn(admin)
	c := s.script("ci")
	const file = "channels: [{name: chat, type: slack, url: 'https://chat.invalid/T1'}]\n" +
		"policies: [{name: x, server: %s, tools: ['z*'], mode: observe, confirmation: four_eyes_required, notify: [chat]}]"
	v.form(v.get(pageOf(c.apply("", fmt.Sprintf(file, "files"), "pending")))).send().shows(303)
	moved := c.apply("", fmt.Sprintf(file, "payments"), "pending")
	assert.Contains(t, strings.Join(moved.WaitsFor, "\n"), "the channel chat is told")
}

func TestRemovingADisabledPersonWhoCouldSignOnWaits(t *testing.T) {
	s := newSite(t)
	c := s.script("ci")
	s.Edit(func(t *config.Tenant) {
		t.SignOn = &config.SignOn{
			Issuer: "https://id.invalid", ClientID: "gate", Roles: map[string][]string{"employee": {"staff"}},
		}
	})
	without := c.exported()
	s.Edit(func(t *config.Tenant) {
		t.Users = append(t.Users, &config.User{Email: "left@example.com", Role: config.Employee, Disabled: true})
	})
	c.apply("?prune=true", c.exported(), "unchanged")
	pending := c.apply("?prune=true", without, "pending")
	assert.Contains(t, strings.Join(pending.WaitsFor, "\n"), "left@example.com, who is disabled, is removed")
}

func TestAScriptInALoopCannotFillTheLog(t *testing.T) {
	s := newSite(t)
	c := s.script("ci")
	// Each file is about 1 MiB, and differs from the one before.
	file := func(round int) string {
		var tools strings.Builder
		for i := range 10 {
			fmt.Fprintf(&tools, "r%d-%d-%s*, ", round, i, strings.Repeat("a", 100_000))
		}
		return "policies: [{name: x, mode: observe, confirmation: not_allowed_for_ai, tools: [" + tools.String() + "]}]"
	}
	var last reply
	for round := 0; round < 12 && last.status != http.StatusTooManyRequests; round++ {
		last = c.post("/apply", file(round))
	}
	last.isProblem(http.StatusTooManyRequests, "16 MiB")

	c.apply("?dryRun=true", looserFile, "would_wait")
	c.post("/agents/"+s.Principal(s.PartnerBot.Bearer).Agent.ID+"/disable", "").isDone()
	s.script("other").apply("", looserFile, "pending")
	s.Clock.Advance(time.Hour)
	c.apply("", looserFile, "pending")
}
