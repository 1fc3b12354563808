package insight

import (
	"context"

	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file serves the metrics of feeds.

var (
	feedLabels = []string{"tenant", "channel"}

	feedBehindDesc  = describe("feed_behind_records", "Records of the log that a feed has yet to deliver.", feedLabels)
	feedLagDesc     = describe("feed_lag_seconds", "The age of the oldest such record, or 0.", feedLabels)
	feedFailingDesc = describe("feed_failing", "1 if a feed's latest batch failed, and otherwise 0.", feedLabels)
)

// collectFeeds sends the metrics of one tenant's feeds.
func (c collector) collectFeeds(ctx context.Context, snap *snapshot.Snapshot, out sink) error {
	for _, channel := range snap.Channels {
		if !channel.IsFeed() {
			continue
		}
		progress, err := notify.ProgressOfFeed(ctx, c.db, snap.ID, channel.ID)
		if err != nil {
			return err
		}
		var lag, failing float64
		if !progress.OldestAt.IsZero() {
			lag = max(0, c.db.Now().Sub(progress.OldestAt).Seconds())
		}
		if progress.Failing {
			failing = 1
		}
		out.gauge(feedBehindDesc, float64(progress.Behind), snap.Name, channel.Name)
		out.gauge(feedLagDesc, lag, snap.Name, channel.Name)
		out.gauge(feedFailingDesc, failing, snap.Name, channel.Name)
	}
	return nil
}
