package insight

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/fault"
)

// This file reads the figures that the overview page shows for a period.

// A Period is some whole steps, in UTC. The last is the present hour or day, or the week that ends today.
type Period struct {
	Name, Label string
	Steps       int
	Step        time.Duration
}

var (
	last24Hours = Period{"24h", "24 hours", 24, time.Hour}
	// month is the default period, and the one that gates are judged on.
	month = Period{"30d", "30 days", 30, day}
)

// Periods lists those that can be asked for.
var Periods = []Period{
	last24Hours,
	{"7d", "7 days", 7, day},
	month,
	{"90d", "90 days", 90, day},
	{"52w", "52 weeks", 52, 7 * day},
}

// PeriodNamed returns one of the Periods, or the default for no name.
func PeriodNamed(name string) (Period, error) {
	name = cmp.Or(strings.ToLower(strings.TrimSpace(name)), month.Name)
	var names []string
	for _, p := range Periods {
		if p.Name == name {
			return p, nil
		}
		names = append(names, p.Name)
	}
	return Period{}, fault.New(fault.Invalid, "The period must be one of %s.", strings.Join(names, ", "))
}

// start returns when the period begins, if it is to include now.
func (p Period) start(now time.Time) time.Time {
	unit := min(p.Step, day)
	return now.Truncate(unit).Add(unit - time.Duration(p.Steps)*p.Step)
}

// An Overview is the figures of one series for a period, and of its parts.
type Overview struct {
	Series
	Period Period
	Total  Tally
	Steps  []Step
	// Policies are in order of requests held, and Tools in order of calls.
	Policies, Tools []*Row
	Findings        []Finding
	// Observes is whether any server or policy is in observe mode.
	Observes bool
	// Behind is how many records of the log are not counted yet. It is 0 if they are fewer than one batch.
	Behind int64
}

// Overview returns a series' figures.
func (s *Service) Overview(ctx context.Context, actor access.Actor, of Series, period Period) (*Overview, error) {
	snap, err := s.authorize(ctx, actor, access.ReadAudit)
	if err != nil {
		return nil, err
	}
	overview := &Overview{Series: of, Period: period, Observes: snap.Observes()}
	now := s.db.Now()
	from := period.start(now)
	overview.Steps, overview.Total, err = s.steps(ctx, snap.ID, of, period, from)
	if err != nil {
		return nil, err
	}

	// Within one policy or one tool, the figures of the other are those of its gates.
	policies, tools := ByGate, ByGate
	switch of.Kind {
	case Whole:
		policies, tools = ByPolicy, ByTool
	case ByPolicy:
		policies = ByPolicy
	case ByTool:
		tools = ByTool
	default:
	}
	overview.Policies, err = s.rows(ctx, snap.ID, policies, from)
	if err != nil {
		return nil, err
	}
	overview.Tools, err = s.rows(ctx, snap.ID, tools, from)
	if err != nil {
		return nil, err
	}
	gates, err := s.rows(ctx, snap.ID, ByGate, month.start(now))
	if err != nil {
		return nil, err
	}
	behind, err := s.uncountedRecords(ctx, snap.ID)
	if err != nil {
		return nil, err
	}
	if behind >= batchSize {
		overview.Behind = behind
	}
	overview.Policies = rankWithin(overview.Policies, of, heldRequests)
	overview.Tools = rankWithin(overview.Tools, of, (*Tally).Calls)
	overview.Findings = slices.DeleteFunc(findings(snap, gates), func(f Finding) bool { return !of.includes(f.Series) })
	return overview, nil
}

// Gated returns those of its Tools that had requests, in order of requests held.
func (overview *Overview) Gated() []*Row {
	gated := slices.DeleteFunc(
		slices.Clone(overview.Tools),
		func(r *Row) bool { return r.Sum(Held, Approved, Denied, Expired, RanOnce, RanByGrant) == 0 },
	)
	return rankWithin(gated, Series{}, heldRequests)
}

// Called returns those of its Tools that had calls.
func (overview *Overview) Called() []*Row {
	return slices.DeleteFunc(slices.Clone(overview.Tools), func(r *Row) bool { return r.Calls() == 0 })
}

func heldRequests(t *Tally) int64 { return t.Counts[Held] }

// HasPolicy reports whether the series is of one policy.
func (s Series) HasPolicy() bool { return s.Kind == ByPolicy || s.Kind == ByGate }

// HasTool reports whether the series is of one tool.
func (s Series) HasTool() bool { return s.Kind == ByTool || s.Kind == ByGate }

// includes reports whether part is within s.
func (s Series) includes(part Series) bool {
	return (!s.HasPolicy() || s.Policy == part.Policy) && (!s.HasTool() || s.Server == part.Server && s.Tool == part.Tool)
}

// rankWithin returns the rows that are within a series, the largest first. It changes the given slice.
func rankWithin(rows []*Row, within Series, size func(*Tally) int64) []*Row {
	rows = slices.DeleteFunc(rows, func(r *Row) bool { return !within.includes(r.Series) })
	slices.SortStableFunc(rows, func(a, b *Row) int { return cmp.Compare(size(&b.Tally), size(&a.Tally)) })
	return rows
}
