package approval

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unique"

	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/store"
)

// This file keeps each tenant's open requests in memory, for the inbox and its counts.

// An openRequestCache is a copy of one tenant's open requests. Every change to a request gives it the tenant's
// next revision, so one query brings the copy up to date, whichever process made the change.
type openRequestCache struct {
	mu       sync.Mutex
	loaded   atomic.Bool
	revision int64
	// requests is replaced and never changed, so readers need no lock.
	requests []*Request
	// verdicts are those that requests share, by their JSON.
	verdicts map[string]policy.Verdict
	// counts are those that have been asked for, by user id.
	counts map[string]*waitingCount
}

// maxSharedVerdicts bounds the map of shared verdicts, which is emptied when it has more.
const maxSharedVerdicts = 1000

func (s *Service) openCacheOf(tenantID string) *openRequestCache {
	empty := &openRequestCache{verdicts: map[string]policy.Verdict{}, counts: map[string]*waitingCount{}}
	cache, _ := s.openCaches.LoadOrStore(tenantID, empty)
	return cache.(*openRequestCache)
}

// Open returns a tenant's open requests as last committed, newest first. They are shared, and must not be changed.
// It is for showing them: whatever acts on a request reads it again in its transaction.
func (s *Service) Open(ctx context.Context, tenantID string) ([]*Request, error) {
	cache := s.openCacheOf(tenantID)
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if !cache.loaded.Load() {
		if err := cache.load(ctx, s.db.Read, tenantID); err != nil {
			return nil, err
		}
	}
	rows, err := s.db.Read.ListRevisedRequests(ctx, tenantID, cache.revision)
	if err != nil {
		return nil, fmt.Errorf("listing the requests that have changed: %w", err)
	}
	revised, err := cache.parse(rows)
	if err != nil || len(rows) == 0 {
		return cache.requests, err
	}
	cache.revision = rows[len(rows)-1].Revision
	cache.merge(revised)
	for _, r := range revised {
		if r.State.Ended() && r.replica != s.db.Replica {
			s.db.Signal(store.RequestTopic(r.ID)) // a command in another process cannot wake those who wait
		}
	}
	return cache.requests, nil
}

// track makes sure that the sweep will notice any later change to a tenant's requests.
func (s *Service) track(ctx context.Context, tenantID string) (err error) {
	if !s.openCacheOf(tenantID).loaded.Load() {
		_, err = s.Open(ctx, tenantID)
	}
	return err
}

// load fills the cache. It reads the revision first, so whatever changes between the two queries is read again later.
func (cache *openRequestCache) load(ctx context.Context, db *store.Queries, tenantID string) error {
	revision, err := db.LastRequestRevision(ctx, tenantID)
	if err != nil {
		return fmt.Errorf("reading the last revision of the requests: %w", err)
	}
	rows, err := db.ListOpenRequests(ctx, tenantID)
	if err != nil {
		return fmt.Errorf("listing the open requests: %w", err)
	}
	open, err := cache.parse(rows)
	if err != nil {
		return err
	}
	cache.revision = revision
	cache.merge(open)
	cache.loaded.Store(true)
	return nil
}

// parse turns rows into requests that share equal verdicts and strings. The inbox goes through all of them, which is
// faster when they take less memory.
func (cache *openRequestCache) parse(rows []store.Request) ([]*Request, error) {
	requests, err := FromRows(rows, nil)
	if err != nil {
		return nil, err
	}
	if len(cache.verdicts) > maxSharedVerdicts {
		clear(cache.verdicts)
	}
	for i, r := range requests {
		if shared, ok := cache.verdicts[rows[i].Verdict]; ok {
			r.Verdict = shared
		} else {
			cache.verdicts[rows[i].Verdict] = r.Verdict
		}
		shared := []*string{(*string)(&r.State), (*string)(&r.Risk), &r.TenantID, &r.UserID, &r.AgentID, &r.Server, &r.Tool}
		for _, text := range shared {
			*text = unique.Make(*text).Value()
		}
		r.summary = new(atomic.Pointer[cachedSummary])
	}
	return requests, nil
}

// merge puts the revised requests in or, if they have ended, takes them out.
func (cache *openRequestCache) merge(revised []*Request) {
	slices.SortFunc(revised, NewestFirst)
	open := cache.requests
	merged := make([]*Request, 0, len(cache.requests)+len(revised))
	for _, r := range revised {
		at, found := slices.BinarySearchFunc(open, r, NewestFirst)
		merged = append(merged, open[:at]...)
		open = open[at:]
		if found {
			cache.recount(open[0], -1)
			r.summary = open[0].summary
			open = open[1:]
		}
		if !r.State.Ended() {
			cache.recount(r, +1)
			merged = append(merged, r)
		}
	}
	merged = append(merged, open...)
	cache.requests = merged
}

// recount adds a request to every person's count, or takes it out if sign is -1.
func (cache *openRequestCache) recount(r *Request, sign int) {
	for _, c := range cache.counts {
		c.add(r, sign)
	}
}

// NewestFirst is the order of every list of requests.
func NewestFirst(a, b *Request) int {
	return cmp.Or(b.CreatedAt.Compare(a.CreatedAt), strings.Compare(b.ID, a.ID))
}
