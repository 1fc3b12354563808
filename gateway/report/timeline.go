package report

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify"
)

// A Step is one event in the life of a request.
type Step struct {
	Event, Result string
	// Who is the person who acted, or the agent's user.
	Who    string
	Method config.Method
	// Channel and Notice say where a notification went, and what it was.
	Channel string
	Notice  notify.Kind
	At      time.Time
	// Seq is its record in the log, for a person who may read that.
	Seq int64
	// Receipt is the record of a consent whose receipt this person may have.
	Receipt int64
}

// A milestone is an event of a timeline, with the most to show of it and a time before which there is none.
type milestone struct {
	event string
	most  int
	from  time.Time
}

// milestonesOf returns those that a request can have reached. They are searched for one by one, since an agent that polls
// writes thousands of other events between them. The log's index knows only blocks, so a search reads each block that
// has both a repeat of this call and that event of any call: what agents cause must not be looked for before its time.
func milestonesOf(view approval.View) []milestone {
	// Another replica's clock may be a little behind.
	const skew = time.Minute
	decided, ended := view.DecidedAt.Add(-skew), view.EndedAt.Add(-skew)
	all := []milestone{
		{event: audit.ToolHeld, most: 1}, {event: audit.Escalated, most: 5}, {event: Revealed, most: 10},
		{event: notify.Sent, most: 20}, {event: notify.Failed, most: 5},
	}
	if len(view.Decisions) > 0 {
		all = append(all, milestone{event: audit.Approved, most: 20})
	}
	if !view.DecidedAt.IsZero() {
		all = append(all, []milestone{
			{audit.Covered, 1, decided}, {audit.GrantCreated, 1, decided}, {audit.GrantRevoked, 1, decided},
			{audit.ToolStarted, 5, decided}, {audit.ToolExecuted, 5, decided},
		}...)
	}
	if view.State.Ended() {
		all = append(all, []milestone{{audit.Denied, 1, ended}, {audit.Expired, 1, ended}, {audit.Revoked, 1, ended}, {audit.Withdrawn, 1, ended}}...)
	}
	return all
}

func (rd *reading) timeline(ctx context.Context, view approval.View) ([]Step, error) {
	var records []audit.Record
	for _, m := range milestonesOf(view) {
		filter := audit.Filter{ConfirmationID: view.ID, Event: m.event, From: m.from}
		for record, err := range audit.Search(ctx, rd.db, rd.snap.ID, filter, audit.OldestFirst) {
			if err != nil {
				return nil, err
			}
			records = append(records, record)
			if m.most--; m.most == 0 {
				break
			}
		}
	}
	slices.SortFunc(records, func(a, b audit.Record) int { return cmp.Compare(a.Seq, b.Seq) })
	steps := make([]Step, len(records))
	for i, r := range records {
		steps[i] = Step{Event: r.Event.Event, Result: r.Result, Who: r.UserName, At: r.CreatedAt}
		if channel, ok := strings.CutPrefix(r.Subject, "channel "); ok {
			steps[i].Channel = channel
		}
		if r.Event.Event == notify.Sent {
			steps[i].Notice = notify.Kind(r.Reason)
		}
		if r.Consent != nil {
			steps[i].Method = r.Consent.Method
		}
		if hasReceipt(rd.actor, &r.Event) {
			steps[i].Receipt = r.Seq
		}
		if rd.actor.Can(access.ReadAudit) {
			steps[i].Seq = r.Seq
		}
	}
	return steps, nil
}
