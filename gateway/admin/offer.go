package admin

import (
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file shows an admin how what a server offers differs from its pinned catalog.

// An Offer is a server's catalog that differs from the pinned one, and awaits an admin.
type Offer struct {
	Server string     `json:"server"`
	Pin    config.Pin `json:"-"`
	// Fingerprint accepts this offer and no other, in Proposal.Accept.
	Fingerprint string       `json:"fingerprint"`
	Differences []Difference `json:"differences"`
	// Lost are the tools that would go and that the configuration depends on by name. OfferOf does not fill it in.
	Lost []LostTool `json:"-"`
}

// HasRewording reports whether any tool differs only in its wording.
func (o Offer) HasRewording() bool {
	return slices.ContainsFunc(o.Differences, func(d Difference) bool { return d.OnlyWording })
}

// A Difference is one part of a catalog that is not as it was pinned. Its text is the server's own.
type Difference struct {
	// Part is "instructions", "capabilities", or "tool" and a name.
	Part string `json:"part"`
	// How is "new", "changed", "removed" or "left out".
	How string `json:"how"`
	// Diff is the hunks of a unified diff.
	Diff string `json:"diff"`
	// OnlyWording is set for a tool in which only descriptions and titles have changed.
	OnlyWording bool `json:"onlyWording"`
}

// Offers returns the catalogs that await an admin.
func Offers(tenant *config.Tenant) []Offer {
	var offers []Offer
	for _, server := range tenant.Servers {
		if server.AwaitsReview() {
			offer := OfferOf(server)
			offer.Lost = LostTools(tenant, server)
			offers = append(offers, offer)
		}
	}
	return offers
}

// OfferOf returns what one server offers. It has no Differences if that is what is pinned.
func OfferOf(server *config.Server) Offer {
	return Offer{
		Server:      server.Name,
		Pin:         server.Pin,
		Fingerprint: OfferFingerprint(server),
		Differences: differences(server.Catalog.Pinned, server.Catalog.Latest()),
	}
}

// differences compares the instructions, the capabilities and each tool of two listings.
func differences(pinned, offered config.Listing) []Difference {
	var found []Difference
	if d, ok := compareText("instructions", pinned.Instructions, offered.Instructions); ok {
		found = append(found, d)
	}
	if d, ok := compareText("capabilities", indented(pinned.Capabilities), indented(offered.Capabilities)); ok {
		found = append(found, d)
	}
	pinnedNames, pinnedTexts := toolTexts(pinned)
	offeredNames, offeredTexts := toolTexts(offered)
	seen := map[string]bool{}
	for _, name := range slices.Concat(offeredNames, pinnedNames) {
		before, after := pinnedTexts[name], offeredTexts[name]
		if seen[name] || !before.counts && !after.counts {
			continue
		}
		seen[name] = true
		d, ok := compareText(toolPart(name), before.text, after.text)
		if !ok {
			continue
		}
		d.OnlyWording = before.tool != nil && after.tool != nil && config.PinSchema.Same(*before.tool, *after.tool)
		if after.leftOut {
			d.How = "left out"
		} else if before.leftOut && after.counts {
			d.How = "new"
		}
		found = append(found, d)
	}
	return found
}

// compareText returns how one part of a catalog differs, or false if it does not. An absent part has no text.
func compareText(part, was, is string) (Difference, bool) {
	how := "changed"
	switch {
	case was == is:
		return Difference{}, false
	case was == "":
		how = "new"
	case is == "":
		how = "removed"
	}
	diff := udiff.Unified("pinned", "offered", withFinalNewline(was), withFinalNewline(is))
	_, hunks, _ := strings.Cut(diff, "+++ offered\n")
	return Difference{Part: part, How: how, Diff: hunks}, true
}

// toolPart returns the Part of a Difference in a tool.
func toolPart(name string) string {
	if name == "" {
		return "a tool with no name"
	}
	return "tool " + name
}

// A toolText is what a diff shows of a tool: its definition, or why it is left out.
type toolText struct {
	text string
	// tool is nil if it is absent or left out.
	tool    *config.Definition
	leftOut bool
	// counts is whether the listing's fingerprint covers it.
	counts bool
}

// toolTexts returns the names of a listing's tools in order, and the text of each.
func toolTexts(listing config.Listing) (names []string, texts map[string]toolText) {
	texts = map[string]toolText{}
	for _, tool := range listing.Tools {
		names = append(names, tool.Name)
		texts[tool.Name] = toolText{text: indented(tool.Normalized().JSON), tool: &tool, counts: true}
	}
	for _, tool := range listing.LeftOut {
		names = append(names, tool.Name)
		text := "Left out, since " + tool.Cause + "."
		texts[tool.Name] = toolText{text: text, leftOut: true, counts: !tool.Unsupported}
	}
	return names, texts
}

// indented writes JSON with sorted keys, one to a line, so that a diff shows only what changed.
func indented(value jsontext.Value) string {
	value = value.Clone()
	// What cannot be formatted keeps its bytes, and shows as one long line.
	_ = value.Format(jsontext.ReorderRawObjects(true), jsontext.WithIndent("  "))
	return string(value)
}

func withFinalNewline(text string) string {
	if text == "" {
		return ""
	}
	return text + "\n"
}
