package admin_test

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests apply YAML files and export them again.

// everyKey sets what the example leaves out, with text that YAML likes to take for something else.
const everyKey = `
settings: {retention: {high: 30d, critical: 2h}}
groups: [{name: "no", scopes: ["*"]}]
users:
  - {email: ops@example.com, name: "null", role: admin, operator: true}
  - {email: audit@example.com, name: "#1: 'Müller' & co", role: viewer, groups: ["no", "007"], disabled: true}
agents:
  - {name: "1e3", user: ops@example.com, role: viewer, wait: {first: 1m30s, repeat: 0s},
     pending_as_error: true, rate_limit: 0, disabled: true}
servers:
  - {name: files, command: ["${SELF}", serve-files, "", "1.10", "$${HOME}", "a, b"],
     cwd: ., shared: true, allow_roots: true}
  - name: payments
    url: PAYMENTS_URL/mcp
    tools:
      "*": {risk: medium, destructive: false, affects: "Customers,\nand their banks", scopes: ["money:move"]}
policies:
  - {name: "~", destructive: true, min_risk: high, confirmation: step_up_auth_required,
     approvers: [ops@example.com, "group:no"],
     self_approval: false, step_up: [passkey, password], validity: 1h30m, decide_within: 2d, use_within: 5m}
  - name: "small 👩\u200D🎨 می\u200Cشود"
    server: payments
    tools: [refund]
    when: |
      args.amount < 10 &&
        requester.agent != "a: b"
    exception: true
    confirmation: no_confirmation_required
`

func TestAnExportAppliesToTheSameConfiguration(t *testing.T) {
	f := newFixture(t)
	for _, file := range []string{example, everyKey, "tenant: default"} {
		f.reinstall()
		f.apply(file, flags{})
		exported := f.export()
		assert.Equal(t, f.apply(exported, flags{prune: true}), "")

		f.reinstall()
		f.apply(exported, flags{})
		assert.Equal(t, f.apply(file, flags{prune: true}), "")
		assert.Equal(t, f.export(), exported)
	}
}

func TestSecretsAreNeitherExportedNorLogged(t *testing.T) {
	f := newFixture(t)
	file := f.edited(
		"PAYMENTS_URL", strings.Replace(f.http.URL, "//", "//bot:plum1@", 1)+"/s/plum2Aq81LmZ0pXw7Yt/mcp?key=plum3",
		"headers: {", "headers: {X-Key: plum4, X-Mixed: 'plum5 ${PAYMENTS_TOKEN}', ",
		"env: {}", "env: {DB: plum6}",
		"./sandbox", `./sandbox, --token, plum7, --api-key=plum8, "postgres://app:plum9@db/app", `+
			`plumAq81LmZ0pXw7Yt2, -H, "X-Key: plum10", "${PAYMENTS_TOKEN}"`,
	)
	result, err := f.try(file, flags{})
	assert.NoError(t, err)
	target := f.Snapshot().Server("files").Target() + f.Snapshot().Server("payments").Target()
	exported := f.export()
	assert.Contains(t, exported, "Bearer ${PAYMENTS_TOKEN}", "./sandbox", "--token")

	// The placeholders keep what is stored, and mean nothing to another installation.
	assert.Equal(t, f.apply(exported, flags{}), "")
	assert.Equal(t, f.Snapshot().Server("files").Target()+f.Snapshot().Server("payments").Target(), target)
	f.env["PAYMENTS_TOKEN"] = "plum11"
	assert.Equal(t, f.apply(exported, flags{}), "updated server files; updated server payments")
	shown := exported + fmt.Sprintf("%+v", f.Events(audit.Filter{}))
	for _, change := range result.Changes {
		shown += fmt.Sprintf("%s %s %s %s", change.Name, change.Before, change.After, change.Note)
	}
	for _, e := range f.Events(audit.Filter{}) {
		shown += string(e.Before) + string(e.After)
	}
	f.http.Close()
	shown += f.refuse(file, flags{})
	f.reinstall()
	assert.Contains(t, f.refuse(exported, flags{}), "no stored value fits")

	for _, secret := range []string{"plum", paymentsToken} {
		if _, after, leaked := strings.Cut(shown, secret); leaked {
			t.Errorf("this is shown: %s%.40s", secret, after)
		}
	}
}

