package approval

import (
	"context"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/store"
)

// This file reads the rows of many requests in a few queries. A query for each would make pages and changes of
// configuration slow where there are thousands of grants or requests, and more so if the database is far away.

// readAhead has rows that records need not ask for again, by the id of their request. What it lacks is read as usual.
type readAhead struct {
	requests  map[string]store.Request
	decisions map[string][]store.Decision
	// payloads are sealed, and all of payloadKind. One that is nil has been erased.
	payloads    map[string][]byte
	payloadKind string
}

// liveGrants returns the live grants, and records that have read their origins and those origins' decisions.
// These records do not see later writes to an origin, so nothing may be changed through them.
func (db records) liveGrants(ctx context.Context, now time.Time) ([]store.Grant, records, error) {
	grants, err := db.ListLiveGrants(ctx, db.snap.ID, store.Millis(now))
	if err != nil {
		return nil, db, fmt.Errorf("listing the live grants: %w", err)
	}
	if len(grants) == 0 {
		return nil, db, nil
	}
	origins, err := db.ListGrantOrigins(ctx, db.snap.ID, store.Millis(now))
	if err != nil {
		return nil, db, fmt.Errorf("reading the requests that the live grants came of: %w", err)
	}
	decisions, err := db.ListGrantOriginDecisions(ctx, db.snap.ID, store.Millis(now))
	if err != nil {
		return nil, db, fmt.Errorf("reading the decisions that made the live grants: %w", err)
	}
	db.ahead = readAhead{
		requests:  make(map[string]store.Request, len(origins)),
		decisions: make(map[string][]store.Decision, len(origins)),
	}
	for _, origin := range origins {
		db.ahead.requests[origin.ID] = origin
	}
	for _, decision := range decisions {
		db.ahead.decisions[decision.RequestID] = append(db.ahead.decisions[decision.RequestID], decision)
	}
	return grants, db, nil
}

// withBoundsOfLiveGrants returns records that have also read the bounds of the live grants.
func (db records) withBoundsOfLiveGrants(ctx context.Context, now time.Time) (records, error) {
	payloads, err := db.ListGrantOriginPayloads(ctx, db.snap.ID, boundsPayload, store.Millis(now))
	if err != nil {
		return db, fmt.Errorf("reading the bounds of the live grants: %w", err)
	}
	db.ahead.payloadKind = boundsPayload
	db.ahead.payloads = make(map[string][]byte, len(payloads))
	for _, payload := range payloads {
		db.ahead.payloads[payload.RequestID] = payload.Sealed
	}
	return db, nil
}

// withSiblingArguments returns records that have read the arguments of a request's pending siblings, unless large.
func (db records) withSiblingArguments(ctx context.Context, of *Request) (records, error) {
	payloads, err := db.ListSmallSiblingArguments(ctx, of.TenantID, of.AgentID, of.serverID, of.Tool)
	if err != nil {
		return db, fmt.Errorf("reading the arguments of other requests: %w", err)
	}
	db.ahead.payloadKind = argumentsPayload
	db.ahead.payloads = make(map[string][]byte, len(payloads))
	for _, payload := range payloads {
		db.ahead.payloads[payload.RequestID] = payload.Sealed
	}
	return db, nil
}

// withDecisionsOf returns records that have read the decisions on the requests with these ids.
func (db records) withDecisionsOf(ctx context.Context, ids []string) (records, error) {
	decisions, err := db.ListDecisionsOfRequests(ctx, db.snap.ID, store.IDs(ids))
	if err != nil {
		return db, fmt.Errorf("listing the decisions on some requests: %w", err)
	}
	db.ahead.decisions = make(map[string][]store.Decision, len(ids))
	for _, id := range ids {
		db.ahead.decisions[id] = nil // It stays so if nobody has decided.
	}
	for _, decision := range decisions {
		db.ahead.decisions[decision.RequestID] = append(db.ahead.decisions[decision.RequestID], decision)
	}
	return db, nil
}

// WithPayloads returns a copy of a request that has read, in one query, the small payloads that its page shows. Who may
// see each is still checked when it is asked for. The copy does not see later writes, so it is only for one page.
func (s *Service) WithPayloads(ctx context.Context, r *Request) (*Request, error) {
	kinds := []string{reasonPayload, previewPayload, boundsPayload, errorPayload}
	if r.InputSize <= smallArguments {
		kinds = append(kinds, argumentsPayload)
	}
	rows, err := s.db.Read.ListPayloadsOfKinds(ctx, r.TenantID, r.ID, store.IDs(kinds))
	if err != nil {
		return nil, fmt.Errorf("reading the payloads of %s: %w", r.ID, err)
	}
	read := *r
	read.payloads = make(map[string][]byte, len(kinds))
	for _, kind := range kinds {
		read.payloads[kind] = nil
	}
	for _, row := range rows {
		read.payloads[row.Kind] = row.Sealed
	}
	return &read, nil
}
