package admin

import (
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
)

// This file validates channels. The rules of each type are with that type, in package sender.

// checkChannel notes what is wrong with a channel. It quotes neither the URL nor the secret.
func (d *Draft) checkChannel(at config.Path, c *config.Channel) {
	d.checkName(at.To("name"), c.Name)
	for _, topic := range c.Alerts {
		checkOneOf(d, at.To("alerts", string(topic)), "kind of alert", topic, config.Topics)
	}
	if !checkOneOf(d, at.To("type"), "channel type", c.Type, sender.Types()) {
		return
	}
	about := sender.Describe(c.Type)
	d.refuseIneffective(at, "on a channel of the type "+string(c.Type), map[string]bool{
		sender.KeyHeaders:  len(c.Headers) > 0 && !about.Has(sender.KeyHeaders),
		sender.KeyUsername: c.Username != "" && !about.Has(sender.KeyUsername),
		sender.KeyFrom:     c.From != "" && !about.Has(sender.KeyFrom),
		sender.KeyTo:       len(c.To) > 0 && !about.Has(sender.KeyTo),
		sender.KeyTLS:      c.Plaintext && !about.Has(sender.KeyTLS),
		sender.KeyHistory:  c.SkipHistory && !about.Has(sender.KeyHistory),
		"alerts":           len(c.Alerts) > 0 && c.IsFeed(),

		sender.KeyTokenURL:     c.OAuth.TokenURL != "" && !about.Has(sender.KeyTokenURL),
		sender.KeyClientID:     c.OAuth.ClientID != "" && !about.Has(sender.KeyClientID),
		sender.KeyClientSecret: c.OAuth.ClientSecret.Value != "" && !about.Has(sender.KeyClientSecret),
		sender.KeyScope:        c.OAuth.Scope != "" && !about.Has(sender.KeyScope),
	})
	// A type that takes headers posts to a service of the admin's own, under the same rules as for a server.
	if about.Has(sender.KeyHeaders) {
		d.checkEndpoint(at, c.Service)
	}
	for _, problem := range sender.For(c.Type).Validate(c) {
		d.Refuse(at.To(problem.At...), "%s", problem.Message)
	}
}

// checkNotify checks that the channels which a server or a policy names exist.
func (d *Draft) checkNotify(at config.Path, names []string) {
	for _, name := range names {
		channel := Find(d.Channels, name)
		if channel.IsFeed() {
			d.Refuse(at.To("notify", name), "the channel %q is a feed, which carries the log and no notifications", name)
		}
		if channel == nil {
			suggestion := config.Suggest(name, config.Names(d.Channels))
			d.Refuse(at.To("notify", name), "there is no channel %q%s", name, suggestion)
		}
	}
}
