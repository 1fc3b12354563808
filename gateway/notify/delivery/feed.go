package delivery

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/store"
)

// This file sends the log to feeds, one batch at a time. A feed's cursor moves only after its receiver has accepted a
// batch, so every record arrives in order and at least once. Neither a delivery nor a failure is recorded in the log,
// because that record would have to be delivered too.

const (
	// maxBatchBytes bounds the records of one batch. It is below the 1 MiB that many HTTP servers accept by default.
	maxBatchBytes = 512 << 10
	// stuckAfter is how long a feed fails before admins are alerted, and stuckAlertEvery is how often they are again.
	stuckAfter      = 15 * time.Minute
	stuckAlertEvery = time.Hour
)

// A Feeder sends the log to the channels that are feeds.
type Feeder struct {
	*Dispatcher
	signer *proof.Signer
}

// NewFeeder returns a Feeder that shares the leases and the backoff of a Dispatcher.
func NewFeeder(dispatcher *Dispatcher, signer *proof.Signer) *Feeder {
	return &Feeder{Dispatcher: dispatcher, signer: signer}
}

// Feed brings every feed that no process is serving up to the end of its log, and alerts admins to those that are
// stuck. It returns only errors of the database. A receiver's failure is stored with its channel.
func (f *Feeder) Feed(ctx context.Context) error {
	rows, err := f.db.Read.ListFeeds(ctx)
	if err != nil {
		return fmt.Errorf("listing the feeds: %w", err)
	}
	errs := make([]error, len(rows))
	var running sync.WaitGroup
	for i, row := range rows {
		running.Go(func() {
			if err := f.serve(ctx, row); err != nil {
				errs[i] = fmt.Errorf("feeding channel %s: %w", row.Feed.ChannelID, err)
			}
		})
	}
	running.Wait()
	return errors.Join(errs...)
}

// serve does what is due for one feed.
func (f *Feeder) serve(ctx context.Context, row store.ListFeedsRow) error {
	now := store.Millis(f.db.Now())
	if row.Feed.AlertAt != 0 && row.Feed.AlertAt <= now {
		if err := f.alertToStuckFeed(ctx, row.Feed); err != nil {
			return err
		}
	}
	if row.LeasedUntil > now || row.PausedUntil > now {
		return nil
	}
	_, busy := f.busyChannels.LoadOrStore(row.Feed.ChannelID, nil)
	if busy {
		return nil
	}
	defer f.busyChannels.Delete(row.Feed.ChannelID)
	for {
		more, err := f.sendBatch(ctx, row.Feed.TenantID, row.Feed.ChannelID)
		if err != nil || !more {
			return err
		}
	}
}

// A feedAttempt is one attempt to deliver a batch.
type feedAttempt struct {
	// feed is the row as it was when the batch was read.
	feed  store.Feed
	batch proof.Batch
	// message is nil until the channel has been leased.
	message *message
}

// sendBatch tries the next batch of a feed, and reports whether to try another at once.
// Records that were added meanwhile wait for the next round, so that a busy log is not sent a record at a time.
func (f *Feeder) sendBatch(ctx context.Context, tenantID, channelID string) (more bool, err error) {
	a, err := f.readBatch(ctx, tenantID, channelID)
	if err != nil || a == nil {
		return false, err
	}
	l := lease{tenantID: tenantID, channelID: channelID, holder: store.NewID("lease")}
	err = f.db.WriteTenant(ctx, tenantID, func(tx *store.Tx) error { return f.take(ctx, tx, l, a) })
	if err != nil || a.message == nil {
		return false, err
	}

	send := func() *sender.Failure { return f.send(ctx, a.message) }
	failure, err := f.attempt(ctx, l, send, func(ctx context.Context, tx *store.Tx, failure *sender.Failure) error {
		return f.recordAttempt(ctx, tx, a, failure)
	})
	return ctx.Err() == nil && (failure == nil && a.batch.More || a.canSplit(failure)), err
}

// readBatch returns an attempt at the records after a feed's cursor, or nil if there are none.
func (f *Feeder) readBatch(ctx context.Context, tenantID, channelID string) (*feedAttempt, error) {
	feed, err := f.db.Read.GetFeed(ctx, tenantID, channelID)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil // It has just been removed.
	}
	if err != nil {
		return nil, err
	}
	length, err := audit.Length(ctx, f.db, tenantID)
	if err != nil || length <= feed.DeliveredSeq {
		return nil, err
	}
	maxBytes := int64(maxBatchBytes)
	if feed.BatchBytes > 0 {
		maxBytes = feed.BatchBytes
	}
	wanted := proof.BatchLimits{After: feed.DeliveredSeq, Through: feed.BatchSeq, Bytes: maxBytes}
	batch, err := f.signer.Batch(ctx, tenantID, wanted)
	if err != nil || len(batch.Lines) == 0 {
		return nil, err
	}
	return &feedAttempt{feed: feed, batch: batch}, nil
}

