package report

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// A LogQuery is a filter as a person typed it. A person is a name, an address or an id; an agent, a name or an id.
type LogQuery struct {
	// Ledger limits it to consents.
	Ledger                                                    bool
	From, To                                                  string
	Event, Person, Agent, Server, Tool, Risk, Result, Request string
}

func (q LogQuery) filter(snap *snapshot.Snapshot, known Choices) (audit.Filter, error) {
	word := func(typed string) string { return strings.ToLower(strings.TrimSpace(typed)) }
	f := audit.Filter{
		Event: word(q.Event), Result: word(q.Result), RiskLevel: config.Risk(word(q.Risk)), ConfirmationID: word(q.Request),
		UserID: identify(q.Person, known.People), AgentID: identify(q.Agent, known.Agents),
		Server: respell(q.Server, known.Servers), Tool: respell(q.Tool, known.Tools),
	}
	if q.Ledger {
		f.Event = audit.Approved
	}
	if user := snap.UserByEmail(q.Person); user != nil {
		f.UserID = user.ID
	}
	var fromErr, toErr error
	f.From, fromErr = parseMoment(q.From, "from", 0)
	f.To, toErr = parseMoment(q.To, "to", 24*time.Hour)
	switch {
	case slices.ContainsFunc(known.People, Named{Name: f.UserID}.sameName):
		return f, fault.New(fault.Invalid, "Several people are called %q. Give an address.", f.UserID).On("person")
	case f.RiskLevel != "" && !slices.Contains(config.Risks, f.RiskLevel):
		return f, fault.New(fault.Invalid, "%q is not a risk level.", q.Risk).On("risk")
	case !f.To.IsZero() && !f.To.After(f.From):
		return f, fault.New(fault.Invalid, "The end must be after the start.").On("to")
	default:
		return f, cmp.Or(fromErr, toErr)
	}
}

// identify returns the id of the one thing that has this name. Otherwise it is taken for an id, perhaps of something removed.
func identify(typed string, things []Named) string {
	wanted := Named{Name: strings.TrimSpace(typed)}
	if i := slices.IndexFunc(things, wanted.sameName); i >= 0 && !slices.ContainsFunc(things[i+1:], wanted.sameName) {
		return things[i].ID
	}
	return wanted.Name
}

// respell returns a name as the log spells it. An exact match comes first, since tools may differ by case alone.
func respell(typed string, names []string) string {
	typed = strings.TrimSpace(typed)
	if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, typed) }); i >= 0 && !slices.Contains(names, typed) {
		return names[i]
	}
	return typed
}

// parseMoment reads a time in UTC unless it has an offset. A bare date stands for its midnight plus afterMidnight.
func parseMoment(typed, field string, afterMidnight time.Duration) (time.Time, error) {
	clean := strings.ToUpper(strings.Replace(strings.TrimSpace(typed), " ", "T", 1))
	if clean == "" {
		return time.Time{}, nil
	}
	if day, err := time.Parse(time.DateOnly, clean); err == nil {
		return day.Add(afterMidnight), nil
	}
	for _, layout := range []string{"2006-01-02T15:04", "2006-01-02T15:04:05", time.RFC3339} {
		if moment, err := time.Parse(layout, clean); err == nil {
			return moment.UTC(), nil
		}
	}
	return time.Time{}, fault.New(fault.Invalid, "%q is not a time. Write 2026-12-31, or 2026-12-31T09:30.", typed).On(field)
}

// Choices are the values that the log's filters offer.
type Choices struct {
	People, Agents                  []Named
	Events, Servers, Tools, Results []string
}

// Named is a thing's id with what it is called.
type Named struct{ ID, Name string }

func (n Named) sameName(other Named) bool { return strings.EqualFold(n.Name, other.Name) }

const maxChoices = 200

func (s *Service) choices(ctx context.Context, snap *snapshot.Snapshot) (Choices, error) {
	var c Choices
	for _, user := range snap.Users {
		c.People = append(c.People, Named{user.ID, user.DisplayName()})
	}
	for _, agent := range snap.Agents {
		c.Agents = append(c.Agents, Named{agent.ID, agent.Name})
	}
	// These come from the log itself, so that they include what has since been removed.
	for facet, terms := range map[string]*[]string{"event": &c.Events, "server": &c.Servers, "tool": &c.Tools, "result": &c.Results} {
		for last := ""; len(*terms) < maxChoices; *terms = append(*terms, last) {
			var err error
			if last, err = s.db.Read.NextTerm(ctx, snap.ID, facet, last); errors.Is(err, store.ErrNotFound) {
				break
			} else if err != nil {
				return c, err
			}
		}
	}
	return c, nil
}
