// Package replay judges recorded calls under two configurations, and counts what would have gone differently.
//
// Both configurations are judged the same way, so the counts show only what the change itself does. They are counts
// of calls: a replay knows nothing of the grants that approvers would have given.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// DefaultPeriod is how far back a replay goes, unless it is told otherwise.
const DefaultPeriod = config.Duration(30 * 24 * time.Hour)

// ArgumentsRead is the event of a replay that has read kept arguments. Its count is the number of calls.
const ArgumentsRead = "replay.arguments_read"

// A Question says what to replay.
type Question struct {
	// Before is the present configuration, and After is the one that is proposed.
	Before, After *snapshot.Snapshot
	Period        config.Duration
	// Quick bounds the work, for a page that is drawn at each edit. The report may then be Unfinished.
	Quick bool
}

const (
	// batchSize is how many calls wait to have their arguments read together.
	batchSize = 512
	// A quick replay stops once it has counted quickCalls, or read quickBytes of arguments.
	quickCalls = 1000
	quickBytes = 1 << 20
)

// errEnough ends a quick replay that has reached one of its bounds.
var errEnough = errors.New("a quick replay goes no further")

// Run replays the calls of a period, newest first. The actor must be an admin.
//
// A condition can test for any value, so a count can give an argument away. Kept arguments are therefore read only for
// an actor who has stepped up, and the reading is recorded before the report is returned.
func Run(ctx context.Context, db *store.Store, actor access.Actor, q Question) (*Report, error) {
	if actor.IsToken() {
		return nil, access.ErrNeedsPerson
	}
	if err := actor.Need(access.Administer); err != nil {
		return nil, err
	}
	now := db.Now()
	r := &run{
		Question: q, db: db, tenantID: actor.TenantID,
		mayRead: actor.NeedFresh(access.Administer, now) == nil,
		change:  newChange(q.Before, q.After, now),
		tally:   newTally(),
		waiting: map[string]*caller{},
	}
	since := now.Add(-time.Duration(q.Period))
	err := r.readLog(ctx, since)
	unfinished := errors.Is(err, errEnough)
	if err != nil && !unfinished {
		return nil, fmt.Errorf("replaying the recorded calls: %w", err)
	}
	if err := r.recordReading(ctx, actor); err != nil {
		return nil, err
	}
	archive, err := audit.ArchiveOf(ctx, db.Read, actor.TenantID)
	if err != nil {
		return nil, err
	}
	report := r.tally.report()
	if archive.Reaches(since) {
		report.ArchivedUntil = archive.Until
	}
	report.Period = q.Period
	report.AffectedTools = len(r.change.tools)
	report.Unfinished = unfinished
	return report, nil
}

// A run is the state of one replay.
type run struct {
	Question
	db       *store.Store
	tenantID string
	// mayRead is whether kept arguments may be read.
	mayRead bool
	change  *change
	tally   *tally

	// waiting has the calls whose arguments are to be read next, by the id under which those would be kept.
	waiting              map[string]*caller
	callsRead, bytesRead int64
}

// readLog counts each call that was recorded since a time.
func (r *run) readLog(ctx context.Context, since time.Time) error {
	if len(r.change.tools) == 0 {
		return nil
	}
	filter := r.change.filter()
	filter.From = since
	filter.AnyEvent = []string{audit.ToolStarted, audit.ToolHeld, audit.Covered, audit.ToolRefused}
	records := audit.Search(ctx, r.db, r.tenantID, filter, audit.NewestFirst)
	if r.Quick {
		records = audit.Skim(ctx, r.db, r.tenantID, filter)
	}
	for record, err := range records {
		hasEnough := r.Quick && r.tally.calls+int64(len(r.waiting)) >= quickCalls
		if hasEnough || errors.As(err, new(audit.UnfinishedError)) {
			return cmp.Or(r.judgeWaiting(ctx), errEnough)
		}
		if err != nil {
			return err
		}
		if err := r.add(ctx, &record.Event); err != nil {
			return err
		}
	}
	return r.judgeWaiting(ctx)
}

// callsIn returns how many calls a record stands for, so that each call is counted once however many records it has.
// A refusal counts only if a policy made it, since any other would have happened under either configuration.
func callsIn(e *audit.Event) int64 {
	switch {
	case approval.OpensRequest(e):
		return 1
	case e.ConfirmationID != "":
		return 0
	case e.Event == audit.ToolStarted:
		return 1
	case e.Event == audit.ToolRefused && snapshot.IsRefusalByPolicy(e.Reason):
		return max(e.Count, 1)
	default:
		return 0
	}
}

// add counts the calls of one record, or sets them aside until their arguments are read.
func (r *run) add(ctx context.Context, e *audit.Event) error {
	calls := callsIn(e)
	tool := r.change.tools[toolName{e.Server, e.Tool}]
	if calls == 0 || tool == nil {
		return nil
	}
	c := r.change.caller(tool, e.AgentID)
	switch {
	case c == nil:
		r.tally.byRemovedAgents += calls
	case !c.needsArguments:
		r.tally.add(c, c.always, calls)
	case e.Event == audit.ToolRefused: // A refused call's arguments are never kept.
		r.tally.addNotKept(c, calls)
	case !r.mayRead:
		r.tally.addUnread(calls)
	case e.ConfirmationID != "":
		r.waiting[e.ConfirmationID] = c
	default:
		r.waiting[e.CallID] = c
	}
	if len(r.waiting) < batchSize {
		return nil
	}
	return r.judgeWaiting(ctx)
}

// judgeWaiting reads the arguments of the calls that were set aside, and counts those calls.
func (r *run) judgeWaiting(ctx context.Context) error {
	ids := make([]string, 0, len(r.waiting))
	for id := range r.waiting {
		ids = append(ids, id)
	}
	err := approval.EachKeptArguments(ctx, r.db, r.tenantID, ids, func(id string, arguments []byte) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if r.Quick && r.bytesRead > quickBytes {
			return errEnough
		}
		r.callsRead++
		r.bytesRead += int64(len(arguments))
		c := r.waiting[id]
		delete(r.waiting, id)
		judged, err := r.change.judge(ctx, c, arguments)
		if err != nil {
			return err
		}
		r.tally.add(c, judged, 1)
		return nil
	})
	if err != nil {
		return err
	}
	for _, c := range r.waiting {
		r.tally.addNotKept(c, 1)
	}
	clear(r.waiting)
	return nil
}

// recordReading records that the replay has read arguments, if it has.
func (r *run) recordReading(ctx context.Context, actor access.Actor) error {
	if r.callsRead == 0 {
		return nil
	}
	e := audit.ByActor(ArgumentsRead, actor)
	filter := r.change.filter()
	e.Server = filter.Server
	e.Tool = filter.Tool
	e.Count = r.callsRead
	if err := r.db.WriteTenant(ctx, e.TenantID, audit.Prepare(e)); err != nil {
		return fmt.Errorf("recording the replay: %w", err)
	}
	return nil
}
