// Package delivery empties the outbox of package notify. It combines notices into messages, hands those to package
// sender, and retries what fails. Each channel and each device is served separately, so one that is down delays
// no other.
//
// A message is delivered at least once: one whose reply was lost is sent again, under the same id.
package delivery

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"time"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

const (
	// leaseDuration is how long a channel stays reserved for a process that has died. A living one renews its lease.
	leaseDuration = 6 * time.Second
	// noticeRetention is how long a notice stays in the outbox, unless its request is still pending.
	noticeRetention = 3 * 24 * time.Hour
	// undeliveredAlertRetention is longer, because a channel that has been refused may wait days for an admin.
	undeliveredAlertRetention = 30 * 24 * time.Hour
)

// A Dispatcher delivers notices.
type Dispatcher struct {
	db        *store.Store
	cache     *snapshot.Cache
	approvals *approval.Service
	pusher    *sender.Pusher
	tokens    sender.TokenCache
	publicURL *url.URL
	log       *slog.Logger
	// busyChannels has, as its keys, the channels that this process is delivering to.
	busyChannels sync.Map
}

// New returns a Dispatcher whose messages link to the console at the public URL.
func New(
	db *store.Store, cache *snapshot.Cache, approvals *approval.Service, publicURL *url.URL, log *slog.Logger,
) *Dispatcher {
	return &Dispatcher{
		db:        db,
		cache:     cache,
		approvals: approvals,
		pusher:    sender.NewPusher(db.Keys),
		publicURL: publicURL,
		log:       log,
	}
}

// Prune deletes old notices, the incidents that only they could have resolved, and what is stored about removed
// devices, former recipients and unused quotas.
func (d *Dispatcher) Prune(ctx context.Context) error {
	tenants, readErr := d.cache.Readable(ctx)
	err := d.db.WriteEachTenant(ctx, func(tx *store.Tx, tenantID string) error {
		before := store.Millis(d.db.TrustedNow().Add(-noticeRetention))
		if err := tx.PruneIncidents(ctx, tenantID, before); err != nil {
			return fmt.Errorf("deleting old incidents: %w", err)
		}
		undeliveredBefore := store.Millis(d.db.TrustedNow().Add(-undeliveredAlertRetention))
		if err := tx.PruneNotices(ctx, tenantID, before, undeliveredBefore); err != nil {
			return fmt.Errorf("deleting old notices: %w", err)
		}
		if err := tx.PruneDeviceStates(ctx, tenantID); err != nil {
			return fmt.Errorf("deleting the states of removed devices: %w", err)
		}
		if err := tx.PrunePostQuotas(ctx, tenantID, before); err != nil {
			return fmt.Errorf("deleting unused quotas: %w", err)
		}
		for _, tenant := range tenants {
			if tenant.ID == tenantID {
				return notify.PruneUnreached(ctx, tx, tenant)
			}
		}
		return nil
	})
	return errors.Join(readErr, err)
}

// Deliver sends what is due on each channel that no process is serving. It returns only errors of the database.
// A service's failure is stored with its channel.
func (d *Dispatcher) Deliver(ctx context.Context) error {
	due, err := d.db.Read.ListDueChannels(ctx, store.Millis(d.db.Now()))
	if err != nil {
		return fmt.Errorf("listing the channels with notices to send: %w", err)
	}
	errs := make([]error, len(due))
	var running sync.WaitGroup
	for i, channel := range due {
		_, busy := d.busyChannels.LoadOrStore(channel, nil)
		if busy {
			continue
		}
		running.Go(func() {
			defer d.busyChannels.Delete(channel)
			errs[i] = d.deliverAll(ctx, channel.TenantID, channel.ChannelID)
		})
	}
	running.Wait()
	return errors.Join(errs...)
}

// deliverAll deals with a channel's notices until none is due.
func (d *Dispatcher) deliverAll(ctx context.Context, tenantID, channelID string) error {
	deliverNext := d.deliverNext
	if notify.IsDevice(channelID) {
		deliverNext = d.pushNext
	}
	for {
		more, err := deliverNext(ctx, lease{tenantID: tenantID, channelID: channelID, holder: store.NewID("lease")})
		if err != nil {
			return fmt.Errorf("delivering to channel %s: %w", channelID, err)
		}
		if !more {
			return nil
		}
	}
}

