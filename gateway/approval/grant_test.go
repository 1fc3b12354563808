package approval_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/config"
)

func TestAGrantCoversOneAgentForItsTime(t *testing.T) {
	g := newGate(t)
	sibling := g.call(other, approval.Pending).ID
	g.Clock.Advance(time.Hour)
	g.approved(small, 30*time.Minute)
	g.is(sibling, approval.Approved)
	g.ran(0)

	g.Clock.Advance(29 * time.Minute)
	for _, arguments := range []string{small, other, large, large} {
		g.call(arguments, approval.Succeeded)
	}
	g.ran(4)
	colleague := g.AddAgent("other-bot", g.Principal(g.bearer).User)
	if a, err := g.try(t.Context(), g.caller(colleague), small); err != nil || a.State != approval.Pending {
		t.Errorf("another agent of the same user got %+v, %v", a.Request, err)
	}
	g.Clock.Advance(time.Minute)
	g.call(small, approval.Pending)
}

func TestAGrantCoversOnlyDemandsThatWereMet(t *testing.T) {
	g := newGate(t)
	g.AddUser("treasurer@example.com", config.Manager, "finance")
	g.AddPolicy(&config.Policy{Confirmation: config.FourEyes, When: "args.amount > 1000"})
	sibling := g.call(large, approval.Pending).ID
	g.approved(small, time.Hour)
	g.is(sibling, approval.Pending)
	g.call(`{"amount":7000}`, approval.Pending)
	g.call(other, approval.Succeeded)
}

func TestAGrantEndsWithItsApprover(t *testing.T) {
	g := newGate(t)
	g.AddUser("treasurer@example.com", config.Manager, "finance")
	g.approved(small, time.Hour)
	g.Edit(func(t *config.Tenant) { t.Users[0].Disabled = true })
	g.call(other, approval.Pending)
}

func TestRevokingAGrantStopsWhatHasNotRun(t *testing.T) {
	g := newGate(t)
	sibling := g.call(other, approval.Pending).ID
	origin := g.approved(small, time.Hour)
	grants, err := g.Grants(t.Context(), g.Actor(g.approver))
	if err != nil || len(grants) != 1 || grants[0].Uses != 1 {
		t.Fatalf("got %+v, %v", grants, err)
	}
	g.must(g.RevokeGrant(t.Context(), g.Actor(g.approver), grants[0].ID))
	g.is(origin, approval.Revoked)
	g.is(sibling, approval.Revoked)
	g.call(other, approval.Pending)
}

func TestTakingBackAnApprovalTakesItsGrant(t *testing.T) {
	g := newGate(t)
	id := g.approved(small, time.Hour)
	g.must(g.Deny(t.Context(), g.Actor(g.approver), id, ""))
	g.is(id, approval.Revoked)
	g.call(other, approval.Pending)
}

func TestUnderAGrantASecondCallIsNotARetry(t *testing.T) {
	g := newGate(t)
	g.approved(small, time.Hour)
	finish := g.stall(t.Context(), other)
	g.call(other, approval.Succeeded)
	finish()
	g.ran(2)
}

func TestUnderAGrantARetryIsNotASecondCall(t *testing.T) {
	g := newGate(t)
	g.approved(small, time.Hour)
	ctx, leave := context.WithCancel(t.Context())
	finish := g.stall(ctx, other)
	leave()
	finish()
	if !g.call(other, approval.Succeeded).Replayed {
		t.Error("the retry did not get the kept result")
	}
	g.ran(1)
}

func TestAGrantNeverCoversTheTwinOfAnUnknownCall(t *testing.T) {
	g := newGate(t)
	g.approved(small, time.Hour)
	usual := g.serve
	g.serve = func(approval.Dispatch) (string, error) { return "", errors.New("the stream was cut") }
	g.call(other, approval.Unknown)
	g.serve = usual
	g.approved(other, 0)
	g.call(other, approval.Succeeded)
	g.call(other, approval.Succeeded)
}
