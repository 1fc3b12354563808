package delivery

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/store"
)

// This file keeps a channel within its service's quota of posts. The count is in the database, so it holds across
// restarts, replicas and changes of the channel. A post counts before it is sent, whatever then becomes of it.

// A quotaUse says how much of one destination's quota is used, at the time of its transaction.
type quotaUse struct {
	sender.Quota
	tx                    *store.Tx
	tenantID, destination string
	// backlog is how long it will take for all posts so far to be earned back.
	backlog time.Duration
}

func (d *Dispatcher) readQuota(
	ctx context.Context, tx *store.Tx, tenantID string, channel *config.Channel,
) (quotaUse, error) {
	fingerprint := config.Fingerprint(channel.URL.Value, channel.Secret.Value)
	q := quotaUse{
		Quota:       *sender.Describe(channel.Type).Quota,
		tx:          tx,
		tenantID:    tenantID,
		destination: hex.EncodeToString(d.db.Keys.DeriveLasting("quota " + fingerprint)),
	}
	freeAt, err := tx.GetPostQuota(ctx, tenantID, q.destination)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return q, fmt.Errorf("reading a channel's quota: %w", err)
	}
	q.backlog = time.Duration(max(freeAt-store.Millis(tx.Now), 0)) * time.Millisecond
	return q, nil
}

// wait returns how long it is until a post may be sent, which is zero or less if one may be sent now.
func (q quotaUse) wait() time.Duration { return q.backlog - time.Duration(q.Burst-1)*q.Every }

// postsLeft returns how many posts may be sent now.
func (q quotaUse) postsLeft() int { return int((time.Duration(q.Burst)*q.Every - q.backlog) / q.Every) }

// spend counts one post.
func (q quotaUse) spend(ctx context.Context) error {
	freeAt := store.Millis(q.tx.Now.Add(q.backlog + q.Every))
	if err := q.tx.PutPostQuota(ctx, q.tenantID, q.destination, freeAt); err != nil {
		return fmt.Errorf("counting a post: %w", err)
	}
	return nil
}

// nextWithinQuota is nextMessage for a channel that has a quota. If that is used up, it pauses the channel.
func (d *Dispatcher) nextWithinQuota(ctx context.Context, tx outboxTx) (m *message, found bool, err error) {
	q, err := d.readQuota(ctx, tx.Tx, tx.tenant.ID, tx.channel)
	if err != nil {
		return nil, false, err
	}
	if q.wait() > 0 {
		return nil, false, tx.PauseChannel(ctx, tx.tenant.ID, tx.channel.ID, store.Millis(tx.Now.Add(q.wait())))
	}
	due, err := tx.ListDueMessages(ctx, tx.tenant.ID, tx.channel.ID, store.Millis(tx.Now))
	if err != nil || len(due) == 0 {
		return nil, false, err
	}
	maxParts := 1
	if len(due) > q.postsLeft() {
		maxParts = q.MaxParts
	}
	m, err = tx.digestOf(ctx, due, maxParts)
	if err != nil || m == nil {
		return nil, true, err
	}
	return m, true, q.spend(ctx)
}

// digestOf returns one message that carries those of the due notices, oldest first. What does not fit stays due.
// A single message is returned as it is, and none as nil.
func (tx outboxTx) digestOf(ctx context.Context, due []store.Notice, maxParts int) (*message, error) {
	var parts []*message
	for _, first := range due {
		part, err := tx.messageOf(ctx, first)
		if err != nil {
			return nil, err
		}
		if part != nil {
			parts = append(parts, part)
		}
		if len(parts) == maxParts {
			break
		}
	}
	switch len(parts) {
	case 0:
		return nil, nil
	case 1:
		return parts[0], nil
	default:
		return newDigest(parts), nil
	}
}

// spendOnTest counts a test against the channel's quota, if it has one. A test may go one post beyond the burst,
// so that a busy channel can be tested too.
func (d *Dispatcher) spendOnTest(ctx context.Context, tenantID string, channel *config.Channel) error {
	about := sender.Describe(channel.Type)
	if about.Quota == nil {
		return nil
	}
	return d.db.WriteTenant(ctx, tenantID, func(tx *store.Tx) error {
		q, err := d.readQuota(ctx, tx, tenantID, channel)
		if err != nil {
			return err
		}
		wait := q.wait() - q.Every
		if wait > 0 {
			return fault.New(fault.Throttled, "%s takes only so many posts, and this channel has used them. Try again in %s.",
				about.Name, wait.Truncate(time.Second)+time.Second)
		}
		return q.spend(ctx)
	})
}
