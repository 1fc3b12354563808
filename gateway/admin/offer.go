package admin

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// An Offer is a server's catalogue that differs from the pinned one, and awaits an admin.
type Offer struct {
	Server string
	// Fingerprint accepts this offer and no other, in Proposal.Accept.
	Fingerprint string
	Differences []Difference
}

// A Difference is one part of a catalogue that is not as it was pinned. Its text is the server's own.
type Difference struct {
	// Part is "instructions", "capabilities", or "tool" and a name.
	Part string
	// How is "new", "changed" or "removed".
	How string
	// Diff is the hunks of a unified diff.
	Diff string
}

// Offers returns the catalogues that await an admin.
func Offers(tenant *config.Tenant) []Offer {
	var offers []Offer
	for _, server := range tenant.Servers {
		if server.Catalog.Offered != nil {
			offers = append(offers, OfferOf(server))
		}
	}
	return offers
}

// OfferOf returns what one server offers. It has no Differences if that is what is pinned.
func OfferOf(server *config.Server) Offer {
	return Offer{Server: server.Name, Fingerprint: OfferFingerprint(server), Differences: differences(server.Catalog.Pinned, latest(server.Catalog))}
}

func differences(pinned, offered config.Listing) []Difference {
	var found []Difference
	compare := func(part, was, is string) {
		how := "changed"
		switch {
		case was == is:
			return
		case was == "":
			how = "new"
		case is == "":
			how = "removed"
		}
		_, hunks, _ := strings.Cut(udiff.Unified("pinned", "offered", terminated(was), terminated(is)), "+++ offered\n")
		found = append(found, Difference{Part: part, How: how, Diff: hunks})
	}
	compare("instructions", pinned.Instructions, offered.Instructions)
	compare("capabilities", spread(pinned.Capabilities), spread(offered.Capabilities))
	was := map[string]jsontext.Value{}
	for _, tool := range pinned.Tools {
		was[tool.Name] = tool.JSON
	}
	for _, tool := range offered.Tools {
		compare("tool "+tool.Name, spread(was[tool.Name]), spread(tool.JSON))
		delete(was, tool.Name)
	}
	for _, tool := range pinned.Tools {
		compare("tool "+tool.Name, spread(was[tool.Name]), "")
	}
	return found
}

// spread writes JSON with sorted keys, one to a line, so that a diff shows only what changed.
func spread(value jsontext.Value) string {
	value = value.Clone()
	// What cannot be formatted keeps its bytes, and shows as one long line.
	_ = value.Format(jsontext.ReorderRawObjects(true), jsontext.WithIndent("  "))
	return string(value)
}

func terminated(text string) string {
	if text == "" {
		return ""
	}
	return text + "\n"
}
