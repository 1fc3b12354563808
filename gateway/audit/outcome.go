package audit

import (
	"context"
	"errors"
	"iter"
	"math"
	"strings"

	"github.com/countersign-mcp/countersign/store"
)

// This file finds the outcomes of calls that needed no request. The log has no index of their ids, but an outcome
// follows its start closely.

// The ends of the names of a call's two events, such as mcp.tool.started and mcp.prompt.executed.
const (
	StartedSuffix  = ".started"
	ExecutedSuffix = ".executed"
)

// SkimForward is Skim, oldest first. If it ends with an UnfinishedError, SkimmedTo says where it stopped.
func SkimForward(ctx context.Context, db *store.Store, tenantID string, filter Filter) iter.Seq2[Record, error] {
	return find(ctx, search{db: db, tenantID: tenantID, filter: filter, order: OldestFirst, effortLeft: skimEffort})
}

// SkimmedTo returns the last sequence number that a SkimForward has looked at.
func (e UnfinishedError) SkimmedTo() int64 { return e.Before - store.BlockSize - 1 }

// Outcome returns the record of how a call ended, given the record of its start. It reports false if there is none yet.
func Outcome(ctx context.Context, db *store.Store, started Record) (Record, bool, error) {
	event := strings.TrimSuffix(started.Event.Event, StartedSuffix) + ExecutedSuffix
	first, found, err := otherRecord(ctx, db, started, Filter{Event: event, After: started.Seq}, math.MaxInt64)
	if !found || first.Result != "unknown" {
		return first, found, err
	}
	// A replica that was only disconnected adds the real outcome when it is back. Most often there is none.
	later, found, err := otherRecord(ctx, db, started, Filter{Event: event, After: first.Seq}, skimEffort)
	if found {
		return later, true, nil
	}
	if errors.As(err, new(UnfinishedError)) {
		err = nil
	}
	return first, true, err
}

// Start returns the record of a call's start, given the record of its outcome. It reports false if there is none.
func Start(ctx context.Context, db *store.Store, outcome Record) (Record, bool, error) {
	event := strings.TrimSuffix(outcome.Event.Event, ExecutedSuffix) + StartedSuffix
	return otherRecord(ctx, db, outcome, Filter{Event: event, Before: outcome.Seq}, math.MaxInt64)
}

// otherRecord returns the nearest record of the same call that passes a filter, which has After or Before.
func otherRecord(
	ctx context.Context, db *store.Store, known Record, filter Filter, effort int64,
) (Record, bool, error) {
	order := OldestFirst
	if filter.Before > 0 {
		order = NewestFirst
	}
	filter.AgentID = known.AgentID
	filter.Tool = known.Tool
	// With the id among the quoted terms, no other call's record is decoded.
	s := search{
		db: db, tenantID: known.TenantID, filter: filter, order: order, effortLeft: effort,
		quoted: []string{known.CallID},
	}
	for record, err := range find(ctx, s) {
		if err != nil || record.CallID == known.CallID {
			return record, err == nil, err
		}
	}
	return Record{}, false, nil
}
