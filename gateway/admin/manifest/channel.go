package manifest

import (
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
)

// channel reads one entry of the section "channels". Old is the stored channel of that name, or nil.
func (e editor) channel(it entry, old *config.Channel) *config.Channel {
	c := &config.Channel{Name: it.name}
	// The type is read first, because it decides which key holds the secret.
	if i := slices.IndexFunc(it.pairs, func(v value) bool { return v.key == "type" }); i >= 0 {
		c.Type = config.ChannelType(strings.ToLower(strings.TrimSpace(it.pairs[i].node.Value)))
	}
	// No secret is kept across a change of type: what one type hides, another would show or send.
	if old == nil || old.Type != c.Type {
		old = &config.Channel{}
	}
	var secret, clientSecret *value
	known := fields{
		"name":     alreadyRead,
		"type":     word(&c.Type),
		"alerts":   each(&c.Alerts, value.word),
		"username": into(&c.Username, value.text),
		"from":     into(&c.From, value.text),
		"to":       each(&c.To, value.word),
		"tls":      func(v value) { c.Plaintext = !v.boolean() },
		"history":  func(v value) { c.SkipHistory = !v.boolean() },

		sender.KeyTokenURL:     func(v value) { c.OAuth.TokenURL = trimmed(v.expand(v.text())).Value },
		sender.KeyClientID:     func(v value) { c.OAuth.ClientID = trimmed(v.expand(v.text())).Value },
		sender.KeyClientSecret: func(v value) { clientSecret = &v },
		sender.KeyScope:        into(&c.OAuth.Scope, value.text),
	}
	if key := sender.Describe(c.Type).SecretKey; key != "" {
		known[key] = func(v value) { secret = &v }
	}
	c.Service = e.service(it, old.Service, admin.ShownChannelURL(old), known)
	if secret != nil {
		var stored config.Secret
		if e.mayKeepSecrets(c.Service, old.Service) {
			stored = old.Secret
		}
		c.Secret = trimmed(secret.secret(secret.text(), admin.Placeholder, stored))
	}
	if clientSecret != nil {
		var stored config.Secret
		sameURLs := c.URL.Value == old.URL.Value && c.OAuth.TokenURL == old.OAuth.TokenURL
		if sameURLs || c.MayKeepClientSecret(old) && !e.Actor.IsToken() {
			stored = old.OAuth.ClientSecret
		}
		c.OAuth.ClientSecret = trimmed(clientSecret.secret(clientSecret.text(), admin.Placeholder, stored))
	}
	return c
}
