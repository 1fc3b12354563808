package admin_test

import (
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests are about channels in a manifest: export, validation, and who may use a private address.

const channels = `
channels:
  - {name: ops-hook, type: webhook, url: "https://hooks.example.com/mcp"}
  - {name: signed, type: webhook, url: "https://hooks.example.com/mcp", secret: whsec_s3crs3crs3crs3crs3crs3crs3crs3cr}
  - {name: Chat, type: Slack, url: "https://slack.example.com/services/s3cr", alerts: [Tool_Changes, referrals]}
  - {name: teams, type: teams, url: "https://s3cr.example.com/invoke?sig=s3cr"}
  - {name: pager, type: pagerduty, url: "https://pager.example.com/", routing_key: s3crs3crs3crs3crs3crs3crs3crs3cr}
  - name: mail
    type: mail
    url: "smtp://mail.example.com"
    username: gate
    password: s3cr
    from: Gate <gate@example.com>
    to: [Approvers, team@example.com]
  - {name: relay, type: mail, url: "smtp://localhost:25", tls: false, from: gate@example.com}
  - name: m365
    type: mail
    url: "smtp://exchange.example.com"
    from: gate@example.com
    token_url: https://login.example.com/token
    client_id: gate
    client_secret: s3cr
`

func TestChannelsSurviveAnExportThatShowsNoSecret(t *testing.T) {
	f := newFixture(t)
	report := f.apply(f.edited(
		`timeout: 10m`,
		`notify: [ops-hook, chat]`,
		`confirmation: four_eyes_required`,
		"confirmation: four_eyes_required\n    notify: pager\n"+
			"    backups: ops@example.com\n    escalate_after: 2h\n    remind_after: 30m",
	)+channels, flags{})
	shown := report + f.export()
	for _, e := range f.Events(audit.Filter{}) {
		shown += string(e.After) + e.Reason
	}
	assert.Contains(
		t,
		shown,
		"notify: [ops-hook, chat]",
		"backups: [ops@example.com]",
		"escalate_after: 2h",
		"https://hooks.example.com/mcp",
		"tls: false",
	)
	assert.Equal(t, strings.Contains(shown, "s3cr"), false)
	assert.Equal(t, f.apply(f.export(), flags{prune: true}), "")

	assert.Contains(
		t,
		f.refuse(strings.Replace(f.export(), "smtp://mail.example.com", "smtp://other.example.com", 1), flags{}),
		"password has <stored> in it",
	)
	for _, host := range []string{"exchange.example.com", "login.example.com"} {
		moved := strings.Replace(f.export(), host, "other.example.com", 1)
		assert.Contains(t, f.refuse(moved, flags{}), "client_secret has <stored> in it")
	}
	assert.Contains(t, f.refuse(strings.Replace(f.export(), "type: slack", "type: webhook", 1), flags{}),
		"url has <stored> in it")
}

func TestAChannelThatCouldNotWorkIsRefused(t *testing.T) {
	f := newFixture(t)
	f.apply(example, flags{})
	const mail = `type: mail, from: gate@example.com, `
	for entry, cause := range map[string]string{
		`type: email`: `did you mean "mail"?`,
		`type: slack`: "a whole https address",
		`type: slack, url: "http://example.com/s3cr", allow_private: false`: "a whole https address",
		`type: teams, url: "https://example.com", to: a@example.com`:        "to has no effect",
		`type: webhook, url: "https://example.com", secret: s3cr`:           "24 to 64 random bytes",
		`type: webhook, url: "https://example.com", alerts: anomalis`:       `did you mean "anomalies"?`,
		`type: pagerduty, routing_key: s3cr`:                                "32 letters and digits",
		`type: mail, url: "smtp://example.com"`:                             "an address to send from",
		mail + `url: "example.com:587"`:                                     "must name the mail server",
		mail + `url: "smtp://a:s3cr@example.com"`:                           "not in the url",
		mail + `url: "smtp://example.com", to: finance`:                     "neither an email address",
		mail + `url: "smtp://example.com", tls: no, password: s3cr`:         "never sent without TLS",
	} {
		refusal := f.refuse("channels:\n  - {name: c, "+entry+"}", flags{})
		assert.Contains(t, refusal, `c.yaml:2: channel "c": `, cause)
		assert.Equal(t, strings.Contains(refusal, "s3cr"), false)
	}
	for entry, cause := range map[string]string{
		`notify: nowhere`:                                           `there is no channel "nowhere"`,
		`backups: ops@example.com`:                                  "say how long a request waits",
		`escalate_after: 1h`:                                        "name the backups",
		`backups: finance, escalate_after: 1h`:                      `did you mean "group:finance"?`,
		`backups: ops@example.com, escalate_after: 24h`:             "must escalate sooner",
		`backups: requester, escalate_after: 1h, remind_after: 90m`: "the reminder must come before",
	} {
		assert.Contains(t, f.refuse("policies:\n  - {name: p, confirmation: confirmation_required, "+entry+"}", flags{}),
			`c.yaml:2: policy "p": `, cause)
	}
}

func TestOAuthForMailThatCouldNotWorkIsRefused(t *testing.T) {
	f := newFixture(t)
	f.apply(example, flags{})
	const (
		mail   = `type: mail, from: gate@example.com, url: "smtp://example.com", `
		client = mail + `client_id: a, client_secret: s3cr, `
		whole  = client + `token_url: "https://example.com", `
		entra  = client + `token_url: https://login.microsoftonline.com/`
	)
	for _, test := range []struct{ entry, cause string }{
		{client + `scope: a`, "a whole https address"},
		{client + `token_url: "http://example.com"`, "a whole https address"},
		{client + `token_url: "https://example.com?key=s3cr"`, "no user, query or fragment"},
		{entra + `common/oauth2/v2.0/token`, "your directory's ID"},
		{client + `token_url: https://login.microsoftonline.us/common/oauth2/v2.0/token`, "your directory's ID"},
		{entra + `contoso.example/oauth2/token`, "your directory's ID"},
		{mail + `token_url: "https://example.com", client_id: a`, "needs a client secret"},
		{mail + `token_url: "https://example.com", client_secret: s3cr`, "needs a client ID"},
		{whole + `username: a, password: s3cr`, "not both"},
		{whole + `tls: false`, "never sent without TLS"},
		{`type: slack, url: "https://example.com", client_secret: s3cr`, "client_secret has no effect"},
	} {
		refusal := f.refuse("channels:\n  - {name: c, "+test.entry+"}", flags{})
		assert.Contains(t, refusal, `c.yaml:2: channel "c": `, test.cause)
		assert.Equal(t, strings.Contains(refusal, "s3cr"), false)
	}
	assert.Contains(t, f.apply("channels:\n  - {name: c, "+entra+"contoso.example/oauth2/v2.0/token}", flags{}), "channel")
}

func TestOnlyAnOperatorPointsAChannelAtAPrivateAddress(t *testing.T) {
	f := newFixture(t)
	f.apply(f.edited("role: manager", "role: admin"), flags{})
	add := func(d *admin.Draft) {
		d.Channels = append(d.Channels, &config.Channel{
			Name:    "c",
			Type:    sender.Mail,
			From:    "gate@example.com",
			Service: config.Service{URL: config.Secret{Value: "smtp://localhost:1"}, AllowPrivate: true},
		})
	}
	assert.Equal(t, fault.CodeOf(f.change(f.as("controller@example.com"), add)), fault.Forbidden)
	assert.NoError(t, f.change(f.as("ops@example.com"), add))
	move := func(d *admin.Draft) { d.Channels[0].URL.Value = "smtp://localhost:2" }
	assert.Equal(t, fault.CodeOf(f.change(f.as("controller@example.com"), move)), fault.Forbidden)
	addOAuth := func(d *admin.Draft) {
		secret := config.Secret{Value: "s3cr"}
		d.Channels[0].OAuth = config.ChannelOAuth{TokenURL: "http://localhost:3", ClientID: "a", ClientSecret: secret}
	}
	assert.Equal(t, fault.CodeOf(f.change(f.as("controller@example.com"), addOAuth)), fault.Forbidden)
	assert.NoError(t, f.change(f.as("ops@example.com"), addOAuth))
}
