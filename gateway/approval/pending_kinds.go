package approval

import (
	"context"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/store"
)

// This file sorts pending requests into kinds: in the database for a change, and in memory for the preview of one.

// A pendingKind stands for pending requests that differ only in their arguments and their age.
type pendingKind struct {
	// sample is one of them. It must not be changed.
	sample *Request
	// oldest and newest are when the first and the last were made.
	oldest, newest time.Time
	// notDue is how many are not past their deadline.
	notDue int
}

// storedKinds returns the kinds of the tenant's pending requests.
func (db records) storedKinds(ctx context.Context, now time.Time) ([]*pendingKind, error) {
	rows, err := db.ListPendingKinds(ctx, db.snap.ID, store.Millis(now))
	if err != nil {
		return nil, fmt.Errorf("listing the kinds of pending request: %w", err)
	}
	kinds := make([]*pendingKind, len(rows))
	for i, row := range rows {
		sample, err := db.request(ctx, row.SampleID)
		if err != nil {
			return nil, err
		}
		kinds[i] = &pendingKind{
			sample: sample, notDue: int(row.NotDue),
			oldest: store.Time(row.FirstCreatedAt), newest: store.Time(row.LastCreatedAt),
		}
	}
	return kinds, nil
}

// kindsAmong is storedKinds for requests from Service.Open. It is many times faster.
func kindsAmong(open []*Request, now time.Time) []*pendingKind {
	type key struct {
		agentID, userID, serverID, server, tool, target string
		// Open requests with equal verdicts mostly share their demands. Where they do not, a kind is listed twice.
		verdict *policy.Demand
	}
	var kinds []*pendingKind
	known := map[key]*pendingKind{}
	for _, r := range open { // They come newest first.
		if r.State != Pending {
			continue
		}
		k := key{r.AgentID, r.UserID, r.serverID, r.Server, r.Tool, r.target, &r.Verdict.Demands[0]}
		kind := known[k]
		if kind == nil {
			kind = &pendingKind{sample: r, newest: r.CreatedAt}
			known[k] = kind
			kinds = append(kinds, kind)
		}
		kind.oldest = r.CreatedAt
		if !r.Due(now) {
			kind.notDue++
		}
	}
	return kinds
}
