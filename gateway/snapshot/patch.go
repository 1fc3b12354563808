package snapshot

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// Patch returns what makes the change again, on a draft of the configuration as it was before.
func (c Change) Patch() (p config.Patch, err error) {
	p.Kind, p.ID = c.Kind, cmp.Or(c.After, c.Before).Stored().ID
	if c.Before != nil {
		p.Version = c.Before.Stored().Version
	}
	if c.After != nil {
		p.Item, err = encode(c.After)
	}
	return p, err
}

// Apply patches a draft. It reports false if the item has changed since the patch was made.
func Apply(draft *config.Tenant, p config.Patch) bool {
	k := kinds[slices.IndexFunc(kinds, func(k kind) bool { return k.name == p.Kind })]
	var version int64
	for _, item := range k.list(draft) {
		if item.Stored().ID == p.ID {
			version = item.Stored().Version
		}
	}
	k.drop(draft, p.ID)
	return version == p.Version && (p.Item == nil || json.Unmarshal(p.Item, k.add(draft)) == nil)
}

// PatchedServers returns the servers that the patches create or update, as they would be.
func PatchedServers(patches []config.Patch) (servers []*config.Server) {
	for _, p := range patches {
		if server := new(config.Server); p.Kind == "server" && json.Unmarshal(p.Item, server) == nil {
			servers = append(servers, server)
		}
	}
	return servers
}
