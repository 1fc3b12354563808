package query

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

// This file finds the events of one request in the log.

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

// maxSteps is how many records of each event a timeline lists at most.
var maxSteps = map[string]int{
	audit.ToolHeld:       1,
	audit.Escalated:      5,
	audit.ApproversAdded: 5,
	Revealed:             10,
	notify.Sent:          20,
	notify.Failed:        5,
	audit.Approved:       20,
	audit.Covered:        1,
	audit.GrantCreated:   1,
	audit.GrantRevoked:   1,
	audit.ToolStarted:    5,
	audit.ToolExecuted:   5,
	audit.Denied:         1,
	audit.Expired:        1,
	audit.Revoked:        1,
	audit.Withdrawn:      1,
}

// fewRecords is how many records of a request are read before its events are searched for one by one.
const fewRecords = 24

// timelineRecords returns the records of a request's timeline, oldest first.
//
// Most requests have few records, and one search finds them all.
// Otherwise each event is searched for separately, because an agent that polls writes thousands of other records.
// The log's index knows only blocks of records, so a search reads every block that has both a repeat of this call and
// that event of any call. To keep that cheap, it looks only for events that the request's state makes possible, and
// only from the moment when they became possible.
func (rd *reading) timelineRecords(ctx context.Context, view approval.View) ([]audit.Record, error) {
	oldest, err := rd.oldestRecords(ctx, audit.Filter{ConfirmationID: view.ID}, fewRecords)
	if err != nil {
		return nil, err
	}
	search := func(filter audit.Filter, limit int) ([]audit.Record, error) {
		if len(oldest) < fewRecords {
			return selectRecords(oldest, filter, limit), nil
		}
		return rd.oldestRecords(ctx, filter, limit)
	}
	var records []audit.Record
	find := func(filter audit.Filter, events ...string) error {
		filter.ConfirmationID = view.ID
		for _, event := range events {
			filter.Event = event
			found, err := search(filter, maxSteps[event])
			if err != nil {
				return err
			}
			records = append(records, found...)
		}
		return nil
	}

	if view.GrantID != "" {
		if err := find(audit.Filter{From: view.DecidedAt}, audit.Covered); err != nil {
			return nil, err
		}
	}
	if len(view.Decisions) > 0 {
		if err := find(audit.Filter{}, audit.Approved); err != nil {
			return nil, err
		}
	}
	if len(records) > 0 && !view.DecidedAt.IsZero() && view.State != approval.Denied {
		afterApproval := audit.Filter{After: slices.MaxFunc(records, bySeq).Seq}
		err := find(afterApproval, audit.GrantCreated, audit.GrantRevoked, audit.ToolStarted, audit.ToolExecuted)
		if err != nil {
			return nil, err
		}
	}
	if view.State.Ended() {
		err := find(audit.Filter{From: view.EndedAt}, audit.Denied, audit.Expired, audit.Revoked, audit.Withdrawn)
		if err != nil {
			return nil, err
		}
	}
	atAnyTime := []string{audit.ToolHeld, audit.Escalated, audit.ApproversAdded, Revealed, notify.Sent, notify.Failed}
	if err := find(audit.Filter{}, atAnyTime...); err != nil {
		return nil, err
	}
	slices.SortFunc(records, bySeq)
	return records, nil
}

func bySeq(a, b audit.Record) int { return cmp.Compare(a.Seq, b.Seq) }

// selectRecords returns the first of one request's records that pass a filter for an event, up to a limit.
func selectRecords(records []audit.Record, filter audit.Filter, limit int) (selected []audit.Record) {
	for _, record := range records {
		if len(selected) < limit && record.Event.Event == filter.Event && filter.Keeps(&record.Event) {
			selected = append(selected, record)
		}
	}
	return selected
}

// oldestRecords returns the oldest records that pass a filter, up to a limit.
func (rd *reading) oldestRecords(ctx context.Context, filter audit.Filter, limit int) ([]audit.Record, error) {
	var records []audit.Record
	for record, err := range audit.Search(ctx, rd.db, rd.snap.ID, filter, audit.OldestFirst) {
		if err != nil {
			return nil, err
		}
		records = append(records, record)
		if len(records) == limit {
			break
		}
	}
	return records, nil
}

// timeline returns what has happened to a request, oldest first. A step names its record only if this person may
// read that.
func (rd *reading) timeline(ctx context.Context, view approval.View) ([]Step, error) {
	records, err := rd.timelineRecords(ctx, view)
	if err != nil {
		return nil, err
	}
	steps := make([]Step, len(records))
	for i, record := range records {
		step := Step{Event: record.Event.Event, Result: record.Result, Who: record.UserName, At: record.CreatedAt}
		if channel, ok := strings.CutPrefix(record.Subject, "channel "); ok {
			step.Channel = channel
		}
		if step.Event == notify.Sent {
			step.Notice = notify.Kind(record.Reason)
		}
		if record.Consent != nil {
			step.Method = record.Consent.Method
		}
		if hasReceipt(rd.actor, &record.Event) {
			step.Receipt = record.Seq
		}
		if rd.actor.Can(access.ReadAudit) {
			step.Seq = record.Seq
		}
		steps[i] = step
	}
	return steps, nil
}
