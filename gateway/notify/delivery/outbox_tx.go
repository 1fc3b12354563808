package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/store"
)

// This file chooses which of a channel's notices make up its next message.

// unansweredBackoff spaces out messages about an agent's requests for as long as nobody decides them.
var unansweredBackoff = throttle.Backoff{First: 30 * time.Second, Longest: 15 * time.Minute}

// An outboxTx is a transaction on the notices of one channel, whose lease it holds.
type outboxTx struct {
	*store.Tx
	tenant  *snapshot.Snapshot
	channel *config.Channel
}

// A notice is a row of the outbox, with its request as it is now.
type notice struct {
	store.Notice
	// request is nil for an alert, and for a notice that resolves an incident.
	request *approval.Request
}

// nextMessage takes the notice that has been due longest, together with the others of its thread and kind.
// It can find a notice and still return no message: see messageOf.
func (tx outboxTx) nextMessage(ctx context.Context) (m *message, found bool, err error) {
	first, err := tx.NextNotice(ctx, tx.tenant.ID, tx.channel.ID, store.Millis(tx.Now))
	if errors.Is(err, store.ErrNotFound) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, fmt.Errorf("reading the next notice: %w", err)
	}
	m, err = tx.messageOf(ctx, first)
	return m, true, err
}

// messageOf returns the message that a due notice is part of. It returns nil when the notice is postponed, when it is
// out of date, and when it is replaced by a copy for each recipient.
func (tx outboxTx) messageOf(ctx context.Context, first store.Notice) (m *message, err error) {
	if first.MessageID == "" {
		first.MessageID, err = tx.startMessage(ctx, first)
		if err != nil || first.MessageID == "" {
			return nil, err
		}
	}
	notices, err := tx.currentNotices(ctx, first.MessageID)
	if err != nil {
		return nil, err
	}
	if first.Recipient == "" && sender.Describe(tx.channel.Type).Has(sender.KeyTo) {
		if err := tx.copyForEachRecipient(ctx, notices); err != nil {
			return nil, err
		}
	} else if len(notices) > 0 {
		return newMessage(tx.tenant, tx.channel, first, notices)
	}
	return nil, tx.CloseMessage(ctx, tx.tenant.ID, first.MessageID, store.Millis(tx.Now), 0)
}

// startMessage gives one new message id to the waiting notices that have the thread and the kind of n.
// If it is too early for another such message, it postpones them and returns "".
func (tx outboxTx) startMessage(ctx context.Context, n store.Notice) (messageID string, err error) {
	earliest, err := earliestSend(ctx, tx.Tx, n)
	if err != nil {
		return "", err
	}
	if earliest > store.Millis(tx.Now) {
		return "", postponeThread(ctx, tx.Tx, n, earliest)
	}
	messageID = store.NewID("msg")
	return messageID, tx.GatherThread(ctx, store.GatherThreadParams{
		TenantID:  n.TenantID,
		ChannelID: n.ChannelID,
		Thread:    n.Thread,
		Kind:      n.Kind,
		MessageID: messageID,
		TriedAt:   store.Millis(tx.Now),
	})
}

// postponeThread makes the waiting notices that have the thread and the kind of n due at a later time.
func postponeThread(ctx context.Context, tx *store.Tx, n store.Notice, dueAt int64) error {
	return tx.PostponeThread(ctx, store.PostponeThreadParams{
		TenantID:  n.TenantID,
		ChannelID: n.ChannelID,
		Thread:    n.Thread,
		Kind:      n.Kind,
		DueAt:     dueAt,
	})
}

// earliestSend returns the time, in milliseconds, from which a notice may be sent. It keeps an agent from flooding
// a channel: the wait doubles with each message of the same kind in the last hour that nobody has answered.
// A message counts if it is of the same thread, or if it is about a request that the agent has withdrawn.
func earliestSend(ctx context.Context, tx *store.Tx, n store.Notice) (int64, error) {
	if n.Kind == string(notify.Alerted) || n.Kind == string(notify.Resolved) {
		return 0, nil
	}
	unanswered, err := tx.ListUnansweredMessages(ctx, store.ListUnansweredMessagesParams{
		TenantID:  n.TenantID,
		ChannelID: n.ChannelID,
		AgentID:   n.AgentID,
		Kind:      n.Kind,
		TriedAt:   store.Millis(tx.Now.Add(-time.Hour)),
	})
	if err != nil {
		return 0, fmt.Errorf("listing unanswered messages: %w", err)
	}
	counted := map[string]bool{}
	var lastSent int64
	for _, row := range unanswered {
		if row.Thread == n.Thread || approval.State(row.State) == approval.Withdrawn {
			counted[row.MessageID] = true
			lastSent = max(lastSent, row.TriedAt)
		}
	}
	return lastSent + unansweredBackoff.Doubled(len(counted)-1).Milliseconds(), nil
}

