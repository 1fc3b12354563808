package snapshot

import (
	"cmp"
	"fmt"
	"iter"
	"math/big"
	"strings"
	"sync"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file finds the tools that an agent can list without judging each of them, for pages and reviews that ask about
// thousands of agents. Judge still decides: it is asked about one tool of each set that it cannot tell apart.

// A listingKey has all that Judge reads of a tool to decide whether it is listed.
type listingKey struct {
	server, risk, needs string
	refused, withheld   bool
}

func listingKeyOf(tool *Tool) listingKey {
	needs := strings.Join(tool.Scopes, " ") // No scope has a space.
	if len(tool.Resources) > 0 || len(tool.Bind) > 0 {
		needs += fmt.Sprintf(" %q %q", tool.Resources, tool.Bind)
	}
	return listingKey{
		server:   tool.Server.Name,
		risk:     string(tool.Risk),
		needs:    needs,
		refused:  tool.Rules().Usual().Refuses(),
		withheld: tool.Withheld,
	}
}

// A listingIndex divides a tenant's pinned tools into sets that have the same listingKey.
type listingIndex struct {
	sets [][]*Tool
	// byScope has a bit for each set, under its first scope in lower case.
	byScope map[string]*big.Int
	// covered remembers, for a scope that somebody holds, a bit for each set whose first scope it covers.
	covered sync.Map
}

func (s *Snapshot) indexListings() *listingIndex {
	index := &listingIndex{byScope: map[string]*big.Int{}}
	positions := map[listingKey]int{}
	for _, server := range s.Servers {
		for _, tool := range s.Server(server.Name).Pinned() {
			key := listingKeyOf(tool)
			position, known := positions[key]
			if !known {
				position = len(index.sets)
				positions[key] = position
				index.sets = append(index.sets, nil)
			}
			index.sets[position] = append(index.sets[position], tool)
		}
	}
	for i, set := range index.sets {
		scope := strings.ToLower(set[0].Scopes[0])
		bits := cmp.Or(index.byScope[scope], new(big.Int))
		index.byScope[scope] = bits.SetBit(bits, i, 1)
	}
	return index
}

// coveredBy returns a bit for each set whose first scope is among the held ones.
func (index *listingIndex) coveredBy(held []string) *big.Int {
	all := new(big.Int)
	for _, scope := range held {
		bits, known := index.covered.Load(scope)
		if !known {
			bits = index.findCovered(scope)
			index.covered.Store(scope, bits)
		}
		all.Or(all, bits.(*big.Int))
	}
	return all
}

func (index *listingIndex) findCovered(held string) *big.Int {
	if !config.IsGlob(held) {
		return cmp.Or(index.byScope[strings.ToLower(held)], new(big.Int))
	}
	all := new(big.Int)
	for scope, bits := range index.byScope {
		if access.Holds([]string{held}, scope) {
			all.Or(all, bits)
		}
	}
	return all
}

// FirstCovered returns the first tool whose first scope is among the held ones, or nil.
func (s *Snapshot) FirstCovered(held []string) *Tool {
	index := s.listings()
	covered := index.coveredBy(held)
	if covered.Sign() == 0 {
		return nil
	}
	return index.sets[covered.TrailingZeroBits()][0]
}

// Listed yields the tools that are listed for a principal, in sets that each belong to one server. If the server's name
// is not empty, it yields only that server's. The caller must not change the sets.
func (s *Snapshot) Listed(p access.Principal, server string) iter.Seq[[]*Tool] {
	return func(yield func([]*Tool) bool) {
		index := s.listings()
		// Judge would refuse the other sets for their first scope, and most agents hold few of a company's scopes.
		candidates := index.coveredBy(p.Agent.Scopes)
		candidates.And(candidates, index.coveredBy(p.ScopeLimit()))
		for candidates.Sign() > 0 {
			i := int(candidates.TrailingZeroBits())
			candidates.SetBit(candidates, i, 0)
			set := index.sets[i]
			if server != "" && set[0].Server.Name != server {
				continue
			}
			if JudgeInForce(p, set[0], nil, nil).Listed() && !yield(set) {
				return
			}
		}
	}
}

// CallersOf returns the requesters for which any tool of a server is listed, in the order of their agents.
func (s *Snapshot) CallersOf(server string) []access.Principal {
	var callers []access.Principal
	for _, agent := range s.Agents {
		requester, ok := s.Requester(agent.ID)
		if ok && s.ListsAny(requester, server) {
			callers = append(callers, requester)
		}
	}
	return callers
}

// CountListed counts the tools of Listed.
func (s *Snapshot) CountListed(p access.Principal, server string) int {
	count := 0
	for set := range s.Listed(p, server) {
		count += len(set)
	}
	return count
}

// ListsAny reports whether Listed has any tool.
func (s *Snapshot) ListsAny(p access.Principal, server string) bool {
	for range s.Listed(p, server) {
		return true
	}
	return false
}
