package query

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/search"
)

// This file lists the values by which a tenant's log can be filtered.

// Choices are the known values for the log's filters.
type Choices struct {
	// People ends with those who have been removed.
	People, Agents []Named
	// Validities are the longest time boxes that policies name.
	Validities []config.Validity
	// These come from the log itself, so they include what has since been removed.
	Events, Servers, Tools, Results []string
}

// Named is the id of a person or an agent, with its name.
type Named struct {
	ID, Name string
	// Email and Removed are set only for a person. The ID of a removed one is empty if the log does not say it.
	Email   string
	Removed bool
	// Keywords are the texts by which a search finds it.
	Keywords []string
}

func (n Named) sameName(other Named) bool { return strings.EqualFold(n.Name, other.Name) }

// maxChoices is how many values of one kind are read from the log.
const maxChoices = 200

func (rd *reading) logChoices(ctx context.Context) (Choices, error) {
	people, err := rd.logPeople(ctx)
	if err != nil {
		return Choices{}, err
	}
	choices := Choices{People: people}
	for _, policy := range rd.snap.Policies {
		if policy.Validity != nil {
			choices.Validities = append(choices.Validities, *policy.Validity)
		}
	}
	for _, agent := range rd.snap.Agents {
		keywords := search.AgentTexts(agent, rd.snap.User(agent.UserID))
		choices.Agents = append(choices.Agents, Named{ID: agent.ID, Name: agent.Name, Keywords: keywords})
	}
	byFacet := map[string]*[]string{
		"event":  &choices.Events,
		"server": &choices.Servers,
		"tool":   &choices.Tools,
		"result": &choices.Results,
	}
	for facet, list := range byFacet {
		terms, err := rd.db.Read.ListTerms(ctx, rd.snap.ID, facet, maxChoices)
		if err != nil {
			return Choices{}, fmt.Errorf("listing each %s in the log: %w", facet, err)
		}
		*list = terms
	}
	if len(choices.Tools) == maxChoices {
		// The log may have more tools. One that is not listed is found only when it is typed in its exact letter
		// case, so at least the current tools are added.
		for _, server := range rd.snap.Servers {
			for _, tool := range rd.snap.Server(server.Name).Pinned() {
				choices.Tools = append(choices.Tools, tool.Name)
			}
		}
		slices.Sort(choices.Tools)
		choices.Tools = slices.Compact(choices.Tools)
	}
	return choices, nil
}
