package delivery

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/store"
)

// This file makes one attempt to send a message, records how it went, and schedules the next.

var retryBackoff = throttle.Backoff{First: 2 * time.Second, Longest: 5 * time.Minute}

// send makes one attempt. The failure that it returns holds none of the channel's secrets.
func (d *Dispatcher) send(ctx context.Context, m *message) *sender.Failure {
	s := sender.For(m.channel.Type)
	if s == nil {
		return &sender.Failure{Cause: "this version has no channels of its type", Permanent: true}
	}
	ctx, cancel := context.WithTimeout(ctx, sender.Timeout)
	defer cancel()
	failure := s.Send(ctx, d.forSender(m))
	if failure == nil {
		return nil
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		failure.Cause = "it did not answer within " + sender.Timeout.String()
	}
	failure.Cause = withoutSecrets(failure.Cause, m.channel)
	return failure
}

// withoutSecrets returns the cause of a failure as one short line, without the channel's secrets.
// A library's error or a service's reply may quote them.
func withoutSecrets(cause string, channel *config.Channel) string {
	secrets := []string{channel.Secret.Value, channel.OAuth.ClientSecret.Value}
	for _, header := range channel.Headers {
		secrets = append(secrets, header.Value)
	}
	if u, err := url.Parse(channel.URL.Value); err == nil {
		for _, part := range []string{u.RawQuery, u.EscapedPath(), u.Hostname()} {
			if len(part) > 1 && !strings.Contains(admin.ShownChannelURL(channel), part) {
				secrets = append(secrets, part)
			}
		}
	}
	for _, secret := range secrets {
		if secret != "" {
			cause = strings.ReplaceAll(cause, secret, admin.Placeholder)
		}
	}
	return audit.Clip(strings.Join(strings.Fields(cause), " "), 400)
}

// recordDelivery closes a message that was delivered, and pauses its channel for as long as the service's pace needs.
func (d *Dispatcher) recordDelivery(ctx context.Context, tx *store.Tx, m *message) error {
	now := store.Millis(tx.Now)
	for _, part := range m.carried() {
		if err := part.logSent(ctx, tx); err != nil {
			return err
		}
		if err := tx.CloseMessage(ctx, m.tenant.ID, part.id, now, now); err != nil {
			return fmt.Errorf("closing a delivered message: %w", err)
		}
	}
	if m.kind == notify.Resolved {
		if err := tx.DeleteIncident(ctx, m.tenant.ID, m.channel.ID, m.thread, d.destination(m.channel)); err != nil {
			return fmt.Errorf("deleting a resolved incident: %w", err)
		}
	}
	if err := m.noteDelivery(ctx, tx); err != nil {
		return err
	}
	return tx.PauseChannel(ctx, m.tenant.ID, m.channel.ID, now+sender.Describe(m.channel.Type).Pace.Milliseconds())
}

// recordFailure stores a failure, and sets when the message and the channel are tried again.
func (d *Dispatcher) recordFailure(ctx context.Context, tx *store.Tx, m *message, failure *sender.Failure) error {
	now := store.Millis(tx.Now)
	tx.AfterCommit(func() {
		d.log.Warn("could not deliver a notification", "channel", m.channel.Name, "cause", m.causeForLog(failure))
	})
	failuresInARow, err := m.noteFailure(ctx, tx, failure)
	if err != nil {
		return fmt.Errorf("storing a channel's failure: %w", err)
	}
	current, err := d.cache.In(ctx, tx, m.tenant.ID)
	if err != nil {
		return err
	}
	if config.Fingerprint(config.ByID(current.Channels, m.channel.ID)) != config.Fingerprint(m.channel) {
		return nil // The channel was changed during the attempt, so the new settings are tried at once.
	}
	dueAt := retryAt(now, failure, m.attempts)
	for _, part := range m.carried() {
		if part.attempts == 0 {
			if err := part.logFailed(ctx, tx, m.causeForLog(failure)); err != nil {
				return err
			}
		}
		if err := tx.PostponeMessage(ctx, m.tenant.ID, part.id, dueAt); err != nil {
			return fmt.Errorf("postponing a message: %w", err)
		}
	}
	pausedUntil := now + sender.Describe(m.channel.Type).Pace.Milliseconds()
	if !failure.OnlyThisMessage {
		pausedUntil = retryAt(now, failure, failuresInARow-1)
	}
	return tx.PauseChannel(ctx, m.tenant.ID, m.channel.ID, pausedUntil)
}

// retryAt returns the time of the next attempt, in milliseconds. The wait is a little random, so that channels which
// failed together do not come back together.
func retryAt(now int64, failure *sender.Failure, earlierFailures int64) int64 {
	if failure.Permanent {
		return notify.UntilRetried
	}
	wait := retryBackoff.Doubled(int(earlierFailures))
	wait -= rand.N(wait / 4) //nolint:gosec // nothing depends on guessing it
	return now + max(wait, failure.RetryAfter).Milliseconds()
}

// logSent records in the audit log that the message was delivered.
func (m *message) logSent(ctx context.Context, tx *store.Tx) error {
	reason := string(m.kind)
	if m.kind == notify.Alerted {
		reason = m.title
	}
	return m.log(ctx, tx, audit.Event{Event: notify.Sent, Result: "succeeded", Reason: reason})
}

// logFailed records in the audit log that the message could not be delivered.
func (m *message) logFailed(ctx context.Context, tx *store.Tx, cause string) error {
	return m.log(ctx, tx, audit.Event{Event: notify.Failed, Result: "failed", Reason: cause})
}

// log appends the event once for each request of the message, or just once if it has none.
// A delivery is left out for a request if the channel has already sent the same to another recipient.
func (m *message) log(ctx context.Context, tx *store.Tx, event audit.Event) error {
	event.TenantID = m.tenant.ID
	event.Subject = "channel " + m.channel.Name
	if len(m.requests) == 0 {
		return audit.Append(tx, event)
	}
	agent, _ := m.requester()
	for _, r := range m.requests {
		sentBefore, err := tx.WasNotified(ctx, m.tenant.ID, r.ID, m.channel.ID, string(m.kind))
		if err != nil {
			return fmt.Errorf("looking for an earlier delivery: %w", err)
		}
		if sentBefore && event.Event == notify.Sent {
			continue
		}
		event.ConfirmationID = r.ID
		event.TraceID = r.TraceID
		event.AgentID = r.AgentID
		event.AgentName = agent.Name
		event.Server = r.Server
		event.Tool = r.Tool
		event.RiskLevel = r.Risk
		if err := audit.Append(tx, event); err != nil {
			return err
		}
		tx.Signal(store.InboxTopic(r.TenantID)) // An open page of the request shows this in its timeline.
	}
	return nil
}
