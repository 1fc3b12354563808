package snapshot

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file stores an item's origin. It is in the item's row, but not in the item's own JSON. So no version,
// fingerprint or patch depends on it.

// originMember is the member that a row has in addition to those of its item.
type originMember struct {
	Origin config.Origin `json:"origin"`
}

// withOrigin adds an origin to the JSON of an item.
func withOrigin(body []byte, origin config.Origin) ([]byte, error) {
	member, err := json.Marshal(originMember{origin})
	if err != nil {
		return nil, fmt.Errorf("encoding an origin: %w", err)
	}
	// Both are objects with at least one member, so a comma joins them in place of their braces.
	return slices.Concat(member[:len(member)-1], []byte(","), body[1:]), nil
}

// decodeRow reads a row's JSON into an empty item.
func decodeRow(body []byte, item config.Item) error {
	member := originMember{config.Origin{Source: config.FromUnknown}}
	if err := json.Unmarshal(body, &member); err != nil {
		return err
	}
	item.Stored().Origin = member.Origin
	return json.Unmarshal(body, item)
}

// keepOrigin gives an item whose edit has set no origin the stored one. Old is nil for a new item.
func keepOrigin(item, old config.Item) {
	usual := config.Origin{Source: config.FromConsole}
	if old != nil {
		usual = old.Stored().Origin
	}
	item.Stored().Origin = cmp.Or(item.Stored().Origin, usual)
}
