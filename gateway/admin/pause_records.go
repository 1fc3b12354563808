package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file tells the log, the admins' channels and whoever applies a file of pauses.

// describePause returns the change whose event is pause.started, pause.updated or pause.ended.
func describePause(saved snapshot.Change) Change {
	pause, holds := saved.After.(*config.Pause)
	verb := Updated
	switch {
	case !holds:
		pause = saved.Before.(*config.Pause)
		verb = Ended
	case saved.Before == nil:
		verb = Started
	}
	return Change{Kind: "pause", Name: "of " + pause.Subject(), Verb: verb, Note: pause.Reason, pause: pause}
}

// pauseWarnings has a sentence for each pause that holds, for the report on applying a file.
func pauseWarnings(tenant *snapshot.Snapshot) []string {
	var warnings []string
	for _, p := range tenant.Pauses {
		const format = "calls to %s stay paused, since %s, by %s: %s"
		warnings = append(warnings, fmt.Sprintf(format, p.Subject(), p.Since.UTC().Format(time.RFC3339), p.By, p.Reason))
	}
	return warnings
}

// alertToPause queues the alerts for the start or the end of a pause. By is who made the change.
func (c Change) alertToPause(ctx context.Context, tx *store.Tx, after *snapshot.Snapshot, by string) error {
	alert := notify.Alert{Topic: config.Pauses, Key: c.pause.ID, Path: "/pause"}
	switch c.Verb {
	case Started:
		alert.Title = "Calls to " + c.pause.Subject() + " are paused"
		alert.Text = fmt.Sprintf("%s gave the reason: %s", c.pause.By, c.pause.Reason)
		return notify.AlertAdmins(ctx, tx, after, alert)
	case Ended:
		alert.Key += " ended"
		alert.Title = "The pause of " + c.pause.Subject() + " has ended"
		alert.Text = by + " ended it."
		for _, other := range after.Pauses {
			if c.pause.Server == "" || other.Server == "" {
				alert.Text += " The pause of " + other.Subject() + " still holds."
			}
		}
		return alertWithoutIncident(ctx, tx, after, alert)
	default:
		return nil
	}
}

// alertWithoutIncident is notify.AlertAdmins for good news. It leaves out the channels that would open an incident for
// it. Those learn it when the incident of the earlier alert is resolved.
func alertWithoutIncident(ctx context.Context, tx *store.Tx, tenant *snapshot.Snapshot, alert notify.Alert) error {
	for _, channel := range tenant.Channels {
		if !channel.Hears(alert.Topic) || sender.Describe(channel.Type).KeepsIncidents {
			continue
		}
		if err := alert.Queue(ctx, tx, tenant.ID, channel.ID); err != nil {
			return err
		}
	}
	return nil
}
