package handlers

import (
	"context"
	"errors"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/policy/rows"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/gateway/search"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/views"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file serves the page "Try a call".

// tryCall shows the form, and the trial of the call if one is given. The form posts the call, which keeps its
// arguments out of browser histories and logs. A link may also give the call in its query.
func (h *Handlers) tryCall(c echo.Context, tenant *snapshot.Snapshot) error {
	values, err := c.FormParams()
	if err != nil {
		return err
	}
	shown := views.Form{Values: values}
	choices := tryChoices(tenant, values.Get("tool"))
	noCall := c.Request().Method != post && (!values.Has("agent") || !values.Has("tool"))
	if noCall || page.SearchesAnyPicker(values) {
		return render(c, http.StatusOK, views.TryCall(shown, choices, nil))
	}
	trial, err := whileBrowserWaits(c, func(ctx context.Context) (*query.Trial, error) {
		return h.Query.Try(ctx, actorOf(c), values.Get("agent"), values.Get("tool"), values.Get("arguments"))
	})
	if e, ok := errors.AsType[*fault.Error](err); ok && e.Field != "" {
		shown.Field = e.Field
		shown.Problem = e.Message
		return render(c, statusOf(e), views.TryCall(shown, choices, nil))
	}
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.TryCall(shown, choices, trial))
}

// tryChoices lists the agents and tools that the form offers, and the arguments of the tool that is chosen.
func tryChoices(tenant *snapshot.Snapshot, chosenTool string) views.TryChoices {
	var choices views.TryChoices
	for _, agent := range tenant.Agents {
		user := tenant.User(agent.UserID)
		choices.Agents = append(choices.Agents, page.Box{
			Value:    agent.Name,
			Label:    agent.Name + " for " + user.DisplayName(),
			Keywords: search.AgentTexts(agent, user),
		})
	}
	for _, tool := range tenant.Selected(&config.Policy{}) { // An empty policy selects every tool.
		label := tool.Server.Name + ": " + tool.Name
		choices.Tools = append(choices.Tools, views.Option{Value: tool.Qualified(), Label: label})
	}

	tool := tenant.QualifiedTool(chosenTool)
	if tool == nil {
		return choices
	}
	definition, _ := wire.ParseObject(tool.JSON) // It was parsed when it was pinned.
	for _, argument := range rows.Arguments([]wire.Object{definition.Object("inputSchema")}) {
		if name := argument.Subject.Words(); tool.Declares(name) {
			choices.ArgumentNames = append(choices.ArgumentNames, name)
		}
	}
	return choices
}
