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

// milestones are the events of a timeline, with the most to show of each. They are
// searched for one by one, since an agent that polls writes thousands of others between them.
var milestones = map[string]int{
	audit.ToolHeld: 1, audit.ToolStarted: 5, audit.ToolExecuted: 5,
	audit.Approved: 20, audit.Denied: 1, audit.Covered: 1, audit.Expired: 1, audit.Revoked: 1, audit.Withdrawn: 1,
	audit.GrantCreated: 1, audit.GrantRevoked: 1, Revealed: 10,
	notify.Sent: 20, notify.Failed: 5, audit.Escalated: 5,
}

// whilePending are the milestones that come before any decision. To look for another, such as the start
// of a run, would read each block of the log that has both a repeat of this call and any other call's start.
var whilePending = []string{audit.ToolHeld, audit.Approved, Revealed, notify.Sent, notify.Failed, audit.Escalated}

func (rd *reading) timeline(ctx context.Context, request *approval.Request) ([]Step, error) {
	var records []audit.Record
	for event, most := range milestones {
		if request.State == approval.Pending && !slices.Contains(whilePending, event) {
			continue
		}
		for record, err := range audit.Search(ctx, rd.db, rd.snap.ID, audit.Filter{ConfirmationID: request.ID, Event: event}, audit.OldestFirst) {
			if err != nil {
				return nil, err
			}
			records = append(records, record)
			if most--; most == 0 {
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
