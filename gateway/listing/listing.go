// Package listing describes a server to one caller, from its pinned catalogue.
// It never asks the server, so an agent reads only what an admin has admitted.
package listing

import (
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/outcome"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// The gateway's keys in a listed tool's _meta.
const (
	metaRisk         = "risk_level"
	metaConfirmation = "confirmation"
	metaConditional  = "confirmation_conditional"
)

// MayRead reports whether the caller may use the server's prompts and resources.
func MayRead(p access.Principal, server *snapshot.Server) bool {
	return p.Reach(config.Low, server.ReadScope()) == nil
}

// Shared reports whether the caller may use anything of the server's.
func Shared(p access.Principal, server *snapshot.Server) bool {
	return MayRead(p, server) || slices.ContainsFunc(server.Pinned(), func(tool *snapshot.Tool) bool {
		return snapshot.Judge(p, tool, nil).Outcome != snapshot.Hidden
	})
}

// Tools returns the definitions of the tools that the caller may know of, in the server's order.
func Tools(p access.Principal, server *snapshot.Server, version wire.Version) []wire.Raw {
	var listed []wire.Raw
	for _, tool := range server.Pinned() {
		if judgement := snapshot.Judge(p, tool, nil); judgement.Listed() {
			listed = append(listed, describe(p, tool, judgement, version).Raw())
		}
	}
	return listed
}

func describe(p access.Principal, tool *snapshot.Tool, judgement snapshot.Judgement, version wire.Version) wire.Object {
	definition, _ := wire.ParseObject(tool.JSON) // it was parsed when it was pinned
	// Most clients throw on a success without structured content if the tool has an output
	// schema, and "pending" is such a success. Handshake clients take only an object's schema.
	if tool.Rules().MayHold() && !p.Agent.PendingAsError ||
		!version.Stateless() && definition.Object("outputSchema").Text("type") != "object" {
		definition = definition.Without("outputSchema")
	}
	definition = outcome.Clean(definition)
	meta := definition.Object(wire.Meta).Filter(func(key string) bool {
		return !slices.Contains([]string{metaRisk, metaConfirmation, metaConditional}, strings.ToLower(key))
	})
	meta = meta.With(metaRisk, wire.String(string(tool.Risk))).
		With(metaConfirmation, wire.String(string(judgement.Verdict.Confirmation())))
	if tool.Rules().Conditional() {
		meta = meta.With(metaConditional, wire.Bool(true))
	}
	return definition.With(wire.Meta, meta.Raw())
}

// Greeting returns the capabilities and instructions that answer initialize and server/discover.
func Greeting(p access.Principal, server *snapshot.Server) wire.Object {
	pinned := server.Catalog.Pinned
	offered, _ := wire.ParseObject(pinned.Capabilities) // none is an answer too
	// An admin can change the listing at any time, whatever the server does.
	capabilities := wire.Object{{Name: "tools", Value: wire.Raw(`{"listChanged":true}`)}}
	instructions := pinned.Instructions
	switch {
	case MayRead(p, server):
		capabilities = append(capabilities, offered.Only("prompts", "resources", "completions", "logging")...)
	case Shared(p, server):
		capabilities = append(capabilities, offered.Only("logging")...)
	default:
		instructions = fmt.Sprintf("The agent %q may use nothing on the server %q. An admin of the gateway can share it.", p.Agent.Name, server.Name)
	}
	greeting := wire.Object{{Name: "capabilities", Value: capabilities.Raw()}}
	if instructions != "" {
		greeting = greeting.With("instructions", wire.String(instructions))
	}
	return greeting
}

// Info returns the server's account of itself, or the gateway's where the caller may not have that.
func Info(p access.Principal, server *snapshot.Server, gatewayVersion string) wire.Raw {
	if info := server.Catalog.Pinned.Info; len(info) > 0 && Shared(p, server) {
		return info
	}
	return wire.Object{{Name: "name", Value: wire.String("countersign")}, {Name: "version", Value: wire.String(gatewayVersion)}}.Raw()
}
