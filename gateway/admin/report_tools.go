package admin

import (
	"fmt"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file words a report's warnings about tools that are faulty or cannot be used.

// toolWarnings warns of tools that are left out or repaired, of tools that the configuration names but that their
// server has stopped offering, and of new servers that may need a sign-in.
func toolWarnings(result *Result) (warnings []impact.Warning) {
	warn := func(kind, label, message string) {
		warnings = append(warnings, impact.Warning{Problem: config.Problem{Message: message}, Kind: kind, Label: label})
	}
	// Each lost tool has its own list of what to correct, so none is like another.
	warnOfLost := func(lost LostTool, consequence string) {
		message := describeLost(lost, consequence)
		warn(message, "", message)
	}
	for _, server := range result.Snapshot.Servers {
		label := func(tool string) string { return fmt.Sprintf("%q of %s", tool, server.Name) }
		for _, tool := range server.Catalog.Latest().LeftOut {
			warn("left out: "+tool.Cause, label(tool.Name), describeLeftOut(server.Name, tool))
		}
		for _, note := range ListingNotes(server.Catalog.Latest()) {
			if note.Tool == "" {
				warn("faulty: "+note.Text, server.Name, describeNote(server.Name, note))
			} else {
				warn("repaired: "+note.Text, label(note.Tool), describeNote(server.Name, note))
			}
		}
		for _, lost := range LostTools(&result.Snapshot.Tenant, server) {
			warnOfLost(lost, "Once that is accepted, these lose it")
		}
	}
	for _, lost := range result.LostTools() {
		warnOfLost(lost, "These have lost it")
	}
	for _, name := range result.OfferingOAuth {
		warn("offers a sign-in", name,
			name+" also offers a sign-in. If its calls need one, as those of Google's servers do, give it the key oauth")
	}
	return warnings
}

func describeLeftOut(server string, tool config.LeftOutTool) string {
	if tool.Name == "" {
		return fmt.Sprintf("a tool of %s is left out, since %s", server, tool.Cause)
	}
	return fmt.Sprintf("the tool %q of %s is left out, since %s", tool.Name, server, tool.Cause)
}

func describeNote(server string, note config.Note) string {
	if note.Tool == "" {
		return fmt.Sprintf("the server %s is faulty: %s", server, note.Text)
	}
	return fmt.Sprintf("the tool %q of %s is repaired: %s", note.Tool, server, note.Text)
}

// describeLost lists the policies, guardrails and settings that name a tool which its server no longer offers.
func describeLost(lost LostTool, consequence string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s has stopped offering %q", lost.Server, lost.Name)
	if lost.Successor != "" {
		fmt.Fprintf(&text, ", which may have become %q", lost.Successor)
	}
	fmt.Fprintf(&text, ". %s:\n", consequence)
	for _, name := range lost.Policies {
		fmt.Fprintf(&text, "  the policy %q\n", name)
	}
	for _, name := range lost.Guardrails {
		fmt.Fprintf(&text, "  the guardrail %q\n", name)
	}
	for _, pattern := range lost.Rules {
		fmt.Fprintf(&text, "  the risk, scopes and other settings under %q in the server's tools\n", pattern)
	}
	for _, pattern := range lost.Previews {
		fmt.Fprintf(&text, "  the preview of %q\n", pattern)
	}
	text.WriteString("  If it was renamed, give them the new name in the file.")
	return text.String()
}
