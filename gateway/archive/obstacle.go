package archive

import (
	"context"
	"errors"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/inflight"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/store"
)

// This file finds the records that something has yet to read. They are not archived, however old they are.

// An Obstacle says why a record is still needed in the database.
type Obstacle string

// The obstacles.
const (
	Feed     Obstacle = "a feed has not delivered it yet"
	Insights Obstacle = "the insights have not counted it yet"
	Call     Obstacle = "it starts a call whose outcome is not on record yet"
)

// A limit is the last record that an obstacle lets go.
type limit struct {
	seq      int64
	obstacle Obstacle
}

// lowestLimit returns the limit that lets the fewest records of a tenant's log go.
func lowestLimit(ctx context.Context, db *store.Store, tenantID string) (limit, error) {
	finished, err := inflight.FinishedThrough(ctx, db, tenantID)
	if err != nil {
		return limit{}, err
	}
	lowest := limit{seq: finished, obstacle: Call}
	counted, err := db.Read.GetInsightCursor(ctx, tenantID)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return limit{}, fmt.Errorf("reading how far the insights have counted: %w", err)
	}
	if counted < lowest.seq {
		lowest = limit{seq: counted, obstacle: Insights}
	}
	delivered, hasFeed, err := notify.LowestFeedCursor(ctx, db.Read, tenantID)
	if err != nil {
		return limit{}, fmt.Errorf("reading how far the feeds have come: %w", err)
	}
	if hasFeed && delivered <= lowest.seq {
		lowest = limit{seq: delivered, obstacle: Feed}
	}
	return lowest, nil
}

var errFeedBehind = errors.New("a feed still needs these records")

// checkFeeds returns errFeedBehind if a feed needs a record before a new start. Unlike the other limits, a feed's can
// move back, so the transaction that moves the start checks it again.
func checkFeeds(ctx context.Context, tx *store.Tx, next proof.Start) error {
	delivered, hasFeed, err := notify.LowestFeedCursor(ctx, tx.Queries, next.TenantID)
	if err != nil {
		return fmt.Errorf("reading how far the feeds have come: %w", err)
	}
	if hasFeed && delivered < next.Seq {
		return errFeedBehind
	}
	return nil
}
