package admin

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/network"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file turns a configured item into its settings as exports and the log show them, without secrets.

// A Setting is one key of an item, under its name in the YAML file.
type Setting struct {
	Key string
	// Value holds no secret.
	Value jsontext.Value
	// exact is a fingerprint. It changes when the setting does, even in a part that Value hides.
	exact string
}

// An Entry is an item as exports and the log show it: its settings that are not at their defaults, without secrets.
type Entry []Setting

// MarshalJSONTo writes the entry as an object, with its keys in order.
func (e Entry) MarshalJSONTo(out *jsontext.Encoder) error {
	if err := out.WriteToken(jsontext.BeginObject); err != nil {
		return err
	}
	for _, setting := range e {
		if err := out.WriteToken(jsontext.String(setting.Key)); err != nil {
			return err
		}
		if err := out.WriteValue(setting.Value); err != nil {
			return err
		}
	}
	return out.WriteToken(jsontext.EndObject)
}

// get returns the setting with this key. Its Value is nil if it is at its default.
func (e Entry) get(key string) Setting {
	for _, setting := range e {
		if setting.Key == key {
			return setting
		}
	}
	return Setting{Key: key}
}

// with adds a setting, unless it is empty. If the value hides secrets, pass them too, so that changing one shows.
func (e Entry) with(key string, value any, secrets ...any) Entry {
	encoded := encode(value)
	switch string(encoded) {
	case `null`, `""`, `[]`, `{}`:
		return e
	default:
		return append(e, Setting{Key: key, Value: encoded, exact: config.Fingerprint(value, secrets)})
	}
}

// encode returns a value as JSON, with the keys of maps sorted.
func encode(value any) jsontext.Value {
	encoded, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		panic(err) // these values have been stored as JSON
	}
	return encoded
}

// unless returns the value, or nil if it is the default.
func unless[T comparable](usual, value T) *T {
	if value == usual {
		return nil
	}
	return &value
}

// EntryOf returns the entry of one of the tenant's items.
func EntryOf(tenant *snapshot.Snapshot, item config.Item) Entry {
	var e Entry
	switch it := item.(type) {
	case *config.Settings:
		return e.with("retention", it.Retention).with("second_admin", unless(false, it.SecondAdmin)).
			with("listed_clients_only", unless(false, it.ListedClientsOnly))
	case *config.SignOn:
		return signOnEntry(it)
	case *config.ProviderAccount:
		return e.with("issuer", it.Issuer).with("subject", it.Subject).with("refused", unless(false, it.AdmittedAt.IsZero()))
	case *config.Group:
		return e.with("name", it.Name).with("scopes", it.Scopes)
	case *config.User:
		return e.with("email", it.Email).
			with("name", it.Name).
			with("role", it.Role).
			with("operator", unless(false, it.Operator)).
			with("groups", it.Groups).
			with("scopes", it.Scopes).
			with("disabled", unless(false, it.Disabled))
	case *config.Agent:
		usual := config.NewAgent("", "")
		return e.with("name", it.Name).
			with("user", tenant.User(it.UserID).Email).
			with("role", it.Role).
			with("scopes", it.Scopes).
			with("wait", unless(usual.Wait, it.Wait)).
			with("pending_as_error", unless(false, it.PendingAsError)).
			with("rate_limit", unless(usual.RateLimit, it.RateLimit)).
			with("disabled", unless(false, it.Disabled))
	case *config.Token:
		e = e.with("id", it.ID).with("agent", tenant.Agent(it.AgentID).Name)
		if !it.ExpiresAt.IsZero() {
			e = e.with("expires", it.ExpiresAt)
		}
		if a := it.OAuth; a != nil {
			e = e.with("client", a.ClientID).
				with("client_name", a.ClientName).
				with("redirect_uri", a.RedirectURI).
				with("audience", a.Audience)
		}
		return e
	case *config.APIToken:
		return apiTokenEntry(tenant, it)
	case *config.Client:
		return e.with("id", it.ClientID).with("name", it.Name).with("redirect_uris", it.RedirectURIs).
			with("blocked", unless(false, it.Blocked)).with("allow_private", unless(false, it.AllowPrivate))
	case *config.Server:
		return serverEntry(it)
	case *config.Policy:
		return policyEntry(it)
	case *config.Channel:
		return channelEntry(it)
	case *config.Referral:
		return e.with("loosens", it.Reasons).with("changes", it.Shown)
	case *config.Guardrail:
		e = e.with("name", it.Name).
			with("server", it.Server).
			with("tools", it.Tools).
			with("stage", it.Stage).
			with("action", it.Action).
			with("fields", it.Fields).
			with("detect", it.Detect).
			with("pattern", it.Pattern)
		if it.Value != nil { // even an empty one
			e = append(e, Setting{Key: "value", Value: it.Value, exact: string(it.Value)})
		}
		return e.withService(it.Service, ShownURL(it.URL)).with("timeout", unless(0, it.Timeout))
	default:
		return nil
	}
}

