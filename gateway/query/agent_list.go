package query

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/search"
)

// This file searches the agents that a person manages.

// An AgentState is something that is true of some agents, by which their list can be filtered.
type AgentState string

// The states. An agent may be in several.
const (
	AgentActive   AgentState = "active"   // neither disabled nor lapsed
	AgentDisabled AgentState = "disabled" // itself, or its user
	AgentLapsed   AgentState = "lapsed"   // until its user signs on again
	AgentService  AgentState = "service"
	AgentNoTools  AgentState = "no_tools"
	AgentNoToken  AgentState = "no_token" // none that works
)

// An AgentQuery asks for a page of agents. An empty filter selects all, and letter case is ignored.
type AgentQuery struct {
	search.Query
	State AgentState
	// User is the address of the agent's user, and Group is one of that user's groups.
	User, Group string
	// Server selects the agents that can list at least one of its tools.
	Server string
}

// parallelAgents is how many rows of a page are read at once. Each is a search of the log for the agent's last call,
// which waits for a few queries and may have to decode a block.
const parallelAgents = 8

// Agents returns a page of the agents that the actor manages, sorted by name.
func (s *Service) Agents(ctx context.Context, actor access.Actor, query AgentQuery) (search.Page[AgentRow], error) {
	rd, err := s.open(ctx, actor, access.OwnAgents)
	if err != nil {
		return search.Page[AgentRow]{}, err
	}
	managed := slices.DeleteFunc(slices.Clone(rd.snap.Agents), func(agent *config.Agent) bool {
		return !admin.Manages(actor, agent)
	})
	texts := func(agent *config.Agent) []string { return search.AgentTexts(agent, rd.snap.User(agent.UserID)) }
	found := search.FindWhere(managed, query.Query, texts, rd.agentFilter(query))

	page := search.Page[AgentRow]{Rows: make([]AgentRow, len(found.Rows)), Position: found.Position}
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(parallelAgents)
	for i, agent := range found.Rows {
		readers.Go(func() (err error) {
			page.Rows[i], err = s.agentRow(ctx, rd.snap, agent, nil)
			return err
		})
	}
	return page, readers.Wait()
}

// agentFilter returns a test of whether an agent passes the query's filters.
func (rd *reading) agentFilter(query AgentQuery) func(*config.Agent) bool {
	isInState := rd.agentStateTest(AgentState(strings.ToLower(strings.TrimSpace(string(query.State)))))
	server := strings.ToLower(strings.TrimSpace(query.Server))
	return func(agent *config.Agent) bool {
		user := rd.snap.User(agent.UserID)
		if !search.Selects(query.User, user.Email) || !search.InGroup(query.Group, user) {
			return false
		}
		if query.State == "" && server == "" {
			return true
		}
		requester, _ := rd.snap.Requester(agent.ID)
		return isInState(requester) && (server == "" || rd.snap.ListsAny(requester, server))
	}
}

// agentStateTest returns a test of whether an agent is in a state. Every agent is in the empty state.
func (rd *reading) agentStateTest(state AgentState) func(access.Principal) bool {
	hasToken := map[string]bool{}
	if state == AgentNoToken {
		for _, token := range rd.snap.Tokens {
			hasToken[token.AgentID] = hasToken[token.AgentID] || !token.Expired(rd.now)
		}
	}
	return func(p access.Principal) bool {
		disabled := p.Agent.Disabled || p.User.Disabled
		switch state {
		case AgentActive:
			return !disabled && !p.Lapse.Begun(rd.now)
		case AgentDisabled:
			return disabled
		case AgentLapsed:
			return !disabled && p.Lapse.Begun(rd.now)
		case AgentService:
			return p.Agent.Role != ""
		case AgentNoTools:
			return !disabled && !rd.snap.ListsAny(p, "")
		case AgentNoToken:
			return !hasToken[p.Agent.ID]
		default:
			return state == ""
		}
	}
}
