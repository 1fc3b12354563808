package notify

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file queues alerts for admins.

// alertCooldown is how long an alert keeps another with the same topic and key from being sent.
const alertCooldown = time.Hour

// An Alert tells admins of something other than a request. Its texts are plain, and hold no argument value or secret.
type Alert struct {
	Topic config.Topic `json:"topic"`
	// Key names what it is about. While the cause lasts, a channel gets one alert an hour for each topic and key.
	Key string `json:"key,omitempty"`
	// AgentID is set if one agent's calls raised it.
	AgentID string `json:"agentId,omitempty"`
	Title   string `json:"title"`
	Text    string `json:"text"`
	// Path is the console's page for it.
	Path string `json:"path"`
}

// ToolKey is the key of an alert about one tool.
func ToolKey(serverID, tool string) string { return audit.Printable(serverID + " " + tool) }

// AlertAdmins queues an alert for each channel that asks for its topic.
func AlertAdmins(ctx context.Context, tx *store.Tx, tenant *snapshot.Snapshot, a Alert) error {
	for _, channel := range tenant.Channels {
		if !channel.Hears(a.Topic) {
			continue
		}
		if err := a.Queue(ctx, tx, tenant.ID, channel.ID); err != nil {
			return err
		}
	}
	return nil
}

// Queue queues the alert for one channel, unless that channel has had it within the cooldown.
func (a Alert) Queue(ctx context.Context, tx *store.Tx, tenantID, channelID string) error {
	a.Key = audit.Printable(a.Key)
	thread := config.Fingerprint(tenantID, a.Topic, a.Key)
	recent, err := tx.HasNoticeSince(ctx, store.HasNoticeSinceParams{
		TenantID:  tenantID,
		ChannelID: channelID,
		Thread:    thread,
		Kind:      string(Alerted),
		CreatedAt: store.Millis(tx.Now.Add(-alertCooldown)),
	})
	if err != nil {
		return fmt.Errorf("looking for a recent alert: %w", err)
	}
	if recent {
		return nil
	}
	// A notice that was queued to resolve an earlier incident of this thread would resolve the new one.
	if err := tx.DeleteThreadNotices(ctx, tenantID, channelID, thread, string(Resolved)); err != nil {
		return fmt.Errorf("deleting the end of an earlier alert: %w", err)
	}
	a.Title = audit.Clip(a.Title, 300)
	a.Text = audit.Clip(a.Text, 1000)
	encoded, err := json.Marshal(a)
	if err != nil {
		return fmt.Errorf("encoding an alert: %w", err)
	}
	return queue(ctx, tx, store.InsertNoticeParams{
		TenantID:  tenantID,
		ChannelID: channelID,
		Kind:      string(Alerted),
		Thread:    thread,
		Alert:     string(encoded),
	})
}

// Resolve queues the end of an incident that an alert or a test message opened.
func Resolve(ctx context.Context, tx *store.Tx, tenantID, channelID, thread string) error {
	return queue(ctx, tx, store.InsertNoticeParams{
		TenantID:  tenantID,
		ChannelID: channelID,
		Kind:      string(Resolved),
		Thread:    thread,
	})
}
