package admin

import (
	"errors"
	"fmt"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file moves the policies, guardrails and rules of a renamed tool to its new name.

// CarryOver makes all that selects a pinned tool select a tool of the server's offer in its place.
// After an error, which is worded for an admin, the draft must not be saved.
func (d *Draft) CarryOver(server *config.Server, from, to string) error {
	tool, pinned := findTool(server.Catalog.Pinned, from)
	successor, offered := findTool(server.Catalog.Latest(), to)
	if !pinned || !offered || config.IsGlob(to) {
		return errors.New("choose a tool that the server offers, and that has no * in its name")
	}

	// The class comes first, since policies also select by it.
	carryClass(server, tool, successor)
	dependents := dependentsOf(d.Tenant, server, tool, successor)
	if !config.IsGlob(from) {
		delete(server.Tools, from)
	}
	for pattern, rule := range server.Tools {
		if rule.Preview.Tool == from {
			rule.Preview.Tool = to
			server.Tools[pattern] = rule
		}
	}

	for _, p := range d.Policies {
		if !slices.Contains(dependents.Policies, p.Name) {
			continue
		}
		pattern := to
		if !slices.Contains(p.Tools, from) {
			// A policy that names a tool overrides those that fit it by a glob, and may ask less than its risk does.
			// So a policy that had a glob gets another glob.
			pattern = d.globFor(p.Server, to)
		}
		if pattern == "" {
			return fmt.Errorf("no glob fits that tool alone, so first add it to the policy %q yourself", p.Name)
		}
		p.Tools = d.renameIn(p.Tools, p.Server, server, from, pattern)
	}
	for _, g := range d.Guardrails {
		if slices.Contains(dependents.Guardrails, g.Name) {
			g.Tools = d.renameIn(g.Tools, g.Server, server, from, to)
		}
	}
	return nil
}

// globFor returns a glob that fits this tool and no other on the named server, or "" if there is none. An empty name
// means all servers.
func (d *Draft) globFor(serverName, tool string) string {
	var others []string
	for _, server := range d.Servers {
		if serverName == "" || serverName == server.Name {
			others = append(others, server.Catalog.Latest().ToolNames()...)
		}
	}
	for _, glob := range []string{tool + "*", "*" + tool} {
		if !slices.ContainsFunc(others, func(name string) bool { return name != tool && config.Match(glob, name) }) {
			return glob
		}
	}
	return ""
}

// carryClass gives the successor the tool's rule, and at least its risk.
func carryClass(server *config.Server, tool, successor config.Definition) {
	if server.Tools == nil {
		server.Tools = map[string]config.ToolRule{}
	}
	if config.Fingerprint(server.RuleFor(tool.Name)) != config.Fingerprint(server.RuleFor(successor.Name)) {
		server.CarryRule(tool.Name, successor.Name)
	}
	// Where no admin had classed the tool, a glob or the server's annotations could still put the successor lower.
	was, is := server.Classify(tool), server.Classify(successor)
	rule := server.Tools[successor.Name]
	if is.Risk.Rank() < was.Risk.Rank() {
		rule.Risk = was.Risk
	}
	if was.Destructive && !is.Destructive {
		rule.Destructive = new(true)
	}
	delete(server.Tools, successor.Name)
	if config.Fingerprint(rule) != config.Fingerprint(config.ToolRule{}) {
		server.Tools[successor.Name] = rule
	}
}

// renameIn returns a policy's or guardrail's list of tools with the new name in place of the old one. The old name
// stays if it may still select another tool. ServerName is the server that the item names, or "".
func (d *Draft) renameIn(tools []string, serverName string, server *config.Server, from, to string) []string {
	if len(tools) == 0 {
		return tools // it selects every tool
	}
	tools = slices.Clone(tools)
	if !slices.Contains(tools, to) {
		tools = append(tools, to)
	}
	usedElsewhere := serverName == "" && slices.ContainsFunc(d.Servers, func(other *config.Server) bool {
		return other.ID != server.ID && slices.Contains(other.Catalog.KnownToolNames(), from)
	})
	if usedElsewhere || config.IsGlob(from) {
		return tools
	}
	return slices.DeleteFunc(tools, func(pattern string) bool { return pattern == from })
}

func findTool(listing config.Listing, name string) (config.Definition, bool) {
	i := slices.IndexFunc(listing.Tools, func(tool config.Definition) bool { return tool.Name == name })
	if i < 0 {
		return config.Definition{}, false
	}
	return listing.Tools[i], true
}
