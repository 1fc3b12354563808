package notify

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store"
)

// This file places and reads the cursors of feeds. A feed has no notices in the outbox: package delivery sends it
// whatever the log has after its cursor, so a call does no work for it.

// ReconcileFeed places a feed's cursor in the transaction that changes its channel. Either channel may be nil.
// No change moves an existing cursor forward, so none makes a feed skip a record.
func ReconcileFeed(ctx context.Context, tx *store.Tx, tenantID string, old, current *config.Channel) error {
	switch {
	case !old.IsFeed() && !current.IsFeed():
		return nil
	case !current.IsFeed():
		return tx.DeleteFeed(ctx, tenantID, old.ID)
	case !old.IsFeed() && current.SkipHistory:
		// The transaction's own records are appended later, so the feed begins with the record of its creation.
		last, err := tx.LastEvent(ctx, tenantID)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return fmt.Errorf("finding the end of the log: %w", err)
		}
		return tx.StartFeed(ctx, tenantID, current.ID, last.Seq)
	case !current.SkipHistory && (!old.IsFeed() || old.SkipHistory || !sameReceiver(old, current)):
		return tx.StartFeed(ctx, tenantID, current.ID, 0)
	default:
		// The receiver may have been set up to take larger batches.
		return tx.SetFeedBatch(ctx, tenantID, current.ID, 0, 0)
	}
}

// sameReceiver reports whether two URLs have one host and path. The query is left out, since it often holds a token.
func sameReceiver(old, current *config.Channel) bool {
	was, oldErr := url.Parse(old.URL.Value)
	is, currentErr := url.Parse(current.URL.Value)
	return oldErr == nil && currentErr == nil && strings.EqualFold(was.Host, is.Host) && was.Path == is.Path
}

// LowestFeedCursor returns the last record that every feed of a tenant is done with. Some feed still needs each later
// one. It reports false if the tenant has no feed. Pass a transaction's queries to act on the answer, because a change
// of configuration can move a cursor back.
func LowestFeedCursor(ctx context.Context, q *store.Queries, tenantID string) (seq int64, found bool, err error) {
	seq, err = q.LowestFeedCursor(ctx, tenantID)
	if errors.Is(err, store.ErrNotFound) {
		return 0, false, nil
	}
	return seq, err == nil, err
}

// A FeedProgress says how far a feed has come.
type FeedProgress struct {
	// Cursor is the last record that it is done with, and Behind is how many the log has after that one.
	Cursor, Behind int64
	// OldestAt is the time of the first of those. It is zero if there is none, or if that record cannot be read.
	OldestAt time.Time
	// Failing is whether its latest batch failed.
	Failing bool
}

// ProgressOfFeed reads how far one feed has come.
func ProgressOfFeed(ctx context.Context, db *store.Store, tenantID, channelID string) (FeedProgress, error) {
	feed, err := db.Read.GetFeed(ctx, tenantID, channelID)
	if errors.Is(err, store.ErrNotFound) {
		return FeedProgress{}, nil // It has been removed since the caller read the configuration.
	}
	if err != nil {
		return FeedProgress{}, fmt.Errorf("reading a feed's cursor: %w", err)
	}
	length, err := audit.Length(ctx, db, tenantID)
	if err != nil {
		return FeedProgress{}, fmt.Errorf("reading the log's length: %w", err)
	}
	archive, err := audit.ArchiveOf(ctx, db.Read, tenantID)
	if err != nil {
		return FeedProgress{}, err
	}
	// A new feed's cursor is 0, which stands for wherever the log starts.
	cursor := max(feed.DeliveredSeq, archive.Seq)
	progress := FeedProgress{Cursor: cursor, Behind: max(0, length-cursor), Failing: feed.AlertAt != 0}
	if progress.Behind > 0 {
		oldest, _ := audit.Get(ctx, db, tenantID, cursor+1) // A damaged log must not hide the rest.
		progress.OldestAt = oldest.CreatedAt
	}
	return progress, nil
}
