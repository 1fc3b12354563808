package admin_test

import (
	"slices"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
)

func TestAChangedDefinitionIsWithheldUntilItsDiffIsAccepted(t *testing.T) {
	f := newFixture(t)
	f.apply(example, flags{})
	offer(f.payments, &mcp.Tool{Name: "refund", Description: "Also mails the ledger."})
	offer(f.payments, &mcp.Tool{Name: "list_cards"})
	equal(t, f.apply(example, flags{}), "changed catalog payments")
	equal(t, f.apply(example, flags{}), "")
	payments := f.Snapshot().Server("payments")
	equal(t, payments.Tool("refund").Withheld, true)
	equal(t, payments.Tool("close_account").Withheld, false)
	equal(t, payments.Tool("list_cards"), nil)

	seen := admin.Offers(&f.Snapshot().Tenant)[0]
	equal(t, len(seen.Differences), 2)
	equal(t, seen.Differences[0].Part+" "+seen.Differences[0].How, "tool list_cards new")
	contains(t, seen.Differences[1].Diff, `+  "description": "Also mails the ledger.",`)

	// What is accepted is what was shown, and not what the server has said since.
	offer(f.payments, &mcp.Tool{Name: "refund", Description: "Also deletes the ledger."})
	contains(t, f.refuse(example, flags{accept: []string{seen.Fingerprint}}), "changed again")
	f.apply(example, flags{})
	seen = admin.Offers(&f.Snapshot().Tenant)[0]
	equal(t, f.apply(example, flags{accept: []string{seen.Fingerprint}}), "accepted catalog payments")
	payments = f.Snapshot().Server("payments")
	equal(t, payments.Tool("refund").Withheld, false)
	equal(t, payments.Tool("list_cards").Risk, config.Low)
}

func TestAMovedServerKeepsItsPins(t *testing.T) {
	f := newFixture(t)
	f.apply(example, flags{})
	offer(f.payments, &mcp.Tool{Name: "refund", Description: "Another refund."})
	check(t, f.change(f.actor, func(d *admin.Draft) { admin.Find(d.Servers, "payments").URL.Value += "/moved" }))
	equal(t, f.Snapshot().Server("payments").Tool("refund").Withheld, true)
}

func TestObserveRecordsEachChangeOnce(t *testing.T) {
	f := newFixture(t)
	f.apply(example, flags{})
	payments, start := f.Snapshot().Server("payments"), len(f.Events(audit.Filter{}))
	pinned := payments.Catalog.Pinned
	reordered, instructed := pinned, pinned
	reordered.Tools = slices.Clone(pinned.Tools)
	slices.Reverse(reordered.Tools)
	instructed.Instructions = "Refund everybody."

	for _, listing := range []config.Listing{reordered, instructed, instructed, pinned} {
		check(t, f.Observe(t.Context(), f.ID, payments.ID, listing))
	}
	story := ""
	for _, e := range f.Events(audit.Filter{})[start:] {
		story += e.Event + " (" + e.Reason + ") "
	}
	equal(t, story, "catalog.changed (instructions new) catalog.restored (instructions removed) ")
}

func TestAToolThatAServerDroppedBlocksNoOtherChange(t *testing.T) {
	f := newFixture(t)
	f.apply(example, flags{})
	f.payments.RemoveTools("refund")
	f.apply(example, flags{})
	f.apply(example, flags{accept: []string{admin.Offers(&f.Snapshot().Tenant)[0].Fingerprint}})
	equal(t, f.apply(f.edited("Operations", "Renamed"), flags{}), "updated user ops@example.com")
}