// policyEntry has each field that is set. It needs no change when a policy gains a field.
func policyEntry(p *config.Policy) Entry {
	var e Entry
	for _, field := range p.KeyedFields() {
		if !field.Value.IsZero() {
			e = e.with(field.Key, field.Value.Interface())
		}
	}
	return e
}

// withService adds the settings of an endpoint. The caller decides how much of its URL may be shown.
func (e Entry) withService(s config.Service, shownURL string) Entry {
	if s.URL != (config.Secret{}) {
		e = e.with("url", shownURL, s.URL).
			with("allow_private", unless(network.PlainlyPrivate(s.URL.Value), s.AllowPrivate))
	}
	return e.with("headers", shownValues(s.Headers), s.Headers)
}

func channelEntry(c *config.Channel) Entry {
	e := Entry{}.with("name", c.Name).with("type", c.Type).withService(c.Service, ShownChannelURL(c)).
		with("tls", unless(true, !c.Plaintext)).with("username", c.Username).
		with("history", unless(true, !c.SkipHistory))
	if c.Secret != (config.Secret{}) {
		e = e.with(sender.Describe(c.Type).SecretKey, ShownValue(c.Secret), c.Secret)
	}
	e = e.with(sender.KeyTokenURL, c.OAuth.TokenURL).with(sender.KeyClientID, c.OAuth.ClientID)
	if c.OAuth.ClientSecret != (config.Secret{}) {
		e = e.with(sender.KeyClientSecret, ShownValue(c.OAuth.ClientSecret), c.OAuth.ClientSecret)
	}
	return e.with(sender.KeyScope, c.OAuth.Scope).with("from", c.From).with("to", c.To).with("alerts", c.Alerts)
}

func serverEntry(s *config.Server) Entry {
	return Entry{}.with("name", s.Name).
		withService(s.Service(), ShownURL(s.URL)).
		with("oauth", oauthEntry(s.OAuth), s.OAuth.ClientSecret).
		with("command", ShownCommand(s.Command), s.Command).
		with("env", shownValues(s.Env), s.Env).
		with("cwd", written(config.Secret{Value: s.Dir})).
		with("shared", unless(false, s.Shared)).
		with("allow_roots", unless(false, s.AllowRoots)).
		with("trust_annotations", unless(false, s.TrustAnnotations)).
		with("mode", s.Mode).
		with("pin", s.Pin).
		with("approvers", s.Approvers).
		with("notify", s.Notify).
		with("timeout", unless(0, s.Timeout)).
		with("capture", unless(0, s.Capture)).
		with("tools", s.Tools).
		with("resources", s.Resources).
		with("prompts", s.Prompts)
}

// shownValues returns headers or variables with their secrets hidden.
func shownValues(secrets map[string]config.Secret) map[string]string {
	shown := make(map[string]string, len(secrets))
	for name, secret := range secrets {
		shown[name] = ShownValue(secret)
	}
	return shown
}
