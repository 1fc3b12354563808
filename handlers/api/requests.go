package api

import (
	"context"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/query"
)

// This file reads requests and grants. Nothing here comes from a call's arguments or result.

// A Request is a call that needed approval.
//
//nolint:lll // a struct tag cannot be wrapped
type Request struct {
	ID        string         `json:"id"`
	URL       string         `json:"url" doc:"Its page in the console, where a person can decide it."`
	State     approval.State `json:"state" enum:"pending,approved,running,awaiting_input,succeeded,failed,unknown,denied,expired,revoked,withdrawn"`
	Risk      config.Risk    `json:"risk"`
	Server    string         `json:"server"`
	Tool      string         `json:"tool"`
	AgentID   string         `json:"agentId"`
	AgentName string         `json:"agentName"`
	UserID    string         `json:"userId" doc:"The person for whom the agent acts."`
	UserName  string         `json:"userName"`
	CreatedAt time.Time      `json:"createdAt"`
	ExpiresAt time.Time      `json:"expiresAt" doc:"While it is open, the deadline to decide it, to use the approval, or to finish."`
	Reason    string         `json:"reason,omitzero" doc:"Why it was denied or revoked, or why its outcome is unknown."`
	GrantID   string         `json:"grantId,omitzero" doc:"The grant that approved it."`
	Sent      bool           `json:"sent" doc:"Whether the call is known to have gone to its server."`
}

// RequestDetails is a request with what people have answered.
type RequestDetails struct {
	Request
	Decisions        []Decision `json:"decisions"`
	ApprovalsMissing int        `json:"approvalsMissing" doc:"How many more people must approve, at the least."`
}

// A Decision is one person's answer to a request.
type Decision struct {
	UserID    string        `json:"userId"`
	UserName  string        `json:"userName"`
	Approved  bool          `json:"approved"`
	Method    config.Method `json:"method"`
	Validity  string        `json:"validity,omitzero" doc:"For an approval: once, or a duration."`
	CreatedAt time.Time     `json:"createdAt"`
}

func (a *API) requestOf(status query.RequestStatus) Request {
	return Request{
		ID:        status.ID,
		URL:       a.link("/requests/" + status.ID),
		State:     status.State,
		Risk:      status.Risk,
		Server:    status.Server,
		Tool:      status.Tool,
		AgentID:   status.AgentID,
		AgentName: status.Agent,
		UserID:    status.UserID,
		UserName:  status.User,
		CreatedAt: status.CreatedAt.UTC(),
		ExpiresAt: status.ExpiresAt.UTC(),
		Reason:    status.Reason,
		GrantID:   status.GrantID,
		Sent:      status.Sent,
	}
}

//nolint:lll // a struct tag cannot be wrapped
type requestFilters struct {
	Paging
	State  approval.State `query:"state" enum:"pending,approved,running,awaiting_input,succeeded,failed,unknown,denied,expired,revoked,withdrawn"`
	Risk   config.Risk    `query:"risk" enum:"low,medium,high,critical"`
	Server string         `query:"server"`
	Tool   string         `query:"tool"`
	Agent  string         `query:"agent" doc:"A name or an id."`
	Person string         `query:"person" doc:"The address or id of the agent's user."`
}

func (a *API) listRequests(
	ctx context.Context, actor access.Actor, in *requestFilters,
) (*answer[Page[Request]], error) {
	found, older, err := a.Query.RequestStatuses(ctx, actor, query.RequestFilter{
		State: in.State, Risk: in.Risk, Server: in.Server, Tool: in.Tool, Agent: in.Agent, Person: in.Person,
		Before: in.Cursor, Limit: in.Limit,
	})
	if err != nil {
		return nil, err
	}
	page := Page[Request]{Next: older}
	for _, status := range found {
		page.Items = append(page.Items, a.requestOf(status))
	}
	return answerWith(page), nil
}

func (a *API) getRequest(ctx context.Context, actor access.Actor, in *Identified) (*answer[RequestDetails], error) {
	found, err := a.Query.RequestDecisions(ctx, actor, in.ID)
	if err != nil {
		return nil, err
	}
	details := RequestDetails{Request: a.requestOf(found.RequestStatus), ApprovalsMissing: found.Missing}
	for _, given := range found.Decisions {
		decision := Decision{
			UserID: given.UserID, UserName: given.Name, Approved: given.Approved, Method: given.Method,
			CreatedAt: given.CreatedAt.UTC(),
		}
		if given.Approved {
			decision.Validity = given.Validity.String()
		}
		details.Decisions = append(details.Decisions, decision)
	}
	return answerWith(details), nil
}

// A Grant lets one agent's calls to one tool pass for a time.
type Grant struct {
	ID           string    `json:"id"`
	RequestID    string    `json:"requestId" doc:"The request whose approval made it."`
	Server       string    `json:"server"`
	Tool         string    `json:"tool"`
	AgentID      string    `json:"agentId"`
	AgentName    string    `json:"agentName"`
	UserName     string    `json:"userName" doc:"The person for whom the agent acts."`
	Approvers    []string  `json:"approvers"`
	AnyArguments bool      `json:"anyArguments" doc:"False if it has bounds. Those hold values, and are not shown."`
	Uses         int64     `json:"uses" doc:"How many later requests it has approved."`
	MaxUses      int64     `json:"maxUses,omitzero"`
	ExpiresAt    time.Time `json:"expiresAt"`
}

type grantFilters struct {
	Paging
	Server string `query:"server"`
	Agent  string `query:"agent" doc:"A name or an id."`
}

func (a *API) listGrants(ctx context.Context, actor access.Actor, in *grantFilters) (*answer[Page[Grant]], error) {
	live, err := a.Query.Grants(ctx, actor)
	if err != nil {
		return nil, err
	}
	var grants []Grant
	for _, grant := range live {
		origin := grant.Origin
		if !selects(in.Server, origin.Server) || !selects(in.Agent, origin.Agent, origin.AgentID) {
			continue
		}
		grants = append(grants, Grant{
			ID:           grant.ID,
			RequestID:    origin.ID,
			Server:       origin.Server,
			Tool:         origin.Tool,
			AgentID:      origin.AgentID,
			AgentName:    origin.Agent,
			UserName:     origin.User,
			Approvers:    grant.Approvers,
			AnyArguments: grant.Limits.AnyArguments(),
			Uses:         grant.Uses,
			MaxUses:      grant.Limits.MaxUses,
			ExpiresAt:    grant.ExpiresAt.UTC(),
		})
	}
	return pageByKey(grants, func(g Grant) string { return g.ID }, in.Paging)
}
