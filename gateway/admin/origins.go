package admin

import (
	"cmp"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file keeps track of which items a file has created or lists.

// A fileItem is an item of a kind that a file can list.
type fileItem struct {
	config.Item
	// kind is as in Change, and section is the key under which a file lists the item.
	kind, section string
}

// fileItems returns all of a tenant's items that a file can list.
func fileItems(t *config.Tenant) []fileItem {
	items := []fileItem{{&t.Settings, "settings", "settings"}}
	if t.SignOn != nil {
		items = append(items, fileItem{t.SignOn, "sign_on", "sign_on"})
	}
	items = appendFileItems(items, "group", "groups", t.Groups)
	items = appendFileItems(items, "user", "users", t.Users)
	items = appendFileItems(items, "agent", "agents", t.Agents)
	items = appendFileItems(items, "client", "clients", t.Clients)
	items = appendFileItems(items, "server", "servers", t.Servers)
	items = appendFileItems(items, "policy", "policies", t.Policies)
	items = appendFileItems(items, "guardrail", "guardrails", t.Guardrails)
	return appendFileItems(items, "channel", "channels", t.Channels)
}

func appendFileItems[T config.Item](items []fileItem, kind, section string, list []T) []fileItem {
	for _, item := range list {
		items = append(items, fileItem{item, kind, section})
	}
	return items
}

// isSingle reports whether a tenant has at most one item of this kind, which then has no name of its own.
func (it fileItem) isSingle() bool { return it.kind == it.section }

func (it fileItem) path() config.Path {
	if it.isSingle() {
		return config.Path{it.section}
	}
	return config.Path{it.section, it.Key()}
}

// nameOf names an item as a Change does.
func (d *Draft) nameOf(it fileItem) ItemName {
	if it.isSingle() {
		return ItemName{Kind: it.kind, Name: d.Name}
	}
	return ItemName{Kind: it.kind, Name: it.Key()}
}

// MarkListed says that the file which edits the draft has an entry for one of the draft's items.
func (d *Draft) MarkListed(item config.Item) {
	if d.listed == nil {
		d.listed = map[config.Item]bool{}
	}
	d.listed[item] = true
}

// FinishFile ends a file's edit, and records which items it lists. With prune, it also removes the items that a file
// created and this one does not list.
func (d *Draft) FinishFile(prune bool) {
	var unlisted []fileItem
	for _, it := range fileItems(d.Tenant) {
		if d.listed[it.Item] {
			d.recordListed(it, prune)
		} else {
			unlisted = append(unlisted, it)
		}
	}
	if prune {
		d.prune(unlisted)
	}
	d.listed = nil
}

// recordListed sets the origin of an item that the file lists. A file that prunes claims to be complete, and so takes
// over what an admin made in the console. Any other file does not, so that applying an export puts nothing at risk.
func (d *Draft) recordListed(it fileItem, prune bool) {
	d.lookUpOrigin(it)
	origin := &it.Stored().Origin
	origin.Listed = true
	switch {
	case origin.Source == "", origin.Source == config.FromUnknown:
		origin.Source = config.FromFile
	case it.kind == "settings" && d.hadDefaultSettings(): // Every tenant has settings, so this counts as creating them.
		origin.Source = config.FromFile
	case origin.Source == config.FromConsole && prune && !isOwnAgent(it):
		origin.Source = config.FromFile
		d.pruned.takenOver = append(d.pruned.takenOver, d.nameOf(it))
	}
}

// hadDefaultSettings reports whether the tenant's settings were all at their defaults before the edit.
func (d *Draft) hadDefaultSettings() bool { return len(EntryOf(d.Stored, &d.Stored.Settings)) == 0 }

// isOwnAgent reports whether an item is an agent that was made in the console and acts as its user.
func isOwnAgent(it fileItem) bool {
	agent, ok := it.Item.(*config.Agent)
	return ok && agent.Origin.Source == config.FromConsole && agent.Role == ""
}

// changedOrigins returns the origins that a change has set, by the id of the item. A referral stores them beside its
// patches.
func changedOrigins(before, after *config.Tenant) map[string]config.Origin {
	stored := map[string]config.Origin{}
	for _, it := range fileItems(before) {
		stored[it.Stored().ID] = it.Stored().Origin
	}
	changed := map[string]config.Origin{}
	for _, it := range fileItems(after) {
		if meta := it.Stored(); meta.Origin != stored[meta.ID] {
			changed[meta.ID] = meta.Origin
		}
	}
	return changed
}

// setOrigins gives the draft's items the origins that changedOrigins returned.
func (d *Draft) setOrigins(origins map[string]config.Origin) {
	for _, it := range fileItems(d.Tenant) {
		meta := it.Stored()
		meta.Origin = cmp.Or(origins[meta.ID], meta.Origin)
	}
}
