package delivery

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/store"
)

// This file makes sure that every incident is resolved in the end, on the types of channel that keep incidents.

// moveBackoff spaces out the attempts to resolve an incident at a channel's former destination.
var moveBackoff = throttle.Backoff{First: 30 * time.Second, Longest: 5 * time.Minute}

// maxMoveAttempts is how many of those attempts are made. They take about an hour.
const maxMoveAttempts = 16

// destination identifies where a channel opens its incidents. It changes when the URL or the secret does.
// It is empty for nil, and for a channel that keeps no incidents.
func (d *Dispatcher) destination(channel *config.Channel) string {
	if channel == nil || !sender.Describe(channel.Type).KeepsIncidents {
		return ""
	}
	fingerprint := config.Fingerprint(channel.URL.Value, channel.Secret.Value)
	return hex.EncodeToString(d.db.Keys.DeriveLasting("incident " + fingerprint))
}

// rememberIncident stores what is needed to resolve the incident that a message may open, including the channel's
// present settings. It is called before the attempt, because the service's reply can be lost.
func (d *Dispatcher) rememberIncident(ctx context.Context, tx *store.Tx, m *message) error {
	if !sender.Describe(m.channel.Type).KeepsIncidents || m.kind == notify.Resolved {
		return nil
	}
	settings, err := json.Marshal(m.channel)
	if err != nil {
		return fmt.Errorf("encoding the channel of an incident: %w", err)
	}
	return tx.PutIncident(ctx, store.PutIncidentParams{
		TenantID:    m.tenant.ID,
		ChannelID:   m.channel.ID,
		Thread:      m.thread,
		Destination: d.destination(m.channel),
		Sealed:      d.db.Keys.Seal(settings, m.tenant.ID, "incident", m.channel.ID),
		Alert:       m.storedAlert,
		TriggeredAt: store.Millis(m.createdAt),
		BusyUntil:   store.Millis(tx.Now.Add(sender.Timeout)),
	})
}

// Review resolves the incidents of alerts whose cause has ended. It also moves the incidents whose channel now has
// another destination, or has been removed. It goes on after an error, and returns them all.
func (d *Dispatcher) Review(ctx context.Context) error {
	incidents, err := d.db.Read.ListIdleIncidents(ctx, store.Millis(d.db.Now()))
	if err != nil {
		return fmt.Errorf("listing open incidents: %w", err)
	}
	if len(incidents) == 0 {
		return nil
	}
	readable, err := d.cache.Readable(ctx)
	errs := []error{err}
	tenants := map[string]*snapshot.Snapshot{}
	for _, tenant := range readable {
		tenants[tenant.ID] = tenant
	}
	// One move for each destination in a round keeps within the service's rate.
	movedFrom := map[string]bool{}
	for _, incident := range incidents {
		tenant := tenants[incident.TenantID]
		switch {
		case tenant == nil:
			// The first error says why the tenant could not be read.
		case d.destination(config.ByID(tenant.Channels, incident.ChannelID)) == incident.Destination:
			if err := d.resolveIfCauseEnded(ctx, tenant, incident); err != nil {
				errs = append(errs, fmt.Errorf("resolving an alert's incident: %w", err))
			}
		case !movedFrom[incident.Destination]:
			movedFrom[incident.Destination] = true
			if err := d.moveIncident(ctx, incident); err != nil {
				errs = append(errs, fmt.Errorf("moving an incident: %w", err))
			}
		}
	}
	return errors.Join(errs...)
}

// checkAlertCause decodes a stored alert, and reports whether its cause is still there.
func checkAlertCause(
	ctx context.Context, q *store.Queries, tenant *snapshot.Snapshot, stored string, raisedAt int64, now time.Time,
) (alert notify.Alert, remains bool, err error) {
	if err := json.Unmarshal([]byte(stored), &alert); err != nil {
		return alert, false, fmt.Errorf("reading a stored alert: %w", err)
	}
	if alert.Topic == config.StuckFeeds {
		remains, err = isFeedFailing(ctx, q, tenant.ID, alert.Key)
		return alert, remains, err
	}
	return alert, admin.AlertCauseRemains(tenant, alert, store.Time(raisedAt), now), nil
}

