package handlers

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/insight"
	"github.com/countersign-mcp/countersign/gateway/search"
	"github.com/countersign-mcp/countersign/views"
)

// This file serves the Insights pages: the figures, the gate review and the anomalies.

// showInsights shows the figures of a period: for one tool, one policy, both together, or everything.
func (h *Handlers) showInsights(c echo.Context) error {
	parameters := c.QueryParams()
	period, err := insight.PeriodNamed(parameters.Get("period"))
	if err != nil {
		return err
	}
	series := insight.Series{
		Server: strings.TrimSpace(parameters.Get("server")),
		Tool:   parameters.Get("tool"),
		Policy: strings.TrimSpace(parameters.Get("policy")),
	}
	// An empty policy stands for the default of the risk level.
	byPolicy := parameters.Has("policy")
	switch {
	case (series.Server == "") != (series.Tool == ""):
		return fault.New(fault.Invalid, "Name a tool together with its server.")
	case series.Tool != "" && byPolicy:
		series.Kind = insight.ByGate
	case series.Tool != "":
		series.Kind = insight.ByTool
	case byPolicy:
		series.Kind = insight.ByPolicy
	}
	overview, err := h.Insights.Overview(c.Request().Context(), actorOf(c), series, period)
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.Insights(overview, parameters.Has("all")))
}

func (h *Handlers) showGateReview(c echo.Context) error {
	page, err := strconv.Atoi(cmp.Or(c.QueryParam("page"), "1"))
	if err != nil || page < 1 {
		return fault.New(fault.Invalid, "The page must be a number from 1.")
	}
	asked := search.Query{Text: c.QueryParam("q"), Page: page}
	review, err := h.Insights.Review(c.Request().Context(), actorOf(c), asked)
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.GateReview(review))
}

func (h *Handlers) showAnomalies(c echo.Context) error {
	before, err := strconv.ParseInt(cmp.Or(c.QueryParam("before"), "0"), 10, 64)
	if err != nil {
		return fault.New(fault.Invalid, "“before” must be the number of a record.")
	}
	anomalies, older, err := h.Insights.Anomalies(c.Request().Context(), actorOf(c), before)
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.Anomalies(anomalies, c.QueryParams(), older))
}
