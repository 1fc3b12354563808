package approval

import (
	"context"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file corrects requests after the system clock has been set back.

// AfterSetBack runs in the transaction that moves stored deadlines after the clock was set back, and corrects the
// rest.
//
// It ends the pending requests that were opened or approved later than the new time. Escalation, four-eyes and time
// boxes all count from those moments, and would go wrong if they lay in the future.
func AfterSetBack(
	ctx context.Context, db *store.Store, tx *store.Tx, snap *snapshot.Snapshot, step store.SetBack,
) error {
	c := change{records: records{Queries: tx.Queries, keys: db.Keys, snap: snap}, tx: tx, now: tx.Now}
	rows, err := c.ListPendingRequestsChangedAfter(ctx, snap.ID, store.Millis(step.To))
	if err != nil {
		return fmt.Errorf("listing the requests that lie in the future: %w", err)
	}
	for _, row := range rows {
		r, err := FromRow(row)
		if err != nil {
			continue // Nobody can decide a request that cannot be read, and the sweep reports it.
		}
		if err := c.end(ctx, r, Expired, "the gateway's clock was set back"); err != nil {
			return err
		}
	}
	tx.Signal(store.InboxTopic(snap.ID))
	return c.limitRetention(ctx, step.Trusted)
}

// limitRetention shortens the retention of payloads that were stored while the clock was ahead.
func (c change) limitRetention(ctx context.Context, trusted time.Time) error {
	for _, risk := range config.Risks {
		kept := map[string]time.Duration{
			argumentsPayload: c.snap.Settings.RetentionFor(risk), replyPayload: ReplyKept, roundPayload: inputTimeout,
		}
		for _, kind := range attachmentKinds {
			kept[kind] = kept[argumentsPayload]
		}
		for kind, duration := range kept {
			err := c.LimitRetentionOfLaterRequests(ctx, store.LimitRetentionOfLaterRequestsParams{
				TenantID: c.snap.ID, Risk: string(risk), Kind: kind,
				CreatedAfter: store.Millis(trusted), EraseAt: store.Millis(trusted.Add(duration)),
			})
			if err != nil {
				return fmt.Errorf("shortening the retention of payloads: %w", err)
			}
		}
	}
	return nil
}
