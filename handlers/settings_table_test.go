package handlers_test

import (
	"maps"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file classes every field of the configuration. TestEverySettingIsWiredEverywhere fails for a field that is
// missing here, and checks each row against what the product really does.

// A setting is one field, with a change to it and what that change must do.
type setting struct {
	// field is the Go name, such as "Policy.RemindAfter".
	field string
	// item names the item of settingsYAML that is changed, and to is the field's new value.
	item string
	to   any
	// key is the field's name in the file and in the log.
	key string
	// formField is its name in the form, if that is not key.
	formField string
	effect    effect
}

// An effect says whether a change waits for a second admin, and whether it revokes the open requests.
type effect struct{ loosens, revokes bool }

var (
	harmless          = effect{}
	loosens           = effect{loosens: true}
	revokes           = effect{revokes: true}
	loosensAndRevokes = effect{loosens: true, revokes: true}
)

// notSettings are the fields and kinds that no admin sets, each with the reason.
var notSettings = map[string]string{
	"Token":                "it is made and revoked, never edited",
	"APIToken":             "it is made and revoked, never edited",
	"Pause":                "it is started and ended, and no file has it",
	"Referral":             "it is made by a change that waits for a second admin",
	"ProviderAccount":      "it is made by signing on",
	"User.Since":           "enrolment and recovery set it",
	"Agent.DisabledByUser": "it records who disabled the agent",
	"Server.Catalog":       "the server says it, and an admin only accepts it",

	"Group.Name":      identifies,
	"User.Email":      identifies,
	"Agent.Name":      identifies,
	"Client.ClientID": identifies,
	"Server.Name":     identifies,
	"Policy.Name":     identifies,
	"Guardrail.Name":  identifies,
	"Channel.Name":    identifies,
	"Channel.Type":    "it is chosen when the channel is added, and decides which other fields it has",
}

const identifies = "it identifies the item, so every other row of its kind depends on it"

// settingsYAML is the configuration that each setting is changed from. The test adds the agent "bot" of
// support@example.com, which has a pending request for the tool "repeat" on each server.
const settingsYAML = `
settings: {second_admin: true, listed_clients_only: true}
sign_on: {issuer: "${PROVIDER}", client_id: gate, roles: {employee: [Staff]}}
groups:
  - {name: everyone, scopes: ["web:*", "local:*", "crm:*"]}
  - {name: finance, scopes: ["books:read"]}
users:
  - {email: ops@example.com, role: admin, operator: true}
  - {email: deputy@example.com, role: admin}
  - {email: controller@example.com, role: manager, groups: [finance]}
  - {email: sales@example.com, role: manager}
  - {email: support@example.com, role: employee}
clients:
  - {id: portal, redirect_uris: ["https://portal.example.com/callback"]}
  - {id: "https://app.example.com/client.json"}
servers:
  - name: web
    url: ${WEB}
    approvers: ["group:finance"]
    tools: {repeat: {effects: Repeats a text.}, wait: {destructive: false}, step: {risk: low}}
    resources: {"file:///hr/*": ["hr:read"]}
    prompts: {"hr_*": ["hr:read"]}
  - name: crm
    url: ${CRM}
    approvers: ["group:finance"]
    oauth: {client_id: gate, authorization_endpoint: ORIGIN/authorize, token_endpoint: ORIGIN/token}
  - {name: local, command: COMMAND, env: ENVIRONMENT, approvers: ["group:finance"]}
policies:
  - name: long texts
    server: web
    tools: [repeat, wait]
    when: args.times > 1
    confirmation: step_up_auth_required
    approvers: [controller@example.com, deputy@example.com]
    backups: [ops@example.com]
    escalate_after: 2h
guardrails:
  - {name: mask, server: web, tools: [repeat], stage: before, action: mask, detect: [card]}
  - {name: set, server: web, stage: before, action: set, fields: [dry_run], value: true}
  - {name: ask, server: web, stage: after, action: ask, url: "https://check.example.com/"}
channels:
  - {name: hook, type: webhook, url: "https://hooks.example.com/a"}
  - {name: siem, type: feed, url: "https://siem.example.com/a"}
  - {name: mail, type: mail, url: "smtp://mail.example.com", from: gate@example.com}
  - {name: login, type: mail, url: "smtp://mail.example.com", from: gate@example.com, username: a, password: "${OLD}"}
  - name: m365
    type: mail
    url: smtp://mail.example.com
    from: gate@example.com
    token_url: https://login.example.com/a
    client_id: gate
    client_secret: ${OLD}
`

// newSecret is how the file would give a secret: from the environment.
var newSecret = config.Secret{Value: "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", Template: "${NEW}"}

func minutes(n int) config.Duration { return config.Duration(time.Duration(n) * time.Minute) }

// settingsTable returns a row for each field. The addresses are those of the test's own servers.
func settingsTable(webURL, providerURL string, command []config.Secret, env map[string]config.Secret) []setting {
	const (
		long      = "long texts"
		document  = "https://app.example.com/client.json"
		bot       = "bot"
		sales     = "sales@example.com"
		requester = "support@example.com"
	)
	type (
		list      = []string
		lists     = map[string][]string
		secrets   = map[string]config.Secret
		approvers = []config.Approver
		types     = map[string]config.DisplayType
	)
	address := func(text string) config.Secret { return config.Secret{Value: text} }
	header := secrets{"X-Key": newSecret}
	retention := map[config.Risk]config.Duration{config.High: minutes(60)}
	preview := config.Preview{Tool: "step", Arguments: map[string]string{"of": "text"}}
	return []setting{
		{"Settings.Retention", "", retention, "retention", "retention_high", loosens},
		{"Settings.SecondAdmin", "", false, "second_admin", "", loosens},
		{"Settings.ListedClientsOnly", "", false, "listed_clients_only", "", loosens},

		{"SignOn.Name", "", "Example ID", "name", "", harmless},
		{"SignOn.Issuer", "", providerURL + "/other", "issuer", "", loosens},
		{"SignOn.ClientID", "", "other", "client_id", "", loosens},
		{"SignOn.ClientSecret", "", newSecret, "client_secret", "", loosens},
		{"SignOn.AllowPrivate", "", false, "allow_private", "", loosens},
		{"SignOn.Scopes", "", list{"groups"}, "scopes", "", loosens},
		{"SignOn.Domains", "", list{"example.com"}, "domains", "", loosens},
		{"SignOn.Claim", "", "roles", "claim", "", loosens},
		{"SignOn.Roles", "", lists{"manager": {"Staff"}}, "roles", "", loosens},
		{"SignOn.Groups", "", lists{"finance": {"Books"}}, "groups", "", loosens},
		{"SignOn.PauseAfter", "", minutes(120), "pause_after", "", loosens},

		{"Group.Scopes", "finance", list{"books:write"}, "scopes", "", harmless},

		{"User.Name", sales, "Sales", "name", "", harmless},
		{"User.Role", sales, config.Admin, "role", "", loosens},
		{"User.Operator", "deputy@example.com", true, "operator", "", loosens},
		{"User.Groups", sales, list{"finance"}, "groups", "", loosens},
		{"User.Scopes", sales, list{"books:write"}, "scopes", "", harmless},
		{"User.Disabled", requester, true, "disabled", "", revokes},

		{"Agent.UserID", bot, idOf(sales), "user", "", loosensAndRevokes},
		{"Agent.Role", bot, config.Employee, "role", "", loosens},
		{"Agent.Scopes", bot, list{"books:write"}, "scopes", "", revokes},
		{"Agent.Wait.First", bot, minutes(1), "wait", "wait_first", harmless},
		{"Agent.Wait.Repeat", bot, new(minutes(1)), "wait", "wait_repeat", harmless},
		{"Agent.PendingAsError", bot, true, "pending_as_error", "", harmless},
		{"Agent.RateLimit", bot, 7, "rate_limit", "", harmless},
		{"Agent.Disabled", bot, true, "disabled", byButton, revokes},

		{"Client.Name", "portal", "Portal", "name", "", harmless},
		{"Client.RedirectURIs", "portal", list{"https://portal.example.com/new"}, "redirect_uris", "", loosens},
		{"Client.Blocked", "portal", true, "blocked", "", harmless},
		{"Client.AllowPrivate", document, true, "allow_private", "", harmless},

		{"Server.URL", "web", address(webURL + "/moved"), "url", "", loosensAndRevokes},
		{"Server.Headers", "web", header, "headers", "", loosensAndRevokes},
		{"Server.AllowPrivate", "web", false, "allow_private", "", harmless},
		{"Server.OAuth.Connect", "crm", config.ForAll, "oauth", "", loosensAndRevokes},
		{"Server.OAuth.ClientID", "crm", "other", "oauth", "client_id", loosensAndRevokes},
		{"Server.OAuth.ClientSecret", "crm", newSecret, "oauth", "client_secret", loosensAndRevokes},
		{"Server.OAuth.Issuer", "crm", providerURL + "/other", "oauth", "issuer", loosensAndRevokes},
		{"Server.OAuth.Scopes", "crm", "contacts", "oauth", "oauth_scopes", loosensAndRevokes},
		{
			"Server.OAuth.AuthorizationEndpoint", "crm", providerURL + "/other/authorize",
			"oauth", "oauth_authorization_endpoint", loosensAndRevokes,
		},
		{
			"Server.OAuth.TokenEndpoint", "crm", providerURL + "/other/token",
			"oauth", "oauth_token_endpoint", loosensAndRevokes,
		},
		{"Server.Command", "local", append(command, address("2025-11-25")), "command", "", loosensAndRevokes},
		{"Server.Env", "local", withSecret(env), "env", "", loosensAndRevokes},
		{"Server.Dir", "local", "/", "cwd", "", loosensAndRevokes},
		{"Server.Shared", "local", true, "shared", "", loosens},
		{"Server.AllowRoots", "local", true, "allow_roots", "", loosens},
		{"Server.TrustAnnotations", "crm", true, "trust_annotations", "", loosens},
		{"Server.Mode", "web", config.Observe, "mode", "", loosens},
		{"Server.Pin", "web", config.PinSchema, "pin", "", loosens},
		{"Server.Approvers", "web", approvers{sales}, "approvers", "", loosensAndRevokes},
		{"Server.Timeout", "web", minutes(1), "timeout", "", harmless},
		{"Server.Capture", "web", minutes(90), "capture", "", loosens},
		{"Server.Notify", "web", list{"hook"}, "notify", "", harmless},
		{"Server.Resources", "web", lists{"file:///*": {"hr:read"}}, "resources", "", loosens},
		{"Server.Prompts", "web", lists{"review_*": {"hr:read"}}, "prompts", "", loosens},

		{"Server.Tools.Risk", "web", config.Medium, "tools", "risk", loosensAndRevokes},
		{"Server.Tools.Destructive", "web", new(false), "tools", "destructive", loosens},
		{"Server.Tools.Reversible", "web", new(true), "tools", "reversible", loosens},
		{"Server.Tools.Effects", "web", "Does nothing.", "tools", "effects", loosens},
		{"Server.Tools.Affects", "web", "Nobody.", "tools", "affects", loosens},
		{"Server.Tools.Scopes", "web", list{"web:text"}, "tools", "scopes", loosens},
		{"Server.Tools.Resources", "web", list{"resource.text"}, "tools", "resources", revokes},
		{"Server.Tools.Bind", "web", lists{"project": {"text"}}, "tools", "bind", revokes},
		{"Server.Tools.Summary", "web", "{text}, {times} times", "tools", "summary", loosens},
		{"Server.Tools.Display", "web", types{"times": "cents:USD", "a b": "sql"}, "tools", "display", loosens},
		{"Server.Tools.Preview", "web", preview, "tools", "preview", loosens},

		{"Policy.Server", long, "local", "server", "", loosensAndRevokes},
		{"Policy.Tools", long, list{"wait"}, "tools", "", loosensAndRevokes},
		{"Policy.Destructive", long, true, "destructive", "", loosens},
		{"Policy.MinRisk", long, config.Critical, "min_risk", "", loosensAndRevokes},
		{"Policy.When", long, "args.times > 9", "when", "value_1", loosensAndRevokes},
		{"Policy.Mode", long, config.Observe, "mode", "", loosensAndRevokes},
		{"Policy.Exception", long, true, "exception", "", loosensAndRevokes},
		{"Policy.ReplacesDefault", long, true, "replaces_default", "", loosensAndRevokes},
		{"Policy.Confirmation", long, config.Confirm, "confirmation", "", loosensAndRevokes},
		{"Policy.Approvers", long, approvers{sales}, "approvers", "", loosensAndRevokes},
		{"Policy.SelfApproval", long, new(false), "self_approval", "", revokes},
		{"Policy.StepUp", long, []config.Method{config.Passkey, config.Password}, "step_up", "", loosensAndRevokes},
		{"Policy.Validity", long, new(config.Once), "validity", "", revokes},
		{"Policy.DecideWithin", long, minutes(180), "decide_within", "", revokes},
		{"Policy.UseWithin", long, minutes(5), "use_within", "", revokes},
		{"Policy.Notify", long, list{"hook"}, "notify", "", harmless},
		{"Policy.RemindAfter", long, minutes(10), "remind_after", "", harmless},
		{"Policy.Backups", long, approvers{sales}, "backups", "", loosensAndRevokes},
		{"Policy.EscalateAfter", long, minutes(30), "escalate_after", "", loosens},

		{"Guardrail.Server", "mask", "local", "server", "", loosensAndRevokes},
		{"Guardrail.Tools", "mask", list{"wait"}, "tools", "", loosensAndRevokes},
		{"Guardrail.Stage", "mask", config.After, "stage", "", loosensAndRevokes},
		{"Guardrail.Action", "mask", config.Block, "action", "", loosensAndRevokes},
		{"Guardrail.Fields", "mask", list{"Date of birth"}, "fields", "", loosensAndRevokes},
		{"Guardrail.Detect", "mask", []config.Detector{config.IBAN}, "detect", "", loosensAndRevokes},
		{"Guardrail.Pattern", "mask", "a+", "pattern", "", loosensAndRevokes},
		{"Guardrail.Value", "set", []byte("false"), "value", "", loosensAndRevokes},
		{"Guardrail.URL", "ask", address("https://check.example.com/b"), "url", "", loosens},
		{"Guardrail.Headers", "ask", header, "headers", "", loosens},
		{"Guardrail.AllowPrivate", "ask", true, "allow_private", "", loosens},
		{"Guardrail.Timeout", "ask", minutes(1), "timeout", "", loosens},

		{"Channel.URL", "hook", address("https://hooks.example.com/b"), "url", "", harmless},
		{"Channel.Headers", "hook", header, "headers", "", harmless},
		{"Channel.AllowPrivate", "hook", true, "allow_private", "", harmless},
		{"Channel.Secret", "hook", newSecret, "secret", "", harmless},
		{"Channel.Alerts", "hook", []config.Topic{config.Anomalies}, "alerts", "", harmless},
		{"Channel.SkipHistory", "siem", true, "history", "", loosens},
		{"Channel.Username", "login", "b", "username", "", harmless},
		{"Channel.From", "mail", "other@example.com", "from", "", harmless},
		{"Channel.To", "mail", list{sales}, "to", "", harmless},
		{"Channel.Plaintext", "mail", true, "tls", "", harmless},
		{"Channel.OAuth.TokenURL", "m365", "https://login.example.com/b", "token_url", "", harmless},
		{"Channel.OAuth.ClientID", "m365", "other", "client_id", "", harmless},
		{"Channel.OAuth.ClientSecret", "m365", newSecret, "client_secret", alwaysHidden, harmless},
		{"Channel.OAuth.Scope", "m365", "mail.send", "scope", "", harmless},
	}
}

// byButton stands for the form field of a setting that a button on the item's page changes.
const byButton = "(a button)"

// alwaysHidden stands for the form field of a secret that must be set, which looks the same whatever its value.
const alwaysHidden = "(the placeholder)"

// idOf is a value that stands for the id of the user with this address.
type idOf string

func withSecret(env map[string]config.Secret) map[string]config.Secret {
	more := map[string]config.Secret{"KEY": newSecret}
	maps.Copy(more, env)
	return more
}
