package handlers

import (
	"net/http"

	"github.com/countersign-mcp/countersign/gateway/admin/impact"

	"github.com/countersign-mcp/countersign/gateway/query"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/handlers/form"
	"github.com/countersign-mcp/countersign/views"
)

// This file has the handlers for agents and their tokens.

// endpoint returns the URL at which agents reach all servers.
func (h *Handlers) endpoint() string { return h.PublicURL.JoinPath("mcp").String() }

func (h *Handlers) showAgents(c echo.Context) error {
	ctx := c.Request().Context()
	agents, err := h.Query.Agents(ctx, actorOf(c), query.AgentQuery{
		Query:  views.ListQuery(ctx),
		State:  query.AgentState(c.QueryParam("state")),
		User:   c.QueryParam("user"),
		Group:  c.QueryParam("group"),
		Server: c.QueryParam("server"),
	})
	if err != nil {
		return err
	}
	var filters views.AgentFilters
	if actorOf(c).Can(access.Administer) { // Nobody else may know of all groups and servers.
		tenant, err := h.Admin.Configuration(ctx, actorOf(c))
		if err != nil {
			return err
		}
		filters = views.AgentFilters{Groups: admin.GroupNames(&tenant.Tenant), Servers: config.Names(tenant.Servers)}
	}
	return render(c, http.StatusOK, views.Agents(agents, filters))
}

func (h *Handlers) showAgent(c echo.Context) error {
	agent, err := h.Query.Agent(c.Request().Context(), actorOf(c), c.Param("id"))
	if err != nil {
		return err
	}
	tools, err := h.Query.AgentTools(c.Request().Context(), actorOf(c), agent.ID, views.ListQuery(c.Request().Context()))
	if err != nil {
		return err
	}
	revocable := impact.Impact{Revoked: agent.Revocable}.RevokedWords()
	return render(c, http.StatusOK, views.Agent(agent, tools, revocable, h.endpoint(), actorOf(c).Can(access.Administer)))
}

func (h *Handlers) addAgent(c echo.Context) error {
	tenant, err := h.Admin.AgentConfiguration(c.Request().Context(), actorOf(c))
	if err != nil {
		return err
	}
	page := func(f views.Form) templ.Component { return views.NewAgent(f, agentChoices(tenant, actorOf(c))) }
	return h.serveAction(c, nil, page, func() error {
		token, bearer := config.NewToken("", h.Query.Now())
		return h.showNewToken(c, form.NewAgent(token), token, c.FormValue("name"), bearer)
	})
}

// agentChoices returns what the actor can choose from in an agent's form.
func agentChoices(tenant *snapshot.Snapshot, actor access.Actor) views.AgentChoices {
	choices := views.AgentChoices{Scopes: form.ScopeChoices(tenant, actor), Admin: actor.Can(access.Administer)}
	if choices.Admin {
		choices.Users = tenant.Users
		choices.OwnEmail = actor.User.Email
	}
	return choices
}

// showNewToken submits a form that makes a token, and shows the token's bearer value.
func (h *Handlers) showNewToken(c echo.Context, f form.Form, token *config.Token, agentName, bearer string) error {
	referral, err := h.applySecret(c, f)
	if err != nil {
		return err
	}
	shown := views.NewTokenPage{AgentID: token.AgentID, AgentName: agentName, Bearer: bearer, Endpoint: h.endpoint()}
	if referral != nil {
		shown.ReferralID = referral.ID
	}
	// The token can only be shown now, so it is shown even if the agent cannot be read. An agent that
	// waits for a second admin does not exist yet.
	if agent, err := h.Query.Agent(c.Request().Context(), actorOf(c), token.AgentID); err == nil {
		shown.SeesNoTool = agent.ToolCount == 0
	}
	return render(c, http.StatusOK, views.NewToken(shown))
}

// withAgent passes a handler the agent that the URL names, if the actor manages it.
func (h *Handlers) withAgent(handle func(echo.Context, *snapshot.Snapshot, *config.Agent) error) echo.HandlerFunc {
	return func(c echo.Context) error {
		tenant, err := h.Admin.AgentConfiguration(c.Request().Context(), actorOf(c))
		if err != nil {
			return err
		}
		agent := tenant.Agent(c.Param("id"))
		if !admin.Manages(actorOf(c), agent) {
			return admin.ErrNoAgent
		}
		return handle(c, tenant, agent)
	}
}

func (h *Handlers) editAgent(c echo.Context, tenant *snapshot.Snapshot, agent *config.Agent) error {
	page := func(f views.Form) templ.Component { return views.EditAgent(f, agentChoices(tenant, actorOf(c)), agent) }
	return h.serveForm(c, form.Agent(agent.ID, actorOf(c)), page, views.Saved.At(views.AgentPath(agent.ID)))
}

// disableAgent has no form and no step-up, so that an agent can be stopped at once.
func (h *Handlers) disableAgent(c echo.Context) error {
	if err := h.Admin.DisableAgent(c.Request().Context(), actorOf(c), c.Param("id")); err != nil {
		return err
	}
	return seeOther(c, views.Saved.At(views.AgentPath(c.Param("id"))))
}

func (h *Handlers) enableAgent(c echo.Context, _ *snapshot.Snapshot, agent *config.Agent) error {
	page := func(f views.Form) templ.Component { return views.EnableAgent(f, agent) }
	return h.serveForm(c, form.EnableAgent(agent.ID), page, views.Saved.At(views.AgentPath(agent.ID)))
}

func (h *Handlers) removeAgent(c echo.Context, tenant *snapshot.Snapshot, agent *config.Agent) error {
	var mentionedBy []string
	if actorOf(c).Can(access.Administer) { // Only admins may read policies.
		mentionedBy = impact.PoliciesMentioning(&tenant.Tenant, agent.Name)
	}
	page := func(f views.Form) templ.Component { return views.RemoveAgent(f, agent, mentionedBy) }
	return h.serveForm(c, form.RemoveAgent(agent.ID), page, views.Removed.At("/agents"))
}

func (h *Handlers) createToken(c echo.Context, tenant *snapshot.Snapshot, agent *config.Agent) error {
	page := func(f views.Form) templ.Component { return views.CreateToken(f, agent) }
	state := config.Fingerprint(admin.TokensOf(&tenant.Tenant, agent.ID), ownReferralIDs(tenant, actorOf(c)))
	return h.serveSecret(c, "token", state, page, func() error {
		token, bearer := config.NewToken(agent.ID, h.Query.Now())
		return h.showNewToken(c, form.NewToken(token), token, agent.Name, bearer)
	})
}

func (h *Handlers) revokeToken(c echo.Context, tenant *snapshot.Snapshot, agent *config.Agent) error {
	token := config.ByID(tenant.Tokens, c.Param("token"))
	if token == nil || token.AgentID != agent.ID {
		return fault.New(fault.NotFound, "The agent has no such token. It may have been revoked already.")
	}
	shown := query.TokenOf(token, h.Query.Now())
	page := func(f views.Form) templ.Component { return views.RevokeToken(f, agent, shown) }
	return h.serveForm(c, form.RevokeToken(agent.ID, token.ID), page, views.Removed.At(views.AgentPath(agent.ID)))
}
