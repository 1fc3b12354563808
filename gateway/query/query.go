// Package query answers the console's questions about requests, grants, the log and the configuration. Each method
// takes the acting person, returns only what they may see, and gives people and agents by name. Results are plain
// data that cannot hold a credential. How they are worded and laid out is left to the caller.
package query

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit/lookup"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/store"
)

// Service makes authorized reads. It is safe for concurrent use.
type Service struct {
	db        *store.Store
	cache     *snapshot.Cache
	approvals *approval.Service
	pool      *upstream.Pool
	signer    *proof.Signer
	chains    *proof.ChainMonitor
	lookups   *lookup.Index
	// uses remembers, by an agent's id, when the agent last made a call.
	uses sync.Map
}

// New returns the service. The pool is asked for the health of servers.
func New(
	db *store.Store,
	cache *snapshot.Cache,
	approvals *approval.Service,
	pool *upstream.Pool,
	signer *proof.Signer,
) *Service {
	return &Service{
		db:        db,
		cache:     cache,
		approvals: approvals,
		pool:      pool,
		signer:    signer,
		chains:    proof.NewChainMonitor(db, signer),
		lookups:   lookup.NewIndex(db),
	}
}

// Run reads ahead what the log's pages look up, and then verifies long logs in the background until the context ends.
// See proof.ChainMonitor.
func (s *Service) Run(ctx context.Context) {
	// A page that needs what could not be read here reads it again, and reports the cause.
	tenants, _ := s.cache.Readable(ctx)
	for _, tenant := range tenants {
		_ = s.lookups.Warm(ctx, tenant.ID)
	}
	s.chains.Run(ctx)
}

// Now reads the gateway's clock. Times in results should be compared with it.
func (s *Service) Now() time.Time { return s.db.Now() }

// Watch returns a channel that receives when a request or grant of the actor's tenant may have changed.
// The caller must end the context to stop watching.
func (s *Service) Watch(ctx context.Context, actor access.Actor) <-chan struct{} {
	changed, stop := s.db.Watch(store.InboxTopic(actor.TenantID))
	context.AfterFunc(ctx, stop)
	return changed
}

// A reading is the state of one call of a Service method: who is asking, and the configuration and the time that
// the whole answer is based on.
type reading struct {
	*Service
	actor access.Actor
	snap  *snapshot.Snapshot
	now   time.Time
	// bytesLeft is how many more bytes of arguments this call may decrypt.
	bytesLeft int64
	// decrypted counts the requests whose arguments it has decrypted to summarize them.
	decrypted int
	// knownOpen are the tenant's open requests, once openRequests has read them.
	knownOpen []*approval.Request
	// sealed are the arguments that prepareSummaries has read.
	sealed approval.SealedArguments
}

// open checks that the actor has a permission, and starts a reading of the tenant's current configuration.
func (s *Service) open(ctx context.Context, actor access.Actor, need access.Permission) (*reading, error) {
	if err := actor.Need(need); err != nil {
		return nil, err
	}
	snap, err := s.cache.Current(ctx, actor.TenantID)
	if err != nil {
		return nil, fmt.Errorf("loading the configuration: %w", err)
	}
	return &reading{Service: s, actor: actor, snap: snap, now: s.db.Now(), bytesLeft: decryptBudget}, nil
}

// personName returns the name of a person. The user is nil if they have been removed.
func personName(user *config.User) string {
	if user == nil {
		return "a removed person"
	}
	return user.DisplayName()
}

// agentName returns the name of an agent. The agent is nil if it has been removed.
func agentName(agent *config.Agent) string {
	if agent == nil {
		return "a removed agent"
	}
	return agent.Name
}