func TestMistakesAreReportedTogetherEachWithItsLine(t *testing.T) {
	f := newFixture(t)
	f.apply(example, flags{})
	report := f.refuse(f.edited(
		"name: Operations", "name: Renamed",
		"role: employee", "role: employe",
		"email: treasurer@", "email: Controller@",
		"repeat: 20s", "repeat: 20",
		"trust_annotations", "trust_anotations",
		"${PAYMENTS_TOKEN}", "${PAYMENT_TOKEN}",
		`["group:finance"]`, "[finance]",
		"risk: low", "risk: lwo",
		"> 1000", ">",
		"validity: once", "validity: 30m",
	), flags{})
	want := []string{
		`c.yaml:6: user "support@example.com": "employe" is not a role; did you mean "employee"?`,
		`c.yaml:8: user "controller@example.com": it is listed twice: it is also on line 7`,
		`c.yaml:13: agent "support-bot": repeat must be a number and a unit`,
		`c.yaml:19: server "files": there is no key "trust_anotations" here; did you mean "trust_annotations"?`,
		`c.yaml:23: server "payments": the environment variable PAYMENT_TOKEN is not set`,
		`c.yaml:24: server "payments": the approver "finance" is no user; did you mean "group:finance"?`,
		`c.yaml:27: server "payments": "lwo" is not a risk level`,
		`c.yaml:33: policy "large refunds": the condition is not valid`,
		`c.yaml:35: policy "large refunds": validity has no effect with four_eyes_required`,
	}
	assert.Contains(t, report, want...)
	assert.Equal(t, strings.Count(report, "c.yaml:"), len(want))
}

func TestAMistakeNeverWidensAPolicy(t *testing.T) {
	f := newFixture(t)
	for _, mistake := range []struct{ old, new, want string }{
		{
			"tools: [refund]", "tools: [refunds]",
			`c.yaml:32: policy "large refunds": payments has no tool named "refunds"`,
		},
		{"tools: [refund]", "tools: [Refund]", `did you mean "refund"?`},
		{"tools: [refund]", "tools: []", "c.yaml:32: policy \"large refunds\": tools is empty"},
		{"tools: [refund]", "tools: [*]", "may need quotes"},
		{"tools: [refund]", "destructive: false", "can only be true"},
		{"server: payments", "server:", "server has no value"},
		{"server: payments", "server: payment", `did you mean "payments"?`},
		{"when: args.amount > 1000", "when: # to do", "when has no value"},
		{"when: args.amount > 1000", "when: !has(args.amount)", "put the value in quotes"},
		{"when: args.amount > 1000", "when: amount > 1000", "the condition is not valid"},
		{"validity: once", "confirmation: confirmation_required", "given twice: it is also on line 34"},
		{"    confirmation: four_eyes_required\n", "", "c.yaml:30: policy \"large refunds\": it needs a confirmation"},
		{"    validity", "\tvalidity", "indent with spaces, not tabs"},
		{"server: payments", "server:\u00A0payments", "no-break space"},
		{"name: large refunds", "name: large\u200Drefunds", "visible characters"},
		{"tenant: default", "```yaml", "remove the ``` lines"},
		{"policies:", "polices:", `c.yaml:29: there is no key "polices" here; did you mean "policies"?`},
		{"policies:", "---\npolicies:", "a second document"},
		{"      refund: {", "      refunds: {", `c.yaml:28: server "payments": payments has no tool named "refunds"`},
		{"env: {}", "env: &a {<<: *a}", "into itself"},
		{example, "# nothing\n", "c.yaml is empty"},
		{example, "- name: files", "c.yaml:1: the file must be keys with values"},
	} {
		assert.Contains(t, f.refuse(f.edited(mistake.old, mistake.new), flags{}), mistake.want)
	}
}

func TestAFileAsPeopleSaveAndTypeItMeansTheSame(t *testing.T) {
	f := newFixture(t)
	f.apply(example, flags{})
	whole := strings.ReplaceAll(example, "PAYMENTS_URL", f.http.URL)
	wide := []byte{0xFF, 0xFE}
	for _, unit := range utf16.Encode([]rune(whole)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	f.env["PAYMENTS_TOKEN"] += "\r\n"
	for _, file := range []string{
		"\uFEFF" + strings.ReplaceAll(example, "\n", " \r\n"),
		string(wide),
		"---\n" + example + "---\n",
		f.edited("user: support@example.com", "user: ' Support@Example.com'", "role: admin", "role: Admin",
			"group:finance", "Group: Finance"),
		f.edited("tools: [refund]", "tools: refund", "large refunds", "large\u00A0refunds",
			"10m", "10 M", "trust_annotations: true", "trust_annotations: Yes"),
		f.edited("tenant: default", "x-boss: &boss {role: manager, groups: [finance]}",
			"role: manager, groups: [finance]", "<<: *boss"),
	} {
		assert.Equal(t, f.apply(file, flags{prune: true}), "")
	}
	assert.Equal(t, f.Snapshot().UserByEmail("controller@example.com").Role, config.Manager)
}
