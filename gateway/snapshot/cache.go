package snapshot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file keeps the snapshots of all tenants in memory, and reloads one when the store has a newer version.

// ErrStale means that the configuration moved after a call was judged. Authenticate and judge it again.
var ErrStale = errors.New("the configuration has changed")

// ErrUnknownToken is the answer both for a token that never existed and for one that is revoked.
var ErrUnknownToken = fault.New(fault.Unauthenticated, "the bearer token is unknown or has been revoked")

// Cache keeps the latest committed snapshot of each tenant.
type Cache struct {
	db      *store.Store
	mu      sync.Mutex // held to replace tenants
	tenants atomic.Pointer[map[string]*Snapshot]
}

// NewCache returns an empty cache, which fills as it is asked.
func NewCache(db *store.Store) *Cache {
	c := &Cache{db: db}
	c.tenants.Store(&map[string]*Snapshot{})
	return c
}

// Authenticate resolves a bearer token. For a known one it reads only memory, so the snapshot may be
// behind: the transaction that records the call must Check it. The agent or its user may be disabled.
func (c *Cache) Authenticate(ctx context.Context, bearer string) (*Snapshot, access.Principal, error) {
	hash := config.HashToken(bearer)
	if s, p := c.findInMemory(hash); s != nil && !p.Agent.Disabled && !p.User.Disabled {
		return s, p, nil
	}
	tenants, err := c.Readable(ctx)
	for _, s := range tenants {
		if token := s.tokens[hash]; token != nil {
			return s, s.principals[token.ID], nil
		}
	}
	if err != nil {
		return nil, access.Principal{}, err
	}
	return nil, access.Principal{}, ErrUnknownToken
}

// Holder is Authenticate for a credential that names its token.
func (c *Cache) Holder(ctx context.Context, tenantID, tokenID string) (*Snapshot, access.Principal, error) {
	if s := c.cached(tenantID); s != nil {
		if p, ok := s.Principal(tokenID); ok && !p.Agent.Disabled && !p.User.Disabled {
			return s, p, nil
		}
	}
	s, err := c.Current(ctx, tenantID)
	if fault.CodeOf(err) == fault.NotFound {
		return nil, access.Principal{}, ErrUnknownToken
	}
	if err != nil {
		return nil, access.Principal{}, err
	}
	if p, ok := s.Principal(tokenID); ok {
		return s, p, nil
	}
	return nil, access.Principal{}, ErrUnknownToken
}

// cached returns the snapshot of a tenant that is in memory, or nil. It may be out of date.
func (c *Cache) cached(tenantID string) *Snapshot { return (*c.tenants.Load())[tenantID] }

// findInMemory returns the snapshot that has a bearer token with this hash, and who holds it. The snapshot is nil if
// none has.
func (c *Cache) findInMemory(hash string) (*Snapshot, access.Principal) {
	for _, s := range *c.tenants.Load() {
		if token := s.tokens[hash]; token != nil {
			return s, s.principals[token.ID]
		}
	}
	return nil, access.Principal{}
}

// Check returns ErrStale unless the snapshot has the configuration and the sign-ons that the transaction sees.
// After ErrStale, call Current before judging again.
func (s *Snapshot) Check(tx *store.Tx) error {
	version, err := tx.ConfigVersion(s.ID)
	if err != nil {
		return err
	}
	signOnVersion, err := tx.SignOnVersion(s.ID)
	if err != nil {
		return err
	}
	if version != s.Version || signOnVersion != s.SignOnVersion {
		return ErrStale
	}
	return nil
}

// Version returns the latest version of a tenant's configuration that this process has seen. It reads only memory.
func (c *Cache) Version(tenantID string) int64 {
	if s := c.cached(tenantID); s != nil {
		return s.Version
	}
	return -1
}

// Current returns a tenant's configuration as last committed, by any process. But see JustChecked.
func (c *Cache) Current(ctx context.Context, tenantID string) (*Snapshot, error) {
	if s := c.cached(tenantID); s != nil && wasJustChecked(ctx, tenantID) {
		return s, nil
	}
	row, err := c.db.Read.GetTenant(ctx, tenantID)
	if errors.Is(err, store.ErrNotFound) {
		return nil, fault.New(fault.NotFound, "there is no such tenant")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the tenant: %w", err)
	}
	return c.refresh(ctx, row)
}

