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
	f.Proposal.Quick = true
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
		preview.Fingerprint = config.Fingerprint(diffs, preview.Warnings, preview.ImpactFingerprint)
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

// groupGateDiffs groups the tools of a server that change for the same reasons. Groups that loosen come first.
func groupGateDiffs(diffs []impact.GateDiff) []page.GateChange {
	var looser, others []page.GateChange
	for _, diff := range diffs {
		if len(diff.Looser) > 0 {
			looser = addGateDiff(looser, diff)
		} else {
			others = addGateDiff(others, diff)
		}
	}
	return append(looser, others...)
}

// addGateDiff adds a tool to the group that has its server and its reasons, or else starts a new group.
func addGateDiff(groups []page.GateChange, diff impact.GateDiff) []page.GateChange {
	for i, group := range slices.Backward(groups) {
		if group.Server != diff.Server { // The diffs of one server come together.
			break
		}
		if slices.Equal(group.Stricter, diff.Stricter) && slices.Equal(group.Looser, diff.Looser) {
			groups[i].Tools = append(groups[i].Tools, diff.Tool)
			return groups
		}
	}
	return append(groups, page.GateChange{
		Server:   diff.Server,
		Tools:    []string{diff.Tool},
		Stricter: diff.Stricter,
		Looser:   diff.Looser,
	})
}
