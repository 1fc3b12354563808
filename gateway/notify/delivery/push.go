package delivery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/store"
)

// This file delivers the notices of a device. One push answers all of them, since it says what waits now.

const (
	// pushChannelName stands for all devices in the log.
	pushChannelName = "Web Push"
	// pushPace is the least time between two pushes to one device.
	pushPace = time.Second
	// quietUpdateGap spaces out the pushes that only say that fewer requests wait.
	quietUpdateGap = time.Minute
	// endedTTL is how long a push service keeps the push that says that nothing waits.
	endedTTL = 24 * time.Hour
	// requestsTopic lets a device that was offline get only the latest push.
	requestsTopic = "requests"
)

// deviceBackoff spaces out a device's pushes for as long as nobody decides their requests, whichever agents ask.
var deviceBackoff = throttle.Backoff{First: 10 * time.Second, Longest: 2 * time.Minute}

// A devicePush is one attempt to reach a device, whose lease it holds.
type devicePush struct {
	tenant *snapshot.Snapshot
	user   *config.User
	device store.Device
	// messageID is that of the notices that it answers. A test has none.
	messageID string
}

// pushNext deals with a device's notices, and reports whether to look for more.
func (d *Dispatcher) pushNext(ctx context.Context, l lease) (more bool, err error) {
	var p *devicePush
	err = d.db.WriteTenant(ctx, l.tenantID, func(tx *store.Tx) (err error) {
		p, more, err = d.takePush(ctx, tx, l)
		return err
	})
	if err != nil || p == nil {
		return more, err
	}
	n, worthSending, err := d.composePush(ctx, p)
	if err != nil {
		return false, err
	}
	if !worthSending {
		return true, d.db.WriteTenant(ctx, l.tenantID, func(tx *store.Tx) error {
			return errors.Join(l.release(ctx, tx), p.drop(ctx, tx))
		})
	}
	if n.named != nil {
		err = d.db.WriteTenant(ctx, l.tenantID, func(tx *store.Tx) error { return p.follow(ctx, tx, n.named) })
		if err != nil {
			return false, err
		}
	}
	_, err = d.attemptPush(ctx, l, p, n)
	return ctx.Err() == nil, err
}

// takePush leases the device and gathers its notices, if one is due. It keeps the lease only if it returns a push.
func (d *Dispatcher) takePush(ctx context.Context, tx *store.Tx, l lease) (p *devicePush, found bool, err error) {
	tenant, err := d.cache.In(ctx, tx, l.tenantID)
	if err != nil {
		return nil, false, err
	}
	device, err := tx.GetDevice(ctx, l.tenantID, l.channelID)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, false, fmt.Errorf("reading the device: %w", err)
	}
	user := tenant.User(device.UserID)
	if !access.Can(user, access.SignedIn) || tenant.Lapse(user).Begun(tx.Now) {
		return nil, false, tx.DeleteChannelNotices(ctx, l.tenantID, l.channelID)
	}
	acquired, err := l.acquire(ctx, tx)
	if err != nil || !acquired {
		return nil, false, err
	}
	first, err := tx.NextNotice(ctx, l.tenantID, l.channelID, store.Millis(tx.Now))
	if errors.Is(err, store.ErrNotFound) {
		return nil, false, l.release(ctx, tx)
	}
	if err != nil {
		return nil, false, fmt.Errorf("reading the next notice: %w", err)
	}
	postponed, err := postponeEarlyPush(ctx, tx, first)
	if err != nil {
		return nil, false, fmt.Errorf("spacing out pushes: %w", err)
	}
	if postponed {
		return nil, true, l.release(ctx, tx)
	}
	p = &devicePush{tenant: tenant, user: user, device: device, messageID: store.NewID("msg")}
	return p, true, tx.GatherDeviceNotices(ctx, l.tenantID, l.channelID, p.messageID, store.Millis(tx.Now))
}

