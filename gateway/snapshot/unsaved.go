package snapshot

import (
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store"
)

// This file makes snapshots and drafts without a store, to judge a configuration that no installation has.

// Unsaved returns the snapshot that saving a valid draft would give. Like Save, it sorts the draft's lists and gives
// new items their ids. It has no key, so its Hash is of no use.
func Unsaved(draft *config.Tenant) *Snapshot {
	for _, k := range kinds {
		for _, item := range k.list(draft) {
			if item.Stored().ID == "" {
				item.Stored().ID = store.NewID(k.idPrefix)
			}
		}
	}
	return build(draft, 0, nil)
}

// Normalized returns the snapshot of only the stored form of the settings, with no origins or sign-ons. Two items
// with the same settings are then deeply equal, whether they were read from the store or from a file.
func (s *Snapshot) Normalized() (*Snapshot, error) {
	draft := &config.Tenant{ID: s.ID, Name: s.Name, Deleted: s.Deleted}
	for _, k := range kinds {
		for _, item := range k.list(&s.Tenant) {
			body, err := encode(item)
			if err != nil {
				return nil, err
			}
			copied := k.add(draft)
			if err := json.Unmarshal(body, copied); err != nil {
				return nil, fmt.Errorf("copying the %s %q: %w", k.name, item.Key(), err)
			}
		}
	}
	return Unsaved(draft), nil
}