// resolveIfCauseEnded queues the end of an alert's incident. notify.CloseRequest does that for a request's.
func (d *Dispatcher) resolveIfCauseEnded(
	ctx context.Context, tenant *snapshot.Snapshot, incident store.Incident,
) error {
	if incident.Alert == "" {
		return nil
	}
	_, remains, err := checkAlertCause(ctx, d.db.Read, tenant, incident.Alert, incident.TriggeredAt, d.db.Now())
	if err != nil || remains {
		return err
	}
	tenantID, channelID, thread := incident.TenantID, incident.ChannelID, incident.Thread
	return d.db.WriteTenant(ctx, tenantID, func(tx *store.Tx) error {
		current, err := d.cache.In(ctx, tx, tenantID)
		if err != nil {
			return err
		}
		if !current.SameAs(tenant) {
			return nil // The next round looks at the cause again.
		}
		claimed, err := claimIncident(ctx, tx, incident, sender.Timeout, 0)
		if err != nil || !claimed {
			return err
		}
		queued, err := tx.HasOpenNotice(ctx, tenantID, channelID, thread, string(notify.Resolved))
		if err != nil || queued {
			return err
		}
		if err := endAlertCooldown(ctx, tx, tenantID, channelID, thread); err != nil {
			return err
		}
		return notify.Resolve(ctx, tx, tenantID, channelID, thread)
	})
}

// endAlertCooldown lets an alert be sent again within its hour, since no open incident reports it any more.
func endAlertCooldown(ctx context.Context, tx *store.Tx, tenantID, channelID, thread string) error {
	return tx.DeleteThreadNotices(ctx, tenantID, channelID, thread, string(notify.Alerted))
}

// claimIncident keeps other rounds of Review away from an incident for a time, and adds to its count of attempts.
// It reports false if the incident has been triggered or claimed since it was read.
func claimIncident(
	ctx context.Context, tx *store.Tx, incident store.Incident, duration time.Duration, addAttempts int64,
) (bool, error) {
	rows, err := tx.ClaimIncident(ctx, store.ClaimIncidentParams{
		TenantID:    incident.TenantID,
		ChannelID:   incident.ChannelID,
		Thread:      incident.Thread,
		Destination: incident.Destination,
		BusyUntil:   incident.BusyUntil,
		Until:       store.Millis(tx.Now.Add(duration)),
		Tried:       addAttempts,
	})
	return rows > 0, err
}

// moveIncident resolves an incident with the settings that opened it, and only then opens it again with the new ones.
// If both lead to the same service, the opposite order would resolve the new incident.
func (d *Dispatcher) moveIncident(ctx context.Context, incident store.Incident) error {
	settings, err := d.db.Keys.Open(incident.Sealed, incident.TenantID, "incident", incident.ChannelID)
	if err != nil {
		return err
	}
	m := &message{channel: new(config.Channel), kind: notify.Resolved, thread: incident.Thread}
	if err := json.Unmarshal(settings, m.channel); err != nil {
		return err
	}
	var claimed bool
	err = d.db.WriteTenant(ctx, incident.TenantID, func(tx *store.Tx) (err error) {
		claimed, err = claimIncident(ctx, tx, incident, moveBackoff.Doubled(int(incident.Attempts)), 1)
		return err
	})
	if err != nil || !claimed {
		return err
	}
	failure := d.send(ctx, m)
	if failure != nil && !failure.Permanent && incident.Attempts+1 < maxMoveAttempts {
		return nil // A later round tries again, once the claim has run out.
	}
	return d.db.WriteTenant(ctx, incident.TenantID, func(tx *store.Tx) (err error) {
		m.tenant, err = d.cache.In(ctx, tx, incident.TenantID)
		if err != nil {
			return err
		}
		if failure == nil {
			err = m.logSent(ctx, tx)
		} else {
			err = m.logFailed(ctx, tx, "an incident under its former settings must be resolved by hand: "+failure.Cause)
		}
		if err != nil {
			return err
		}
		err = tx.DeleteIncident(ctx, incident.TenantID, incident.ChannelID, incident.Thread, incident.Destination)
		if err != nil {
			return err
		}
		return reopenIncident(ctx, tx, m.tenant, incident)
	})
}

// reopenIncident queues the notices of a moved incident again, if its channel exists and they are still true.
func reopenIncident(ctx context.Context, tx *store.Tx, tenant *snapshot.Snapshot, incident store.Incident) error {
	channel := config.ByID(tenant.Channels, incident.ChannelID)
	if channel == nil {
		return nil
	}
	if incident.Alert == "" {
		return notify.Repeat(ctx, tx, tenant.ID, channel.ID, incident.Thread)
	}
	if err := endAlertCooldown(ctx, tx, tenant.ID, channel.ID, incident.Thread); err != nil {
		return err
	}
	alert, remains, err := checkAlertCause(ctx, tx.Queries, tenant, incident.Alert, incident.TriggeredAt, tx.Now)
	if err != nil {
		return err
	}
	if !remains || !channel.Hears(alert.Topic) {
		return nil
	}
	return alert.Queue(ctx, tx, tenant.ID, channel.ID)
}
