package api

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file has the routes that take access away. The API has none that gives it back.

// A Pause stops new calls to one server, or to all.
type Pause struct {
	Server string    `json:"server,omitzero" doc:"Absent if all servers are paused."`
	Reason string    `json:"reason"`
	By     string    `json:"by"`
	Since  time.Time `json:"since"`
}

// Pauses are all that hold in a tenant.
type Pauses struct {
	Items []Pause `json:"items"`
}

func pausesOf(stored []*config.Pause) (*answer[Pauses], error) {
	var pauses Pauses
	for _, p := range stored {
		pauses.Items = append(pauses.Items, Pause{Server: p.Server, Reason: p.Reason, By: p.By, Since: p.Since.UTC()})
	}
	return answerWith(pauses), nil
}

func (a *API) listPauses(ctx context.Context, actor access.Actor, _ *struct{}) (*answer[Pauses], error) {
	pauses, err := a.Admin.Pauses(ctx, actor)
	if err != nil {
		return nil, err
	}
	return pausesOf(pauses)
}

// A NewPause asks for a pause.
type NewPause struct {
	Server serverName `json:"server,omitzero" minLength:"1" doc:"Leave it out to pause all servers."`
	Reason string     `json:"reason" doc:"One line, which agents and people are shown."`
}

// A serverName cannot be null. A script whose variable is unset would otherwise pause all servers.
type serverName string

func (n *serverName) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return errors.New("give a server's name, or leave the member out to pause all servers")
	}
	return json.Unmarshal(text, (*string)(n))
}

func (a *API) pause(ctx context.Context, actor access.Actor, in *struct{ Body NewPause }) (*answer[Pauses], error) {
	result, err := a.Admin.Pause(ctx, actor, string(in.Body.Server), in.Body.Reason)
	if err != nil {
		return nil, err
	}
	return pausesOf(result.Pauses)
}

// A Revocation says why an approval is taken back.
type Revocation struct {
	Reason string `json:"reason,omitzero" doc:"The agent is told it."`
}

type revocationInput struct {
	Identified
	Body *Revocation
}

func (in *revocationInput) reason() string {
	if in.Body == nil {
		return ""
	}
	return in.Body.Reason
}

func (a *API) revokeRequest(ctx context.Context, actor access.Actor, in *revocationInput) (*struct{}, error) {
	return &struct{}{}, a.Approvals.TakeBackApproval(ctx, actor, in.ID, in.reason())
}

func (a *API) revokeGrant(ctx context.Context, actor access.Actor, in *revocationInput) (*struct{}, error) {
	return &struct{}{}, a.Approvals.TakeBackGrant(ctx, actor, in.ID, in.reason())
}

type personInput struct {
	ID string `path:"id" maxLength:"320" doc:"The person's id or address."`
}

func (a *API) disablePerson(
	ctx context.Context, actor access.Actor, in *personInput,
) (*answer[*admin.DisabledUser], error) {
	tenant, err := a.Admin.Configuration(ctx, actor)
	if err != nil {
		return nil, err
	}
	id := in.ID
	if user := tenant.UserByEmail(in.ID); user != nil {
		id = user.ID
	}
	report, err := a.Admin.DisableUser(ctx, actor, id)
	if err != nil {
		return nil, err
	}
	return answerWith(report), nil
}

func (a *API) disableAgent(ctx context.Context, actor access.Actor, in *Identified) (*struct{}, error) {
	return &struct{}{}, a.Admin.DisableAgent(ctx, actor, in.ID)
}

func (a *API) revokeToken(ctx context.Context, actor access.Actor, in *Identified) (*struct{}, error) {
	_, err := a.Admin.RevokeToken(ctx, actor, in.ID)
	return &struct{}{}, err
}

func (a *API) revokeAPIToken(ctx context.Context, actor access.Actor, in *Identified) (*struct{}, error) {
	return &struct{}{}, a.Admin.RevokeAPIToken(ctx, actor, in.ID)
}
