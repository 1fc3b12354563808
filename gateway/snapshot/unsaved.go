package snapshot

import (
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
