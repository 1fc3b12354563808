package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/connection"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file words the output of apply.

// describeApplied says what apply did, and what the configuration now means. Previews are the lines that suggest some.
// Refreshed is whether every server's tools were read again.
func describeApplied(report *admin.Report, previews []string, refreshed bool) string {
	var changes, tallies, warnings, paragraphs []string
	for _, change := range report.Changes {
		changes = append(changes, describeChange(change))
	}
	for _, tally := range report.Tools {
		tallies = append(tallies, describeTally(tally))
	}
	tallies = append(tallies, describeObserved(report.Observed)...)
	for _, warning := range report.Warnings {
		warnings = append(warnings, "warning: "+warning)
	}
	sections := [][]string{
		changes, describeSpared(report), tallies, previews, report.Approvers, warnings, describeRevoked(report),
	}
	for _, lines := range sections {
		if len(lines) > 0 {
			paragraphs = append(paragraphs, strings.Join(lines, "\n"))
		}
	}
	for _, offer := range report.Offers {
		paragraphs = append(paragraphs, describeOffer(offer, report.DryRun && refreshed))
	}

	summary := fmt.Sprintf("Made %s.", counted(len(changes), "change"))
	if len(changes) == 0 {
		summary = "Nothing to change."
	} else if report.DryRun {
		summary = fmt.Sprintf("Would make %s. This was a dry run: nothing was changed.", counted(len(changes), "change"))
	}
	return strings.Join(append(paragraphs, summary), "\n\n") + "\n"
}

// describeObserved says what observe mode means, in one line for the servers and one for the policies.
// It leaves no name out, so that nobody takes an observed item for an enforced one.
func describeObserved(items []admin.ItemName) (lines []string) {
	var servers, policies []string
	for _, item := range items {
		if item.Kind == "server" {
			servers = append(servers, item.Name)
		} else {
			policies = append(policies, strconv.Quote(item.Name))
		}
	}
	const effect = "calls that need approval pass without it, except those of critical tools"
	if len(servers) == 1 {
		lines = append(lines, servers[0]+" is observed: "+effect)
	} else if len(servers) > 1 {
		lines = append(lines, strings.Join(servers, ", ")+" are observed: "+effect)
	}
	if len(policies) == 1 {
		lines = append(lines, "policy "+policies[0]+
			" is observed: it changes no call, and the log says what it would have done")
	} else if len(policies) > 1 {
		lines = append(lines, "policies "+strings.Join(policies, ", ")+
			" are observed: they change no call, and the log says what they would have done")
	}
	return lines
}

// describeSpared lists what pruning has kept, with a line for each kind and reason, and what the file takes over.
func describeSpared(report *admin.Report) (lines []string) {
	type group struct{ kind, why string }
	var groups []group
	names := map[group][]string{}
	for _, spared := range report.Spared {
		g := group{spared.Kind, spared.Why}
		if names[g] == nil {
			groups = append(groups, g)
		}
		names[g] = append(names[g], spared.Name)
	}
	for _, g := range groups {
		lines = append(lines, fmt.Sprintf("spared   %s %s: %s", g.kind, impact.FirstTen(names[g]), g.why))
	}
	var taken []string
	for _, item := range report.TakenOver {
		taken = append(taken, item.Kind+" "+item.Name)
	}
	if taken != nil {
		lines = append(lines, "The file takes over what it lists and was made in the console, "+
			"so a later --prune can remove it: "+impact.FirstTen(taken)+".")
	}
	return lines
}

// describeRevoked says what the change revokes, if anything.
func describeRevoked(report *admin.Report) []string {
	switch {
	case report.Revokes.Words == "":
		return nil
	case report.DryRun:
		return []string{"This would revoke " + report.Revokes.Words + "."}
	default:
		return []string{"This revokes " + report.Revokes.Words + "."}
	}
}

// describeUnconnected says where to connect the servers behind OAuth that wait for an admin.
func (in *installation) describeUnconnected(ctx context.Context, tenant *snapshot.Snapshot) (string, error) {
	served, err := in.servedAt(ctx)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for _, server := range tenant.Servers {
		waits, err := connection.AwaitsAdmin(ctx, in.db.Read, tenant, server)
		if err != nil {
			return "", err
		}
		if waits {
			fmt.Fprintf(&text, "\n%s asks for a sign-in. Its tools are read once an admin connects it at %s\n",
				server.Name, served.JoinPath(connection.Path(server.Name)))
		}
	}
	return text.String(), nil
}

// describeChange names one change, and for an update lists each setting's old and new value.
func describeChange(change admin.ReportedChange) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%-8s %s %s", change.Action, change.Kind, change.Name)
	if change.Note != "" {
		text.WriteString(": " + change.Note)
	}
	if change.Action != admin.Updated {
		return text.String()
	}
	for _, edit := range change.Settings {
		before, after := cmp.Or(string(edit.Before), "default"), cmp.Or(string(edit.After), "default")
		if edit.SecretChanged {
			fmt.Fprintf(&text, "\n           %s: a secret changed", edit.Key)
		} else {
			fmt.Fprintf(&text, "\n           %s: %s → %s", edit.Key, before, after)
		}
	}
	return text.String()
}

// describeTally says how many of a server's tools are held, passed, and so on.
func describeTally(t impact.ToolCounts) string {
	total := t.Held + t.Conditional + t.Passed + t.NotAllowed + t.Withheld + t.Observed
	parts := []string{fmt.Sprintf("%s: %d of %s held for approval", t.Server, t.Held, counted(total, "tool"))}
	for _, part := range []struct {
		tools int
		label string
	}{
		{t.Conditional, "held on a condition"},
		{t.Observed, "only observed"},
		{t.Passed, "passed"},
		{t.NotAllowed, "not allowed"},
		{t.Withheld, "withheld"},
	} {
		if part.tools > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", part.tools, part.label))
		}
	}
	return strings.Join(parts, ", ")
}

// describeOffer shows how a server's tools differ from the pinned ones, and how to accept that.
// If the new tools are unsaved, because only a dry run has seen them, they must be read again to be accepted.
func describeOffer(offer admin.Offer, unsaved bool) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s no longer offers what was pinned. New and changed tools are withheld.\n", offer.Server)
	for _, d := range offer.Differences {
		fmt.Fprintf(&text, "\n  %s (%s)\n", d.Part, d.How)
		for line := range strings.Lines(d.Diff) {
			text.WriteString("    " + line)
		}
	}
	if offer.HasRewording() && offer.Pin != config.PinSchema {
		text.WriteString("\nWith pin: schema, a tool whose wording alone changes keeps working, with its pinned text.")
	}
	flags := "--accept " + offer.Fingerprint
	if unsaved {
		flags = "--refresh " + flags
	}
	return text.String() + "\nTo admit this, apply again with " + flags
}
