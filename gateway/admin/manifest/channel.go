package manifest

import (
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
)

func (e editor) channel(it entry, old *config.Channel) *config.Channel {
	c := &config.Channel{Name: it.name}
	if i := slices.IndexFunc(it.pairs, func(v value) bool { return v.key == "type" }); i >= 0 {
		c.Type = config.ChannelType(strings.ToLower(strings.TrimSpace(it.pairs[i].node.Value)))
	}
	if old == nil || old.Type != c.Type { // what is hidden for one type would be shown or sent for another
		old = &config.Channel{}
	}
	var secret *value
	known := fields{
		"name": named, "type": word(&c.Type), "alerts": each(&c.Alerts, value.word),
		"username": into(&c.Username, value.text), "from": into(&c.From, value.text), "to": each(&c.To, value.word),
		"tls": func(v value) { c.Plaintext = !v.boolean() },
	}
	if key := c.Type.SecretKey(); key != "" {
		known[key] = func(v value) { secret = &v }
	}
	c.Service = e.service(it, old.Service, admin.ShownChannelURL(old), known)
	if secret != nil {
		var stored config.Secret
		if c.SameOrigin(old.Service) {
			stored = old.Secret
		}
		c.Secret = trimmed(secret.secret(secret.text(), admin.Placeholder, stored))
	}
	return c
}
