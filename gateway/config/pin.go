package config

import (
	"bytes"
	"maps"
)

// This file decides whether what a server offers is still what an admin has pinned.

// A Pin says how much of a tool's definition must stay as it was pinned. The zero Pin is PinDefinition.
type Pin string

// The pins. Under both, the order of keys and of the items of a set means nothing.
const (
	PinDefinition Pin = "definition" // all of it
	PinSchema     Pin = "schema"     // all but its descriptions and titles
)

// Pins are all the pins.
var Pins = []Pin{PinDefinition, PinSchema}

// Stored returns the pin as a Server holds it, where the default is empty.
func (p Pin) Stored() Pin {
	if p == PinDefinition {
		return ""
	}
	return p
}

// Same reports whether two definitions are alike in all that the pin covers.
func (p Pin) Same(a, b Definition) bool {
	if bytes.Equal(a.JSON, b.JSON) {
		return true
	}
	dropWording := p == PinSchema
	return bytes.Equal(a.normalized(dropWording).JSON, b.normalized(dropWording).JSON)
}

// SameListing reports whether two listings are alike in all that the pin covers, of all that an admin accepts.
func (p Pin) SameListing(a, b Listing) bool {
	ignoreDefinition := func(Definition) string { return "" }
	return a.Fingerprint(ignoreDefinition) == b.Fingerprint(ignoreDefinition) &&
		maps.EqualFunc(a.ToolsByName(), b.ToolsByName(), p.Same)
}

// AwaitsReview reports whether the server offers a change that an admin must accept.
func (s *Server) AwaitsReview() bool {
	return s.Catalog.Offered != nil && !s.Pin.SameListing(s.Catalog.Pinned, *s.Catalog.Offered)
}

// Accepted returns the catalog once its offer is pinned. A tool that has not changed keeps its bytes, since requests
// and grants hold a fingerprint of them.
func (c Catalog) Accepted() Catalog {
	pinned := c.Pinned.ToolsByName()
	listing := c.Latest()
	listing.Tools = nil
	for _, tool := range c.Latest().Tools {
		if old, ok := pinned[tool.Name]; ok && PinDefinition.Same(old, tool) {
			tool = old
		}
		listing.Tools = append(listing.Tools, tool)
	}
	return Catalog{Pinned: listing}
}
