package approval_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// This file has the fixture that the package's tests share.

// A fixture is a tenant with one held tool, one agent, and one person who approves.
type fixture struct {
	*gatewaytest.Tenant
	*approval.Service
	t        *testing.T
	approver *config.User
	bearer   string

	mu   sync.Mutex
	sent []approval.Dispatch
	// serve answers for the server; unreachable fails the connection to it.
	serve       func(approval.Dispatch) (string, error)
	unreachable error
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{Tenant: gatewaytest.New(t), t: t}
	f.serve = func(approval.Dispatch) (string, error) { return `{"content":[]}`, nil }
	f.approver = f.AddUser("controller@example.com", config.Manager, "finance")
	f.bearer = f.AddAgent("bot", f.AddUser("support@example.com", config.Employee))
	f.AddServer(&config.Server{
		Name:      "payments",
		Approvers: []config.Approver{"group:finance"},
		Catalog:   gatewaytest.Catalog("refund"),
	})
	f.restart(config.DefaultLimits())
	return f
}

func (f *fixture) expectFault(err error, want fault.Code) {
	f.t.Helper()
	if err == nil || fault.CodeOf(err) != want {
		f.t.Fatalf("got %v, want a fault with code %d", err, want)
	}
}

// restart opens the same data folder with a new service, as a new process would.
func (f *fixture) restart(limits config.Limits) {
	f.t.Helper()
	f.DB = storetest.OpenAt(f.t, f.DB.Dir, f.Clock)
	f.Cache = snapshot.NewCache(f.DB)
	people, err := identity.New(f.DB, f.Cache, &url.URL{Scheme: "http", Host: "localhost"})
	assert.NoError(f.t, err)
	f.Service = approval.New(f.DB, f.Cache, people, limits, slog.New(slog.DiscardHandler))
	assert.NoError(f.t, f.Recover(f.t.Context()))
}

// reconfigure changes the configuration as an admin would, revoking what it no longer allows.
// It checks that the forecast of the change had the right number of requests.
func (f *fixture) reconfigure(edit func(*config.Tenant)) {
	f.t.Helper()
	ctx := f.t.Context()
	change := approval.ConfigChange{Before: f.Snapshot(), At: f.DB.Now()}
	f.Edit(edit)
	change.After = f.Snapshot()
	forecast := assert.Must(approval.Forecast(ctx, f.DB.Read, f.DB.Keys, change))
	change.Open = assert.Must(f.Open(ctx, change.After.ID))
	fromMemory := assert.Must(approval.Forecast(ctx, f.DB.Read, f.DB.Keys, change))
	assert.Equal(f.t, fmt.Sprint(fromMemory), fmt.Sprint(forecast), "the forecast from the requests in memory")
	open := f.countNotDue()
	f.Write(func(tx *store.Tx) error { return approval.Reconcile(ctx, f.DB, tx, change.Before, change.After) })
	assert.Equal(f.t, forecast.Requests, open-f.countNotDue(), "the requests that were forecast to be revoked")
}

// countNotDue counts the open requests that are not past their deadline.
func (f *fixture) countNotDue() (count int) {
	for _, r := range assert.Must(f.Open(f.t.Context(), f.Snapshot().ID)) {
		if !r.Due(f.DB.Now()) {
			count++
		}
	}
	return count
}

// caller returns an agent whose calls go to the fixture's serve function.
func (f *fixture) caller(bearer string) approval.Caller {
	send := func(_ context.Context, d approval.Dispatch) (approval.Response, error) {
		f.mu.Lock()
		f.sent = append(f.sent, d)
		f.mu.Unlock()
		result, err := f.serve(d)
		if err != nil {
			return approval.Response{}, err
		}
		m, err := wire.Parse([]byte(`{"jsonrpc":"2.0","id":1,"result":` + result + `}`))
		return approval.Response{Message: m, Failed: m.Result.True("isError")}, err
	}
	return approval.Caller{
		Principal: f.Principal(bearer),
		Connect:   func(context.Context, *snapshot.Tool) (approval.Send, error) { return send, f.unreachable },
	}
}

// try makes a call to the held tool, and returns whatever comes of it.
func (f *fixture) try(ctx context.Context, caller approval.Caller, arguments string) (approval.Answer, error) {
	snap := f.Snapshot()
	tool := snap.Server("payments").Tool("refund")
	verdict := snapshot.Judge(caller.Principal, tool, []byte(arguments)).Verdict
	return f.Ask(ctx, caller, approval.Call{Snapshot: snap, Tool: tool, Verdict: verdict, Arguments: []byte(arguments)})
}

// call makes a call as the usual agent, and checks the state that it is told.
func (f *fixture) call(arguments string, want approval.State) approval.Answer {
	f.t.Helper()
	a, err := f.try(f.t.Context(), f.caller(f.bearer), arguments)
	assert.NoError(f.t, err)
	if a.State != want {
		f.t.Fatalf("the call with %s is %s (%s), want %s", arguments, a.State, a.Reason, want)
	}
	return a
}

// approve approves a request as the fixture's approver. A validity of zero means once.
func (f *fixture) approve(id string, validity time.Duration) error {
	return f.Approve(
		f.t.Context(),
		f.Actor(f.approver),
		approval.Choice{Requests: []string{id}, Validity: config.Validity(validity)},
		identity.Proof{},
	)
}

// approved holds a call and approves it.
func (f *fixture) approved(arguments string, validity time.Duration) string {
	f.t.Helper()
	id := f.call(arguments, approval.Pending).ID
	assert.NoError(f.t, f.approve(id, validity))
	return id
}

// expectState checks a request's stored state.
func (f *fixture) expectState(id string, want approval.State) {
	f.t.Helper()
	row, err := f.DB.Read.GetRequest(f.t.Context(), f.ID, id)
	assert.NoError(f.t, err)
	if row.State != string(want) {
		f.t.Fatalf("the request is %s (%s), want %s", row.State, row.Reason, want)
	}
}

// expectRuns checks how many calls the server has been sent.
func (f *fixture) expectRuns(want int) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.sent) != want {
		f.t.Fatalf("the server saw %d calls, want %d", len(f.sent), want)
	}
}

// stall starts a call, and returns once the server has it. Finish lets that server answer, and waits for the call.
func (f *fixture) stall(ctx context.Context, arguments string) (finish func() approval.Answer) {
	started := make(chan struct{})
	release := make(chan struct{})
	done := make(chan approval.Answer)
	usual := f.serve
	f.serve = func(d approval.Dispatch) (string, error) {
		close(started)
		<-release
		return usual(d)
	}
	go func() {
		a, _ := f.try(ctx, f.caller(f.bearer), arguments)
		done <- a
	}()
	<-started
	f.serve = usual
	return func() approval.Answer {
		close(release)
		return <-done
	}
}
