package admin

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file makes the report on applying a file. Its JSON is documented, so a field may be added but never renamed.

// A Report says what applying a file changed, or would change, and what the configuration then means.
// It holds no secret. Its text may be a server's own, and must be escaped wherever it is shown.
type Report struct {
	Tenant string `json:"tenant"`
	DryRun bool   `json:"dryRun"`
	// Drift is whether there are Changes or, after a refresh, Offers.
	Drift   bool             `json:"drift"`
	Changes []ReportedChange `json:"changes"`
	// Spared are the items that pruning has kept although the file does not list them.
	Spared []Spared `json:"spared"`
	// TakenOver are the items that were made in the console, and that pruning will remove from now on.
	TakenOver []ItemName          `json:"takenOver"`
	Tools     []impact.ToolCounts `json:"tools"`
	// Observed are the servers and policies that are in observe mode.
	Observed []ItemName `json:"observed"`
	// Approvers has a sentence wherever a policy's approvers are not the only ones asked.
	Approvers []string `json:"approvers"`
	Warnings  []string `json:"warnings"`
	// Revokes is nil for an API token, unless the change has been made.
	Revokes *Revokes `json:"revokes,omitzero"`
	// Offers are the servers whose changed tools await an admin.
	Offers []Offer `json:"offers"`
}

// An ItemName names one configured item. Its Kind is as in Change.
type ItemName struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// A Spared is an item that pruning has kept.
type Spared struct {
	ItemName
	// Reason is console, own_agent, sign_on, unknown, leaver or needed.
	Reason string `json:"reason"`
	// Why says the same for people, and names what needs the item.
	Why string `json:"why"`
}

// A ReportedChange is a Change as a report has it.
type ReportedChange struct {
	Action Verb `json:"action"`
	ItemName
	Note     string            `json:"note,omitzero"`
	Settings []ReportedSetting `json:"settings"`
}

// A ReportedSetting is one key that differs. Before or After is left out where the key is at its default.
type ReportedSetting struct {
	Key    string         `json:"key"`
	Before jsontext.Value `json:"before,omitzero"`
	After  jsontext.Value `json:"after,omitzero"`
	// SecretChanged is set if only a secret differs, so that Before and After look alike.
	SecretChanged bool `json:"secretChanged,omitzero"`
}

// Revokes counts the open requests and grants that a change ends.
type Revokes struct {
	Requests int `json:"requests"`
	Grants   int `json:"grants"`
	// Words says the same for people, with the tools. It is empty if nothing ends.
	Words string `json:"words,omitzero"`
}

// NewReport reports on the result of a proposal. Explain words problems with their places, as a manifest.File does.
func NewReport(p *Proposal, result *Result, explain func([]config.Problem) []string, now time.Time) *Report {
	tenant := result.Snapshot
	report := &Report{
		Tenant:    tenant.Name,
		DryRun:    p.DryRun,
		Changes:   reportChanges(p, result),
		Spared:    result.pruned.spared,
		TakenOver: result.pruned.takenOver,
		Tools:     impact.CountToolsByServer(tenant),
		Observed:  observedItems(tenant),
		Approvers: describeCombinedApprovers(tenant),
		Offers:    Offers(&tenant.Tenant),
	}
	if !result.hidesRevoked {
		report.Revokes = &Revokes{
			Requests: result.Impact.Revoked.Requests,
			Grants:   result.Impact.Revoked.Grants,
			Words:    result.Impact.RevokedWords(),
		}
	}
	// A running gateway notices changed tools by itself. They are then no change any more, but still await an admin.
	report.Drift = len(report.Changes) > 0 || p.Refresh && len(report.Offers) > 0
	// Warnings about who has access come first.
	report.Warnings = explain(impact.Gather(slices.Concat(result.pruned.warnings, enabledAgain(result))))
	report.Warnings = append(report.Warnings, pauseWarnings(tenant)...)
	report.Warnings = append(report.Warnings, explain(impact.ReviewWhole(tenant, now))...)
	for _, problem := range impact.Gather(toolWarnings(result)) {
		report.Warnings = append(report.Warnings, problem.Message)
	}
	return report
}

func reportChanges(p *Proposal, result *Result) (changes []ReportedChange) {
	if p.NewTenant != "" && p.NewTenant != config.DefaultTenant {
		changes = append(changes, ReportedChange{Action: Created, ItemName: ItemName{Kind: "tenant", Name: p.NewTenant}})
	}
	for _, change := range result.Changes {
		reported := ReportedChange{
			Action: change.Verb, ItemName: ItemName{Kind: change.Kind, Name: change.Name}, Note: change.Note,
		}
		for _, edit := range change.Edits() {
			reported.Settings = append(reported.Settings, ReportedSetting{
				Key: edit.Key, Before: edit.Before, After: edit.After, SecretChanged: bytes.Equal(edit.Before, edit.After),
			})
		}
		changes = append(changes, reported)
	}
	return changes
}

// enabledAgain warns of each person and agent that the change enables. A file that was written before somebody
// left may say disabled: false for everybody.
func enabledAgain(result *Result) (warnings []impact.Warning) {
	warn := func(list, name string) {
		at := config.Path{list, name, "disabled"}
		const message = "disabled: false enables it again; without that key it would stay disabled"
		problem := config.Problem{At: at, Message: message}
		warnings = append(warnings, impact.Warning{Problem: problem, Kind: list, Label: name})
	}
	for _, user := range result.Snapshot.Users {
		if old := result.before.User(user.ID); old != nil && old.Disabled && !user.Disabled {
			warn("users", user.Email)
		}
	}
	for _, agent := range result.Snapshot.Agents {
		if old := result.before.Agent(agent.ID); old != nil && old.Disabled && !agent.Disabled {
			warn("agents", agent.Name)
		}
	}
	return warnings
}

// describeCombinedApprovers says who must approve wherever a policy's approvers are not the only ones asked.
func describeCombinedApprovers(tenant *snapshot.Snapshot) []string {
	var lines []string
	riskDefault := policy.Demand{} // A demand without a policy is the default for the tool's risk.
	for _, p := range tenant.Policies {
		for _, requirement := range tenant.Requirements(p) {
			if !requirement.Stacked() {
				continue
			}
			tools := impact.ToolNames(requirement.Tools)
			if p.Mode == config.Observe {
				tools += ", once it is enforced"
			}
			line := fmt.Sprintf("policy %q, for %s: %s", p.Name, tools, requirement.Sentence())
			if requirement.Includes(riskDefault) && !p.ReplacesDefault {
				line += " To ask only the policy's own approvers, give it a server and replaces_default: true."
			}
			lines = append(lines, line)
		}
	}
	return lines
}
