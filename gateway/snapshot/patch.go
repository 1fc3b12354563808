package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file turns a change into a patch, which a referral stores, and applies such patches to a later configuration.

// Patch returns what is needed to make the change again later.
func (c Change) Patch() (config.Patch, error) {
	p := config.Patch{Kind: c.Kind}
	p.ID = cmp.Or(c.After, c.Before).Stored().ID
	var err error
	if c.Before != nil {
		p.Version = c.Before.Stored().Version
		p.Base, err = encode(c.Before)
		if err != nil {
			return config.Patch{}, err
		}
	}
	if c.After != nil {
		p.Item, err = encode(c.After)
	}
	return p, err
}

// A ConflictError says that an item has changed in a way that a patch cannot be combined with.
type ConflictError struct {
	// Item names it, such as "the server payments".
	Item string
	// Removed is whether the item is gone.
	Removed bool
	// Fields has the path of each field that the patch sets to another value.
	// It is empty if the patch removes the item.
	Fields [][]string
}

func (e *ConflictError) Error() string {
	if e.Removed {
		return "another change has removed " + e.Item
	}
	if len(e.Fields) == 0 {
		return "another change has edited " + e.Item + ", which this one removes"
	}
	fields := make([]string, len(e.Fields))
	for i, path := range e.Fields {
		fields[i] = strings.Join(path, " › ")
	}
	return fmt.Sprintf("another change has set the same part of %s (%s)", e.Item, strings.Join(fields, ", "))
}

// Rebase returns patches that make the same changes to a tenant as it is now, and keep what else has changed in
// their items. If that cannot be done, the error is a *ConflictError. The tenant is not changed.
func Rebase(tenant *config.Tenant, patches []config.Patch) ([]config.Patch, error) {
	rebased := slices.Clone(patches)
	for i, p := range patches {
		item, err := rebase(tenant, p)
		if err != nil {
			return nil, err
		}
		rebased[i].Item = item
	}
	return rebased, nil
}

// rebase returns the stored form that the patch's item should have, or nil if the item should not exist.
func rebase(tenant *config.Tenant, p config.Patch) (jsontext.Value, error) {
	k := kindNamed(p.Kind)
	current := config.ByID(k.list(tenant), p.ID)
	switch {
	case p.Version == 0 && k.name == signOnKind.name && tenant.SignOn != nil:
		// A tenant has one provider, so a new one would replace it.
		return nil, &ConflictError{Item: k.describe(tenant.SignOn), Fields: [][]string{{"issuer"}}}
	case p.Version == 0, current == nil && p.Item == nil:
		return p.Item, nil
	case current == nil:
		removed := k.add(&config.Tenant{})
		if err := json.Unmarshal(p.Item, removed); err != nil {
			return nil, fmt.Errorf("reading the %s in a pending change: %w", p.Kind, err)
		}
		return nil, &ConflictError{Item: k.describe(removed), Removed: true}
	case current.Stored().Version == p.Version:
		return p.Item, nil
	case p.Item == nil && changesInUse(current):
		return nil, nil
	case p.Item == nil:
		return nil, &ConflictError{Item: k.describe(current)}
	}

	stored, err := encode(current)
	if err != nil {
		return nil, err
	}
	var m merger
	merged, err := m.merge(nil, p.Base, p.Item, stored)
	if err != nil {
		return nil, fmt.Errorf("merging a pending change to %s: %w", k.describe(current), err)
	}
	// Both sides have counted up the version, which Save sets again.
	conflicts := slices.DeleteFunc(m.conflicts, func(path []string) bool { return path[0] == "version" })
	if len(conflicts) > 0 {
		return nil, &ConflictError{Item: k.describe(current), Fields: conflicts}
	}
	return merged, nil
}

// changesInUse reports whether an item can change without an admin's edit, as when a token is refreshed or a person
// signs on with other claims. That is no reason to stop a pending change from removing it.
func changesInUse(item config.Item) bool {
	switch item.(type) {
	case *config.Token, *config.ProviderAccount:
		return true
	default:
		return false
	}
}

// Apply makes the patches' changes to a draft. After a *ConflictError, the draft is as it was.
func Apply(draft *config.Tenant, patches []config.Patch) error {
	rebased, err := Rebase(draft, patches)
	if err != nil {
		return err
	}
	for _, p := range rebased {
		k := kindNamed(p.Kind)
		k.drop(draft, p.ID)
		if p.Item == nil {
			continue
		}
		if err := json.Unmarshal(p.Item, k.add(draft)); err != nil {
			return fmt.Errorf("reading the %s in a pending change: %w", p.Kind, err)
		}
	}
	return nil
}

func kindNamed(name string) kind {
	return kinds[slices.IndexFunc(kinds, func(k kind) bool { return k.name == name })]
}

// describe names an item for a person. The keys of tokens and provider accounts would mean nothing to them.
func (k kind) describe(item config.Item) string {
	switch item.(type) {
	case *config.Settings, *config.SignOn:
		return "the " + item.Key()
	case *config.Token:
		return "a token"
	case *config.ProviderAccount:
		return "a person's link to the sign-on provider"
	default:
		return "the " + k.name + " " + item.Key()
	}
}

// ChangesTargets reports whether the patches add a server, or change how one is reached.
func ChangesTargets(patches []config.Patch) bool {
	return slices.ContainsFunc(patches, func(p config.Patch) bool {
		var before, after config.Server
		if p.Kind != "server" || json.Unmarshal(p.Item, &after) != nil {
			return false
		}
		return json.Unmarshal(p.Base, &before) != nil || before.Target() != after.Target()
	})
}

// MixedTarget returns the name of a server that the patches move, and that Rebase has given yet another target by
// merging in a later change. It returns "" if there is none.
func MixedTarget(patches, rebased []config.Patch) string {
	for i, p := range patches {
		var asked, merged config.Server
		if !ChangesTargets(patches[i : i+1]) {
			continue
		}
		if json.Unmarshal(p.Item, &asked) != nil || json.Unmarshal(rebased[i].Item, &merged) != nil {
			continue
		}
		if asked.Target() != merged.Target() {
			return asked.Name
		}
	}
	return ""
}

// PatchedServers returns the servers whose pinned catalog the patches set, as the patches have them.
func PatchedServers(patches []config.Patch) []*config.Server {
	var servers []*config.Server
	for _, p := range patches {
		var before, after config.Server
		if p.Kind != "server" || json.Unmarshal(p.Item, &after) != nil {
			continue
		}
		hasBase := json.Unmarshal(p.Base, &before) == nil
		if !hasBase || config.Fingerprint(before.Catalog.Pinned) != config.Fingerprint(after.Catalog.Pinned) {
			servers = append(servers, &after)
		}
	}
	return servers
}
