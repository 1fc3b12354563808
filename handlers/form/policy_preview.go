package form

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file works out what saving or removing a policy would do, so that the admin sees it first.

// A PolicyDryRun is a preview, with the two configurations that it compares. Those are nil if the form has faults.
type PolicyDryRun struct {
	page.PolicyPreview
	Before, After *snapshot.Snapshot
}

// PreviewPolicy makes a dry run of a form from Policy or RemovePolicy, and describes the result.
// It saves nothing, so it asks neither for a step-up nor for the policy's name.
func PreviewPolicy(
	ctx context.Context,
	service *admin.Service,
	actor access.Actor,
	now time.Time,
	f Form,
	values url.Values,
) (PolicyDryRun, error) {
	if strings.TrimSpace(values.Get("name")) == "" {
		values = maps.Clone(values)
		values.Set("name", "(not named yet)")
	}
	// The comparison needs the very snapshot that the edit started from, which only the edit is given.
	var before *snapshot.Snapshot
	edit := f.Edit
	f.Edit = func(in *Input) {
		before = in.Stored
		edit(in)
	}
	result, err := f.DryRun(ctx, service, actor, now, values)
	if rejection, ok := errors.AsType[*Rejection](err); ok {
		return PolicyDryRun{PolicyPreview: page.PolicyPreview{Faults: rejection.Faults}}, nil
	}
	if err != nil {
		return PolicyDryRun{}, err
	}

	// The form asks for a new preview at each edit, and gives up on the one before.
	if err := ctx.Err(); err != nil {
		return PolicyDryRun{}, err
	}

	after := result.Snapshot
	policy := admin.Find(after.Policies, values.Get("name"))
	diffs := impact.GateDiffs(before, after)
	if err := ctx.Err(); err != nil {
		return PolicyDryRun{}, err
	}
	preview := page.PolicyPreview{
		GateChanges:       groupGateDiffs(diffs),
		Warnings:          previewWarnings(before, after, policy, now),
		Revoked:           result.Impact.RevokedWords(),
		Unjudged:          result.Impact.Revoked.Unjudged,
		NeedsSecondAdmin:  before.Settings.SecondAdmin && impact.Loosens(diffs),
		ImpactFingerprint: result.Impact.Fingerprint(),
	}
	if err := ctx.Err(); err != nil {
		return PolicyDryRun{}, err
	}
	if policy != nil {
		preview.Policy = new(DescribePolicy(after, policy))
		preview.ToolsWithArguments = impact.ToolsWithArguments(after, policy)
	}
	if len(diffs) > 0 || len(preview.Warnings) > 0 || preview.ImpactFingerprint != "" {
		// A preview that has left out requests never passes for the whole one.
		preview.Fingerprint = config.Fingerprint(diffs, preview.Warnings, preview.ImpactFingerprint, preview.Unjudged > 0)
	}
	return PolicyDryRun{PolicyPreview: preview, Before: before, After: after}, nil
}

// previewWarnings returns all warnings about the edited policy, and the new warnings about other items.
// The policy is nil if it is being removed.
func previewWarnings(before, after *snapshot.Snapshot, policy *config.Policy, now time.Time) []string {
	old := map[string]bool{}
	for _, warning := range impact.Review(before, now) {
		old[warning.String()] = true
	}
	var sentences []string
	for _, warning := range impact.Review(after, now) {
		switch {
		case policy != nil && isAbout(warning, "policies", policy.Name):
			sentences = append(sentences, messageForForm(warning.Message))
		case !old[warning.String()]:
			sentences = append(sentences, problemForForm(warning))
		}
	}
	return sentences
}

// groupGateDiffs groups the tools that change for the same reasons. Groups that loosen come first, and
// the larger before the smaller.
func groupGateDiffs(diffs []impact.GateDiff) []page.GateChange {
	var looser, others []page.GateChange
	groups := groupBy(diffs, reasonsOf)
	slices.SortStableFunc(groups, func(a, b []impact.GateDiff) int { return len(b) - len(a) })
	for _, group := range groups {
		change := page.GateChange{Sets: toolSets(group), Stricter: group[0].Stricter, Looser: group[0].Looser}
		if len(change.Looser) > 0 {
			looser = append(looser, change)
		} else {
			others = append(others, change)
		}
	}
	return append(looser, others...)
}

// reasonsOf returns a key that is equal for two diffs with the same reasons.
func reasonsOf(diff impact.GateDiff) [2]string {
	return [2]string{strings.Join(diff.Stricter, "\x00"), strings.Join(diff.Looser, "\x00")}
}

// toolSets returns the tools of some diffs. Servers that have the same tools among them share a set.
func toolSets(diffs []impact.GateDiff) []page.ToolSet {
	var sets []page.ToolSet
	for _, ofServer := range groupBy(diffs, func(diff impact.GateDiff) string { return diff.Server }) {
		var tools []string
		for _, diff := range ofServer {
			tools = append(tools, diff.Tool)
		}
		i := slices.IndexFunc(sets, func(set page.ToolSet) bool { return slices.Equal(set.Tools, tools) })
		if i < 0 {
			i = len(sets)
			sets = append(sets, page.ToolSet{Tools: tools})
		}
		sets[i].Servers = append(sets[i].Servers, ofServer[0].Server)
	}
	return sets
}

// groupBy divides diffs into those that have the same key, in the order in which each key first occurs.
func groupBy[Key comparable](diffs []impact.GateDiff, keyOf func(impact.GateDiff) Key) [][]impact.GateDiff {
	var groups [][]impact.GateDiff
	positions := map[Key]int{}
	for _, diff := range diffs {
		key := keyOf(diff)
		i, known := positions[key]
		if !known {
			i = len(groups)
			positions[key] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], diff)
	}
	return groups
}
