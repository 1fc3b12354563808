package api

import (
	"context"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/insight"
)

// This file reads what enforcing would cost where observe mode is on.

// A Cost counts the calls that enforcing would have changed.
type Cost struct {
	Held      int64 `json:"held" doc:"Calls that passed, and would have been held."`
	Refused   int64 `json:"refused" doc:"Calls that passed, and would have been refused."`
	Different int64 `json:"different" doc:"Held requests that an observed policy would have judged differently."`
}

// A CostRow is the cost for one tool, person or approver.
type CostRow struct {
	Name   string `json:"name"`
	Server string `json:"server,omitzero" doc:"Set for a tool."`
	UserID string `json:"userId,omitzero" doc:"Set for a person."`
	Cost
}

// Observing is a server or a policy that is in observe mode now.
type Observing struct {
	Server string `json:"server,omitzero"`
	Policy string `json:"policy,omitzero"`
	Cost
}

// Observed is what enforcing would have cost in a period.
type Observed struct {
	Period    string      `json:"period"`
	Total     Cost        `json:"total"`
	Observing []Observing `json:"observing"`
	Tools     []CostRow   `json:"tools"`
	People    []CostRow   `json:"people"`
	Approvers []CostRow   `json:"approvers" doc:"A call counts once for each approver that it would have named."`
	Behind    int64       `json:"behind" doc:"How many records of the log are not counted yet, if they are many."`
}

type observedFilters struct {
	Period
	Server string `query:"server" doc:"Give a server or a policy, but not both."`
	Policy string `query:"policy"`
}

func (a *API) getObserved(ctx context.Context, actor access.Actor, in *observedFilters) (*answer[Observed], error) {
	period, err := insight.PeriodNamed(in.Period.Period)
	if err != nil {
		return nil, err
	}
	found, err := a.Insights.Observed(ctx, actor, insight.Scope{Server: in.Server, Policy: in.Policy}, period)
	if err != nil {
		return nil, err
	}
	observed := Observed{
		Period:    period.Name,
		Total:     costOf(found.Total),
		Tools:     costRowsOf(found.Tools),
		People:    costRowsOf(found.People),
		Approvers: costRowsOf(found.Approvers),
		Behind:    found.Behind,
	}
	for _, o := range found.Observing {
		observed.Observing = append(observed.Observing, Observing{Server: o.Server, Policy: o.Policy, Cost: costOf(o.Cost)})
	}
	return answerWith(observed), nil
}

func costOf(c insight.Cost) Cost {
	return Cost{Held: c.Held, Refused: c.Refused, Different: c.Different}
}

func costRowsOf(found []insight.CostRow) (rows []CostRow) {
	for _, row := range found {
		rows = append(rows, CostRow{Name: row.Name, Server: row.Server, UserID: row.UserID, Cost: costOf(row.Cost)})
	}
	return rows
}