// postponeEarlyPush postpones a notice, and those like it, if it is too early for another push. It reports whether it
// did. Similar requests wait as they do on a channel, and deviceBackoff applies as well.
func postponeEarlyPush(ctx context.Context, tx *store.Tx, n store.Notice) (bool, error) {
	if n.MessageID != "" {
		return false, nil // It has waited its turn already, and is being tried again.
	}
	now := store.Millis(tx.Now)
	if n.Kind == string(notify.Resolved) {
		earliest, err := earliestQuietUpdate(ctx, tx, n)
		if err != nil || earliest <= now {
			return false, err
		}
		return true, postponeThread(ctx, tx, n, earliest)
	}
	unanswered, err := tx.CountUnansweredPushes(ctx, n.TenantID, n.ChannelID, store.Millis(tx.Now.Add(-time.Hour)))
	if err != nil {
		return false, err
	}
	earliest := unanswered.LastAt + deviceBackoff.Doubled(int(unanswered.Pushes)-1).Milliseconds()
	if earliest > now {
		return true, tx.PostponeDeviceNotices(ctx, n.TenantID, n.ChannelID, earliest)
	}
	earliest, err = earliestSend(ctx, tx, n)
	if err != nil || earliest <= now {
		return false, err
	}
	return true, postponeThread(ctx, tx, n, earliest)
}

// earliestQuietUpdate returns when a device may be told that a request has ended. That is at once for its last one.
func earliestQuietUpdate(ctx context.Context, tx *store.Tx, n store.Notice) (int64, error) {
	othersWait, err := tx.DeviceAwaitsDecision(ctx, n.TenantID, n.ChannelID)
	if err != nil || !othersWait {
		return 0, err
	}
	state, err := tx.GetChannelState(ctx, n.TenantID, n.ChannelID)
	// The time of the last delivery is in the future if the clock has been set back.
	return min(state.DeliveredAt, n.CreatedAt) + quietUpdateGap.Milliseconds(), err
}

// composePush returns what the device should show now. It is not worth sending if nothing waits for the person, and
// the device has no notification to replace.
func (d *Dispatcher) composePush(ctx context.Context, p *devicePush) (n Notification, worthSending bool, err error) {
	n, err = d.notificationFor(ctx, p.tenant, p.user)
	if err != nil || n.Waiting > 0 {
		return n, true, err
	}
	endedID, err := d.db.Read.LastEndedInMessage(ctx, p.tenant.ID, p.messageID)
	if errors.Is(err, store.ErrNotFound) {
		return n, false, nil
	}
	if err != nil {
		return n, false, fmt.Errorf("finding the request that has ended: %w", err)
	}
	row, err := d.db.Read.GetRequest(ctx, p.tenant.ID, endedID)
	if err != nil {
		return n, false, fmt.Errorf("reading the request that has ended: %w", err)
	}
	ended, err := approval.FromRow(row)
	if err != nil {
		return n, false, err
	}
	n.describeEnded(p.tenant, p.user, ended)
	return n, true, nil
}

// follow makes sure that the device will be told of the end of the request that its push names. The device has no
// notice of a request that was held before it was added, or before its person could approve.
func (p *devicePush) follow(ctx context.Context, tx *store.Tx, named *approval.Request) error {
	wasTold, err := tx.DeviceWasTold(ctx, p.tenant.ID, named.ID, p.device.ID)
	if err != nil {
		return fmt.Errorf("looking for a device's notices of a request: %w", err)
	}
	if wasTold {
		return nil
	}
	current, err := tx.GetRequest(ctx, p.tenant.ID, named.ID)
	if err != nil {
		return fmt.Errorf("reading the request that a push names: %w", err)
	}
	if current.State != string(approval.Pending) {
		return notify.QueueEnded(ctx, tx, p.tenant.ID, p.device.ID, named.ID) // It has ended since the push was worded.
	}
	kind, _ := named.LastAnnounced()
	request := notify.Request{ID: named.ID, AgentID: named.AgentID, Server: named.Server, Tool: named.Tool}
	return notify.AddToPush(ctx, tx, p.tenant.ID, p.device.ID, p.messageID, kind, request)
}

// attemptPush sends a notification, stores how that went, and releases the lease.
func (d *Dispatcher) attemptPush(
	ctx context.Context, l lease, p *devicePush, n Notification,
) (*sender.Failure, error) {
	push, err := d.forPusher(p, n)
	if err != nil {
		return nil, err
	}
	send := func() *sender.Failure { return d.pusher.Send(ctx, push) }
	return d.attempt(ctx, l, send, func(ctx context.Context, tx *store.Tx, failure *sender.Failure) error {
		switch {
		case failure == nil:
			return p.recordDelivery(ctx, tx)
		case failure.Gone:
			return identity.ForgetDevice(ctx, tx, access.Actor{TenantID: p.tenant.ID, User: p.user}, p.device.ID)
		default:
			tx.AfterCommit(func() { d.log.Warn("could not deliver a push", "device", p.device.ID, "cause", failure.Cause) })
			return p.recordFailure(ctx, tx, failure)
		}
	})
}

