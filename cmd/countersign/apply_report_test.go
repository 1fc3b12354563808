package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests check apply's report: its JSON, its exit codes and its warnings.

// drift runs the command that a CI job would, and returns its standard output.
func (sh shell) drift(yaml string, code int, flags ...string) string {
	sh.t.Helper()
	args := append([]string{"apply", "-", "--dry-run", "--json", "--fail-on-drift"}, flags...)
	return sh.start(strings.NewReader(yaml), args...).exits(code)
}

func TestDriftIsReportedAsJSONAndByTheExitCode(t *testing.T) {
	t.Parallel()
	sh, bank := newShell(t), newBank(t)
	omits(t, sh.drift(bank.yaml(), exitDrift), "first-secret")
	sh.untouched()
	sh.apply(bank.yaml())
	var report admin.Report
	assert.NoError(t, json.Unmarshal([]byte(sh.drift(bank.yaml(), 0)), &report))
	assert.Equal(t, report.Drift, false)

	edited := strings.NewReplacer("first-secret", "second-secret", "name: bot,", "name: bot, rate_limit: 5,").
		Replace(bank.yaml())
	printed := sh.drift(edited, exitDrift)
	omits(t, printed, "first-secret", "second-secret")
	assert.Contains(t, strings.Join(strings.Fields(printed), ""),
		`{"tenant":"default","dryRun":true,"drift":true,"changes":[`+
			`{"action":"updated","kind":"agent","name":"bot","settings":[{"key":"rate_limit","after":5}]},`+
			`{"action":"updated","kind":"server","name":"bank","settings":[{"key":"headers",`,
		`"secretChanged":true}]}],"spared":[],"takenOver":[],"tools":[{"server":"bank","held":1,`,
		`"approvers":[],"warnings":[`, `"revokes":{"requests":0,"grants":0},"offers":[]}`)

	assert.Equal(t, sh.drift("agents: [{name: bot, user: nobody@example.com}]", exitFailed), "")
	assert.Contains(t, sh.fails(exitUsage, "apply", "-", "--fail-on-drift"), "needs --dry-run")

	bank.offer("pay", "Pays \u202eeciwt\u009b2J\U000e0041.")
	printed = sh.drift(bank.yaml(), exitDrift, "--refresh")
	omits(t, printed, "\u202e", "\u009b", "\U000e0041")
	assert.NoError(t, json.Unmarshal([]byte(printed), &report))
	assert.Contains(t, report.Offers[0].Differences[0].Diff, "\u202eeciwt\u009b2J\U000e0041")

	// The changed tools stay drift once the installation has noticed them, until they are accepted.
	sh.apply(bank.yaml(), "--refresh")
	sh.drift(bank.yaml(), 0)
	assert.NoError(t, json.Unmarshal([]byte(sh.drift(bank.yaml(), exitDrift, "--refresh")), &report))
	assert.Equal(t, len(report.Changes), 0, "changes")
	sh.apply(bank.yaml(), "--accept", report.Offers[0].Fingerprint)
	sh.drift(bank.yaml(), 0, "--refresh")
}

func TestLikeWarningsAreGathered(t *testing.T) {
	t.Parallel()
	yaml := "groups: [{name: team-0}]\nusers:\n  - {email: ops@example.com, role: admin}\n"
	for i := range 200 {
		yaml += fmt.Sprintf("  - {email: p%d@example.com, role: employee, groups: [team-%d]}\n", i, i%20)
	}
	sh := newShell(t)
	output := sh.apply(yaml)
	assert.Equal(t, strings.Count(output, "warning:"), 1)
	assert.Contains(t, output, "which has 10 members", "and 18 more like this")

	yaml += "agents:\n"
	for i := range 200 {
		yaml += fmt.Sprintf("  - {name: bot%d, user: p%[1]d@example.com}\n", i)
	}
	yaml += "servers:\n"
	url := newBank(t).url
	for i := range 15 {
		yaml += fmt.Sprintf("  - {name: bank%d, url: %s}\n", i, url)
	}
	yaml += "policies:\n"
	for i := range 20 {
		yaml += fmt.Sprintf("  - {name: p%d, confirmation: four_eyes_required, approvers: [p%[1]d@example.com]}\n", i)
	}
	output = sh.apply(yaml)
	assert.Equal(t, strings.Count(output, "warning:"), 3, output)
	assert.Contains(t, output, "and 199 more like this: agent", `and 299 more like this: policy "p1" on bank0`)
}

func TestAGroupThatAConditionUsesIsNotTakenForAMistake(t *testing.T) {
	t.Parallel()
	yaml := strings.Replace(newBank(t).yaml(), "role: admin", "role: admin, groups: [team-b]", 1) + `
groups: [{name: team-a}]
policies: [{name: b, when: '"team-b" in requester.groups', confirmation: confirmation_required}]`
	omits(t, newShell(t).apply(yaml), "did you mean")
}

func TestAFileThatEnablesALeaverSaysSo(t *testing.T) {
	t.Parallel()
	const yaml = "users:\n- {email: ops@example.com, role: admin}\n- {email: left@example.com, role: employee%s}"
	sh := newShell(t)
	sh.apply(fmt.Sprintf(yaml, ""))
	sh.run("user", "disable", "left@example.com")
	assert.Contains(t, sh.apply(fmt.Sprintf(yaml, "")), "Nothing to change.")
	assert.Contains(t, sh.apply(fmt.Sprintf(yaml, ", disabled: false")),
		`warning: standard input:3: user "left@example.com": disabled: false enables it again`)
}

func TestObservedItemsShareALine(t *testing.T) {
	t.Parallel()
	lines := describeObserved([]admin.ItemName{
		{Kind: "server", Name: "crm"}, {Kind: "server", Name: "mail"},
		{Kind: "policy", Name: "a, b"}, {Kind: "policy", Name: "c"},
	})
	assert.Equal(t, len(lines), 2, "lines")
	assert.Contains(t, lines[0], "crm, mail are observed")
	assert.Contains(t, lines[1], `policies "a, b", "c" are observed`)
}
