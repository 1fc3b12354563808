package config

import "slices"

// A Channel is somewhere that notifications go.
type Channel struct {
	Meta
	Name string      `json:"name"`
	Type ChannelType `json:"type"`
	// Service says where messages go. The type decides which URLs are valid, and whether one is needed.
	Service
	// Secret is the credential, such as a password. Each type has its own name for it.
	Secret Secret `json:"secret,omitzero"`
	// Alerts are the topics that it reports to admins. It also reports the requests of the servers and policies
	// that name it.
	Alerts []Topic `json:"alerts,omitempty"`

	// Only some types have the remaining settings.
	Username string `json:"username,omitempty"`
	From     string `json:"from,omitempty"`
	// To lists addresses and ToApprovers. If it is empty, it means ToApprovers.
	To []string `json:"to,omitempty"`
	// Plaintext means that the connection uses no TLS.
	Plaintext bool `json:"plaintext,omitzero"`
	// OAuth takes the place of a password.
	OAuth ChannelOAuth `json:"oauth,omitzero"`
	// SkipHistory means that a feed leaves out the records from before it was added.
	SkipHistory bool `json:"skipHistory,omitzero"`
}

// Feed is the type of channel that carries the whole log, and no notifications.
const Feed ChannelType = "feed"

// IsFeed reports whether the channel is a feed. It is false for nil.
func (c *Channel) IsFeed() bool { return c != nil && c.Type == Feed }

// ChannelOAuth is the client as which a channel gets access tokens, by the client credentials grant.
type ChannelOAuth struct {
	// TokenURL may be a private address only if the channel's URL may.
	TokenURL     string `json:"tokenUrl,omitempty"`
	ClientID     string `json:"clientId,omitempty"`
	ClientSecret Secret `json:"clientSecret,omitzero"`
	// Scope is empty for the default of the channel's type.
	Scope string `json:"scope,omitempty"`
}

// UsesOAuth reports whether any setting of OAuth is given.
func (c *Channel) UsesOAuth() bool { return c.OAuth != ChannelOAuth{} }

// MayKeepClientSecret reports whether the client secret of the channel as it was may stay without being given again.
// The secret goes to the token URL and its tokens go to the channel's URL, so neither may lead to another host.
func (c *Channel) MayKeepClientSecret(old *Channel) bool {
	tokenService := func(c *Channel) Service { return Service{URL: Secret{Value: c.OAuth.TokenURL}} }
	return c.SameOrigin(old.Service) && tokenService(c).SameOrigin(tokenService(old))
}

// Key implements Item.
func (c *Channel) Key() string { return c.Name }

// Hears reports whether the channel gets the alerts of a topic.
func (c *Channel) Hears(topic Topic) bool {
	isImplied := topic == Pauses || topic == StuckFeeds
	return slices.Contains(c.Alerts, topic) || isImplied && len(c.Alerts) > 0
}

// ToApprovers stands for the people who can approve a request or, for an alert, the admins.
const ToApprovers = "approvers"

// Recipients returns To, or its default.
func (c *Channel) Recipients() []string {
	if len(c.To) == 0 {
		return []string{ToApprovers}
	}
	return c.To
}

// A ChannelType names the service behind a channel. Package notify/sender has the types.
type ChannelType string

// A Topic is a kind of thing that admins can be alerted to.
type Topic string

// The topics.
const (
	ToolChanges Topic = "tool_changes"
	NoApprovers Topic = "no_approvers"
	Referrals   Topic = "referrals"
	Anomalies   Topic = "anomalies"
	// These two are not chosen: a channel that has any topic has them too.
	Pauses     Topic = "pauses"
	StuckFeeds Topic = "stuck_feeds"
)

// Topics lists the topics that a channel can ask for.
var Topics = []Topic{ToolChanges, NoApprovers, Referrals, Anomalies}
