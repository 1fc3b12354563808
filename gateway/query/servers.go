package query

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/connection"
	"github.com/countersign-mcp/countersign/gateway/search"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/gateway/upstream/sandbox"
)

// This file has the reads about servers. Only admins may use them.

// ToolCounts says how many of a server's tools are held, passed, not allowed and withheld.
type ToolCounts = impact.ToolCounts

// A ServerRow is what the list of servers says about one server.
type ServerRow struct {
	Name string
	// Either URL or Command says where the server is. Secrets in them are replaced by a placeholder.
	URL        string
	Command    []string
	Health     upstream.Health
	ToolCounts ToolCounts
	// Paused is true if the server or its tenant is paused.
	Paused bool
	// Observed is true if the server is in observe mode.
	Observed bool
	// Changed is true if the server offers definitions that an admin has not accepted yet.
	Changed bool
	// Connect says whose OAuth account is used. It is empty if the server does not use OAuth.
	Connect config.Connect
	// Unconnected is true while the server's tools cannot be read because no admin has connected an account.
	Unconnected bool
	// AwaitsTools is true if the server was added before its tools could be read, and none are admitted yet.
	AwaitsTools bool
}

// A Server has the details of one server.
type Server struct {
	ServerRow
	// Approvers are the server's own approvers, worded for a sentence.
	Approvers []string
	Tools     search.Page[Tool]
	// Patterns are the keys of the server's tool rules that are not the name of one of Tools.
	Patterns []string
	// Agents are the agents that can list at least one of the tools.
	Agents []AgentAccess
	// Warnings describe settings that are valid but probably not what the admin meant.
	Warnings []string
	// LeftOut are the tools that the server lists and that the gateway cannot use.
	LeftOut []config.LeftOutTool
	// Notes say what the gateway does about faults in the server's listing.
	Notes []config.Note
	// Reworded is how many tools work with their pinned wording, though the server has changed it.
	Reworded int
	// Capture is how long the arguments and results of its calls are kept, or zero.
	Capture config.Duration
	// Sandbox says how the server's command is confined. It is zero for a server that has a URL.
	Sandbox sandbox.Support
}

// ListingNotes says what the gateway does about the faults of a listing.
func ListingNotes(listing config.Listing) []config.Note { return admin.ListingNotes(listing) }

// An AgentAccess says how many of a server's tools an agent can list.
type AgentAccess struct {
	Agent, User string
	Tools       int
}

// ChangedServers counts the servers that offer definitions which an admin has not accepted yet.
func (s *Service) ChangedServers(ctx context.Context, actor access.Actor) (int, error) {
	tenant, err := s.cache.ForAdmin(ctx, actor)
	if err != nil {
		return 0, err
	}
	count := 0
	for _, server := range tenant.Servers {
		if tenant.Server(server.Name).Changed() {
			count++
		}
	}
	return count, nil
}

// Servers returns a page of the tenant's servers, sorted by name. Those with changes to review come first.
func (s *Service) Servers(ctx context.Context, actor access.Actor, query search.Query) (search.Page[ServerRow], error) {
	tenant, err := s.cache.ForAdmin(ctx, actor)
	if err != nil {
		return search.Page[ServerRow]{}, err
	}
	var changed, others []*config.Server
	for _, server := range tenant.Servers {
		if tenant.Server(server.Name).Changed() {
			changed = append(changed, server)
		} else {
			others = append(others, server)
		}
	}
	found := search.Find(append(changed, others...), query, func(server *config.Server) []string {
		// The secrets in an address must not be searched, or a search could guess them.
		texts := []string{server.Name, string(server.Mode), string(s.pool.Health(server).State)}
		if tenant.PauseFor(server.Name) != nil {
			texts = append(texts, "paused")
		}
		if len(server.Command) == 0 {
			return append(texts, admin.ShownURL(server.URL))
		}
		return append(texts, admin.ShownCommand(server.Command)...)
	})
	page := search.Page[ServerRow]{Rows: make([]ServerRow, len(found.Rows)), Position: found.Position}
	for i, server := range found.Rows {
		page.Rows[i], err = s.serverRow(ctx, tenant, tenant.Server(server.Name))
		if err != nil {
			return search.Page[ServerRow]{}, err
		}
	}
	return page, nil
}

