package api

import (
	"context"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/insight"
)

// This file reads the figures and the anomalies that the Insights pages show.

// Figures are what happened in some time.
type Figures struct {
	Held       int64 `json:"held" doc:"Requests that had to wait for a person."`
	Approved   int64 `json:"approved"`
	Denied     int64 `json:"denied"`
	Expired    int64 `json:"expired"`
	Instant    int64 `json:"instant" doc:"Approvals that came within 30 seconds."`
	Abandoned  int64 `json:"abandoned" doc:"Approvals that expired unused."`
	Fallback   int64 `json:"fallback" doc:"Held requests that went to the admins, since nobody else was named."`
	Grants     int64 `json:"grants"`
	RanOnce    int64 `json:"ranOnce" doc:"Calls that ran under an approval of their own."`
	RanByGrant int64 `json:"ranByGrant"`

	Calls     int64 `json:"calls" doc:"Calls that ended, gated or not. The next four add up to it."`
	Succeeded int64 `json:"succeeded"`
	Failed    int64 `json:"failed"`
	Unknown   int64 `json:"unknown"`
	NotSent   int64 `json:"notSent"`

	Wait    *Percentiles `json:"wait,omitzero" doc:"From a request's opening to its approval or denial."`
	Latency *Percentiles `json:"latency,omitzero" doc:"How long servers took to answer."`
}

// Percentiles describe some durations.
type Percentiles struct {
	P50 int64 `json:"p50Ms"`
	P95 int64 `json:"p95Ms"`
}

func figuresOf(t *insight.Tally) Figures {
	return Figures{
		Held:       t.Counts[insight.Held],
		Approved:   t.Counts[insight.Approved],
		Denied:     t.Counts[insight.Denied],
		Expired:    t.Counts[insight.Expired],
		Instant:    t.Counts[insight.Instant],
		Abandoned:  t.Counts[insight.Abandoned],
		Fallback:   t.Counts[insight.Fallback],
		Grants:     t.Counts[insight.Grants],
		RanOnce:    t.Counts[insight.RanOnce],
		RanByGrant: t.Counts[insight.RanByGrant],
		Calls:      t.Calls(),
		Succeeded:  t.Counts[insight.Succeeded],
		Failed:     t.Counts[insight.Failed],
		Unknown:    t.Counts[insight.Unknown],
		NotSent:    t.Counts[insight.NotSent],
		Wait:       percentilesOf(t.Waits),
		Latency:    percentilesOf(t.Latencies),
	}
}

// percentilesOf returns nil if nothing was measured.
func percentilesOf(h insight.Histogram) *Percentiles {
	if h.Len() == 0 {
		return nil
	}
	return &Percentiles{P50: h.Percentile(50).Milliseconds(), P95: h.Percentile(95).Milliseconds()}
}

// Insights are the figures of a period, whole and in parts.
type Insights struct {
	Period   string          `json:"period"`
	Total    Figures         `json:"total"`
	Steps    []StepFigures   `json:"steps" doc:"Each hour, day or week of the period, in UTC."`
	Policies []PolicyFigures `json:"policies"`
	Tools    []ToolFigures   `json:"tools"`
	Behind   int64           `json:"behind" doc:"How many records of the log are not counted yet, if they are many."`
}

// StepFigures are those of one hour, day or week.
type StepFigures struct {
	Start time.Time `json:"start"`
	Figures
}

// PolicyFigures are those of the calls for which one policy was the strictest.
type PolicyFigures struct {
	Policy string `json:"policy" doc:"Empty for the defaults of the risk levels."`
	Figures
}

// ToolFigures are those of one tool.
type ToolFigures struct {
	Server string `json:"server"`
	Tool   string `json:"tool"`
	Figures
}

// Period is the parameter of the routes that sum up a span of time.
type Period struct {
	Period string `query:"period" enum:"24h,7d,30d,90d,52w" default:"30d"`
}

type insightFilters struct {
	Period
	Server string `query:"server" doc:"Give it together with tool."`
	Tool   string `query:"tool"`
	Policy string `query:"policy"`
}

func (f *insightFilters) series() (insight.Series, error) {
	series := insight.Series{Server: f.Server, Tool: f.Tool, Policy: f.Policy}
	switch {
	case (f.Server == "") != (f.Tool == ""):
		return series, fault.New(fault.Invalid, "Name a tool together with its server.")
	case f.Tool != "" && f.Policy != "":
		series.Kind = insight.ByGate
	case f.Tool != "":
		series.Kind = insight.ByTool
	case f.Policy != "":
		series.Kind = insight.ByPolicy
	}
	return series, nil
}

func (a *API) getInsights(ctx context.Context, actor access.Actor, in *insightFilters) (*answer[Insights], error) {
	period, err := insight.PeriodNamed(in.Period.Period)
	if err != nil {
		return nil, err
	}
	series, err := in.series()
	if err != nil {
		return nil, err
	}
	overview, err := a.Insights.Overview(ctx, actor, series, period)
	if err != nil {
		return nil, err
	}
	insights := Insights{Period: period.Name, Total: figuresOf(&overview.Total), Behind: overview.Behind}
	for _, step := range overview.Steps {
		insights.Steps = append(insights.Steps, StepFigures{Start: step.Start.UTC(), Figures: figuresOf(&step.Tally)})
	}
	for _, row := range overview.Policies {
		insights.Policies = append(insights.Policies, PolicyFigures{Policy: row.Policy, Figures: figuresOf(&row.Tally)})
	}
	for _, row := range overview.Tools {
		figures := ToolFigures{Server: row.Server, Tool: row.Tool, Figures: figuresOf(&row.Tally)}
		insights.Tools = append(insights.Tools, figures)
	}
	return answerWith(insights), nil
}

// An Anomaly reports that an agent has begun to behave unusually.
type Anomaly struct {
	Kind      insight.AnomalyKind `json:"kind"`
	AgentID   string              `json:"agentId"`
	AgentName string              `json:"agentName"`
	Headline  string              `json:"headline"`
	Detail    string              `json:"detail"`
	CreatedAt time.Time           `json:"createdAt"`
	Seq       int64               `json:"seq" doc:"The record of the call that raised it."`
}

// anomalyPaging has no limit, because one call's anomalies always stay on one page.
type anomalyPaging struct {
	Cursor string `query:"cursor" doc:"The next of the previous page."`
}

func (a *API) listAnomalies(
	ctx context.Context, actor access.Actor, in *anomalyPaging,
) (*answer[Page[Anomaly]], error) {
	before, err := Paging{Cursor: in.Cursor}.sequenceNumber()
	if err != nil {
		return nil, err
	}
	found, older, err := a.Insights.Anomalies(ctx, actor, before)
	if err != nil {
		return nil, err
	}
	page := Page[Anomaly]{Next: sequenceCursor(older)}
	for _, anomaly := range found {
		page.Items = append(page.Items, Anomaly{
			Kind: anomaly.Kind, AgentID: anomaly.AgentID, AgentName: anomaly.Agent, Headline: anomaly.Headline(),
			Detail: anomaly.Detail, CreatedAt: anomaly.At.UTC(), Seq: anomaly.Seq,
		})
	}
	return answerWith(page), nil
}
