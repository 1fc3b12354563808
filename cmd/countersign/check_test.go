package main

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests run check.

// company is a configuration whose server is at URL. Its last line is line 21.
const company = `users:
  - {email: ops@example.com, role: admin}
  - {email: sam@example.com, role: employee, scopes: ["bank:*"]}
  - {email: fay@example.com, role: manager, groups: [finance]}
  - {email: flo@example.com, role: manager, groups: [finance]}
agents:
  - {name: bot, user: sam@example.com, scopes: ["bank:*"]}
  - {name: reader, user: sam@example.com, scopes: ["bank:read"]}
  - {name: stopped, user: sam@example.com, scopes: ["bank:*"], disabled: true}
servers:
  - name: bank
    url: URL
    approvers: ["group:finance"]
    tools: {balance: {risk: low}, refund: {risk: high}, audit: {risk: forbidden}}
guardrails:
  - {name: no cards, stage: before, action: block, pattern: "card-[0-9]+"}
policies:
  - {name: large, server: bank, tools: [refund], when: args.amount > 1000, confirmation: four_eyes_required}
  - {name: huge, server: bank, tools: [refund], when: args.amount > 90000, confirmation: not_allowed_for_ai}
groups:
  - {name: finance}
`

// lockedCompany returns a checkout of company with its lock, and the bank that it was made from.
func lockedCompany(t *testing.T) (checkout, *bank) {
	bank := newBank(t)
	const schema = `{"type":"object","required":["amount"],"properties":{"amount":{"type":"integer"},"note":{}}}`
	bank.AddTool(&mcp.Tool{Name: "refund", InputSchema: json.RawMessage(schema)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			t.Error("a tool was called")
			return &mcp.CallToolResult{}, nil
		})
	c := newCheckout(t, strings.Replace(company, "URL", bank.url, 1))
	newShell(t).run("lock", c.dir)
	return c, bank
}

// edited returns a copy of the checkout in which each text of c.yaml is replaced by the one after it.
func (c checkout) edited(t *testing.T, replacements ...string) checkout {
	t.Helper()
	text := c.read("c.yaml")
	for i := 0; i < len(replacements); i += 2 {
		assert.Contains(t, text, replacements[i])
		text = strings.Replace(text, replacements[i], replacements[i+1], 1)
	}
	edited := newCheckout(t, text)
	edited.write("countersign.lock", c.read("countersign.lock"))
	return edited
}

func TestCheckJudgesTestsAsCalls(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	c, _ := lockedCompany(t)
	c.write("tests.yaml", `x-refund: &refund {agent: bot, server: bank, tool: refund}
tests:
  - {agent: bot, server: bank, tool: balance, expect: no_confirmation_required}
  - {<<: *refund, arguments: {amount: 1000}, expect: confirmation_required}
  - {<<: *refund, arguments: {"amount":1001}, expect: Four_Eyes_Required}
  - {<<: *refund, arguments: {amount: 90001}, expect: not_allowed_for_ai}
  - {<<: *refund, arguments: {amount: 90001}, expect: refused}
  - {<<: *refund, arguments: {amount: 1, note: card-4242}, expect: refused}
  - {<<: *refund, name: no amount, expect: refused}
  - {<<: *refund, agent: reader, arguments: {amount: 1}, expect: refused}
  - {agent: stopped, server: bank, tool: balance, expect: refused}
  - {agent: bot, server: bank, tool: audit, expect: not_allowed_for_ai}
`)
	assert.Contains(t, sh.run("check", c.dir), "10 tests passed")

	c.write("tests.yaml", `tests:
  - {name: small, agent: bot, server: bank, tool: refund, arguments: {amount: 5}, expect: four_eyes_required}
  - {agent: reader, server: bank, tool: refund, arguments: {amount: 5}, expect: not_allowed_for_ai}
  - {agent: bot, server: bank, tool: refund, arguments: {amout: 5}, expect: refused}
`)
	assert.Contains(t, sh.failsWith("check", c.dir),
		"tests.yaml:2: FAILED: small: bot calls refund on bank\n"+
			"  expected: four_eyes_required\n  got:      confirmation_required\n",
		`the policy "large" (when args.amount > 1000) does not apply`,
		"tests.yaml:3: FAILED", "bank:write",
		`tests.yaml:4: the test gives refund the argument "amout", which it does not declare; did you mean "amount"?`,
		"2 of 3 tests failed")
	sh.untouched()
}

