package impact

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/guard"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file compares the gates of two configurations, and says in words how each has become stricter or looser.

// A GateDiff is how one tool's gate differs between two configurations. It may be both stricter and looser.
type GateDiff struct {
	Server string
	// Tool is empty for the server's prompts and resources.
	Tool string
	// Stricter and Looser give the reasons, as clauses in plain words.
	Stricter, Looser []string
}

// Loosens reports whether any gate becomes looser.
func Loosens(diffs []GateDiff) bool {
	return slices.ContainsFunc(diffs, func(diff GateDiff) bool { return len(diff.Looser) > 0 })
}

// GateDiffs compares every gate, and leaves out those that are unchanged. A gate counts as looser unless it is
// certainly at least as strict. The scopes that people and agents hold are no part of a gate.
func GateDiffs(before, after *snapshot.Snapshot) []GateDiff {
	change := newComparison(before, after)
	undo := change.reversed()

	var diffs []GateDiff
	add := func(diff GateDiff) {
		if diff.Stricter != nil || diff.Looser != nil {
			diffs = append(diffs, diff)
		}
	}
	compared := map[string]bool{}
	for _, server := range slices.Concat(after.Servers, before.Servers) {
		if compared[server.ID] {
			continue
		}
		compared[server.ID] = true
		was, is := change.from.servers[server.ID], change.to.servers[server.ID]
		for _, name := range pinnedToolNames(was, is) {
			add(GateDiff{
				Server:   server.Name,
				Tool:     name,
				Stricter: undo.toolLoosenings(is.Tool(name), was.Tool(name)),
				Looser:   change.toolLoosenings(was.Tool(name), is.Tool(name)),
			})
		}
		add(GateDiff{
			Server:   server.Name,
			Stricter: undo.readingLoosenings(is, was),
			Looser:   change.readingLoosenings(was, is),
		})
	}
	return diffs
}