func (s *Service) serverRow(
	ctx context.Context,
	tenant *snapshot.Snapshot,
	server *snapshot.Server,
) (ServerRow, error) {
	unconnected, err := connection.AwaitsAdmin(ctx, s.db.Read, tenant, server.Server)
	if err != nil {
		return ServerRow{}, fmt.Errorf("checking whether the server %s is connected: %w", server.Name, err)
	}
	row := ServerRow{
		Name:        server.Name,
		Command:     admin.ShownCommand(server.Command),
		Health:      s.pool.Health(server.Server),
		ToolCounts:  impact.CountTools(server),
		Paused:      tenant.PauseFor(server.Name) != nil,
		Observed:    server.Mode == config.Observe,
		Changed:     server.Changed(),
		Connect:     server.OAuth.Connect,
		Unconnected: unconnected,
		AwaitsTools: server.AwaitsTools(),
	}
	if len(server.Command) == 0 {
		row.URL = admin.ShownURL(server.URL)
	}
	return row, nil
}

// Server returns the details of one server, with a page of its tools.
func (s *Service) Server(ctx context.Context, actor access.Actor, name string, tools search.Query) (Server, error) {
	tenant, server, err := s.cache.ServerForAdmin(ctx, actor, name)
	if err != nil {
		return Server{}, err
	}
	row, err := s.serverRow(ctx, tenant, server)
	if err != nil {
		return Server{}, err
	}
	details := Server{
		ServerRow: row,
		Capture:   server.Capture,
		Approvers: ApproverNames(tenant, server.Approvers),
		Agents:    agentsWithAccess(tenant, server),
		LeftOut:   server.Catalog.Latest().LeftOut,
		Notes:     ListingNotes(server.Catalog.Latest()),
	}
	for _, tool := range server.Pinned() {
		if tool.Reworded {
			details.Reworded++
		}
		if tenant.QualifiedTool(tool.Qualified()) != tool {
			const text = "it is not listed on /mcp, since another tool has the same name there"
			details.Notes = append(details.Notes, config.Note{Tool: tool.Name, Text: text})
		}
	}
	details.Tools = search.Describe(search.Find(server.Pinned(), tools, toolTexts), func(tool *snapshot.Tool) Tool {
		return ToolOf(tool, tenant.UsualRequirement(tool))
	})
	for _, pattern := range slices.Sorted(maps.Keys(server.Tools)) {
		if server.Tool(pattern) == nil {
			details.Patterns = append(details.Patterns, pattern)
		}
	}
	for _, warning := range impact.Review(tenant, s.Now()) {
		if warning.At[0] == "servers" && warning.At[1] == name {
			details.Warnings = append(details.Warnings, warning.Message)
		}
	}
	if len(server.Command) > 0 {
		// If confinement fails, the command is not started, and the server's health says why.
		details.Sandbox, _ = s.pool.Confinement()
	}
	return details, nil
}

// agentsWithAccess returns the agents that can list at least one of the server's tools.
func agentsWithAccess(tenant *snapshot.Snapshot, server *snapshot.Server) []AgentAccess {
	var agents []AgentAccess
	for _, agent := range tenant.Agents {
		requester, ok := tenant.Requester(agent.ID)
		if !ok {
			continue
		}
		listed := tenant.CountListed(requester, server.Name)
		if listed > 0 {
			agents = append(agents, AgentAccess{Agent: agent.Name, User: personName(requester.User), Tools: listed})
		}
	}
	return agents
}

// ApproverNames returns each approver as it reads in a sentence, such as "anybody in finance".
func ApproverNames(tenant *snapshot.Snapshot, approvers []config.Approver) []string {
	names := make([]string, len(approvers))
	for i, approver := range approvers {
		group, isGroup := approver.Group()
		switch {
		case approver == config.Requester:
			names[i] = "the agent's own user"
		case group == config.Everyone:
			names[i] = "anybody who can decide"
		case isGroup:
			names[i] = "anybody in " + group
		default:
			names[i] = personName(tenant.UserByEmail(string(approver)))
		}
	}
	return names
}
