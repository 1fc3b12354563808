package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests check the commands that list and revoke tokens.

var tokenID = regexp.MustCompile(`tok_\w+`)

func TestATokenIsRevokedByItsIDOrByItsValue(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.apply(newBank(t).yaml())
	sh.apply("tenant: acme\nusers: [{email: a@example.com, role: admin}]\nagents: [{name: robot, user: a@example.com}]")
	_, gateway := sh.serve()
	call := func(token string) string { return callTool(t.Context(), gateway, token, "balance", "{}") }

	first := strings.TrimSpace(sh.run("token", "create", "bot"))
	assert.Contains(t, call(first), "the bank ran balance")
	listed := sh.run("token", "list", "Bot")
	assert.Contains(t, listed, "cs_…"+first[len(first)-4:])
	assert.Equal(t, strings.Count(listed, "never"), 1, "it has been used, and never expires")
	omits(t, listed, first)
	second := strings.TrimSpace(sh.run("token", "create", "bot", "--expires", "90d"))

	assert.Contains(t, sh.run("token", "revoke", tokenID.FindString(listed)), "of the agent bot")
	assert.Contains(t, call(first), "401", "revoked")
	assert.Contains(t, call(second), "the bank ran balance")
	assert.Contains(t, sh.fails(exitFailed, "token", "revoke", tokenID.FindString(listed)), "no token has this id")

	revoke := func(input string, code int) string {
		j := sh.start(strings.NewReader(input), "token", "revoke", "-")
		output := j.exits(code) + j.stderr.String()
		omits(t, output, first, second)
		return output
	}
	assert.Contains(t, revoke(first+" "+second, exitFailed), "2 tokens, so none was revoked")
	assert.Contains(t, revoke("", exitFailed), "holds no agent's token")
	assert.Contains(t, revoke(first, exitFailed), "revoked already")
	assert.Contains(t, revoke("{\r\n\"Authorization\": \"Bearer "+second+"\"}\r\n", 0), "of the agent bot")
	assert.Contains(t, call(second), "401", "revoked")
	assert.Equal(t, sh.run("token", "list", "bot"), "")

	// A token that was typed in place of its id is in the shell's history, which is one more reason to revoke it.
	other := strings.TrimSpace(sh.run("token", "create", "robot", "--tenant", "acme"))
	assert.Contains(t, sh.run("token", "revoke", other), "of the agent robot")
	omits(t, sh.fails(exitFailed, "token", "revoke", other), other)
}

func TestAnAgentIsDisabledByCommand(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	file := newBank(t).yaml()
	sh.apply(file)
	_, gateway := sh.serve()
	token := strings.TrimSpace(sh.run("token", "create", "bot"))
	assert.Contains(t, callTool(t.Context(), gateway, token, "balance", "{}"), "the bank ran balance")

	assert.Contains(t, sh.fails(exitFailed, "agent", "disable", "bott"), `did you mean "bot"`)
	assert.Contains(t, sh.run("agent", "disable", "Bot"), "Disabled bot.")
	assert.Contains(t, callTool(t.Context(), gateway, token, "balance", "{}"), "401")
	sh.apply(file)
	assert.Contains(t, sh.run("export"), "disabled: true")
}

func TestTheTokenCommandsNameAMistake(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.apply("users: [{email: ops@example.com, role: admin}]\nagents: [{name: robot, user: ops@example.com}]")
	assert.Contains(t, sh.fails(exitUsage, "token", "create", "robot", "--expires", "0d"), "longer than 0s")
	assert.Contains(t, sh.fails(exitUsage, "token", "create", "robot", "--expires", "90"), "not a duration")
	assert.Contains(t, sh.fails(exitUsage, "token", "create", "robot", "--expires", ""), "not a duration")
	assert.Contains(t, sh.fails(exitFailed, "token", "list", "robto"), `did you mean "robot"`)
	assert.Contains(t, sh.fails(exitFailed, "user", "disable", "gone@example.com"), "nobody was disabled")
	assert.Contains(t, sh.fails(exitFailed, "user", "disable", "ops@example.com"), "the last admin")
}

func TestATokenThatCannotWorkYetComesWithAWarning(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.apply(`users: [{email: ops@example.com, role: admin}, {email: gone@example.com, role: employee, disabled: true}]
agents:
  - {name: working, user: ops@example.com}
  - {name: stopped, user: ops@example.com, disabled: true}
  - {name: orphan, user: gone@example.com}`)
	for agent, want := range map[string]string{
		"working": "",
		"stopped": "warning: calls with this token are refused while the agent stopped is disabled\n",
		"orphan":  "warning: calls with this token are refused while the agent's user is disabled\n",
	} {
		j := sh.start(nil, "token", "create", agent)
		printed := j.exits(0)
		assert.Equal(t, printed, tokenValue.FindString(printed)+"\n", "standard output")
		assert.Equal(t, j.stderr.String(), want, "standard error for "+agent)
	}
}