func TestCheckRefusesAMistypedTest(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	c, _ := lockedCompany(t)
	const call = "agent: bot, server: bank, tool: refund"
	for test, want := range map[string]string{
		"agent: bott, server: bank, tool: refund, expect: refused": `no agent "bott" to test; did you mean "bot"?`,
		"agent: bot, server: bnak, tool: refund, expect: refused":  `no server "bnak"`,
		"agent: bot, server: bank, tool: Refund, expect: refused":  `no tool "Refund" to test; did you mean "refund"?`,

		call:                           `a test needs the key "expect"`,
		call + ", expect: four_eyes":   `did you mean "four_eyes_required"?`,
		call + ", expect: , name: a":   "expect has no value",
		call + ", args: {}, expect: x": `there is no key "args"`,

		call + ", arguments: [1], expect: refused":             "arguments must be names with values",
		call + ", arguments: {amount: 5_000}, expect: refused": "5_000 is not a number in JSON",
	} {
		c.write("tests.yaml", "tests:\n  - {"+test+"}")
		assert.Contains(t, sh.fails(exitFailed, "check", c.dir), "tests.yaml:2: ", want)
	}
}

func TestCheckFindsTheMistakesThatApplyFinds(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	c, _ := lockedCompany(t)
	for _, mistake := range [][]string{
		{"tools: [refund]", "tools: [refnud]"},
		{"args.amount > 1000", "args.amount >"},
		{"role: employee", "role: boss"},
		{"confirmation: four", "confirmatoin: four"},
		{"refund: {risk: high}", `refund: {summary: "Refund {amont}"}`},
	} {
		wrong := c.edited(t, mistake...)
		_, applyLines, _ := strings.Cut(sh.fails(exitFailed, "apply", wrong.dir), "\n")
		assert.Contains(t, applyLines, "c.yaml:")
		assert.Contains(t, sh.fails(exitFailed, "check", wrong.dir), applyLines)
	}
}

func TestCheckNeedsACurrentLock(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	c, bank := lockedCompany(t)
	moved := c.edited(t, bank.url, bank.url+"/v2")
	assert.Contains(t, sh.fails(exitFailed, "check", moved.dir), "c.yaml:11:", "is out of date", "countersign lock")
	c.write("more.yaml", "servers: [{name: files, command: [files]}]")
	assert.Contains(t, sh.fails(exitFailed, "check", c.dir), `more.yaml:1: server "files": it is not in `)
	assert.NoError(t, os.Remove(c.path("countersign.lock")))
	assert.Contains(t, sh.fails(exitFailed, "check", c.dir),
		"1 problem", "\n"+c.dir+": there is no "+c.path("countersign.lock"))
	assert.Contains(t, sh.run("check", newCheckout(t, "groups: [{name: a}]").dir), "It has no tests")
}

func TestCheckNeedsNoSecret(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	const secrets = `sign_on: {issuer: "https://${UNSET}/x", client_id: "${UNSET}", client_secret: <stored>}
guardrails:
  - {name: ask, stage: before, action: ask, url: "${UNSET}", headers: {Authorization: <stored>}}
channels:
  - {name: slack, type: slack, url: <stored>}
  - {name: teams, type: teams, url: "${UNSET}"}
  - {name: pager, type: pagerduty, routing_key: "${UNSET}"}
  - {name: hook, type: webhook, url: "https://a.example.com:${UNSET}/?k=<stored>", secret: "${UNSET}"}
  - {name: mail, type: mail, url: "${UNSET}", from: a@example.com, to: [approvers], username: a, password: <stored>}
`
	c := newCheckout(t, secrets)
	assert.Contains(t, sh.run("check", c.dir, "--against", newCheckout(t, secrets).dir), "Nothing is looser")
	c.write("c.yaml", strings.Replace(secrets, "Authorization", "Host", 1))
	assert.Contains(t, sh.fails(exitFailed, "check", c.dir), "the header Host is set by the gateway")
	c.write("c.yaml", strings.Replace(secrets, "${UNSET}/x", "${UNSET/x", 1))
	assert.Contains(t, sh.fails(exitFailed, "check", c.dir), "not of the form ${NAME}")
}

func TestCheckJudgesWhatIsObservedAsIfEnforced(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	c, _ := lockedCompany(t)
	for _, edit := range [][]string{
		{"  - name: bank\n", "  - name: bank\n    mode: observe\n"},
		{"name: large,", "name: large, mode: observe,"},
	} {
		observed := c.edited(t, edit...)
		observed.write("tests.yaml",
			"tests: [{agent: bot, server: bank, tool: refund, arguments: {amount: 5000}, expect: four_eyes_required}]")
		assert.Contains(t, sh.run("check", observed.dir), "1 test passed", "is observed", "the result of 1 test")
		assert.Contains(t, sh.failsWith("check", observed.dir, "--against", c.dir), "refund on bank")
		sh.run("check", c.dir, "--against", observed.dir)
	}
}

func TestCheckOfPeopleWhomOnlyTheInstallationHas(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	c, _ := lockedCompany(t)
	c = c.edited(t, "manager, groups: [finance]", "manager", "manager, groups: [finance]", "manager")
	c.write("tests.yaml",
		"tests: [{agent: ada, server: bank, tool: refund, arguments: {amount: 5000}, expect: four_eyes_required}]")
	assert.Contains(t, sh.fails(exitFailed, "check", c.dir), `no agent "ada"`, "under the key assume")

	c.write("assume.yaml", `assume:
  users: [{email: ada@example.com, role: employee, scopes: ["bank:*"]}]
  agents: [{name: ada, user: ada@example.com, scopes: ["bank:*"]}]`)
	assert.Contains(t, sh.failsWith("check", c.dir), "too few people could ever approve")

	c.write("sign-on.yaml", "sign_on: {issuer: https://login.example.com, client_id: a, groups: {finance: [fin]}}")
	assert.Contains(t, sh.run("check", c.dir), "1 test passed")
}

