package admin

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/upstream"
)

// This file lets the author of a change follow and stop the tests of its servers. A command may take minutes to answer.

var errTestStopped = fault.New(fault.Conflict, "the test was stopped, and nothing was saved")

// A ServerTest is a server whose answer a change is waiting for.
type ServerTest struct {
	Server string
	Began  time.Time
	// LastLine is what the server's command last wrote, without the configured secrets.
	LastLine string

	author testAuthor
}

// A testAuthor is who may see a test. The user is empty for a command.
type testAuthor struct{ tenant, user string }

func authorOf(actor access.Actor) testAuthor {
	author := testAuthor{tenant: actor.TenantID}
	if actor.User != nil {
		author.user = actor.User.ID
	}
	return author
}

// runningTests are the tests that this process is running, oldest first.
type runningTests struct {
	mu    sync.Mutex
	tests []*ServerTest
}

// begin lists a test until end is called. The server must be read under the returned context.
func (r *runningTests) begin(ctx context.Context, actor access.Actor, server string) (_ context.Context, end func()) {
	test := &ServerTest{Server: server, Began: time.Now(), author: authorOf(actor)}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tests = append(r.tests, test)
	ctx = upstream.WithOutput(ctx, func(line string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		test.LastLine = line
	})
	return ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.tests = slices.DeleteFunc(r.tests, func(other *ServerTest) bool { return other == test })
	}
}

// ServerTests returns the tests that this process is running for the actor's own changes.
func (s *Service) ServerTests(actor access.Actor) (own []ServerTest) {
	s.running.mu.Lock()
	defer s.running.mu.Unlock()
	for _, test := range s.running.tests {
		if test.author == authorOf(actor) {
			own = append(own, *test)
		}
	}
	return own
}

// testServers reads the servers' catalogs into the proposal, unless its author stops that.
func (s *Service) testServers(ctx context.Context, actor access.Actor, p *Proposal, servers []*config.Server) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.Stop:
			cancel(errTestStopped)
		case <-ctx.Done():
		}
	}()
	return s.readServers(ctx, actor, p, servers)
}

// markTested gives the pool the result of each test whose server has been saved.
func (s *Service) markTested(p *Proposal, result *Result, tested []*config.Server) {
	for _, server := range tested {
		saved := result.Snapshot.Server(server.Name)
		// A server behind OAuth has only said where its tokens come from.
		if saved != nil && !saved.UsesOAuth() && !p.DryRun {
			s.pool.MarkTested(saved.Server)
		}
	}
}
