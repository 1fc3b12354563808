package identity

import (
	"context"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/store"
)

// This file adds, lists and removes the devices on which a person is notified. A device is known by its browser's own
// cookie. It outlasts a session that expires, since a phone must be told of a request after a week without any.

// The events of devices.
const (
	DeviceAdded   = "account.device_added"
	DeviceRemoved = "account.device_removed"
)

// MaxDevices is how many devices one person can have.
const MaxDevices = 10

// A Device is a browser in which a person has asked to be notified.
type Device struct {
	ID, Name string
	// Endpoint is its address at its push service. It is empty if only an open tab notifies it.
	Endpoint string
	// Current means that it is the browser that is asking.
	Current bool
	// Problem says why its last push failed. It is empty if that was delivered.
	Problem                string
	CreatedAt, DeliveredAt time.Time
}

// A NewDevice is a browser that asks to be notified. Its subscription is empty if it has no push service.
type NewDevice struct {
	Cookie, UserAgent string
	Subscription      sender.Subscription
}

// AddDevice has the session's person notified in a browser, in place of whoever was notified there before.
func (s *Service) AddDevice(ctx context.Context, session Session, device NewDevice) error {
	if device.Cookie == "" {
		return fault.New(fault.Invalid, "This browser did not send all its cookies. Reload the page, and try again.")
	}
	who := session.Actor
	row := store.InsertDeviceParams{
		TenantID:   who.TenantID,
		ID:         notify.NewDeviceID(),
		UserID:     who.User.ID,
		Name:       browserName(device.UserAgent),
		CookieHash: config.HashToken(device.Cookie),
		BrowserID:  session.browserID,
	}
	if device.Subscription != (sender.Subscription{}) {
		if err := s.checkSubscription(who, device.Subscription); err != nil {
			return err
		}
		sealed, err := notify.SealSubscription(s.db.Keys, device.Subscription, row.TenantID, row.UserID, row.ID)
		if err != nil {
			return err
		}
		row.SealedSubscription = sealed
		row.EndpointHash = config.HashToken(device.Subscription.Endpoint)
	}
	// The device that it replaces may be in another tenant.
	return s.db.Write(ctx, func(tx *store.Tx) error { return insertDevice(ctx, tx, who, row) })
}

// checkSubscription refuses one that is not valid. A private address is for operators only, as that of a channel is.
func (s *Service) checkSubscription(who access.Actor, subscription sender.Subscription) error {
	if err := subscription.Validate(); err != nil {
		return err
	}
	if !subscription.IsPrivate() {
		return nil
	}
	if !who.IsOperator() {
		return fault.New(fault.Invalid, "This browser's push service has a private address, which only an operator can use.")
	}
	return who.NeedFresh(access.Operate, s.db.Now())
}

// insertDevice stores a device, unless its session has ended meanwhile or its person has too many.
func insertDevice(ctx context.Context, tx *store.Tx, who access.Actor, row store.InsertDeviceParams) error {
	browser, err := optional(tx.GetBrowser(ctx, row.TenantID, row.UserID, row.BrowserID))
	if err != nil {
		return fmt.Errorf("reading a session: %w", err)
	}
	if browser.ID == "" {
		return errSignedOut
	}
	if err := tx.DeleteSameDevices(ctx, row.CookieHash, row.EndpointHash); err != nil {
		return fmt.Errorf("deleting a browser's earlier device: %w", err)
	}
	others, err := tx.ListUserDevices(ctx, row.TenantID, row.UserID)
	if err != nil {
		return fmt.Errorf("counting devices: %w", err)
	}
	if len(others) >= MaxDevices {
		return fault.New(fault.Invalid,
			"You are notified on %d devices, which is the limit. Remove one on your Account page.", MaxDevices)
	}
	row.CreatedAt = store.Millis(tx.Now)
	if err := tx.InsertDevice(ctx, row); err != nil {
		return fmt.Errorf("storing a device: %w", err)
	}
	return record(tx, DeviceAdded, who, row.Name)
}

// Devices returns the actor's own devices, oldest first. The cookie is that of the browser that is asking.
func (s *Service) Devices(ctx context.Context, actor access.Actor, cookie string) ([]Device, error) {
	rows, err := s.db.Read.ListUserDevices(ctx, actor.TenantID, actor.User.ID)
	if err != nil {
		return nil, fmt.Errorf("listing devices: %w", err)
	}
	devices := make([]Device, len(rows))
	for i, row := range rows {
		devices[i], err = s.describeDevice(ctx, row, cookie)
		if err != nil {
			return nil, err
		}
	}
	return devices, nil
}

