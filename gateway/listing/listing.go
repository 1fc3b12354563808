// Package listing describes servers to one caller, from their pinned catalogs.
// It never asks a server, so an agent reads only what an admin has admitted.
package listing

import (
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/toolresult"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file lists the tools that a caller may know of.

// The gateway's keys in a listed tool's _meta.
const (
	metaRisk         = "risk_level"
	metaConfirmation = "confirmation"
	metaConditional  = "confirmation_conditional"
	metaObserved     = "confirmation_observed"
)

var ownMetaKeys = []string{metaRisk, metaConfirmation, metaConditional, metaObserved}

// A View is one endpoint, as one caller sees it.
type View struct {
	Principal access.Principal
	Snapshot  *snapshot.Snapshot
	// Server is nil on the endpoint of all servers, which has only tools.
	Server  *snapshot.Server
	Version wire.Version
}

// MayRead reports whether the caller may use the server's prompts and resources.
func (v View) MayRead() bool {
	return v.Server != nil && v.Principal.Reach(config.Low, v.Server.ReadScope()) == nil
}

// Shared reports whether the caller may use anything of the server's.
func (v View) Shared() bool {
	if v.MayRead() {
		return true
	}
	return v.Server != nil && slices.ContainsFunc(v.Server.Pinned(), func(tool *snapshot.Tool) bool {
		return snapshot.Judge(v.Principal, tool, nil).Outcome != snapshot.Hidden
	})
}

// Tool returns the tool that has this name on the endpoint, or nil. It does not check that the caller may know of it;
// snapshot.Judge does.
func (v View) Tool(name string) *snapshot.Tool {
	if v.Server == nil {
		return v.Snapshot.QualifiedTool(name)
	}
	return v.Server.Tool(name)
}

// servers returns the servers that the endpoint covers.
func (v View) servers() []*snapshot.Server {
	if v.Server != nil {
		return []*snapshot.Server{v.Server}
	}
	servers := make([]*snapshot.Server, len(v.Snapshot.Servers))
	for i, server := range v.Snapshot.Servers {
		servers[i] = v.Snapshot.Server(server.Name)
	}
	return servers
}

// Tools returns the array of the tools that the caller may know of, each server's in its own order.
func (v View) Tools() wire.Raw {
	var listed []wire.Raw
	mayHold := false
	for _, server := range v.servers() {
		for _, tool := range server.Pinned() {
			name := tool.Name
			if v.Server == nil {
				name = tool.Qualified()
			}
			judgement := snapshot.Judge(v.Principal, tool, nil)
			if !judgement.Listed() {
				continue
			}
			// A tool cannot be called if its name on this endpoint belongs to another tool.
			if name == toolresult.ResumeTool || v.Tool(name) != tool {
				continue
			}
			listed = append(listed, v.describe(tool, judgement).With("name", wire.String(name)).Raw())
			// An observed server counts too, since it still holds open requests and some repeats.
			mayHold = mayHold || tool.Rules().MayHold()
		}
	}
	if mayHold {
		listed = append(listed, resumeDefinition)
	}
	return wire.Array(listed...)
}

// describe returns a tool's pinned definition as the caller gets it, with its risk and the confirmation that it needs.
func (v View) describe(tool *snapshot.Tool, judgement snapshot.Judgement) wire.Object {
	definition := tool.Repaired()
	if !v.keepsOutputSchema(tool, definition) {
		definition = definition.Without("outputSchema")
	}
	definition = toolresult.Clean(definition)
	// The server must not be able to forge the gateway's keys.
	meta := definition.Object(wire.Meta).Filter(func(key string) bool {
		return !slices.Contains(ownMetaKeys, strings.ToLower(key))
	})
	if !v.MayRead() {
		meta = withoutAppPage(meta)
	}
	meta = meta.With(metaRisk, wire.String(string(tool.Risk))).
		With(metaConfirmation, wire.String(string(judgement.Confirmation())))
	if tool.Conditional() {
		meta = meta.With(metaConditional, wire.Bool(true))
	}
	if tool.Observed() {
		meta = meta.With(metaObserved, wire.String(string(tool.Rules().IfEnforced().Usual().Confirmation())))
	}
	return definition.With(wire.Meta, meta.Raw())
}

// withoutAppPage removes from a tool's _meta the resource that an MCP App draws its result with. A client that is told
// of that page tries to read it. Without it, the tool is an ordinary one.
func withoutAppPage(meta wire.Object) wire.Object {
	if ui := meta.Object("ui"); ui != nil {
		meta = meta.With("ui", ui.Without("resourceUri").Raw())
	}
	return meta.Without("ui/resourceUri", "openai/outputTemplate") // the older key, and ChatGPT's
}

// keepsOutputSchema reports whether every result that the caller can get from a tool will fit its output schema, and
// whether the caller can read that schema.
func (v View) keepsOutputSchema(tool *snapshot.Tool, definition wire.Object) bool {
	// If a tool has an output schema, most clients fail on a success without structured content.
	// The answer "pending" is such a success.
	if tool.Rules().MayHold() && !v.Principal.Agent.PendingAsError {
		return false
	}
	if tool.After().Reshapes() {
		return false
	}
	// Handshake clients accept only the schema of an object.
	return v.Version.Stateless() || definition.Object("outputSchema").Text("type") == "object"
}
