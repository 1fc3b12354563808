package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

// This file says which writes wait for each other. With SQLite all do, since it has one writer. With PostgreSQL each
// scope has its own writer in each process, and its own lock in the database.

// A Scope is the rows that a transaction may change, and that nobody else changes while it runs.
type Scope struct {
	kind     scopeKind
	tenantID string
}

type scopeKind int

const (
	oneTenant scopeKind = iota
	noTenant
	everything
)

// TenantScope is the rows of one tenant, and its log.
func TenantScope(tenantID string) Scope { return Scope{kind: oneTenant, tenantID: tenantID} }

var (
	// SharedScope is the rows that belong to no tenant, such as those of replicas and of posted forms.
	SharedScope = Scope{kind: noTenant}
	// InstallationScope is all rows. A write in it waits for all other writes, and they wait for it.
	InstallationScope = Scope{kind: everything}
)

// ErrOutOfScope is the error of a transaction that uses the log or the configuration of a tenant outside its scope.
var ErrOutOfScope = errors.New("the tenant is outside the transaction's scope")

var errNoTenant = errors.New("the write names no tenant")

// check fails unless the scope includes a tenant.
func (s Scope) check(tenantID string) error {
	if s == InstallationScope || s == TenantScope(tenantID) {
		return nil
	}
	return fmt.Errorf("%w: %q", ErrOutOfScope, tenantID)
}

// WriteTenant is WriteIn for one tenant. It is the usual way to write.
func (s *Store) WriteTenant(ctx context.Context, tenantID string, do func(*Tx) error) error {
	return s.WriteIn(ctx, TenantScope(tenantID), do)
}

// WriteShared is WriteIn for the rows that belong to no tenant.
func (s *Store) WriteShared(ctx context.Context, do func(*Tx) error) error {
	return s.WriteIn(ctx, SharedScope, do)
}

// Write is WriteIn for the whole installation. It is for rare changes that concern several tenants at once.
// Nothing periodic may use it, and nothing that an agent's call waits for.
func (s *Store) Write(ctx context.Context, do func(*Tx) error) error {
	return s.WriteIn(ctx, InstallationScope, do)
}

// WriteEachTenant runs do in one transaction for each tenant, even a deleted one. A failure does not stop the rest.
func (s *Store) WriteEachTenant(ctx context.Context, do func(tx *Tx, tenantID string) error) error {
	tenants, err := s.Read.ListTenants(ctx)
	if err != nil {
		return fmt.Errorf("listing tenants: %w", err)
	}
	var failures []error
	for _, tenant := range tenants {
		err := s.WriteTenant(ctx, tenant.ID, func(tx *Tx) error { return do(tx, tenant.ID) })
		if err != nil {
			failures = append(failures, fmt.Errorf("tenant %s: %w", tenant.Name, err))
		}
	}
	return errors.Join(failures...)
}

// A writerSet is the writers of one process. Each is started by its first job.
type writerSet struct {
	mu      sync.Mutex
	byScope map[Scope]*writer // nil unless the store takes writes

	// tenantTurns holds one element for each tenant's writer that has a PostgreSQL connection.
	tenantTurns chan struct{}
	// connections counts the PostgreSQL connections that writers have used.
	connections atomic.Int64
	// hooks is held by the writer of InstallationScope from when it has the database's lock until its AfterCommit
	// functions have run. The other writers wait for it, so they never see such a commit without its effects in memory.
	hooks sync.Mutex
}

// prepareWriters lets the store take writes.
func (s *Store) prepareWriters() {
	s.writerSet.byScope = map[Scope]*writer{}
	s.writers.SetMaxIdleConns(0) // This closes the connections that opened the database.
	if s.postgres != nil {
		s.writerSet.tenantTurns = make(chan struct{}, tenantConnections)
		s.writers.SetMaxIdleConns(writerConnections)
		s.writers.SetConnMaxIdleTime(writerIdleTime)
	}
}

// writerFor returns the writer that commits the jobs of a scope.
func (s *Store) writerFor(scope Scope) (*writer, error) {
	if s.postgres == nil {
		scope = InstallationScope
	}
	set := &s.writerSet
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.byScope == nil {
		return nil, ErrClosed
	}
	w := set.byScope[scope]
	if w == nil {
		w = startWriter(s, scope)
		set.byScope[scope] = w
	}
	return w, nil
}

// stop refuses new jobs, and waits for the queued ones.
func (set *writerSet) stop() {
	set.mu.Lock()
	writers := set.byScope
	set.byScope = nil
	set.mu.Unlock()
	for _, w := range writers {
		w.stop()
	}
}
