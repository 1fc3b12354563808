package config

import "github.com/go-json-experiment/json/jsontext"

// A Catalog is what an admin has admitted of a server, and what the server offers if that differs.
type Catalog struct {
	Pinned Listing `json:"pinned"`
	// Offered is the latest listing, while it differs from Pinned. A tool is usable only if both define it alike.
	Offered *Listing `json:"offered,omitzero"`
}

// A Listing is how a server describes itself.
type Listing struct {
	Info         jsontext.Value `json:"info,omitzero"`
	Capabilities jsontext.Value `json:"capabilities,omitzero"`
	Instructions string         `json:"instructions,omitempty"`
	Tools        []Definition   `json:"tools,omitempty"`
}

// A Definition is one tool as its server defines it.
type Definition struct {
	Name string `json:"name"`
	// JSON is the whole definition, in the server's own key order.
	JSON jsontext.Value `json:"json"`
}

// Fingerprint differs when any part of the definition does, key order and spacing aside.
func (d Definition) Fingerprint() string {
	canonical := d.JSON.Clone()
	// A definition that cannot be reordered keeps its bytes, which at worst shows as a change.
	_ = canonical.Canonicalize(jsontext.CanonicalizeRawInts(false), jsontext.CanonicalizeRawFloats(false))
	return Fingerprint([]byte(canonical))
}