// pinnedToolNames returns the sorted names of the tools that any of the servers has pinned. A server may be nil.
func pinnedToolNames(servers ...*snapshot.Server) []string {
	var names []string
	for _, server := range servers {
		if server != nil {
			names = append(names, server.Catalog.Pinned.ToolNames()...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// A comparison finds what becomes looser from one configuration to another.
// What a change makes stricter is what undoing it would make looser, so the reversed comparison finds that.
type comparison struct {
	from, to side
	// isUndo is set on a reversed comparison. Its reasons are worded as what the change makes stricter.
	isUndo bool
	// samePeople is whether the people are unchanged, and onlyPolicies whether all but the policies is.
	samePeople, onlyPolicies bool
	// cases remembers the kinds of call for two versions of a tool's rules. The reversed comparison shares it.
	cases map[rulesPair][]policy.Case
	// byRules and byDemands remember reasons, since thousands of tools have the same few rules.
	byRules   map[rulesPair][]string
	byDemands map[[2]string][]string
	// byFacts remembers the results of requesterChanges, by the facts that are read.
	byFacts map[string][]requesterChange
}

// A side is one of the two configurations of a comparison.
type side struct {
	*snapshot.Snapshot
	servers   map[string]*snapshot.Server // by id
	approvers map[approversKey]approvers  // a cache
	// connections and writeScopes are caches too, for connectionOf and writeScopeCovers.
	connections map[*snapshot.Server]string
	writeScopes map[string]bool
}

func newComparison(before, after *snapshot.Snapshot) comparison {
	// Snapshots share the items that are unchanged, so these comparisons are quick.
	was, is := before.Tenant, after.Tenant
	was.Policies, is.Policies = nil, nil
	c := comparison{
		from:         newSide(before),
		to:           newSide(after),
		samePeople:   reflect.DeepEqual(was.Users, is.Users),
		onlyPolicies: reflect.DeepEqual(was, is),
		cases:        map[rulesPair][]policy.Case{},
	}
	if c.samePeople {
		c.to.approvers = c.from.approvers // Who can meet a demand depends only on the people.
	}
	return c.withoutReasons()
}

// withoutReasons returns the comparison with empty caches for all that depends on its direction.
func (c comparison) withoutReasons() comparison {
	c.byRules = map[rulesPair][]string{}
	c.byDemands = map[[2]string][]string{}
	c.byFacts = map[string][]requesterChange{}
	return c
}

func newSide(tenant *snapshot.Snapshot) side {
	s := side{
		Snapshot: tenant, servers: map[string]*snapshot.Server{}, approvers: map[approversKey]approvers{},
		connections: map[*snapshot.Server]string{}, writeScopes: map[string]bool{},
	}
	for _, server := range tenant.Servers {
		s.servers[server.ID] = tenant.Server(server.Name)
	}
	return s
}

func (c comparison) reversed() comparison {
	c.from, c.to, c.isUndo = c.to, c.from, true
	return c.withoutReasons()
}

// cached returns a cache's value for a key, and computes it if the cache has none.
func cached[K comparable, V any](cache map[K]V, key K, compute func() V) V {
	value, known := cache[key]
	if !known {
		value = compute()
		cache[key] = value
	}
	return value
}

// connectionDiffers reports whether two versions of a server are reached in different ways.
func (c comparison) connectionDiffers(was, is *snapshot.Server) bool {
	if was.Server == is.Server {
		return false
	}
	before := cached(c.from.connections, was, func() string { return connectionOf(was) })
	return before != cached(c.to.connections, is, func() string { return connectionOf(is) })
}

// reason formats whichever of the two texts suits the direction of the comparison.
func (c comparison) reason(looser, stricter string, args ...any) string {
	if c.isUndo {
		return fmt.Sprintf(stricter, args...)
	}
	return fmt.Sprintf(looser, args...)
}

// isClosed reports whether no agent can call the tool, which may be nil.
func isClosed(tool *snapshot.Tool) bool {
	return tool == nil || tool.Withheld || tool.Rules().Usual().Refuses()
}

// toolLoosenings returns the ways in which a tool is easier to call than it was. Either version may be nil.
func (c comparison) toolLoosenings(was, is *snapshot.Tool) []string {
	if isClosed(is) {
		return nil
	}
	if isClosed(was) && is.Waives && !c.isUndo {
		return []string{"agents can now call it, and without approval, since its server is observed"}
	}
	if isClosed(was) {
		return []string{c.reason("agents can now call it", "agents can no longer call it")}
	}
	if c.onlyPolicies { // as in each preview of a policy. Nothing below but the rules depends on policies.
		return slices.Clone(c.rulesLoosenings(was, is))
	}
	var reasons []string
	if is.Risk.Rank() < was.Risk.Rank() {
		reasons = append(reasons,
			c.reason("its risk falls from %s to %s", "its risk rises from %[2]s to %[1]s", was.Risk, is.Risk))
	}
	reasons = append(reasons, c.modeLoosenings(was, is)...)
	reasons = append(reasons, c.rulesLoosenings(was, is)...)
	if !c.isUndo {
		reasons = append(reasons, c.possibleLoosenings(was, is)...)
	}
	for _, scope := range droppedScopes(was, is) {
		if !c.to.writeScopeCovers(scope, is) {
			reasons = append(reasons, c.reason("it no longer needs the scope %s", "it now needs the scope %s", scope))
		}
	}
	if len(was.Bind) > 0 {
		reasons = append(reasons, c.bindLoosenings(was.Bind, is.Bind)...)
	}
	if is.Server.Pin == config.PinSchema && was.Server.Pin != config.PinSchema {
		reasons = append(reasons,
			c.reason("a change of its wording no longer withholds it", "a change of its wording now withholds it"))
	}
	// A preview shows approvers data that they could not otherwise read.
	if !is.Preview.IsZero() && !is.Preview.Equal(was.Preview) {
		reasons = append(reasons, c.reason(
			"approvers now see what %s returns", "approvers no longer see what %s returned", previewWords(is.Preview)))
	}
	reasons = append(reasons, c.guardrailLoosenings(was.Before(), is.Before())...)
	return append(reasons, c.guardrailLoosenings(was.After(), is.After())...)
}

// bindLoosenings returns the arguments that are no longer bound to ids.
func (c comparison) bindLoosenings(was, is map[string][]string) []string {
	var reasons []string
	for _, kind := range slices.Sorted(maps.Keys(was)) {
		for _, name := range without(was[kind], is[kind]) {
			reasons = append(reasons, c.reason(
				"the argument %s is no longer bound to %s ids", "the argument %s is now bound to %s ids", name, kind))
		}
	}
	return reasons
}

// previewWords names a preview's tool, and the arguments of the held call that it is given.
func previewWords(preview config.Preview) string {
	if len(preview.Arguments) == 0 {
		return preview.Tool
	}
	return preview.Tool + " (by " + strings.Join(slices.Sorted(maps.Values(preview.Arguments)), ", ") + ")"
}

// possibleLoosenings returns the changes to a tool whose effect cannot be known. They never count as stricter.
func (c comparison) possibleLoosenings(was, is *snapshot.Tool) []string {
	var reasons []string
	for _, change := range c.requesterChanges(conditionsOf(was, is)) {
		reasons = append(reasons,
			fmt.Sprintf("a condition reads requester.%s, which changes for %s", change.fact, change.whose))
	}
	if c.connectionDiffers(was.Server, is.Server) {
		reasons = append(reasons, "its server is reached in another way, so it may act on something else")
	}
	if weakensWarnings(was.Class, is.Class) {
		reasons = append(reasons, "approvers are no longer warned of it as they were")
	}
	// A summary can call a deletion a reading, and a type can hide a fact or show an amount a hundred times smaller.
	if was.Summary != is.Summary || !maps.Equal(was.Display, is.Display) {
		reasons = append(reasons, "its calls are described to approvers in another way")
	}
	if !bytes.Equal(was.JSON, is.JSON) && was.Fingerprint() != is.Fingerprint() {
		reasons = append(reasons, "its definition changes")
	}
	return reasons
}

// conditionsOf returns the conditions of the policies that select either version of a tool.
func conditionsOf(was, is *snapshot.Tool) []string {
	return slices.Concat(was.Rules().Conditions(), is.Rules().Conditions())
}

// droppedScopes returns the scopes that a tool needed and no longer does.
func droppedScopes(was, is *snapshot.Tool) []string {
	if slices.Equal(was.Scopes, is.Scopes) && slices.Equal(was.Resources, is.Resources) {
		return nil
	}
	return without(slices.Concat(was.Scopes, was.Resources), slices.Concat(is.Scopes, is.Resources))
}

// weakensWarnings reports whether a request's page may make a tool look more harmless than it did.
func weakensWarnings(was, is config.Class) bool {
	reversible := func(c config.Class) bool { return c.Reversible != nil && *c.Reversible }
	irreversible := func(c config.Class) bool { return c.Reversible != nil && !*c.Reversible }
	return was.Effects != is.Effects ||
		was.Affects != is.Affects ||
		was.Destructive && !is.Destructive ||
		irreversible(was) && !irreversible(is) ||
		!reversible(was) && reversible(is)
}

// writeScopeCovers reports whether the dropped scope is the server's read scope, the tool needs the write scope
// instead, and no agent can reach the tool that lacks the read scope. Dropping it then loosens nothing.
func (s side) writeScopeCovers(dropped string, tool *snapshot.Tool) bool {
	if dropped != tool.Server.ReadScope() || !slices.Contains(tool.Scopes, tool.Server.Name+":write") {
		return false
	}
	onlyWrites := func(agent *config.Agent) bool {
		requester, ok := s.Requester(agent.ID)
		return ok && requester.Reach(tool.Risk, tool.Scopes...) == nil && requester.Reach(config.Low, dropped) != nil
	}
	key := fmt.Sprint(dropped, " ", tool.Risk, tool.Scopes)
	return cached(s.writeScopes, key, func() bool { return !slices.ContainsFunc(s.Agents, onlyWrites) })
}

// readingLoosenings returns the ways in which a server's prompts and resources are easier to read than they were.
// Either version may be nil.
func (c comparison) readingLoosenings(was, is *snapshot.Server) []string {
	if c.onlyPolicies || !offersReading(is) {
		return nil
	}
	if !offersReading(was) {
		return []string{c.reason("agents can now read them", "agents can no longer read them")}
	}
	var reasons []string
	if !c.isUndo && c.connectionDiffers(was, is) {
		reasons = append(reasons, "their server is reached in another way, so they may be something else")
	}
	reasons = append(reasons, c.patternLoosenings(was.Resources, is.Resources)...)
	reasons = append(reasons, c.patternLoosenings(was.Prompts, is.Prompts)...)
	return append(reasons, c.guardrailLoosenings(was.ReadGuards(), is.ReadGuards())...)
}

// patternLoosenings compares the scopes that each pattern of prompts or resources needs.
func (c comparison) patternLoosenings(was, is map[string][]string) []string {
	var reasons []string
	for _, pattern := range slices.Sorted(maps.Keys(was)) {
		for _, scope := range without(was[pattern], is[pattern]) {
			reasons = append(reasons,
				c.reason("%s no longer needs the scope %s", "%s now needs the scope %s", pattern, scope))
		}
	}
	return reasons
}

// guardrailLoosenings returns the ways in which a chain of guardrails may protect less than it did.
func (c comparison) guardrailLoosenings(before, after guard.Chain) []string {
	if sameGuardrails(before, after) {
		return nil
	}
	was, is := settingsOf(before), settingsOf(after)
	var reasons []string
	for i, guardrail := range before {
		if !slices.Contains(is, was[i]) {
			reasons = append(reasons, c.reason(
				"the guardrail “%s” no longer acts as it did", "the guardrail “%s” now acts on it", guardrail.Name))
		}
	}
	if c.isUndo {
		return reasons
	}
	// A new guardrail can loosen too. One that sets force or drops dry_run makes a call do more,
	// and one that asks a service tells that service of each call.
	for i, guardrail := range after {
		editsArguments := guardrail.Stage == config.Before && guardrail.Action != config.Block
		if !slices.Contains(was, is[i]) && (guardrail.Action == config.Ask || editsArguments) {
			reasons = append(reasons,
				fmt.Sprintf("the guardrail “%s” may change what is sent, and to whom", guardrail.Name))
		}
	}
	if !slices.Equal(inBoth(was, is), inBoth(is, was)) {
		reasons = append(reasons, "its guardrails run in another order")
	}
	return reasons
}

// sameGuardrails reports whether two chains have the very same guardrails. Snapshots share one while it is unchanged.
func sameGuardrails(a, b guard.Chain) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range a {
		if a[i].Guardrail != b[i].Guardrail {
			return false
		}
	}
	return true
}

// offersReading reports whether a server, which may be nil, has prompts or resources.
func offersReading(server *snapshot.Server) bool {
	if server == nil {
		return false
	}
	declared, _ := wire.ParseObject(server.Catalog.Pinned.Capabilities)
	return declared.Get("prompts") != nil || declared.Get("resources") != nil
}

// connectionOf fingerprints how a server is reached.
func connectionOf(server *snapshot.Server) string {
	return config.Fingerprint(server.Target(), server.Shared, server.AllowRoots)
}

// settingsOf returns a fingerprint of the settings of each guardrail. Its name is no part of them.
func settingsOf(chain guard.Chain) []string {
	settings := make([]string, len(chain))
	for i := range chain {
		settings[i] = chain[i : i+1].Fingerprint()
	}
	return settings
}