// forPusher returns a notification as the push for a device.
func (d *Dispatcher) forPusher(p *devicePush, n Notification) (sender.Push, error) {
	subscription, err := notify.SubscriptionOf(d.db.Keys, p.device)
	if err != nil {
		return sender.Push{}, err
	}
	payload, err := json.Marshal(n)
	if err != nil {
		return sender.Push{}, fmt.Errorf("encoding a notification: %w", err)
	}
	push := sender.Push{
		To:           subscription,
		AllowPrivate: subscription.IsPrivate() && access.Can(p.user, access.Operate),
		Payload:      payload,
		TTL:          endedTTL,
		Topic:        requestsTopic,
	}
	switch {
	case n.Test:
		push.TTL = testTTL
		push.Urgent = true
		push.Topic = testTopic
	case n.Waiting > 0:
		push.TTL = n.lastExpiry.Sub(store.Time(n.SentAt))
		push.Urgent = true
	}
	return push, nil
}

// recordDelivery closes the notices of a push that was accepted.
func (p *devicePush) recordDelivery(ctx context.Context, tx *store.Tx) error {
	now := store.Millis(tx.Now)
	if err := tx.NoteChannelDelivery(ctx, p.tenant.ID, p.device.ID, now); err != nil {
		return fmt.Errorf("storing the time of a delivery: %w", err)
	}
	if err := tx.PauseChannel(ctx, p.tenant.ID, p.device.ID, now+pushPace.Milliseconds()); err != nil {
		return fmt.Errorf("pausing a device: %w", err)
	}
	if p.messageID == "" {
		return nil
	}
	if err := p.logSent(ctx, tx); err != nil {
		return err
	}
	return tx.CloseMessage(ctx, p.tenant.ID, p.messageID, now, now)
}

// recordFailure stores a failure with its device, and sets when that is tried again. A push that would be refused
// again is dropped, and the device is tried with its next notice.
func (p *devicePush) recordFailure(ctx context.Context, tx *store.Tx, failure *sender.Failure) error {
	now := store.Millis(tx.Now)
	failuresInARow, err := tx.NoteChannelFailure(ctx, p.tenant.ID, p.device.ID, now, failure.Cause)
	if err != nil {
		return fmt.Errorf("storing a device's failure: %w", err)
	}
	tx.Signal(store.InboxTopic(p.tenant.ID)) // An open tab on the device then notifies in place of the push.
	if !failure.Permanent {
		return tx.PauseChannel(ctx, p.tenant.ID, p.device.ID, retryAt(now, failure, failuresInARow-1))
	}
	if err := p.drop(ctx, tx); err != nil {
		return err
	}
	return tx.PauseChannel(ctx, p.tenant.ID, p.device.ID, now+pushPace.Milliseconds())
}

// drop closes the notices of a push that will not be delivered.
func (p *devicePush) drop(ctx context.Context, tx *store.Tx) error {
	if p.messageID == "" {
		return nil
	}
	return tx.CloseMessage(ctx, p.tenant.ID, p.messageID, store.Millis(tx.Now), 0)
}

// logSent records the first push of each kind about a request. A record for every device would crowd the log.
func (p *devicePush) logSent(ctx context.Context, tx *store.Tx) error {
	firsts, err := tx.ListFirstPushed(ctx, p.tenant.ID, p.messageID)
	if err != nil {
		return fmt.Errorf("looking for earlier pushes: %w", err)
	}
	for _, first := range firsts {
		event := audit.Event{
			Event:          notify.Sent,
			Result:         "succeeded",
			Reason:         first.Kind,
			TenantID:       p.tenant.ID,
			Subject:        "channel " + pushChannelName,
			ConfirmationID: first.ID,
			TraceID:        first.TraceID,
			AgentID:        first.AgentID,
			Server:         first.ServerName,
			Tool:           first.Tool,
			RiskLevel:      config.Risk(first.Risk),
		}
		if agent := p.tenant.Agent(first.AgentID); agent != nil {
			event.AgentName = agent.Name
		}
		if err := audit.Append(tx, event); err != nil {
			return err
		}
		tx.Signal(store.InboxTopic(p.tenant.ID)) // An open page of the request shows this in its timeline.
	}
	return nil
}
