package snapshot

import (
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/guard"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/repair"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file has a snapshot's servers and tools. Whatever is costly to work out is a function that does so once, when
// it is first called.

// A Server is a configured server with its pinned tools. They are worked out when first needed.
type Server struct {
	*config.Server
	// Screened is whether any guardrail checks any of its results.
	Screened bool
	// ReadGuards returns the guardrails for what its prompts and resources say.
	ReadGuards func() guard.Chain
	// MessageGuards returns the guardrails for its own requests and notifications.
	MessageGuards func() guard.Chain
	// Changed is AwaitsReview, worked out once.
	Changed func() bool

	// classified returns its tools with all that follows from the server alone. Snapshots in which the server is
	// unchanged share it.
	classified func() []Tool
	tools      func() toolIndex
}

type toolIndex struct {
	list   []*Tool
	byName map[string]*Tool
}

// A Tool is a pinned tool, with its class and the policies that select it.
type Tool struct {
	config.Definition
	config.Class
	Server *Server
	// Withheld is whether the server now defines it otherwise, so that it awaits an admin.
	Withheld bool
	// Reworded is whether the server now describes it in other words, which its server's pin allows.
	Reworded bool
	// Waives is whether its calls pass without the approval that they need, because its server is observed.
	// It is never set on a critical tool.
	Waives bool
	// Repaired returns the definition in a form that clients can read.
	Repaired func() wire.Object
	// Rules returns the policies that select it.
	Rules func() *policy.Rules
	// Before and After return its guardrails.
	Before, After func() guard.Chain
	// Target fingerprints what an approval is for: this definition, on this server, at this address,
	// behind these guardrails.
	Target func() string
	// Wording fingerprints all that the summary of a call depends on: the definition, and the admin's words and types.
	Wording func() string
	// Declares reports whether its input schema has a top-level property of this name.
	Declares func(name string) bool
}

// Pinned returns the pinned tools that the server still offers, in its own order.
func (s *Server) Pinned() []*Tool { return s.tools().list }

// Tool returns the pinned tool with this name, or nil. A nil Server has none.
func (s *Server) Tool(name string) *Tool {
	if s == nil {
		return nil
	}
	return s.tools().byName[name]
}

// ReadsArguments reports whether the judgement of a call can depend on its arguments.
func (t *Tool) ReadsArguments() bool { return len(t.Bind) > 0 || t.Rules().Conditional() }

func newServer(server *config.Server, guardrails []*config.Guardrail, guards *guard.Set, book *policy.Book) *Server {
	s := &Server{Server: server}
	s.Screened = slices.ContainsFunc(guardrails, func(g *config.Guardrail) bool {
		return g.Stage == config.After && (g.Server == "" || g.Server == server.Name)
	})
	s.ReadGuards = sync.OnceValue(func() guard.Chain { return guards.ForReading(server.Name) })
	s.MessageGuards = sync.OnceValue(func() guard.Chain { return guard.ForMessages(server.Name, guardrails) })
	s.Changed = sync.OnceValue(server.AwaitsReview)
	s.classified = sync.OnceValue(func() []Tool { return classifyTools(server) })
	s.tools = sync.OnceValue(func() toolIndex { return s.indexTools(guards, book) })
	return s
}

// indexTools gives the classified tools their policies and guardrails, and indexes them.
func (s *Server) indexTools(guards *guard.Set, book *policy.Book) toolIndex {
	tools := slices.Clone(s.classified())
	index := toolIndex{byName: make(map[string]*Tool, len(tools))}
	for i := range tools {
		t := &tools[i]
		t.Server = s
		t.Rules = sync.OnceValue(func() *policy.Rules { return book.For(s.Server, t.Name, t.Class) })
		t.Before = sync.OnceValue(func() guard.Chain { return guards.For(config.Before, s.Name, t.Name) })
		t.After = sync.OnceValue(func() guard.Chain { return guards.For(config.After, s.Name, t.Name) })
		t.Target = sync.OnceValue(func() string {
			return config.Fingerprint(s.ID, s.Target(), t.Fingerprint(), t.Before().Fingerprint())
		})
		index.list = append(index.list, t)
		index.byName[t.Name] = t
	}
	return index
}

// classifyTools returns the pinned tools that the server still offers. One that it now defines otherwise is withheld.
func classifyTools(server *config.Server) []Tool {
	var offered map[string]config.Definition
	if server.Catalog.Offered != nil {
		offered = server.Catalog.Offered.ToolsByName()
	}
	tools := make([]Tool, 0, len(server.Catalog.Pinned.Tools))
	for _, definition := range server.Catalog.Pinned.Tools {
		tool := classifyTool(server, definition)
		if server.Catalog.Offered != nil {
			latest, stillOffered := offered[tool.Name]
			if !stillOffered {
				continue
			}
			tool.Withheld = !server.Pin.Same(definition, latest)
			tool.Reworded = !tool.Withheld && !config.PinDefinition.Same(definition, latest)
		}
		tools = append(tools, tool)
	}
	return tools
}

func classifyTool(server *config.Server, definition config.Definition) Tool {
	t := Tool{Definition: definition, Class: server.Classify(definition)}
	t.Waives = server.Mode == config.Observe && t.Risk.Rank() < config.Critical.Rank()
	t.Repaired = sync.OnceValue(func() wire.Object {
		repaired, _ := repair.Tool(definition.JSON)
		return repaired
	})
	summary, display := t.Summary, t.Display
	t.Wording = sync.OnceValue(func() string { return config.Fingerprint(definition.Fingerprint(), summary, display) })
	properties := sync.OnceValue(func() map[string]jsontext.Value {
		var tool struct {
			InputSchema struct {
				Properties map[string]jsontext.Value `json:"properties"`
			} `json:"inputSchema"`
		}
		_ = json.Unmarshal(definition.JSON, &tool) // a schema that cannot be read declares nothing
		return tool.InputSchema.Properties
	})
	t.Declares = func(name string) bool { return properties()[name] != nil }
	return t
}
