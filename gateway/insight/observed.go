package insight

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file reads what enforcing would cost: the calls of a period that observe mode let pass.

// A Cost counts the calls that enforcing every server and policy would have changed.
type Cost struct {
	// Held and Refused are calls that passed.
	Held, Refused int64
	// Different are calls that were held or covered by a grant, and that an observed policy would have judged
	// differently.
	Different int64
}

// Sum is the number of all of them.
func (c Cost) Sum() int64 { return c.Held + c.Refused + c.Different }

func (c *Cost) add(t *Tally) {
	c.Held += t.Counts[wouldHold]
	c.Refused += t.Counts[wouldRefuse]
	c.Different += t.Counts[wouldDiffer]
}

// Observed is what enforcing would have cost in a period, within a scope.
type Observed struct {
	Scope
	Period Period
	Total  Cost
	// Observing are the servers and policies within the scope that are in observe mode now.
	Observing []Observing
	// Each of these has the largest cost first. A call counts once for each approver that it would have named.
	Tools, People, Approvers []CostRow
	// Behind is as in an Overview.
	Behind int64
}

// Observing is a server or a policy in observe mode, with the cost of the calls in its scope.
type Observing struct {
	Scope
	// PolicyID is empty for a server.
	PolicyID string
	Cost
}

// A CostRow is the cost for one tool, person or approver.
type CostRow struct {
	Cost
	Name string
	// Server is set for a tool.
	Server string
	// UserID and Email are set for a person. One who has been removed has no Email.
	UserID, Email string
	// Deciders is set for an approver. It is how many people who can decide that approver stands for now.
	Deciders int
}

// Observed returns what enforcing would have cost.
func (s *Service) Observed(ctx context.Context, actor access.Actor, scope Scope, period Period) (*Observed, error) {
	snap, err := s.authorize(ctx, actor, access.ReadAudit)
	if err != nil {
		return nil, err
	}
	if scope.Server != "" && scope.Policy != "" {
		return nil, fault.New(fault.Invalid, "Name a server or a policy, but not both.")
	}
	found := &Observed{Scope: scope, Period: period}
	from := period.start(s.db.Now())
	rows := map[division][]*Row{}
	for _, by := range []division{byTool, byPerson, byApprover} {
		rows[by], err = s.rows(ctx, snap.ID, scope.kind(by), from)
		if err != nil {
			return nil, err
		}
	}
	for _, row := range rows[byTool] {
		found.Total.add(&row.Tally)
	}
	found.Tools = costRows(rows[byTool], func(of Series) CostRow { return CostRow{Name: of.Tool, Server: of.Server} })
	found.People = costRows(rows[byPerson], func(of Series) CostRow { return personRow(snap, of.Tool) })
	found.Approvers = costRows(rows[byApprover], func(of Series) CostRow {
		return approverRow(snap, config.Approver(of.Tool))
	})

	found.Observing = observing(snap)
	if scope == (Scope{}) {
		if err := s.addCosts(ctx, snap.ID, found.Observing, rows[byTool], from); err != nil {
			return nil, err
		}
	} else {
		found.Observing = slices.DeleteFunc(found.Observing, func(o Observing) bool { return o.Scope != scope })
		for i := range found.Observing {
			found.Observing[i].Cost = found.Total
		}
	}
	behind, err := s.uncountedRecords(ctx, snap.ID)
	if behind >= batchSize {
		found.Behind = behind
	}
	return found, err
}

// observing lists the servers and then the policies that are in observe mode, without their costs.
func observing(snap *snapshot.Snapshot) []Observing {
	var all []Observing
	for _, server := range snap.Servers {
		if server.Mode == config.Observe {
			all = append(all, Observing{Scope: Scope{Server: server.Name}})
		}
	}
	for _, p := range snap.Policies {
		if p.Mode == config.Observe {
			all = append(all, Observing{Scope: Scope{Policy: p.Name}, PolicyID: p.ID})
		}
	}
	return all
}

// addCosts fills in the cost of each observed server and policy. The tools are the rows of all observed calls.
func (s *Service) addCosts(ctx context.Context, tenantID string, all []Observing, tools []*Row, from time.Time) error {
	policies, err := s.rows(ctx, tenantID, observedByPolicy, from)
	if err != nil {
		return err
	}
	costs := map[Scope]*Cost{}
	for i := range all {
		costs[all[i].Scope] = &all[i].Cost
	}
	for _, row := range slices.Concat(tools, policies) {
		if cost := costs[Scope{Server: row.Server, Policy: row.Policy}]; cost != nil {
			cost.add(&row.Tally)
		}
	}
	return nil
}

// costRows gives each row its cost and its name, and sorts them.
func costRows(rows []*Row, named func(Series) CostRow) []CostRow {
	costs := make([]CostRow, len(rows))
	for i, row := range rows {
		costs[i] = named(row.Series)
		costs[i].add(&row.Tally)
	}
	slices.SortStableFunc(costs, func(a, b CostRow) int {
		return cmp.Or(cmp.Compare(b.Sum(), a.Sum()), cmp.Compare(a.Name, b.Name))
	})
	return costs
}

// personRow names the user of the agents that called.
func personRow(snap *snapshot.Snapshot, userID string) CostRow {
	user := snap.User(userID)
	if user == nil {
		return CostRow{Name: "A person who has been removed", UserID: userID}
	}
	return CostRow{Name: user.DisplayName(), UserID: userID, Email: user.Email}
}

// approverRow names an approver as a policy or a server named them, and counts the people behind that name.
func approverRow(snap *snapshot.Snapshot, approver config.Approver) CostRow {
	row := CostRow{Name: string(approver)}
	people := snap.Users
	includes := func(user *config.User) bool { return approver.Includes(user, "") }
	group, isGroup := approver.Group()
	switch {
	case approver == audit.Admins:
		row.Name = "The admins"
		includes = func(user *config.User) bool { return user.Role == config.Admin }
	case isGroup:
		row.Name = "The group " + group
	default:
		people = nil
		if user := snap.UserByEmail(string(approver)); user != nil {
			row = personRow(snap, user.ID)
			people = []*config.User{user}
		}
	}
	for _, user := range people {
		if includes(user) && access.Can(user, access.Decide) {
			row.Deciders++
		}
	}
	return row
}
