package query

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
)

// This file finds out when an agent and its tokens were last used. It reads that from the audit log, so that a call
// does not have to write anything more.

// usageScan is how many of an agent's records are read at most to tell which tokens it uses.
const usageScan = 100

// An agentUsage is the time of an agent's last call in the first logLength records. The log only grows, so the
// next search for the agent's last call can skip those records.
type agentUsage struct {
	logLength int64
	lastCall  time.Time
}

// readUsage returns the time of an agent's last call, and sets LastUse or IdleSince in each of the given tokens.
// If the log has no such call and has an archived part, idleSince is the end of that part.
func (s *Service) readUsage(
	ctx context.Context, tenantID, agentID string, tokens []Token,
) (lastCall, idleSince time.Time, err error) {
	lastCall, err = s.searchUsage(ctx, tenantID, agentID, tokens)
	if err != nil || !lastCall.IsZero() && len(tokens) == 0 {
		return lastCall, idleSince, err
	}
	archive, err := audit.ArchiveOf(ctx, s.db.Read, tenantID)
	for i := range tokens {
		token := &tokens[i]
		if token.LastUse.IsZero() && token.IdleSince.IsZero() && archive.Reaches(token.CreatedAt) {
			token.IdleSince = archive.Until
		}
	}
	if lastCall.IsZero() {
		idleSince = archive.Until
	}
	return lastCall, idleSince, err
}

// searchUsage does the work of readUsage in the records that are not archived.
func (s *Service) searchUsage(ctx context.Context, tenantID, agentID string, tokens []Token) (time.Time, error) {
	extent, err := s.db.Read.LogExtent(ctx, tenantID)
	if err != nil {
		return time.Time{}, fmt.Errorf("reading the length of the log: %w", err)
	}
	// The cached result says nothing about tokens, so it only helps when none is asked about.
	var known agentUsage
	if cached, ok := s.uses.Load(agentID); ok && len(tokens) == 0 {
		known = cached.(agentUsage)
	}
	if known.logLength == extent.Last {
		return known.lastCall, nil
	}

	var lastCall time.Time
	read := 0
	filter := audit.Filter{AgentID: agentID, After: known.logLength}
	for record, err := range audit.Search(ctx, s.db, tenantID, filter, audit.NewestFirst) {
		if err != nil {
			return time.Time{}, fmt.Errorf("searching the log for an agent's calls: %w", err)
		}
		isCall := strings.HasPrefix(record.Event.Event, "mcp.")
		if isCall && lastCall.IsZero() {
			lastCall = record.CreatedAt
		}
		stillSought := 0
		for i := range tokens {
			token := &tokens[i]
			switch {
			case !token.LastUse.IsZero(): // A newer record has given the answer.
			case isCall && (record.ClientID == token.ID || record.TokenID == token.ID):
				token.LastUse = record.CreatedAt
			case record.CreatedAt.Before(token.CreatedAt): // It has never been used.
			case read >= usageScan:
				token.IdleSince = record.CreatedAt
			default:
				stillSought++
			}
		}
		read++
		if stillSought == 0 && !lastCall.IsZero() {
			break
		}
	}
	if lastCall.IsZero() {
		lastCall = known.lastCall
	}
	s.uses.Store(agentID, agentUsage{logLength: extent.Last, lastCall: lastCall})
	return lastCall, nil
}
