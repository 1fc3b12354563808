package access

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file checks bound arguments: those that hold the id of something, such as a project, for which the agent needs
// a scope such as project:123.

// tenantType is the type of resource of which every caller holds one: its own tenant, by name.
const tenantType = "tenant"

// Bound returns why the principal may not use a tool of this class with these arguments, or nil.
// With nil arguments, it says whether the principal could with any. No reason quotes an argument's value.
func (p Principal) Bound(class config.Class, arguments []byte) *Refusal {
	for _, scope := range class.Resources {
		if refusal := p.needs(scope); refusal != nil {
			return refusal
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(class.Bind)) {
		if arguments == nil {
			if !p.holdsAny(kind) {
				return refuse("the agent and its user hold no %s:<id> in common", kind)
			}
			continue
		}
		for _, name := range class.Bind[kind] {
			ids := idsAt(arguments, strings.Split(name, "."))
			if slices.ContainsFunc(ids, func(id string) bool { return !p.holdsID(kind, id) }) {
				return refuse("the argument %s must hold an id for which this agent has the scope %s:<id>", name, kind)
			}
		}
	}
	return nil
}

// holdsAny reports whether there is any id of this kind that both the agent and its user hold.
func (p Principal) holdsAny(kind string) bool {
	if kind == tenantType {
		return true
	}
	for _, own := range p.Agent.Scopes {
		for _, limit := range p.ScopeLimit() {
			if config.Overlap(kind+":*", own, limit) {
				return true
			}
		}
	}
	return false
}

// holdsID reports whether both the agent and its user hold a scope for this id. Letter case counts.
func (p Principal) holdsID(kind, id string) bool {
	needed := kind + ":" + id
	covers := func(held []string) bool {
		return slices.ContainsFunc(held, func(pattern string) bool { return config.Match(pattern, needed) })
	}
	if kind == tenantType { // no wildcard of the agent's reaches into another tenant
		namedExactly := !config.IsGlob(id) && slices.Contains(p.Agent.Scopes, needed)
		return id == p.TenantName || namedExactly && covers(p.ScopeLimit())
	}
	return covers(p.Agent.Scopes) && covers(p.ScopeLimit())
}

// idsAt returns the ids that a value has at a path, through any lists. Where there is no plain id
// it returns "*", since a server may take a missing, empty or odd one to mean all of them.
func idsAt(value wire.Raw, path []string) (ids []string) {
	kind := value.Kind()
	switch {
	case kind == jsontext.KindBeginArray:
		items, _ := wire.ParseArray(value)
		for _, item := range items {
			ids = append(ids, idsAt(item, path)...)
		}
	case len(path) > 0:
		object, _ := wire.ParseObject(value)
		// A server that ignores letter case might read any of these.
		for _, m := range object.Filter(func(name string) bool { return strings.EqualFold(name, path[0]) }) {
			ids = append(ids, idsAt(m.Value, path[1:])...)
		}
		if object.Get(path[0]) == nil {
			ids = nil
		}
	case kind == jsontext.KindNumber:
		return []string{string(value)}
	case kind == jsontext.KindString:
		if id, _ := wire.Unquote(value); id != "" {
			return []string{id}
		}
	}
	if ids == nil {
		return []string{"*"}
	}
	return ids
}
