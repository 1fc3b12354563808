package handlers

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/capture"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/views"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file serves an agent's transcript, the page of one of its calls, and that call's raw values.

func (h *Handlers) showTranscript(c echo.Context) error {
	parameters, err := logParameters(c)
	if err != nil {
		return err
	}
	parameters, err = joinFilterParts(parameters)
	if err != nil {
		return err
	}
	if err := checkTranscriptParameters(parameters); err != nil {
		return err
	}
	useBrowserZone(c, parameters)
	fixPeriod(parameters, h.Query.Now())
	search, err := transcriptQueryOf(c.Param("agent"), parameters)
	if err != nil {
		return err
	}
	transcript, err := h.Query.Transcript(c.Request().Context(), actorOf(c), search)
	form, status, err := filterForm(c, parameters, err)
	if err != nil {
		return err
	}
	return render(c, status, views.Transcript(views.TranscriptPage{Transcript: transcript, Query: search, Form: form}))
}

// transcriptParameters are all that the URL of a transcript may have.
var transcriptParameters = []string{"from", "to", page.PeriodParameter, page.ZoneParameter, "order", "past", "values"}

// checkTranscriptParameters drops the empty parameters of a transcript's URL. It refuses one that is unknown or given
// twice, since the page would otherwise show other calls than were asked for.
func checkTranscriptParameters(parameters url.Values) error {
	for name, values := range parameters {
		if !slices.Contains(transcriptParameters, name) {
			return fault.New(fault.Invalid, "A transcript has no parameter %q.", name)
		}
		// The form sends a day and a time under one name. Either may be empty.
		given := slices.DeleteFunc(slices.Clone(values), func(value string) bool { return value == "" })
		if len(given) > 1 {
			return fault.New(fault.Invalid, "The parameter %q is given twice, and takes one value.", name)
		}
		parameters[name] = given
		if len(given) == 0 {
			parameters.Del(name)
		}
	}
	return nil
}

func transcriptQueryOf(agentID string, parameters url.Values) (query.TranscriptQuery, error) {
	search := query.TranscriptQuery{
		AgentID: agentID, From: parameters.Get("from"), To: parameters.Get("to"),
		Period: parameters.Get(page.PeriodParameter), Zone: parameters.Get(page.ZoneParameter), Order: audit.NewestFirst,
	}
	order := parameters.Get("order")
	switch order {
	case "", "newest":
	case "oldest":
		search.Order = audit.OldestFirst
	default:
		return search, fault.New(fault.Invalid, "The order must be newest or oldest, not %q.", order)
	}
	values := parameters.Get("values")
	if values != "" && values != "shown" {
		return search, fault.New(fault.Invalid, "The parameter values must be shown or empty, not %q.", values)
	}
	search.Values = values == "shown"
	var err error
	search.Past, err = recordNumber(cmp.Or(parameters.Get("past"), "0"))
	return search, err
}

func (h *Handlers) showCall(c echo.Context) error { return h.renderCall(c, query.Mask) }

func (h *Handlers) revealCall(c echo.Context) error { return h.renderCall(c, query.Reveal) }

func callOf(c echo.Context) query.CallRef {
	return query.CallRef{AgentID: c.Param("agent"), Call: c.Param("call")}
}

func (h *Handlers) renderCall(c echo.Context, secrets query.Secrets) error {
	given := url.Values{}
	if typed := c.QueryParam(page.ZoneParameter); typed != "" {
		given.Set(page.ZoneParameter, typed)
	}
	useBrowserZone(c, given)
	zone, err := query.ParseZone(given.Get(page.ZoneParameter))
	if err != nil {
		return err
	}
	call, err := h.Query.TranscriptCall(c.Request().Context(), actorOf(c), callOf(c), secrets)
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.TranscriptCall(call, secrets, zone))
}

func (h *Handlers) showRawValue(c echo.Context) error { return h.renderRawValue(c, query.Mask) }

func (h *Handlers) revealRawValue(c echo.Context) error { return h.renderRawValue(c, query.Reveal) }

// renderRawValue sends one part of a call's arguments or result as indented JSON.
func (h *Handlers) renderRawValue(c echo.Context, secrets query.Secrets) error {
	of := cmp.Or(capture.Part(c.QueryParam("of")), capture.Arguments)
	if of != capture.Arguments && of != capture.Result {
		return fault.New(fault.Invalid, "A call has arguments and a result, and no %q.", of)
	}
	number, err := strconv.Atoi(cmp.Or(c.QueryParam("part"), "1"))
	if err != nil {
		return fault.New(fault.Invalid, "The part must be a number.")
	}
	part, err := h.Query.TranscriptJSON(c.Request().Context(), actorOf(c), callOf(c), of, number, secrets)
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.RawValue(callOf(c), of, part, secrets))
}
