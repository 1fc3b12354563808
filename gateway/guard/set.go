package guard

import (
	"sync"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// A Set has the guardrails of one configuration. It compiles each of them once, however many tools it guards, and is
// safe for concurrent use.
type Set struct {
	all      []*config.Guardrail
	compiled map[*config.Guardrail]func() *compiledGuardrail
}

// NewSet returns a Set of guardrails that never change.
func NewSet(all []*config.Guardrail) *Set {
	s := &Set{all: all, compiled: map[*config.Guardrail]func() *compiledGuardrail{}}
	for _, g := range all {
		s.compiled[g] = sync.OnceValue(func() *compiledGuardrail { return compile(g) })
	}
	return s
}

// For gathers a tool's guardrails.
func (s *Set) For(stage config.Stage, server, tool string) Chain {
	return s.gather(func(g *config.Guardrail) bool { return g.Stage == stage && g.Selects(server, tool) })
}

// gather returns the guardrails that apply, in the order of config.Actions.
func (s *Set) gather(applies func(*config.Guardrail) bool) (chain Chain) {
	for _, action := range config.Actions {
		for _, g := range s.all {
			if g.Action == action && applies(g) {
				chain = append(chain, s.compiled[g]())
			}
		}
	}
	return chain
}