func TestCheckAgainstAnOlderVersion(t *testing.T) {
	t.Parallel()
	old, _ := lockedCompany(t)
	const large = "  - {name: large, server: bank, tools: [refund], when: args.amount > 1000, " +
		"confirmation: four_eyes_required}\n"
	const ops = "  - {email: ops@example.com, role: admin}\n"
	for name, c := range map[string]struct {
		edit   []string
		looser string // empty if it is not
	}{
		"the same":           {nil, ""},
		"a renamed policy":   {[]string{"name: large", "name: big"}, ""},
		"a higher risk":      {[]string{"balance: {risk: low}", "balance: {risk: high}"}, ""},
		"fewer approvers":    {[]string{`"group:finance"`, "fay@example.com"}, ""},
		"still disabled":     {[]string{", disabled: true", ""}, ""},
		"enabled":            {[]string{"disabled: true", "disabled: false"}, "the agent stopped"},
		"a higher threshold": {[]string{"> 1000", "> 2000"}, "refund on bank: when amount is more than 1,000"},
		"a dropped policy":   {[]string{large, ""}, "instead of two approvers"},
		"a lower risk":       {[]string{"risk: high", "risk: low"}, "its risk falls from high to low"},
		"a weaker guardrail": {[]string{"card-[0-9]+", "card-1"}, "“no cards” no longer acts"},
		"a new admin":        {[]string{"role: employee", "role: admin"}, "sam@example.com becomes an admin"},
		"a narrower scope":   {[]string{`["bank:*"]`, `["bank:read"]`}, ""},
		"a wider scope":      {[]string{`["bank:read"]`, `["*"]`}, "the agent reader gets the scope *"},
		"a group's scope":    {[]string{"{name: finance}", `{name: finance, scopes: ["*"]}`}, "finance gets the scope *"},
		"a service role":     {[]string{"name: reader,", "name: reader, role: manager,"}, "another user or role"},
		"another credential": {[]string{"    approvers:", "    headers: {K: \"${K}\"}\n    approvers:"}, "another way"},
		"capture":            {[]string{"    approvers:", "    capture: 30d\n    approvers:"}, "bank"},
		"the last admin":     {[]string{ops, ""}, "the last admin cannot be removed"},
		"another tenant":     {[]string{"users:", "tenant: acme\nusers:"}, `is for "acme"`},
		"a group without members": {
			[]string{`"group:finance"`, `"group:finance", "group:legal"`, "{name: finance}", "{name: legal}"},
			"manager in legal can now approve",
		},
	} {
		t.Run(name, func(t *testing.T) {
			sh, changed := newShell(t), old.edited(t, c.edit...)
			if c.looser == "" {
				assert.Contains(t, sh.run("check", changed.dir, "--against", old.dir), "Nothing is looser")
			} else {
				assert.Contains(t, sh.failsWith("check", changed.dir, "--against", old.dir), c.looser)
			}
		})
	}
}

func TestCheckAgainstCountsAPersonWhoStaysWithoutPrune(t *testing.T) {
	t.Parallel()
	c, _ := lockedCompany(t)
	old := c.edited(t, `"group:finance"`, "fay@example.com")
	changed := c.edited(t, "  - {email: flo@example.com, role: manager, groups: [finance]}\n", "")
	assert.Contains(t, newShell(t).failsWith("check", changed.dir, "--against", old.dir),
		"flo@example.com can now approve", "unless apply prunes")
}

func TestCheckAgainstComparesTheLocks(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	old, bank := lockedCompany(t)
	changed := old.edited(t)
	bank.offer("close", "Closes the account.")
	sh.run("lock", changed.dir)
	assert.Contains(t, sh.failsWith("check", changed.dir, "--against", old.dir),
		"close on bank: agents can now call it")
	sh.run("check", old.dir, "--against", changed.dir)

	assert.NoError(t, os.Remove(old.path("countersign.lock")))
	assert.Contains(t, sh.run("check", changed.dir, "--against", old.dir), "has no lock")
	looser := changed.edited(t, "risk: high", "risk: low")
	assert.Contains(t, sh.failsWith("check", looser.dir, "--against", old.path("c.yaml")), "risk falls")

	old.write("c.yaml", "users: [{email: nobody}]")
	assert.Contains(t, sh.failsWith("check", changed.dir, "--against", old.dir), "nothing can be compared")
	assert.Contains(t, sh.failsWith("check", changed.dir, "--against", ""), "--against is empty")
	assert.Contains(t, sh.failsWith("check", changed.dir, "--against", "missing"), "missing")
}