// All returns every tenant's current configuration, the oldest tenant first.
func (c *Cache) All(ctx context.Context) ([]*Snapshot, error) {
	all, err := c.Readable(ctx)
	if err != nil {
		return nil, err
	}
	return all, nil
}

// Readable is All for work that must go on for the other tenants when one cannot be read.
// It returns the tenants that could be read, together with the errors of the rest.
func (c *Cache) Readable(ctx context.Context) ([]*Snapshot, error) {
	rows, err := c.db.Read.ListTenants(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing tenants: %w", err)
	}
	var readable []*Snapshot
	var failures []error
	for _, row := range rows {
		s, err := c.refresh(ctx, row)
		if err != nil {
			failures = append(failures, fmt.Errorf("reading tenant %s: %w", row.Name, err))
			continue
		}
		readable = append(readable, s)
	}
	return readable, errors.Join(failures...)
}

// Named returns the current configuration of the tenant with this name.
func (c *Cache) Named(ctx context.Context, name string) (*Snapshot, error) {
	all, err := c.All(ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(all, func(s *Snapshot) bool { return strings.EqualFold(s.Name, strings.TrimSpace(name)) })
	if i < 0 {
		return nil, fault.New(fault.NotFound, "there is no tenant named %q in %s", name, c.db.Dir)
	}
	return all[i], nil
}

// In returns a tenant's configuration as the transaction sees it.
func (c *Cache) In(ctx context.Context, tx *store.Tx, tenantID string) (*Snapshot, error) {
	if s := c.cached(tenantID); s != nil {
		if err := s.Check(tx); !errors.Is(err, ErrStale) {
			return s, err
		}
	}
	row, err := tx.GetTenant(ctx, tenantID)
	if err != nil {
		return nil, fmt.Errorf("reading the tenant: %w", err)
	}
	s, err := c.load(ctx, tx.Queries, row)
	if err != nil {
		return nil, err
	}
	tx.AfterCommit(func() { c.keep(s) })
	return s, nil
}

// refresh returns a snapshot that is at least as new as a tenant's committed row, and loads it if need be.
func (c *Cache) refresh(ctx context.Context, row store.Tenant) (*Snapshot, error) {
	if s := c.cached(row.ID); s != nil && !s.olderThan(row.ConfigVersion, row.SignOnVersion) {
		return s, nil
	}
	s, err := c.load(ctx, c.db.Read, row)
	if err != nil {
		return nil, err
	}
	c.keep(s)
	// The change may be another process's, which could not signal this one.
	c.db.Signal(store.ConfigTopic)
	c.db.Signal(store.InboxTopic(row.ID))
	return s, nil
}

// load returns the snapshot for a tenant's row. If only the sign-ons have changed, it reads only those.
func (c *Cache) load(ctx context.Context, db *store.Queries, row store.Tenant) (*Snapshot, error) {
	if known := c.cached(row.ID); known != nil && known.Version == row.ConfigVersion {
		return known.withSignOns(ctx, db, row.SignOnVersion)
	}
	s, err := c.loadConfig(ctx, db, row)
	if err != nil {
		return nil, err
	}
	return s.withSignOns(ctx, db, row.SignOnVersion)
}

// loadConfig reads a tenant's configuration into a snapshot that has no sign-ons yet.
func (c *Cache) loadConfig(ctx context.Context, db *store.Queries, row store.Tenant) (*Snapshot, error) {
	secret, err := c.db.Keys.TenantSecret(row)
	if err != nil {
		return nil, err
	}
	tenant, err := c.read(ctx, db, row)
	if err != nil {
		return nil, err
	}
	return build(tenant, row.ConfigVersion, secret), nil
}

// keep puts a snapshot in the cache, unless a newer one is there. The snapshot must be committed, because the number
// of a version that was rolled back is used again.
func (c *Cache) keep(s *Snapshot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.cached(s.ID); known == nil || known.olderThan(s.Version, s.SignOnVersion) {
		tenants := maps.Clone(*c.tenants.Load())
		tenants[s.ID] = s
		c.tenants.Store(&tenants)
	}
}
