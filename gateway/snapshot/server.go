package snapshot

import (
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
)

// A Server is a configured server with its pinned tools. They are worked out when first needed.
type Server struct {
	*config.Server
	tools func() toolIndex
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
	// Rules returns the policies that select it.
	Rules func() *policy.Rules
	// Target fingerprints what an approval is for: this definition, on this server, at this address.
	Target func() string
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

func newServer(server *config.Server, policies []*config.Policy) *Server {
	s := &Server{Server: server}
	s.tools = sync.OnceValue(func() toolIndex {
		index := toolIndex{byName: map[string]*Tool{}}
		offered := map[string]config.Definition{}
		if listing := server.Catalog.Offered; listing != nil {
			for _, definition := range listing.Tools {
				offered[definition.Name] = definition
			}
		}
		for _, definition := range server.Catalog.Pinned.Tools {
			tool := newTool(s, definition, policies)
			if server.Catalog.Offered != nil {
				latest, still := offered[tool.Name]
				if !still {
					continue
				}
				tool.Withheld = latest.Fingerprint() != definition.Fingerprint()
			}
			index.list, index.byName[tool.Name] = append(index.list, tool), tool
		}
		return index
	})
	return s
}

func newTool(server *Server, definition config.Definition, policies []*config.Policy) *Tool {
	t := &Tool{Definition: definition, Class: server.Classify(definition), Server: server}
	t.Rules = sync.OnceValue(func() *policy.Rules { return policy.For(server.Server, t.Name, t.Class, policies) })
	t.Target = sync.OnceValue(func() string { return config.Fingerprint(server.ID, server.Target(), definition.Fingerprint()) })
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