// currentNotices returns those of a message's notices that are still true, and whose recipient should still get them.
func (tx outboxTx) currentNotices(ctx context.Context, messageID string) ([]notice, error) {
	rows, err := tx.ListMessageNotices(ctx, tx.tenant.ID, messageID)
	if err != nil {
		return nil, fmt.Errorf("listing a message's notices: %w", err)
	}
	var notices []notice
	for _, row := range rows {
		n, outdated, err := tx.checkNotice(ctx, row)
		if err != nil {
			return nil, fmt.Errorf("checking notice %s: %w", row.ID, err)
		}
		if !outdated && tx.isStillAddressed(n) {
			notices = append(notices, n)
		}
	}
	return notices, nil
}

// checkNotice reads what a notice is about, and reports whether the notice is no longer true.
func (tx outboxTx) checkNotice(ctx context.Context, row store.Notice) (n notice, outdated bool, err error) {
	n = notice{Notice: row}
	switch notify.Kind(row.Kind) {
	case notify.Alerted:
		outdated, err = tx.dropEndedAlert(ctx, row)
		return n, outdated, err
	case notify.Resolved:
		// The requests of a thread share one incident, so it stays open while any of them waits.
		outdated, err = tx.ThreadAwaitsDecision(ctx, row.TenantID, row.ChannelID, row.Thread)
		return n, outdated, err
	default:
		stored, err := tx.GetRequest(ctx, tx.tenant.ID, row.RequestID)
		if err != nil {
			return n, false, err
		}
		n.request, err = approval.FromRow(stored)
		if err != nil {
			return n, false, err
		}
		return n, n.request.State != approval.Pending || n.request.Due(tx.Now), nil
	}
}

// dropEndedAlert deletes an alert that would open an incident for a cause that has ended, and reports whether it did.
func (tx outboxTx) dropEndedAlert(ctx context.Context, n store.Notice) (bool, error) {
	if !sender.Describe(tx.channel.Type).KeepsIncidents {
		return false, nil
	}
	_, remains, err := checkAlertCause(ctx, tx.Queries, tx.tenant, n.Alert, n.CreatedAt, tx.Now)
	if err != nil || remains {
		return false, err
	}
	return true, endAlertCooldown(ctx, tx.Tx, n.TenantID, n.ChannelID, n.Thread)
}

// isStillAddressed reports whether a notice's recipient, if it has one, would still be chosen now.
func (tx outboxTx) isStillAddressed(n notice) bool {
	if n.Recipient == "" {
		return true
	}
	return slices.Contains(recipients(tx.channel, n, tx.tenant.UserByEmail(n.Recipient)), n.Recipient)
}

// copyForEachRecipient queues one message for each address, made of the notices that are for that address.
func (tx outboxTx) copyForEachRecipient(ctx context.Context, notices []notice) error {
	messageIDs := map[string]string{} // by address
	for _, n := range notices {
		for _, address := range recipients(tx.channel, n, tx.tenant.Users...) {
			if messageIDs[address] == "" {
				messageIDs[address] = store.NewID("msg")
			}
			err := tx.InsertNotice(ctx, store.InsertNoticeParams{
				TenantID:  n.TenantID,
				ID:        store.NewID("ntc"),
				ChannelID: n.ChannelID,
				Kind:      n.Kind,
				Thread:    n.Thread,
				RequestID: n.RequestID,
				AgentID:   n.AgentID,
				Alert:     n.Alert,
				Recipient: address,
				MessageID: messageIDs[address],
				CreatedAt: n.CreatedAt,
				DueAt:     store.Millis(tx.Now),
				TriedAt:   n.TriedAt,
			})
			if err != nil {
				return fmt.Errorf("copying a notice for a recipient: %w", err)
			}
		}
	}
	return nil
}

// recipients returns a channel's fixed addresses and, if it writes to approvers, the addresses of those candidates
// who can act on the notice.
func recipients(channel *config.Channel, n notice, candidates ...*config.User) []string {
	var addresses []string
	for _, to := range channel.Recipients() {
		if to != config.ToApprovers {
			addresses = append(addresses, to)
			continue
		}
		for _, user := range candidates {
			if n.isFor(user) {
				addresses = append(addresses, user.Email)
			}
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// isFor reports whether a user can act on the notice: an approver on a request, and an admin on anything else.
func (n notice) isFor(user *config.User) bool {
	if n.request == nil {
		return access.Can(user, access.Administer)
	}
	return n.request.Awaits(user)
}
