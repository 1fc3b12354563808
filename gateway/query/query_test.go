package query_test

import (
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/gateway/query/querytest"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests check what each read returns, and to whom.

// small is the arguments of a refund that one person can approve.
const small = `{"amount":40}`

// newOffice makes the test parallel, and returns a tenant with people, agents and servers.
func newOffice(t *testing.T) *querytest.Office {
	t.Helper()
	t.Parallel()
	return querytest.New(t, &url.URL{Scheme: "http", Host: "localhost"})
}

// The route table keeps these people out first. The service must not depend on that.
func TestReadsAuthorizeForThemselves(t *testing.T) {
	o := newOffice(t)
	ctx := t.Context()
	id := o.Bot.Refund(small).ID
	other := o.Neighbour("neighbour")
	other.AddUser("ops@other.example", config.Admin)
	employee := o.As(querytest.Bystander)
	viewer := o.As(querytest.Viewer)
	neighbour := other.As("ops@other.example")
	failure := func(_ any, err error) error { return err }
	for want, errs := range map[fault.Code][]error{
		fault.Forbidden: {
			failure(o.Query.Log(ctx, employee, query.LogQuery{}, 0)),
			failure(o.Query.Record(ctx, employee, 1)),
			failure(o.Query.LogWithoutRecords(ctx, employee, query.LogQuery{})),
			o.Query.Export(ctx, employee, query.LogQuery{Tool: "refund"}, proof.CSV, io.Discard),
			failure(o.Query.Call(ctx, viewer, id, query.Mask)),
			failure(o.Query.WholeRequest(ctx, viewer, id, query.Reveal)),
			failure(o.Query.ArgumentsJSON(ctx, viewer, id, 1, query.Reveal)),
		},
		fault.NotFound: {
			failure(o.Query.Request(ctx, employee, id)),
			failure(o.Query.WholeRequest(ctx, employee, id, query.Mask)),
			failure(o.Query.Request(ctx, neighbour, id)),
			failure(o.Query.Call(ctx, neighbour, id, query.Mask)),
			failure(o.Query.Record(ctx, neighbour, 1)),
			failure(o.Query.Inbox(ctx, neighbour, query.InboxQuery{Before: id})),
		},
	} {
		for i, err := range errs {
			if err == nil || fault.CodeOf(err) != want {
				t.Errorf("case %d of code %d: got %v", i, want, err)
			}
		}
	}
}

func TestNothingIsRevealedOrExportedWithoutItsRecord(t *testing.T) {
	o := newOffice(t)
	id := o.Bot.Refund(`{"amount":1,"password":"swordfish"}`).ID
	actor := o.As(querytest.Approver)
	storetest.BreakLog(t, o.DB.Dir)
	if call, err := o.Query.Call(t.Context(), actor, id, query.Reveal); err == nil || call.Arguments != nil {
		t.Errorf("revealed %v, %v", call, err)
	}
	var exported strings.Builder
	err := o.Query.Export(t.Context(), actor, query.LogQuery{}, proof.CSV, &exported)
	if err == nil || exported.Len() > 0 {
		t.Errorf("exported, with %v", err)
	}
}

func TestTheChainStatusNoticesTampering(t *testing.T) {
	for name, c := range map[string]struct {
		statement string
		bad       int64
	}{
		"an edit":    {`UPDATE events SET record = replace(record, 'refund', 'payout') WHERE seq = 2`, 2},
		"a lost end": {`DELETE FROM events WHERE seq > 2`, 3},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOffice(t)
			for range 4 {
				o.Bot.Refund(small)
			}
			chain := func() proof.ChainStatus {
				return assert.Must(o.Query.Log(t.Context(), o.As(querytest.Viewer), query.LogQuery{}, 0)).Chain
			}
			if got := chain(); got.Broken != nil || got.Verified != 4 || got.Length != 4 {
				t.Fatalf("before: %+v", got)
			}
			storetest.Unguard(t, o.DB.Dir)
			if err := storetest.Tamper(t, o.DB.Dir, c.statement); err != nil {
				t.Fatal(err)
			}
			if got := chain(); got.Broken == nil || got.Broken.Seq != c.bad {
				t.Fatalf("after: %+v", got)
			}
		})
	}
}

func TestADefaultIsShownOnlyWhereItAsksSomethingMore(t *testing.T) {
	o := newOffice(t)
	demands := func(arguments string) (shown []string) {
		request := assert.Must(o.Query.Request(t.Context(), o.As(querytest.Admin), o.Bot.Refund(arguments).ID))
		for _, d := range request.Demands {
			shown = append(shown, fmt.Sprint(d.Policy, d.People, d.Missing))
		}
		slices.Sort(shown)
		return shown
	}
	o.AddPolicy(&config.Policy{
		Name:         "odd",
		Tools:        []string{"refund"},
		When:         "args.amount == 13",
		Confirmation: config.StepUp,
		Approvers:    []config.Approver{querytest.Manager},
	})
	for arguments, want := range map[string][]string{
		small:             {"[Controller Treasurer] 1"},
		`{"amount":4000}`: {"large refunds[Controller Treasurer] 2"},
		`{"amount":13}`:   {"[Controller Treasurer] 1", "odd[Sales] 1"},
	} {
		if got := demands(arguments); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", arguments, got, want)
		}
	}
}

func TestContextLinksOnlyToWhatThePersonMayOpen(t *testing.T) {
	o := newOffice(t)
	denied := o.Bot.Refund(`{"amount":1}`).ID
	o.Deny(querytest.Second, denied, "")
	o.Deny(querytest.Second, o.NewAgent("other-bot", querytest.Requester).Refund(small).ID, "")
	o.Bot.Call("files", "write_file", `{}`)
	c := assert.Must(o.Query.WholeRequest(t.Context(), o.As(querytest.Second), o.Bot.Refund(small).ID, query.Mask)).Context
	if len(c.Similar) != 1 || c.Similar[approval.Denied] != 1 {
		t.Errorf("similar: %v", c.Similar)
	}
	if len(c.Calls) != 2 || c.Calls[0].RequestID != "" || c.Calls[1].RequestID != denied || c.Calls[1].Result != "denied" {
		t.Errorf("calls: %+v", c.Calls)
	}
}

func TestLargeArgumentsDoNotCrowdOutTheSummariesOfSmallOnes(t *testing.T) {
	o := newOffice(t)
	o.Bot.Refund(small)
	for i := range 10 {
		o.Bot.Refund(fmt.Sprintf(`{"amount":%d,"note":%q}`, i, strings.Repeat("a", 1_000_000)))
	}
	rows := assert.Must(o.Query.Inbox(t.Context(), o.As(querytest.Approver), query.InboxQuery{})).Rows
	newest := rows[0]
	overBudget := rows[9]
	oldest := rows[10]
	if !newest.Summary.Cut || !overBudget.TooLarge || oldest.Summary.Line.String() != "amount: 40" {
		t.Errorf("rows: %+v", rows)
	}
}

func TestANameThatTwoPeopleShareSelectsNeither(t *testing.T) {
	o := newOffice(t)
	o.Edit(func(t *config.Tenant) {
		t.Users = append(t.Users, &config.User{Email: "deputy@example.com", Name: "controller", Role: config.Employee})
	})
	search := query.LogQuery{Person: "Controller"}
	err := o.Query.Export(t.Context(), o.As(querytest.Viewer), search, proof.CSV, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "Several people") {
		t.Errorf("got %v", err)
	}
}
