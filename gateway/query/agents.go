package query

import (
	"context"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/search"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file reads the details of one agent.

// An AgentRow is one agent in the list of agents.
type AgentRow struct {
	*config.Agent
	User *config.User
	// ToolCount is how many tools the agent can list.
	ToolCount int
	// LastUse is zero if the log has no call of the agent. IdleSince is then set if it may have an archived one.
	LastUse, IdleSince time.Time
	// Lapsed means that its calls are refused until its user signs on again.
	Lapsed bool
}

// An Agent is one agent with its tokens and tools.
type Agent struct {
	AgentRow
	Tokens []Token
	// Hidden are the tools that it cannot list. They are only returned to admins.
	Hidden []HiddenTool
	// Revocable is what disabling the agent would revoke.
	Revocable approval.Revocations
	// Captured are the servers that keep its arguments and results.
	Captured []CapturedServer
}

// A HiddenTool is a tool that an agent cannot list, with the reason.
type HiddenTool struct {
	Name, Server string
	Risk         config.Risk
	Reason       string
}

// A Token describes one of an agent's tokens. It has neither the token's value nor its hash.
type Token struct {
	ID, AgentID string
	// Hint is the last characters of a bearer token, by which people tell it from the others.
	Hint string
	// OAuth is set in place of Hint if the token is a person's consent to an OAuth client.
	OAuth     *config.Authorization
	CreatedAt time.Time
	// ExpiresAt is zero if it works until it is revoked.
	ExpiresAt time.Time
	Expired   bool
	// LastUse is zero if no use was found in the log.
	LastUse time.Time
	// IdleSince is set if the search for a use stopped early, or at archived records:
	// the token has not been used since then.
	// If both times are zero, it has never been used.
	IdleSince time.Time
}

// TokenOf describes a stored token, without looking up when it was used.
func TokenOf(token *config.Token, now time.Time) Token {
	return Token{
		ID: token.ID, AgentID: token.AgentID, Hint: token.Hint, OAuth: token.OAuth,
		CreatedAt: token.CreatedAt, ExpiresAt: token.ExpiresAt, Expired: token.Expired(now),
	}
}

// Agent returns the details of an agent that the actor manages.
func (s *Service) Agent(ctx context.Context, actor access.Actor, id string) (Agent, error) {
	if err := actor.Need(access.OwnAgents); err != nil {
		return Agent{}, err
	}
	tenant, err := s.cache.Current(ctx, actor.TenantID)
	if err != nil {
		return Agent{}, err
	}
	stored := tenant.Agent(id)
	if !admin.Manages(actor, stored) {
		return Agent{}, admin.ErrNoAgent
	}

	var agent Agent
	for _, token := range admin.TokensOf(&tenant.Tenant, id) {
		agent.Tokens = append(agent.Tokens, TokenOf(token, s.db.Now()))
	}
	agent.AgentRow, err = s.agentRow(ctx, tenant, stored, agent.Tokens)
	if err != nil {
		return Agent{}, err
	}
	if actor.Can(access.Administer) {
		_, agent.Hidden = judgeTools(tenant, stored)
	}
	agent.Captured = capturedFor(tenant, id)
	agent.Revocable, err = s.revocable(ctx, actor, id)
	return agent, err
}

// AgentTools returns a page of the tools that an agent can list. The actor must manage the agent.
func (s *Service) AgentTools(
	ctx context.Context, actor access.Actor, id string, query search.Query,
) (search.Page[Tool], error) {
	rd, err := s.open(ctx, actor, access.OwnAgents)
	if err != nil {
		return search.Page[Tool]{}, err
	}
	agent := rd.snap.Agent(id)
	if !admin.Manages(actor, agent) {
		return search.Page[Tool]{}, admin.ErrNoAgent
	}
	visible, _ := judgeTools(rd.snap, agent)
	found := search.Find(visible, query, toolTexts)
	return search.Page[Tool]{Rows: describeAgentTools(rd.snap, agent, found.Rows, rd.now), Position: found.Position}, nil
}

// toolTexts are those by which a search finds a tool.
func toolTexts(tool *snapshot.Tool) []string {
	return []string{tool.Name, tool.Server.Name, string(tool.Risk)}
}

// agentRow returns an agent's row. It also fills in when each of the given tokens was used.
func (s *Service) agentRow(
	ctx context.Context,
	tenant *snapshot.Snapshot,
	agent *config.Agent,
	tokens []Token,
) (AgentRow, error) {
	requester, _ := tenant.Requester(agent.ID)
	lastUse, idleSince, err := s.readUsage(ctx, tenant.ID, agent.ID, tokens)
	return AgentRow{
		Agent:     agent,
		User:      requester.User,
		ToolCount: tenant.CountListed(requester, ""),
		LastUse:   lastUse,
		IdleSince: idleSince,
		Lapsed:    requester.Lapse.Begun(s.db.Now()),
	}, err
}

// judgeTools divides the tenant's tools into those that an agent can list and those that it cannot.
func judgeTools(tenant *snapshot.Snapshot, agent *config.Agent) (visible []*snapshot.Tool, hidden []HiddenTool) {
	requester, _ := tenant.Requester(agent.ID)
	for _, server := range tenant.Servers {
		for _, tool := range tenant.Server(server.Name).Pinned() {
			judgement := snapshot.Judge(requester, tool, nil)
			if judgement.Listed() {
				visible = append(visible, tool)
				continue
			}
			reason := judgement.Refusal.Reason
			hidden = append(hidden, HiddenTool{Name: tool.Name, Server: server.Name, Risk: tool.Risk, Reason: reason})
		}
	}
	return visible, hidden
}

// describeAgentTools describes each tool, with who must approve this agent's call of it when no policy's
// condition holds.
func describeAgentTools(tenant *snapshot.Snapshot, agent *config.Agent, tools []*snapshot.Tool, now time.Time) []Tool {
	described := make([]Tool, len(tools))
	var previous policy.Verdict
	var requirement policy.Requirement
	for i, tool := range tools {
		// Working out a requirement takes a pass over its approvers. Most tools have the same verdict as the
		// tool before them, so its requirement is used again.
		verdict := tool.Rules().Under(&config.Policy{}, tool.Declares)
		if !verdict.Same(previous) {
			quorum := policy.Quorum{Demands: verdict.Demands, RequesterID: agent.UserID, OpenedAt: now}
			people := tenant.Named(verdict.Demands...)
			if user := tenant.User(agent.UserID); !slices.Contains(people, user) {
				people = append(people, user)
			}
			requirement = quorum.Requirement(people)
			previous = verdict
		}
		described[i] = ToolOf(tool, requirement)
	}
	return described
}
