package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway"
	"github.com/countersign-mcp/countersign/gateway/admin/check"
	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/admin/manifest"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
)

// This file words the output of check.

// describeReport returns the paragraphs about a file's tools, its warnings and its failed tests.
func describeReport(file *manifest.File, report *check.Report) (paragraphs []string) {
	var tallies, warnings []string
	for _, tally := range impact.CountToolsByServer(report.Tenant) {
		tallies = append(tallies, describeTally(tally))
	}
	for _, line := range file.Explain(report.Warnings) {
		warnings = append(warnings, "warning: "+line)
	}
	for _, lines := range [][]string{tallies, warnings, describeUntested(report.Results)} {
		if len(lines) > 0 {
			paragraphs = append(paragraphs, strings.Join(lines, "\n"))
		}
	}
	for _, result := range failedResults(report) {
		paragraphs = append(paragraphs, describeFailure(file, result))
	}
	return paragraphs
}

func failedResults(report *check.Report) []check.Result {
	return slices.DeleteFunc(slices.Clone(report.Results), check.Result.Passed)
}

// describeUntested says where a real call may go otherwise than its test: under observe mode, and where a guardrail
// asks a service.
func describeUntested(results []check.Result) (lines []string) {
	observed, unasked := map[string]int{}, map[string]int{}
	for _, result := range results {
		if result.Observed != "" {
			observed[result.Server]++
		}
		for _, guardrail := range result.Unasked {
			unasked[guardrail]++
		}
	}
	for _, server := range slices.Sorted(maps.Keys(observed)) {
		lines = append(lines, fmt.Sprintf(
			"note: %s or a policy of it is observed. Tests are judged as if enforced, which changes the result of %s.",
			server, counted(observed[server], "test")))
	}
	for _, guardrail := range slices.Sorted(maps.Keys(unasked)) {
		lines = append(lines, fmt.Sprintf("note: the guardrail %q asks a service, so it was left out of %s.",
			guardrail, counted(unasked[guardrail], "test")))
	}
	return lines
}

// describeFailure says where a test is, what it expected, what happened, and why.
func describeFailure(file *manifest.File, result check.Result) string {
	name := ""
	if result.Name != "" {
		name = result.Name + ": "
	}
	lines := []string{
		fmt.Sprintf("%s: FAILED: %s%s calls %s on %s",
			file.Locate(result.At), name, result.Agent, result.Tool, result.Server),
		"expected: " + result.Expect,
		"got:      " + result.Got,
	}
	for _, reason := range reasonsFor(result.Trial) {
		lines = append(lines, "because:  "+reason)
	}
	if result.Observed != "" {
		lines = append(lines, "today:    "+result.Observed+", under observe mode")
	}
	return strings.Join(lines, "\n  ")
}

// reasonsFor explains a trial: what stopped the call, or else what each policy and the tool's risk asked for.
func reasonsFor(trial *gateway.Trial) (reasons []string) {
	if trial.Reason != "" {
		reasons = append(reasons, trial.Reason)
		if !trial.Impossible && !trial.Verdict.Refuses() {
			return reasons
		}
	}
	for _, level := range trial.Levels {
		changed := level.Name == gateway.GuardrailLevel && trial.Changed != nil
		if level.Warns || changed {
			reasons = append(reasons, level.Finding)
		}
	}
	for _, demand := range trial.Verdict.Demands {
		if demand.Policy == "" {
			reasons = append(reasons, "the default for the tool's risk is "+string(demand.Confirmation))
		}
	}
	for _, part := range trial.Parts {
		reasons = append(reasons, describePart(part))
	}
	return reasons
}

// describePart says what one policy had to do with a verdict.
func describePart(part policy.Part) string {
	text := fmt.Sprintf("the policy %q", part.Name)
	if part.When != "" {
		text += " (when " + strings.Join(strings.Fields(part.When), " ") + ")"
	}
	switch {
	case part.OverriddenBy != "":
		text += fmt.Sprintf(" is overridden by %q", part.OverriddenBy)
	case !part.Applies:
		text += " does not apply"
	case part.Asks == config.NotAllowed:
		text += " refuses the call"
	case part.Asks != part.Confirmation:
		text += " is raised to " + string(part.Asks) + " by the tool's risk"
	default:
		text += " asks for " + string(part.Asks)
	}
	if part.Doubt != "" {
		text += "; its condition cannot be evaluated, as " + part.Doubt
	}
	return text
}
