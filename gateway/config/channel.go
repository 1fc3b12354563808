package config

import (
	"encoding/base64"
	"strings"
)

// A Channel is somewhere that notifications go.
type Channel struct {
	Meta
	Name string      `json:"name"`
	Type ChannelType `json:"type"`
	// Service has an smtp or smtps URL for Mail, and may have none for PagerDuty.
	Service
	// Secret is the password, routing key or signing secret: see ChannelType.SecretKey.
	Secret Secret `json:"secret,omitzero"`
	// Alerts are what it tells admins of, beside the requests of the servers and policies that name it.
	Alerts []Topic `json:"alerts,omitempty"`

	// The rest is for Mail.
	Username string `json:"username,omitempty"`
	From     string `json:"from,omitempty"`
	// To lists addresses and ToApprovers. Left empty, it means the latter.
	To []string `json:"to,omitempty"`
	// Plaintext does without TLS.
	Plaintext bool `json:"plaintext,omitzero"`
}

// Key implements Item.
func (c *Channel) Key() string { return c.Name }

// ToApprovers stands for the people who can approve a request or, for an alert, the admins.
const ToApprovers = "approvers"

// Recipients returns To, or its default.
func (c *Channel) Recipients() []string {
	if len(c.To) == 0 {
		return []string{ToApprovers}
	}
	return c.To
}

// SigningKey decodes a webhook's secret, and reports whether it has the form that Standard Webhooks gives one.
func (c *Channel) SigningKey() ([]byte, bool) {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(c.Secret.Value, "whsec_"))
	return key, err == nil && len(key) >= 24 && len(key) <= 64
}

// A ChannelType is the service behind a channel.
type ChannelType string

// The types of channel.
const (
	Mail      ChannelType = "mail"
	Slack     ChannelType = "slack"
	Teams     ChannelType = "teams"
	PagerDuty ChannelType = "pagerduty"
	Webhook   ChannelType = "webhook"
)

// ChannelTypes lists the types of channel.
var ChannelTypes = []ChannelType{Mail, Slack, Teams, PagerDuty, Webhook}

// SecretKey is what files and forms call the channel's secret. It is empty where the URL is the secret.
func (t ChannelType) SecretKey() string {
	return map[ChannelType]string{Mail: "password", PagerDuty: "routing_key", Webhook: "secret"}[t]
}

// A Topic is a kind of thing that admins can be alerted to.
type Topic string

// The topics.
const (
	ToolChanges Topic = "tool_changes"
	NoApprovers Topic = "no_approvers"
	Referrals   Topic = "referrals"
	Anomalies   Topic = "anomalies"
)

// Topics lists the topics.
var Topics = []Topic{ToolChanges, NoApprovers, Referrals, Anomalies}
