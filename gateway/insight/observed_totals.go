package insight

import (
	"context"
	"time"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file keeps the running totals of observed calls. They are series of their own kinds, so no other figure
// includes them.

// The counts of those series. A stored Tally has a fixed number of counts, so these share the places of three that
// such a series has no other use for.
const (
	wouldHold   = Held
	wouldRefuse = Denied
	wouldDiffer = Repeated
)

// A Scope selects the observed calls to one server, or those that one policy would apply to. At most one field is set.
// The zero Scope selects all.
type Scope struct{ Server, Policy string }

// A division is a way to divide the observed calls of a scope.
type division string

// The divisions. A series of people or of approvers has the user's id, or the approver, in the place of its tool.
const (
	byTool     division = "tool"
	byPerson   division = "person"
	byApprover division = "approver"
)

// observedByPolicy is the kind that has one series for each policy which would have applied.
const observedByPolicy Kind = "observed by policy"

// kind returns the kind of the series that divide a scope. Each scope has kinds of its own, so that a page reads one
// row for each person, and not one for each person, server and policy.
func (s Scope) kind(by division) Kind {
	kind := "observed by " + string(by)
	switch {
	case s.Server != "":
		kind += " on server " + s.Server
	case s.Policy != "":
		kind += " under policy " + s.Policy
	}
	return Kind(kind)
}

// observedCount says what an event counts as, if it is the first of a call that enforcing would have changed.
func observedCount(e *audit.Event) (Count, bool) {
	switch {
	case e.Event == audit.ToolStarted && e.Observed == config.WouldHold:
		return wouldHold, true
	case e.Event == audit.ToolStarted && e.Observed == config.WouldRefuse:
		return wouldRefuse, true
	default:
		return wouldDiffer, approval.OpensRequest(e) && e.ObservedConfirmation != ""
	}
}

// countObserved adds an event to the series of observed calls that it belongs to.
func (b *batch) countObserved(ctx context.Context, e *audit.Event) error {
	count, isObserved := observedCount(e)
	if !isObserved {
		return nil
	}
	var all []Series
	scopes := []Scope{{}, {Server: e.Server}}
	for _, name := range e.ObservedPolicies {
		scopes = append(scopes, Scope{Policy: name})
		all = append(all, Series{Kind: observedByPolicy, Policy: name})
	}
	for _, scope := range scopes {
		all = append(all,
			Series{Kind: scope.kind(byTool), Server: e.Server, Tool: e.Tool},
			Series{Kind: scope.kind(byPerson), Tool: e.UserID},
		)
		for _, approver := range e.ObservedApprovers {
			all = append(all, Series{Kind: scope.kind(byApprover), Tool: string(approver)})
		}
	}
	for _, series := range all {
		tally, err := b.tally(ctx, series, e.CreatedAt.Truncate(time.Hour))
		if err != nil {
			return err
		}
		tally.Counts[count]++
	}
	return nil
}

var (
	observedCounter = counter{
		describe(
			"calls_observed_total",
			"Calls that passed in observe mode, by what enforcing would have done.",
			toolLabels,
			"observed",
		),
		map[string]Count{string(config.WouldHold): wouldHold, string(config.WouldRefuse): wouldRefuse},
	}
	observingDesc = describe("observing", "1 for each server and policy in observe mode.", nil, "tenant", "kind", "name")
)

// collectObserved sends one tenant's metrics of observe mode.
func (c collector) collectObserved(ctx context.Context, snap *snapshot.Snapshot, out sink) error {
	tools, err := c.configured(ctx, snap, Scope{}.kind(byTool), time.Time{})
	if err != nil {
		return err
	}
	for _, row := range tools {
		out.count(observedCounter, row, []string{snap.Name, row.Server, row.Tool})
	}
	for _, item := range observing(snap) {
		if item.Server != "" {
			out.gauge(observingDesc, 1, snap.Name, "server", item.Server)
		} else {
			out.gauge(observingDesc, 1, snap.Name, "policy", item.Policy)
		}
	}
	return nil
}
