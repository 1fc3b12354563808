package delivery

import (
	"context"
	"fmt"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file is behind the button "Send a test".

// Test sends a test message now, past the outbox, and stores with the channel how that went.
// A channel that writes to approvers writes only to the actor, to its fixed addresses, and to those it does not reach.
func (d *Dispatcher) Test(ctx context.Context, actor access.Actor, channelID string) error {
	if err := actor.Need(access.Administer); err != nil {
		return err
	}
	tenant, err := d.cache.Current(ctx, actor.TenantID)
	if err != nil {
		return err
	}
	channel := config.ByID(tenant.Channels, channelID)
	if channel == nil {
		return fault.New(fault.NotFound, "There is no such channel.")
	}
	addresses, err := d.testRecipients(ctx, tenant, channel, actor.User)
	if err != nil {
		return err
	}
	if err := d.spendOnTest(ctx, tenant.ID, channel); err != nil {
		return err
	}
	d.tokens.Forget(channel) // A test also shows whether a token can still be had.
	var results []testResult
	for _, address := range addresses {
		result := d.sendTest(ctx, tenant, channel, actor.User, address)
		results = append(results, result)
		if result.failure != nil && !result.message.concernsOnlyRecipient(result.failure) {
			break
		}
	}

	return d.db.WriteTenant(ctx, tenant.ID, func(tx *store.Tx) error {
		event := audit.ByActor("channel.tested", actor)
		event.Subject = "channel " + channel.Name
		event.Result = "succeeded"
		for _, result := range results {
			if result.failure != nil {
				event.Result = "failed"
				event.Reason = result.message.causeForLog(result.failure)
			}
			if err := result.record(ctx, tx); err != nil {
				return fmt.Errorf("storing the result of a channel's test: %w", err)
			}
		}
		return audit.Append(tx, event)
	})
}

// testRecipients returns the addresses that get a test. For a type without recipients, it returns one empty address.
func (d *Dispatcher) testRecipients(
	ctx context.Context, tenant *snapshot.Snapshot, channel *config.Channel, tester *config.User,
) ([]string, error) {
	if !sender.Describe(channel.Type).Has(sender.KeyTo) {
		return []string{""}, nil
	}
	addresses := recipients(channel, notice{}, tester)
	unreached, err := notify.Unreached(ctx, d.db.Read, tenant, channel)
	if err != nil {
		return nil, err
	}
	for _, row := range unreached {
		if !slices.Contains(addresses, row.Recipient) {
			addresses = append(addresses, row.Recipient)
		}
	}
	return addresses, nil
}

// A testResult is the last message of a test to one address, with its failure if it had one.
type testResult struct {
	message *message
	failure *sender.Failure
}

// sendTest sends the test to one address. An incident that it opens is resolved at once.
func (d *Dispatcher) sendTest(
	ctx context.Context, tenant *snapshot.Snapshot, channel *config.Channel, tester *config.User, address string,
) testResult {
	id := store.NewID("msg")
	m := &message{
		tenant:    tenant,
		channel:   channel,
		id:        id,
		thread:    id,
		kind:      notify.Alerted,
		createdAt: d.db.Now(),
		recipient: address,
	}
	m.describeAlert(notify.Alert{
		Topic: "test",
		Title: "A test from Countersign",
		Text:  tester.DisplayName() + " tested the channel " + channel.Name + ".",
		Path:  "/channels",
	})
	failure := d.send(ctx, m)
	if failure == nil && sender.Describe(channel.Type).KeepsIncidents {
		m.kind = notify.Resolved
		failure = d.send(ctx, m)
	}
	return testResult{message: m, failure: failure}
}

// record updates the channel's status. If the channel works, all that it had failed to send is retried.
func (r testResult) record(ctx context.Context, tx *store.Tx) error {
	m := r.message
	if r.failure == nil {
		if err := m.noteDelivery(ctx, tx); err != nil {
			return err
		}
		return notify.Retry(ctx, tx, m.tenant.ID, m.channel.ID)
	}
	if _, err := m.noteFailure(ctx, tx, r.failure); err != nil {
		return err
	}
	if m.concernsOnlyRecipient(r.failure) { // The channel itself works.
		return notify.Retry(ctx, tx, m.tenant.ID, m.channel.ID)
	}
	if m.kind == notify.Resolved { // The test's incident is still open.
		return notify.Resolve(ctx, tx, m.tenant.ID, m.channel.ID, m.thread)
	}
	return nil
}
