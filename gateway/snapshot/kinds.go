package snapshot

import (
	"cmp"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file lists the kinds of item in a configuration, under the names that the store has for them.

// A kind ties one of a tenant's lists to its rows in the store.
type kind struct {
	name     string
	idPrefix string
	// list returns the tenant's items of this kind, having sorted them.
	list func(*config.Tenant) []config.Item
	// add gives the tenant an empty item to decode into.
	add func(*config.Tenant) config.Item
	// keep gives the tenant an item that another has already, and that neither may change.
	keep func(*config.Tenant, config.Item)
	// drop takes away the item with this id.
	drop func(t *config.Tenant, id string)
}

var kinds = []kind{
	{
		name: "settings", idPrefix: "set",
		list: func(t *config.Tenant) []config.Item { return []config.Item{&t.Settings} },
		add:  func(t *config.Tenant) config.Item { return &t.Settings },
		keep: func(t *config.Tenant, item config.Item) { t.Settings = *item.(*config.Settings) },
		drop: func(t *config.Tenant, _ string) { t.Settings = config.Settings{} },
	},
	signOnKind,
	listKind("group", "grp", func(t *config.Tenant) *[]*config.Group { return &t.Groups }),
	listKind("user", "usr", func(t *config.Tenant) *[]*config.User { return &t.Users }),
	listKind("provider_account", "pac",
		func(t *config.Tenant) *[]*config.ProviderAccount { return &t.ProviderAccounts }),
	listKind("agent", "agt", func(t *config.Tenant) *[]*config.Agent { return &t.Agents }),
	listKind("token", "tok", func(t *config.Tenant) *[]*config.Token { return &t.Tokens }),
	listKind("api_token", "api", func(t *config.Tenant) *[]*config.APIToken { return &t.APITokens }),
	listKind("client", "clt", func(t *config.Tenant) *[]*config.Client { return &t.Clients }),
	listKind("server", "srv", func(t *config.Tenant) *[]*config.Server { return &t.Servers }),
	listKind("policy", "pol", func(t *config.Tenant) *[]*config.Policy { return &t.Policies }),
	listKind("guardrail", "grd", func(t *config.Tenant) *[]*config.Guardrail { return &t.Guardrails }),
	listKind("channel", "chn", func(t *config.Tenant) *[]*config.Channel { return &t.Channels }),
	listKind("referral", "ref", func(t *config.Tenant) *[]*config.Referral { return &t.Referrals }),
	listKind("pause", "pau", func(t *config.Tenant) *[]*config.Pause { return &t.Pauses }),
}

// listKind returns the kind for one of the lists of a tenant. Field returns the address of that list.
func listKind[T any, P interface {
	*T
	config.Item
}](name, idPrefix string, field func(*config.Tenant) *[]P) kind {
	return kind{
		name: name, idPrefix: idPrefix,
		list: func(t *config.Tenant) []config.Item {
			// A snapshot's list is sorted already, and must not be written to.
			byKey := func(a, b P) int { return cmp.Compare(a.Key(), b.Key()) }
			if !slices.IsSortedFunc(*field(t), byKey) {
				slices.SortFunc(*field(t), byKey)
			}
			items := make([]config.Item, len(*field(t)))
			for i, item := range *field(t) {
				items[i] = item
			}
			return items
		},
		add: func(t *config.Tenant) config.Item {
			item := P(new(T))
			*field(t) = append(*field(t), item)
			return item
		},
		keep: func(t *config.Tenant, item config.Item) { *field(t) = append(*field(t), item.(P)) },
		drop: func(t *config.Tenant, id string) {
			*field(t) = slices.DeleteFunc(*field(t), func(item P) bool { return item.Stored().ID == id })
		},
	}
}
