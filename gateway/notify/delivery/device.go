package delivery

import (
	"context"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/store"
)

// This file has what a person's own pages ask about a device: a test, and what an open tab should show.

const (
	testTopic = "test"
	testTTL   = 5 * time.Minute
)

// PushKey returns the public key with which browsers subscribe to this installation's pushes.
func (d *Dispatcher) PushKey() string { return d.pusher.PublicKey() }

// TestDevice sends a test to one of the actor's own devices now. It returns a fault that says why, if the push service
// does not accept it. The test takes the device's lease, so it keeps to the pauses of other pushes.
func (d *Dispatcher) TestDevice(ctx context.Context, actor access.Actor, deviceID string) error {
	l := lease{tenantID: actor.TenantID, channelID: deviceID, holder: store.NewID("lease")}
	p := &devicePush{user: actor.User}
	err := d.db.WriteTenant(ctx, actor.TenantID, func(tx *store.Tx) (err error) {
		p.tenant, err = d.cache.In(ctx, tx, actor.TenantID)
		if err != nil {
			return err
		}
		p.device, err = identity.OwnDevice(ctx, tx.Queries, actor, deviceID)
		if err != nil {
			return err
		}
		if p.device.EndpointHash == "" {
			return fault.New(fault.Invalid, "That device has no push service. Only an open tab notifies it.")
		}
		acquired, err := l.acquire(ctx, tx)
		if err == nil && !acquired {
			return fault.New(fault.Throttled, "That device's push service was tried a short time ago. Try again later.")
		}
		return err
	})
	if err != nil {
		return err
	}
	failure, err := d.attemptPush(ctx, l, p, Notification{
		Title: "A test from Countersign",
		Body:  "This device will be told of requests that wait for you.",
		Path:  "/account",
		Test:  true,
	})
	switch {
	case err != nil || failure == nil:
		return err
	case failure.Gone:
		return fault.New(fault.Invalid,
			"Its push service no longer knows that device, so it is removed. Press Notify me on it again.")
	default:
		return fault.New(fault.Unavailable, "The push service did not take the test: %s.", failure.Cause)
	}
}

// A TabUpdate tells an open tab what its device should show.
type TabUpdate struct {
	Notification Notification `json:"notification"`
	// Pushed means that pushes reach the device, so the tab leaves it to them to tell of requests.
	Pushed bool `json:"pushed"`
	// EndQueued means that a push is about to say that nothing waits. See SkipEndedPush.
	EndQueued bool `json:"endQueued"`
}

// TabUpdate returns what one of the actor's own devices should show now.
func (d *Dispatcher) TabUpdate(ctx context.Context, actor access.Actor, device identity.Device) (TabUpdate, error) {
	tenant, err := d.cache.Current(ctx, actor.TenantID)
	if err != nil {
		return TabUpdate{}, err
	}
	update := TabUpdate{Pushed: device.Endpoint != "" && device.Problem == ""}
	update.Notification, err = d.notificationFor(ctx, tenant, actor.User)
	if err != nil || update.Notification.Waiting > 0 {
		return update, err
	}
	update.EndQueued, err = d.db.Read.HasOpenNotice(ctx, tenant.ID, device.ID, notify.EndedThread, string(notify.Resolved))
	if err != nil {
		return update, fmt.Errorf("looking for a queued push: %w", err)
	}
	return update, nil
}

// SkipEndedPush is for a tab that has cleared its device's notification. Every push must show a notification, so one
// that said that the request has ended would bring back what has just been cleared.
func (d *Dispatcher) SkipEndedPush(ctx context.Context, actor access.Actor, device identity.Device) error {
	return d.db.WriteTenant(ctx, actor.TenantID, func(tx *store.Tx) error {
		return tx.DeleteThreadNotices(ctx, actor.TenantID, device.ID, notify.EndedThread, string(notify.Resolved))
	})
}
