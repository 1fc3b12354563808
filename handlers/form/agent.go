package form

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file has the forms that create, edit and remove agents and their tokens.

// byAgentsUser lets the user of an agent submit a form, and not only an admin. Package admin still checks
// whether they may make the change.
var byAgentsUser = admin.Proposal{Own: true}

// NewAgent returns the form that creates an agent with its first token. The form sets the token's AgentID.
func NewAgent(token *config.Token) Form {
	return Form{Proposal: byAgentsUser, Edit: func(in *Input) {
		agent := config.NewAgent(in.name(), in.Actor.User.ID)
		agent.ID = in.NewID("agt")
		token.AgentID = agent.ID
		in.Agents = append(in.Agents, agent)
		in.Tokens = append(in.Tokens, token)
		editAgent(in, agent)
		token.SetLifetime(in.Period("expires"))
	}}
}

// Agent returns the form that edits an agent. The name cannot change, because files and policies' conditions refer to
// it.
func Agent(id string, actor access.Actor) Form {
	return agentForm(id, func(tenant *snapshot.Snapshot, agent *config.Agent) url.Values {
		values := url.Values{
			"wait_first":       {agent.Wait.First.String()},
			"wait_repeat":      {""},
			"pending_as_error": BoolValue(agent.PendingAsError),
		}
		if agent.Wait.Repeat != nil {
			values.Set("wait_repeat", agent.Wait.Repeat.String())
		}
		if actor.Can(access.Administer) {
			values.Set("user", tenant.User(agent.UserID).Email)
			values.Set("role", string(agent.Role))
			values.Set("rate_limit", strconv.Itoa(agent.RateLimit))
		}
		return withScopes(values, ScopeChoices(tenant, actor), agent.Scopes)
	}, func(in *Input, agent *config.Agent) {
		formerUser := agent.UserID
		editAgent(in, agent)
		if agent.UserID != formerUser { // The former user may still know the tokens.
			revokeTokens(in, agent.ID)
		}
	})
}

// editAgent copies the posted fields into an agent of the draft.
func editAgent(in *Input, agent *config.Agent) {
	in.At = config.Path{"agents", agent.Name}
	defaults := config.NewAgent("", "")
	agent.Scopes = in.pickedScopes(agent.Scopes)
	agent.PendingAsError = in.Bool("pending_as_error")
	agent.Wait = config.Wait{First: in.wait("wait_first")}
	if in.Text("wait_repeat") != "" {
		agent.Wait.Repeat = new(in.wait("wait_repeat"))
	}
	// Only an admin's form has the other fields.
	if in.Posted.Has("user") {
		agent.UserID = "" // Validation refuses an agent without a user.
		if user := in.Stored.UserByEmail(in.Text("user")); user != nil {
			agent.UserID = user.ID
		}
	}
	if in.Posted.Has("role") {
		agent.Role = config.Role(in.Word("role"))
	}
	if in.Posted.Has("rate_limit") {
		limit, err := strconv.Atoi(cmp.Or(in.Text("rate_limit"), strconv.Itoa(defaults.RateLimit)))
		agent.RateLimit = limit
		if err != nil {
			in.Refuse("rate_limit", "the rate limit is a whole number of calls a second, or 0 for none")
		}
	}
}

// wait reads a duration that may be zero. A blank field reads as zero.
func (in *Input) wait(field string) config.Duration {
	d, err := config.ParseDuration(cmp.Or(in.Text(field), "0s"))
	if err != nil {
		in.Refuse(field, "%v", err)
	}
	return d
}

// EnableAgent returns the form that lets a disabled agent call again.
func EnableAgent(id string) Form {
	return agentForm(id, nil, func(_ *Input, agent *config.Agent) { agent.Disabled = false })
}

// RemoveAgent returns the form that removes an agent and its tokens.
func RemoveAgent(id string) Form {
	f := agentForm(id, nil, func(in *Input, agent *config.Agent) {
		in.Agents = slices.DeleteFunc(in.Agents, func(a *config.Agent) bool { return a == agent })
	})
	f.Fixed = true
	return f
}

// NewToken returns the form that gives an agent another token.
func NewToken(token *config.Token) Form {
	return agentForm(token.AgentID, nil, func(in *Input, agent *config.Agent) {
		in.At = config.Path{"agents", agent.Name}
		token.SetLifetime(in.Period("expires"))
		in.Tokens = append(in.Tokens, token)
	})
}

// RevokeToken returns the form that revokes one of an agent's tokens.
func RevokeToken(agentID, tokenID string) Form {
	return agentForm(agentID, nil, func(in *Input, _ *config.Agent) {
		in.Tokens = slices.DeleteFunc(in.Tokens, func(t *config.Token) bool {
			return t.ID == tokenID && t.AgentID == agentID
		})
	})
}

// revokeTokens removes all tokens of an agent from the draft.
func revokeTokens(in *Input, agentID string) {
	in.Tokens = slices.DeleteFunc(in.Tokens, func(t *config.Token) bool { return t.AgentID == agentID })
}

// agentForm returns a form about one agent. It finds the agent, and passes it to values and edit. Values is nil for a
// form that has no fields.
func agentForm(
	id string,
	values func(*snapshot.Snapshot, *config.Agent) url.Values,
	edit func(*Input, *config.Agent),
) Form {
	f := Form{Proposal: byAgentsUser, Edit: func(in *Input) {
		stored := in.Stored.Agent(id)
		if stored == nil {
			in.Refuse("", "the agent has been removed")
			return
		}
		edit(in, config.Find(in.Agents, stored.Name))
	}}
	if values != nil {
		f.Values = func(tenant *snapshot.Snapshot) url.Values {
			if tenant.Agent(id) == nil {
				return nil
			}
			return values(tenant, tenant.Agent(id))
		}
	}
	return f
}
