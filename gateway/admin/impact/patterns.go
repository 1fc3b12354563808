package impact

import (
	"fmt"
	"maps"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// An UnmatchedPattern is a tool's name or glob, in a policy, a guardrail or a tool rule, that fits no tool.
type UnmatchedPattern struct {
	At config.Path
	// Server is the server whose tools it was compared with. It is empty if it was compared with those of all.
	Server  string
	Pattern string

	tools []string
}

// Problem says what is wrong, and suggests the name that was probably meant.
func (u UnmatchedPattern) Problem() config.Problem {
	message := "no server has a tool"
	if u.Server != "" {
		message = u.Server + " has no tool"
	}
	if config.IsGlob(u.Pattern) {
		message += fmt.Sprintf(" that fits %q", u.Pattern)
	} else {
		message += fmt.Sprintf(" named %q%s", u.Pattern, config.Suggest(u.Pattern, u.tools))
	}
	return config.Problem{At: u.At, Message: message}
}

// UnmatchedPatterns returns the patterns that fit none of the tools that toolsOf finds in the catalogs.
// It leaves out a pattern that could fit a server whose tools are not known yet, such as one of the unread servers.
func UnmatchedPatterns(
	tenant *config.Tenant, unread []*config.Server, toolsOf func(config.Catalog) []string,
) []UnmatchedPattern {
	const anyServer = ""
	toolsByServer := map[string][]string{anyServer: nil}
	allKnown := true
	for _, server := range tenant.Servers {
		if slices.Contains(unread, server) || server.AwaitsTools() && server.Catalog.Offered == nil {
			allKnown = false
			continue
		}
		toolsByServer[server.Name] = toolsOf(server.Catalog)
		toolsByServer[anyServer] = append(toolsByServer[anyServer], toolsByServer[server.Name]...)
	}
	if !allKnown {
		delete(toolsByServer, anyServer)
	}

	var unmatched []UnmatchedPattern
	check := func(at config.Path, server string, patterns []string) {
		tools, known := toolsByServer[server]
		for _, pattern := range patterns {
			if known && !slices.ContainsFunc(tools, func(name string) bool { return config.Match(pattern, name) }) {
				unmatched = append(unmatched,
					UnmatchedPattern{At: at.To("tools", pattern), Server: server, Pattern: pattern, tools: tools})
			}
		}
	}
	for _, server := range tenant.Servers {
		check(config.Path{"servers", server.Name}, server.Name, slices.Sorted(maps.Keys(server.Tools)))
	}
	for _, p := range tenant.Policies {
		check(config.Path{"policies", p.Name}, p.Server, p.Tools)
	}
	for _, g := range tenant.Guardrails {
		check(config.Path{"guardrails", g.Name}, g.Server, g.Tools)
	}
	return unmatched
}
