package api

import (
	"context"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file lists what a script may want to stop, so that it can find the ids: servers, people, agents and tokens.

// A Server is an MCP server behind the gateway. How it is reached is only in the export.
type Server struct {
	Name         string `json:"name"`
	Tools        int    `json:"tools" doc:"How many tools have been admitted."`
	AwaitsReview bool   `json:"awaitsReview" doc:"Whether it has new or changed tools that an admin must accept."`
	Paused       bool   `json:"paused" doc:"Whether its own pause or that of all servers holds."`
}

func (a *API) listServers(ctx context.Context, actor access.Actor, in *Paging) (*answer[Page[Server]], error) {
	tenant, err := a.Admin.Configuration(ctx, actor)
	if err != nil {
		return nil, err
	}
	var servers []Server
	for _, server := range tenant.Servers {
		servers = append(servers, Server{
			Name:         server.Name,
			Tools:        len(server.Catalog.Pinned.Tools),
			AwaitsReview: server.AwaitsReview(),
			Paused:       tenant.PauseFor(server.Name) != nil,
		})
	}
	return pageByKey(servers, func(s Server) string { return s.Name }, *in)
}

// A Person has an account in the tenant.
type Person struct {
	ID       string      `json:"id"`
	Email    string      `json:"email"`
	Name     string      `json:"name,omitzero"`
	Role     config.Role `json:"role"`
	Groups   []string    `json:"groups"`
	Scopes   []string    `json:"scopes"`
	Disabled bool        `json:"disabled"`
}

type personFilters struct {
	Paging
	Email string `query:"email"`
}

func (a *API) listPeople(ctx context.Context, actor access.Actor, in *personFilters) (*answer[Page[Person]], error) {
	tenant, err := a.Admin.Configuration(ctx, actor)
	if err != nil {
		return nil, err
	}
	var people []Person
	for _, user := range tenant.Users {
		if selects(in.Email, user.Email) {
			people = append(people, Person{
				ID: user.ID, Email: user.Email, Name: user.Name, Role: user.Role,
				Groups: user.Groups, Scopes: user.Scopes, Disabled: user.Disabled,
			})
		}
	}
	return pageByKey(people, func(p Person) string { return p.Email }, in.Paging)
}

// An Agent is a program that calls tools for a person.
type Agent struct {
	ID        string      `json:"id"`
	Name      string      `json:"name"`
	UserID    string      `json:"userId"`
	UserEmail string      `json:"userEmail"`
	Role      config.Role `json:"role,omitzero" doc:"Set for a service agent, which its user only owns."`
	Scopes    []string    `json:"scopes"`
	Disabled  bool        `json:"disabled"`
}

type agentFilters struct {
	Paging
	Name   string `query:"name"`
	Person string `query:"person" doc:"The address or id of its user."`
}

func (a *API) listAgents(ctx context.Context, actor access.Actor, in *agentFilters) (*answer[Page[Agent]], error) {
	tenant, err := a.Admin.Configuration(ctx, actor)
	if err != nil {
		return nil, err
	}
	var agents []Agent
	for _, agent := range tenant.Agents {
		user := tenant.User(agent.UserID)
		if selects(in.Name, agent.Name) && selects(in.Person, user.Email, user.ID) {
			agents = append(agents, Agent{
				ID: agent.ID, Name: agent.Name, UserID: user.ID, UserEmail: user.Email,
				Role: agent.Role, Scopes: agent.Scopes, Disabled: agent.Disabled,
			})
		}
	}
	return pageByKey(agents, func(agent Agent) string { return agent.Name }, in.Paging)
}

// A Token is an agent's bearer token, or a person's consent to an OAuth client.
type Token struct {
	ID        string    `json:"id"`
	AgentID   string    `json:"agentId"`
	AgentName string    `json:"agentName"`
	Hint      string    `json:"hint,omitzero" doc:"The last four characters of a bearer token."`
	ClientID  string    `json:"clientId,omitzero" doc:"The OAuth client that holds it."`
	CreatedAt time.Time `json:"createdAt"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

type tokenFilters struct {
	Paging
	Agent string `query:"agent" doc:"A name or an id."`
}

func (a *API) listTokens(ctx context.Context, actor access.Actor, in *tokenFilters) (*answer[Page[Token]], error) {
	tenant, err := a.Admin.Configuration(ctx, actor)
	if err != nil {
		return nil, err
	}
	var tokens []Token
	for _, stored := range tenant.Tokens {
		agent := tenant.Agent(stored.AgentID)
		if !selects(in.Agent, agent.Name, agent.ID) {
			continue
		}
		token := Token{
			ID: stored.ID, AgentID: agent.ID, AgentName: agent.Name, Hint: stored.Hint,
			CreatedAt: stored.CreatedAt.UTC(), ExpiresAt: stored.ExpiresAt.UTC(),
		}
		if stored.OAuth != nil {
			token.ClientID = stored.OAuth.ClientID
		}
		tokens = append(tokens, token)
	}
	return pageByKey(tokens, func(t Token) string { return t.ID }, in.Paging)
}

// An APIToken is a token for this API.
//
//nolint:revive // The name is also that of the schema, where Token is an agent's.
type APIToken struct {
	ID        string            `json:"id"`
	Name      string            `json:"name"`
	UserID    string            `json:"userId" doc:"The admin for whom it acts."`
	UserEmail string            `json:"userEmail"`
	Can       []config.APIScope `json:"can" enum:"read,stop,configure"`
	Hint      string            `json:"hint" doc:"Its last four characters."`
	CreatedAt time.Time         `json:"createdAt"`
	ExpiresAt time.Time         `json:"expiresAt"`
	Works     bool              `json:"works" doc:"False once it has expired, and while its admin must sign on again."`
}

func (a *API) listAPITokens(ctx context.Context, actor access.Actor, in *Paging) (*answer[Page[APIToken]], error) {
	found, err := a.Query.APITokens(ctx, actor)
	if err != nil {
		return nil, err
	}
	var tokens []APIToken
	for _, token := range found {
		tokens = append(tokens, APIToken{
			ID: token.ID, Name: token.Name, UserID: token.Admin.ID, UserEmail: token.Admin.Email, Can: token.Scopes,
			Hint: token.Hint, CreatedAt: token.CreatedAt.UTC(), ExpiresAt: token.ExpiresAt.UTC(), Works: token.Works,
		})
	}
	return pageByKey(tokens, func(t APIToken) string { return t.Name }, *in)
}
