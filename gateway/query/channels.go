package query

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// A Channel says what a channel reports and how its deliveries have gone. It has neither its URL nor its secret.
type Channel struct {
	ID, Name string
	Type     config.ChannelType
	Alerts   []config.Topic
	// Servers and Policies are those that name it.
	Servers, Policies []string
	// Failing is whether its latest attempt failed, other than for one recipient alone.
	Failing bool
	// Stopped is whether it has been refused for good, and sends nothing until an admin changes or tests it.
	Stopped bool
	// Unreached are the recipients whose latest message was refused.
	Unreached             []UnreachedRecipient
	LastError             string
	FailedAt, DeliveredAt time.Time
	// Queued counts the notices that it has yet to deliver. Refused counts those of them that are not tried again
	// until an admin changes or tests it.
	Queued, Refused int64
	// PublicKey verifies its messages, if it signs them with a key pair.
	PublicKey string
	// Feed is nil unless the channel is a feed.
	Feed *notify.FeedProgress
}

// An UnreachedRecipient is an address whose messages have been refused since some time. Cause is the latest reason.
type UnreachedRecipient struct {
	Address, Cause string
	Since          time.Time
}

// NeedsAttention reports whether somebody is not being told what the channel should tell them.
func (c Channel) NeedsAttention() bool {
	return c.Failing || c.Stopped || len(c.Unreached) > 0 || c.Refused > 0
}

// Channels returns the tenant's channels to an admin.
func (s *Service) Channels(ctx context.Context, actor access.Actor) ([]Channel, error) {
	rd, err := s.open(ctx, actor, access.Administer)
	if err != nil || len(rd.snap.Channels) == 0 {
		return nil, err
	}
	all, err := s.readDeliveries(ctx, rd.snap.ID)
	if err != nil {
		return nil, fmt.Errorf("reading the status of the channels: %w", err)
	}
	var channels []Channel
	for _, configured := range rd.snap.Channels {
		channel, err := s.readChannel(ctx, rd.snap, configured, all)
		if err != nil {
			return nil, fmt.Errorf("reading the status of channel %s: %w", configured.Name, err)
		}
		channels = append(channels, channel)
	}
	return channels, nil
}

// deliveries says how the deliveries of all of a tenant's channels have gone, by the id of each. Every page of an admin
// needs it for the menu, so it is read in a fixed number of queries.
type deliveries struct {
	states  map[string]store.ChannelState
	notices map[string]store.CountOpenNoticesByChannelRow
	// withUnreached lists the channels that may have unreached recipients.
	withUnreached []string
}

func (s *Service) readDeliveries(ctx context.Context, tenantID string) (deliveries, error) {
	d := deliveries{states: map[string]store.ChannelState{}, notices: map[string]store.CountOpenNoticesByChannelRow{}}
	states, err := s.db.Read.ListChannelStates(ctx, tenantID)
	if err != nil {
		return d, err
	}
	for _, state := range states {
		d.states[state.ChannelID] = state
	}
	counts, err := s.db.Read.CountOpenNoticesByChannel(ctx, tenantID, notify.FarFuture)
	if err != nil {
		return d, err
	}
	for _, count := range counts {
		d.notices[count.ChannelID] = count
	}
	d.withUnreached, err = s.db.Read.ListChannelsWithUnreachedRecipients(ctx, tenantID)
	return d, err
}

// readChannel adds the status of its deliveries to the settings of a channel that are no secret.
func (s *Service) readChannel(
	ctx context.Context, tenant *snapshot.Snapshot, c *config.Channel, all deliveries,
) (Channel, error) {
	var unreached []store.UnreachedRecipient
	if slices.Contains(all.withUnreached, c.ID) {
		var err error
		unreached, err = notify.Unreached(ctx, s.db.Read, tenant, c)
		if err != nil {
			return Channel{}, err
		}
	}
	state := all.states[c.ID]
	channel := Channel{
		ID:          c.ID,
		Name:        c.Name,
		Type:        c.Type,
		Alerts:      c.Alerts,
		Failing:     state.Failures > 0,
		Stopped:     state.PausedUntil > notify.FarFuture,
		LastError:   state.LastError,
		FailedAt:    store.Time(state.FailedAt),
		DeliveredAt: store.Time(state.DeliveredAt),
		Queued:      all.notices[c.ID].Queued,
		Refused:     all.notices[c.ID].DueAfter,
		PublicKey:   sender.PublicKey(s.db.Keys, c),
	}
	if c.IsFeed() {
		progress, err := notify.ProgressOfFeed(ctx, s.db, tenant.ID, c.ID)
		if err != nil {
			return Channel{}, err
		}
		channel.Feed = &progress
	}
	for _, row := range unreached {
		recipient := UnreachedRecipient{Address: row.Recipient, Cause: row.Cause, Since: store.Time(row.Since)}
		channel.Unreached = append(channel.Unreached, recipient)
	}
	for _, server := range tenant.Servers {
		if notify.IsListed(server.Notify, c) {
			channel.Servers = append(channel.Servers, server.Name)
		}
	}
	for _, policy := range tenant.Policies {
		if notify.IsListed(policy.Notify, c) {
			channel.Policies = append(channel.Policies, policy.Name)
		}
	}
	return channel, nil
}