// take leases the channel and sets the attempt's message, unless another process has the feed or has moved it on.
func (f *Feeder) take(ctx context.Context, tx *store.Tx, l lease, a *feedAttempt) error {
	tenant, err := f.cache.In(ctx, tx, l.tenantID)
	if err != nil {
		return err
	}
	channel := config.ByID(tenant.Channels, l.channelID)
	if !channel.IsFeed() {
		return nil
	}
	feed, err := tx.GetFeed(ctx, l.tenantID, l.channelID)
	if err != nil || feed != a.feed {
		return err
	}
	acquired, err := l.acquire(ctx, tx)
	if err != nil || !acquired {
		return err
	}
	a.message = &message{
		tenant:  tenant,
		channel: channel,
		// The last record's hash stands for all before it, so the id also differs once a restore has changed them.
		id:        "msg_" + config.Fingerprint(channel.ID, feed.DeliveredSeq, a.batch.LastHash),
		createdAt: a.batch.LastAt,
		records:   a.batch.Lines,
	}
	return tx.SetFeedBatch(ctx, l.tenantID, l.channelID, a.batch.LastSeq, feed.BatchBytes)
}

// canSplit reports whether the receiver refused the batch for its size, and a smaller one can be tried.
func (a *feedAttempt) canSplit(failure *sender.Failure) bool {
	return failure != nil && failure.TooLarge && len(a.batch.Lines) > 1
}

// recordAttempt moves the cursor past a batch that was accepted, or else schedules the next attempt.
func (f *Feeder) recordAttempt(ctx context.Context, tx *store.Tx, a *feedAttempt, failure *sender.Failure) error {
	m := a.message
	current, err := f.cache.In(ctx, tx, m.tenant.ID)
	if err != nil {
		return err
	}
	if config.Fingerprint(config.ByID(current.Channels, m.channel.ID)) != config.Fingerprint(m.channel) {
		return nil // The channel may lead elsewhere now, so the attempt says nothing about it.
	}
	if a.canSplit(failure) {
		return tx.SetFeedBatch(ctx, m.tenant.ID, m.channel.ID, 0, a.batch.Bytes/2)
	}
	if failure == nil {
		if err := tx.AdvanceFeed(ctx, m.tenant.ID, m.channel.ID, a.batch.LastSeq, a.feed.DeliveredSeq); err != nil {
			return fmt.Errorf("moving the cursor: %w", err)
		}
		return m.noteDelivery(ctx, tx)
	}

	tx.AfterCommit(func() {
		f.log.Warn("could not deliver the log to a feed", "channel", m.channel.Name, "cause", failure.Cause)
	})
	failuresInARow, err := m.noteFailure(ctx, tx, failure)
	if err != nil {
		return fmt.Errorf("storing a feed's failure: %w", err)
	}
	// Only the first failure since a delivery sets the time of the alert.
	if _, err := tx.SetFeedAlert(ctx, m.tenant.ID, m.channel.ID, store.Millis(tx.Now.Add(stuckAfter)), 0); err != nil {
		return fmt.Errorf("scheduling a feed's alert: %w", err)
	}
	return tx.PauseChannel(ctx, m.tenant.ID, m.channel.ID, retryAt(store.Millis(tx.Now), failure, failuresInARow-1))
}

// alertToStuckFeed tells admins of a feed whose alert is due, unless another process has just done so.
func (f *Feeder) alertToStuckFeed(ctx context.Context, feed store.Feed) error {
	return f.db.WriteTenant(ctx, feed.TenantID, func(tx *store.Tx) error {
		next := store.Millis(tx.Now.Add(stuckAlertEvery))
		claimed, err := tx.SetFeedAlert(ctx, feed.TenantID, feed.ChannelID, next, feed.AlertAt)
		if err != nil || claimed == 0 {
			return err
		}
		tenant, err := f.cache.In(ctx, tx, feed.TenantID)
		if err != nil {
			return err
		}
		state, err := tx.GetChannelState(ctx, feed.TenantID, feed.ChannelID)
		if err != nil {
			return fmt.Errorf("reading a feed's last error: %w", err)
		}
		const text = "The records after %d are kept for it. Its last attempt failed: %s."
		return notify.AlertAdmins(ctx, tx, tenant, notify.Alert{
			Topic: config.StuckFeeds,
			Key:   feed.ChannelID,
			Path:  "/channels",
			Title: "The log feed " + config.ByID(tenant.Channels, feed.ChannelID).Name + " is stuck",
			Text:  fmt.Sprintf(text, feed.DeliveredSeq, state.LastError),
		})
	})
}

// isFeedFailing reports whether a feed exists, and has had no batch accepted since one failed.
func isFeedFailing(ctx context.Context, q *store.Queries, tenantID, channelID string) (bool, error) {
	feed, err := q.GetFeed(ctx, tenantID, channelID)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return feed.AlertAt != 0, err
}