// deliverNext deals with a channel's next notice, and reports whether to look for another.
func (d *Dispatcher) deliverNext(ctx context.Context, l lease) (more bool, err error) {
	var m *message
	err = d.db.WriteTenant(ctx, l.tenantID, func(tx *store.Tx) (err error) {
		m, more, err = d.takeNext(ctx, tx, l)
		return err
	})
	if err != nil || m == nil {
		return more, err
	}

	send := func() *sender.Failure { return d.send(ctx, m) }
	_, err = d.attempt(ctx, l, send, func(ctx context.Context, tx *store.Tx, failure *sender.Failure) error {
		if failure != nil {
			return d.recordFailure(ctx, tx, m, failure)
		}
		return d.recordDelivery(ctx, tx, m)
	})
	return ctx.Err() == nil, err
}

// attempt calls send. Then it releases the lease and calls record in one transaction, even during a shutdown.
func (d *Dispatcher) attempt(
	ctx context.Context,
	l lease,
	send func() *sender.Failure,
	record func(context.Context, *store.Tx, *sender.Failure) error,
) (*sender.Failure, error) {
	failure := d.sendUnderLease(ctx, l, send)
	// An attempt that a shutdown has interrupted is no fault of the service's, so it is not recorded.
	interrupted := failure != nil && ctx.Err() != nil
	ctx = context.WithoutCancel(ctx)
	return failure, d.db.WriteTenant(ctx, l.tenantID, func(tx *store.Tx) error {
		err := l.release(ctx, tx)
		if err != nil || interrupted {
			return err
		}
		return record(ctx, tx, failure)
	})
}

// takeNext leases the channel and looks for a notice that is due. It keeps the lease only if it returns a message.
func (d *Dispatcher) takeNext(ctx context.Context, tx *store.Tx, l lease) (m *message, found bool, err error) {
	tenant, err := d.cache.In(ctx, tx, l.tenantID)
	if err != nil {
		return nil, false, err
	}
	channel := config.ByID(tenant.Channels, l.channelID)
	if channel == nil {
		return nil, false, tx.DeleteChannelNotices(ctx, l.tenantID, l.channelID)
	}
	acquired, err := l.acquire(ctx, tx)
	if err != nil || !acquired {
		return nil, false, err
	}
	outbox := outboxTx{Tx: tx, tenant: tenant, channel: channel}
	if sender.Describe(channel.Type).Quota == nil {
		m, found, err = outbox.nextMessage(ctx)
	} else {
		m, found, err = d.nextWithinQuota(ctx, outbox)
	}
	if err != nil {
		return nil, false, err
	}
	if m == nil {
		return nil, found, l.release(ctx, tx)
	}
	return m, true, d.rememberIncident(ctx, tx, m)
}

// sendUnderLease calls send, and renews the lease for as long as that takes.
func (d *Dispatcher) sendUnderLease(ctx context.Context, l lease, send func() *sender.Failure) *sender.Failure {
	result := make(chan *sender.Failure, 1)
	go func() { result <- send() }()
	for {
		select {
		case failure := <-result:
			return failure
		case <-time.After(leaseDuration / 3):
			err := d.db.WriteTenant(ctx, l.tenantID, func(tx *store.Tx) error { return l.renew(ctx, tx) })
			if err != nil && ctx.Err() == nil {
				d.log.ErrorContext(ctx, "could not renew a channel's lease", "error", err)
			}
		}
	}
}

// A lease reserves a channel for one delivery, so that two replicas never send the same message at once.
type lease struct {
	tenantID, channelID, holder string
}

// acquire reports false if another holder has the channel, or if the channel is paused.
func (l lease) acquire(ctx context.Context, tx *store.Tx) (bool, error) {
	rows, err := tx.LeaseChannel(ctx, store.LeaseChannelParams{
		TenantID:    l.tenantID,
		ChannelID:   l.channelID,
		Holder:      l.holder,
		LeasedUntil: store.Millis(tx.Now.Add(leaseDuration)),
		Now:         store.Millis(tx.Now),
	})
	return rows > 0, err
}

func (l lease) renew(ctx context.Context, tx *store.Tx) error {
	return tx.SetChannelLease(ctx, l.tenantID, l.channelID, l.holder, store.Millis(tx.Now.Add(leaseDuration)))
}

func (l lease) release(ctx context.Context, tx *store.Tx) error {
	return tx.SetChannelLease(ctx, l.tenantID, l.channelID, l.holder, store.Millis(time.Time{}))
}
