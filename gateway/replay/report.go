package replay

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file has the result of a replay, and adds it up.

// A Report is what a change would have done to the recorded calls of a period. Its JSON is documented.
type Report struct {
	Period config.Duration `json:"period"`
	// AffectedTools counts the tools that the change can affect, and Calls the recorded calls to them.
	AffectedTools int   `json:"affectedTools"`
	Calls         int64 `json:"calls"`
	// InForce compares the configurations as they are, so a call that is only observed passes.
	InForce Comparison `json:"inForce"`
	// IfEnforced compares them as if neither had observe mode. It is nil unless that says something more.
	IfEnforced *Comparison `json:"ifEnforced,omitzero"`
	// NotKept lists the calls that could not be judged, because a condition reads arguments that were not kept.
	// They are among Calls, and in no comparison.
	NotKept []ToolCalls `json:"notKept"`
	// ByRemovedAgents counts the calls of agents that no longer exist. They are not among Calls.
	ByRemovedAgents int64 `json:"byRemovedAgents"`
	// ArchivedUntil is set if the period reaches into the archived part of the log. Calls up to then are not replayed.
	ArchivedUntil time.Time `json:"archivedUntil,omitzero"`

	// Unread counts the calls that could not be judged, because reading their arguments takes a step-up.
	Unread int64 `json:"-"`
	// Unfinished is set if a quick replay has looked at only the newest calls of the period.
	Unfinished bool `json:"-"`
}

// ToolCalls is a number of calls to a tool.
type ToolCalls struct {
	Server string `json:"server"`
	Tool   string `json:"tool"`
	Calls  int64  `json:"calls"`
}

// A Comparison counts the calls that go differently. Each list has only rows with a difference, the largest first.
type Comparison struct {
	Total Counts `json:"total"`
	// ByTool has rows named "TOOL on SERVER", and ByPerson rows named by the address of the agent's user.
	ByTool   []Row `json:"byTool"`
	ByPerson []Row `json:"byPerson"`
	// ByApprover counts the holds that each approver, group or "admins" gains or loses.
	ByApprover []Row `json:"byApprover"`
}

// A Row is the counts for one tool, person or approver.
type Row struct {
	Name string `json:"name"`
	Counts
}

// Counts are numbers of calls. One that was held and is now refused counts under both FewerHolds and MoreRefusals.
type Counts struct {
	MoreHolds     int64 `json:"moreHolds"`
	FewerHolds    int64 `json:"fewerHolds"`
	MoreRefusals  int64 `json:"moreRefusals"`
	FewerRefusals int64 `json:"fewerRefusals"`
	// OtherApproval counts the calls that are held either way, but for another confirmation or other approvers.
	OtherApproval int64 `json:"otherApproval"`
}

func (c Counts) plus(d Counts) Counts {
	return Counts{
		MoreHolds: c.MoreHolds + d.MoreHolds, FewerHolds: c.FewerHolds + d.FewerHolds,
		MoreRefusals: c.MoreRefusals + d.MoreRefusals, FewerRefusals: c.FewerRefusals + d.FewerRefusals,
		OtherApproval: c.OtherApproval + d.OtherApproval,
	}
}

func (c Counts) sum() int64 {
	return c.MoreHolds + c.FewerHolds + c.MoreRefusals + c.FewerRefusals + c.OtherApproval
}

// difference counts some calls that have one fate before the change, and another after it.
func difference(old, now fate, calls int64) Counts {
	when := func(condition bool) int64 {
		if condition {
			return calls
		}
		return 0
	}
	sameApproval := old.confirmation == now.confirmation && slices.Equal(old.approvers, now.approvers)
	return Counts{
		MoreHolds: when(now.held && !old.held), FewerHolds: when(old.held && !now.held),
		MoreRefusals: when(now.refused && !old.refused), FewerRefusals: when(old.refused && !now.refused),
		OtherApproval: when(old.held && now.held && !sameApproval),
	}
}

// A tally is a Report in the making.
type tally struct {
	calls, unread, byRemovedAgents int64
	inForce, ifEnforced            comparisonTally
	notKept                        map[toolName]int64
	// observed is whether any call was to a tool that is still observed after the change.
	observed bool
}

type comparisonTally struct {
	total                    Counts
	tools, people, approvers rowTally
}

// A rowTally has counts by the name of their row.
type rowTally map[string]Counts

func newTally() *tally {
	empty := func() comparisonTally {
		return comparisonTally{tools: rowTally{}, people: rowTally{}, approvers: rowTally{}}
	}
	return &tally{inForce: empty(), ifEnforced: empty(), notKept: map[toolName]int64{}}
}

func (t *tally) add(c *caller, judged fates, calls int64) {
	t.calls += calls
	t.observed = t.observed || c.tool.observed
	t.inForce.add(c, judged[before], judged[after], calls)
	t.ifEnforced.add(c, judged[enforcedBefore], judged[enforcedAfter], calls)
}

func (t *tally) addNotKept(c *caller, calls int64) {
	t.calls += calls
	t.notKept[c.tool.toolName] += calls
}

func (t *tally) addUnread(calls int64) {
	t.calls += calls
	t.unread += calls
}

func (t *comparisonTally) add(c *caller, old, now fate, calls int64) {
	counts := difference(old, now, calls)
	if counts.sum() == 0 {
		return
	}
	t.total = t.total.plus(counts)
	t.tools.add(c.tool.tool+" on "+c.tool.server, counts)
	t.people.add(c.email, counts)
	for _, approver := range now.approvers {
		switch {
		case !slices.Contains(old.approvers, approver):
			t.approvers.add(string(approver), Counts{MoreHolds: calls})
		case old.confirmation != now.confirmation:
			t.approvers.add(string(approver), Counts{OtherApproval: calls})
		}
	}
	for _, approver := range old.approvers {
		if !slices.Contains(now.approvers, approver) {
			t.approvers.add(string(approver), Counts{FewerHolds: calls})
		}
	}
}

func (t rowTally) add(name string, counts Counts) { t[name] = t[name].plus(counts) }

func (t *tally) report() *Report {
	r := &Report{Calls: t.calls, Unread: t.unread, ByRemovedAgents: t.byRemovedAgents, InForce: t.inForce.comparison()}
	ifEnforced := t.ifEnforced.comparison()
	if t.observed && !reflect.DeepEqual(ifEnforced, r.InForce) {
		r.IfEnforced = &ifEnforced
	}
	for name, calls := range t.notKept {
		r.NotKept = append(r.NotKept, ToolCalls{Server: name.server, Tool: name.tool, Calls: calls})
	}
	slices.SortFunc(r.NotKept, func(a, b ToolCalls) int {
		return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Server, b.Server), cmp.Compare(a.Tool, b.Tool))
	})
	return r
}

func (t *comparisonTally) comparison() Comparison {
	return Comparison{Total: t.total, ByTool: t.tools.rows(), ByPerson: t.people.rows(), ByApprover: t.approvers.rows()}
}

func (t rowTally) rows() []Row {
	var rows []Row
	for name, counts := range t {
		rows = append(rows, Row{Name: name, Counts: counts})
	}
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Or(cmp.Compare(b.sum(), a.sum()), cmp.Compare(a.Name, b.Name)) })
	return rows
}