// CurrentDevice returns the actor's device in the browser that has a cookie. Its ID is empty if there is none.
func (s *Service) CurrentDevice(ctx context.Context, actor access.Actor, cookie string) (Device, error) {
	row, err := s.findDevice(ctx, cookie)
	if err != nil || !belongsTo(row, actor) {
		return Device{}, err
	}
	return s.describeDevice(ctx, row, cookie)
}

// findDevice returns the device of the browser that has a cookie, whoever's it is, or else the zero row.
func (s *Service) findDevice(ctx context.Context, cookie string) (store.Device, error) {
	row, err := optional(s.db.Read.FindDevice(ctx, config.HashToken(cookie)))
	if err != nil {
		return row, fmt.Errorf("looking for a browser's device: %w", err)
	}
	return row, nil
}

func (s *Service) describeDevice(ctx context.Context, row store.Device, cookie string) (Device, error) {
	subscription, err := notify.SubscriptionOf(s.db.Keys, row)
	if err != nil {
		return Device{}, err
	}
	state, err := optional(s.db.Read.GetChannelState(ctx, row.TenantID, row.ID))
	if err != nil {
		return Device{}, fmt.Errorf("reading how a device's pushes went: %w", err)
	}
	device := Device{
		ID:          row.ID,
		Name:        row.Name,
		Endpoint:    subscription.Endpoint,
		Current:     row.CookieHash == config.HashToken(cookie),
		CreatedAt:   store.Time(row.CreatedAt),
		DeliveredAt: store.Time(state.DeliveredAt),
	}
	if state.Failures > 0 {
		device.Problem = state.LastError
	}
	return device, nil
}

func belongsTo(device store.Device, who access.Actor) bool {
	return who.User != nil && device.TenantID == who.TenantID && device.UserID == who.User.ID
}

// OwnDevice returns the row of a device, if it is the actor's.
func OwnDevice(ctx context.Context, db *store.Queries, actor access.Actor, deviceID string) (store.Device, error) {
	row, err := optional(db.GetDevice(ctx, actor.TenantID, deviceID))
	if err != nil {
		return row, fmt.Errorf("reading a device: %w", err)
	}
	if !belongsTo(row, actor) {
		return store.Device{}, fault.New(fault.NotFound, "You have no such device.")
	}
	return row, nil
}

// RemoveDevice stops the notifications on one of the actor's own devices, unless they have stopped already.
func (s *Service) RemoveDevice(ctx context.Context, actor access.Actor, deviceID string) error {
	return s.db.WriteTenant(ctx, actor.TenantID, func(tx *store.Tx) error {
		return removeDevice(ctx, tx, actor, deviceID, "")
	})
}

// ForgetDevice removes a device that its push service no longer knows.
func ForgetDevice(ctx context.Context, tx *store.Tx, owner access.Actor, deviceID string) error {
	return removeDevice(ctx, tx, owner, deviceID, ", which its push service no longer knows")
}

func removeDevice(ctx context.Context, tx *store.Tx, owner access.Actor, deviceID, why string) error {
	name, err := optional(tx.DeleteDevice(ctx, owner.TenantID, owner.User.ID, deviceID))
	if err != nil {
		return fmt.Errorf("deleting a device: %w", err)
	}
	if name == "" {
		return nil
	}
	tx.Signal(store.InboxTopic(owner.TenantID)) // An open tab on that device then stops notifying.
	return record(tx, DeviceRemoved, owner, name+why)
}

// HandOverDevice is for a browser whose person changes. Its device goes on under the new session if that is the same
// person's, and otherwise ends. The session is the zero Session when somebody signs out.
func (s *Service) HandOverDevice(ctx context.Context, cookie string, session Session) error {
	row, err := s.findDevice(ctx, cookie)
	if err != nil || row.ID == "" {
		return err
	}
	return s.db.WriteTenant(ctx, row.TenantID, func(tx *store.Tx) error {
		if belongsTo(row, session.Actor) {
			return tx.SetDeviceBrowser(ctx, row.TenantID, row.ID, session.browserID)
		}
		return tx.DeleteSameDevices(ctx, row.CookieHash, "")
	})
}
