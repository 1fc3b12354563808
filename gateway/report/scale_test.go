package report_test

import (
	"context"
	"net/url"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/report"
	"github.com/countersign-mcp/countersign/gateway/report/reporttest"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// The second service stands for another replica: it shares the database, and hears no signal.
func TestTheInboxFollowsChangesMadeElsewhere(t *testing.T) {
	o := newOffice(t)
	elsewhere := report.New(o.DB, o.Cache, approval.New(o.DB, o.Cache, nil, config.Limits{}, nil), o.Pool, o.Notary)
	expect := func(email string, tab report.Tab, want ...string) {
		t.Helper()
		inbox := must(elsewhere.Inbox(t.Context(), o.As(email), report.InboxQuery{Tab: tab}))
		var got []string
		for _, row := range slices.Concat(inbox.Groups...) {
			got = append(got, row.ID)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s of %s: got %q, want %q", tab, email, got, want)
		}
		if count := must(elsewhere.Waiting(t.Context(), o.As(email))); count != inbox.Counts[report.Waiting] {
			t.Errorf("the badge of %s has %d, and the tab %d", email, count, inbox.Counts[report.Waiting])
		}
	}
	o.AddPolicy(&config.Policy{
		Name: "odd", Tools: []string{"refund"}, When: "args.amount == 13", Confirmation: config.Confirm, Approvers: []config.Approver{reporttest.Manager},
	})
	first := o.Bot.Refund(small).ID
	expect(reporttest.Approver, report.Waiting, first)
	odd, last := o.Bot.Refund(`{"amount":13}`).ID, o.Bot.Refund(`{"amount":41}`).ID
	expect(reporttest.Approver, report.Waiting, last, odd, first)

	o.Approve(reporttest.Approver, odd, 0)
	expect(reporttest.Approver, report.Waiting, last, first)
	expect(reporttest.Approver, report.InProgress, odd)
	expect(reporttest.Second, report.Waiting, last, odd, first)

	o.Deny(reporttest.Second, odd, "")
	o.Approve(reporttest.Second, last, 0)
	expect(reporttest.Approver, report.Waiting, first)
	expect(reporttest.Approver, report.InProgress, last)
}

func TestALongLogIsVerifiedBehindThePage(t *testing.T) {
	o := newOffice(t)
	const length = 7000
	auditor := o.As(reporttest.Viewer)
	if err := o.DB.Write(t.Context(), func(tx *store.Tx) (err error) {
		for i := 0; i < length && err == nil; i++ {
			err = audit.Append(tx, audit.ByActor(report.Exported, auditor))
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	chain := func() report.Chain {
		return must(o.Report.Log(t.Context(), auditor, report.LogQuery{Filters: url.Values{"after": {"6999"}}}, 0)).Chain
	}
	await := func(what string, done func(report.Chain) bool) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); !done(chain()); runtime.Gosched() {
			if time.Now().After(deadline) {
				t.Fatalf("the chain never %s: %+v", what, chain())
			}
		}
	}
	if got := chain(); got.Broken != nil || got.Verified == 0 || got.Verified >= length || got.Length != length {
		t.Fatalf("one page should verify only a part: %+v", got)
	}
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() { o.Report.Run(ctx); close(stopped) }()
	defer func() { stop(); <-stopped }()
	await("verified", func(c report.Chain) bool { return c.Verified == length && c.Broken == nil })

	// No page goes back over what is verified, so only a fresh pass can find this.
	storetest.Unguard(t, o.DB.Dir)
	if err := storetest.Tamper(t, o.DB.Dir, `UPDATE events SET record = replace(record, 'exported', 'imported') WHERE seq = 5000`); err != nil {
		t.Fatal(err)
	}
	o.Clock.Advance(2 * time.Minute)
	await("broke", func(c report.Chain) bool { return c.Broken != nil && c.Broken.Seq == 5000 })
}
