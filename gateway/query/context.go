package query

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/display"
	"github.com/countersign-mcp/countersign/store"
)

// This file reads what else a request's agent has done lately, which helps an approver to judge the request.

// Context is what else a request's requester has done.
type Context struct {
	// Calls are the latest, newest first, whether or not they were held.
	Calls []Call
	// Similar counts how the agent's earlier requests for the same tool ended, among its last 200 for any tool.
	Similar map[approval.State]int
	// RevokedGrant is set while the request is pending, if a person had revoked a grant that might have covered it.
	RevokedGrant *approval.RevokedGrant
	// InTranscript is whether this person may see the request in its agent's transcript.
	InTranscript bool
}

// A Call is one of a requester's other calls.
type Call struct {
	Server, Tool string
	// Result is a request's state, or "refused".
	Result string
	At     time.Time
	// RequestID is set if it has a request that this person may know of.
	RequestID string
	// Summary is nil unless it has a request whose arguments this person may see. Captured ones are left out.
	Summary *display.Summary
}

const (
	// maxRecentCalls is how many other calls a Context lists.
	maxRecentCalls = 6
	// maxEventsScanned is how many events are read to find them, both before and after the request was opened.
	maxEventsScanned = 300
)

// contextOf returns the context of a request. It is empty for a person who may know only its status.
func (rd *reading) contextOf(ctx context.Context, request *approval.Request) (Context, error) {
	if rd.statusOnly(request) {
		return Context{}, nil
	}
	earlier, err := rd.earlierRequests(ctx, request)
	if err != nil {
		return Context{}, fmt.Errorf("reading the agent's earlier requests: %w", err)
	}
	result := Context{
		Similar:      rd.countSimilar(request, earlier),
		InTranscript: rd.actor.Can(access.ReadAudit) || access.ReadsValuesOf(rd.actor.User, request.UserID),
	}
	if request.State == approval.Pending {
		result.RevokedGrant, err = rd.approvals.RevokedGrant(ctx, rd.actor, request)
		if err != nil {
			return Context{}, err
		}
	}
	result.Calls, err = rd.otherCalls(ctx, request, earlier)
	if err != nil {
		return Context{}, fmt.Errorf("reading the agent's other calls: %w", err)
	}
	return result, nil
}

// earlierRequests returns the last 200 requests of a request's agent, up to that request.
func (rd *reading) earlierRequests(ctx context.Context, request *approval.Request) ([]*approval.Request, error) {
	until := store.Millis(request.CreatedAt)
	return approval.FromRows(rd.db.Read.ListAgentRequests(ctx, request.TenantID, request.AgentID, until))
}

// countSimilar counts the earlier requests by the same requester for the same tool, by how they ended.
func (rd *reading) countSimilar(request *approval.Request, earlier []*approval.Request) map[approval.State]int {
	counts := map[approval.State]int{}
	for _, other := range earlier {
		state := rd.state(other)
		if other.ID != request.ID && state.Ended() && sameRequesterAndTool(other, request) {
			counts[state]++
		}
	}
	return counts
}

// recentEvents yields a requester's latest events since a request was opened, and then its latest ones before that.
// One search usually finds both. But an agent that repeats its call for hours fills it with repeats, and then a second
// search begins where the request was opened.
func (rd *reading) recentEvents(ctx context.Context, request *approval.Request) iter.Seq2[audit.Record, error] {
	return func(yield func(audit.Record, error) bool) {
		// The filter has no From, since a search would then read all of a busy agent's records of that hour.
		filter := audit.Filter{AgentID: request.AgentID, UserID: request.UserID}
		var since, before int
		for range 2 {
			stoppedEarly := false
			for record, err := range audit.Skim(ctx, rd.db, rd.snap.ID, filter) {
				_, unfinished := errors.AsType[audit.UnfinishedError](err)
				if record.CreatedAt.Before(request.CreatedAt) {
					before++
				} else {
					since++
				}
				if unfinished || since > maxEventsScanned {
					stoppedEarly = true
					break
				}
				if !yield(record, err) || before >= maxEventsScanned {
					return
				}
				filter.Before = record.Seq
			}
			if !stoppedEarly {
				return
			}
			since = 0
			filter.To = request.CreatedAt
		}
	}
}

// callEvents are the events that say what became of a call.
var callEvents = []string{audit.ToolExecuted, audit.ToolHeld, audit.ToolRefused}

// otherCallRecords returns a record for each of the latest calls of a request's requester, apart from that request.
func (rd *reading) otherCallRecords(ctx context.Context, request *approval.Request) ([]audit.Record, error) {
	var records []audit.Record
	seen := map[string]bool{request.ID: true}
	for record, err := range rd.recentEvents(ctx, request) {
		if err != nil {
			return nil, err
		}
		if seen[record.ConfirmationID] || !slices.Contains(callEvents, record.Event.Event) {
			continue
		}
		if record.UserID == rd.actor.User.ID && rd.hidesCall(&record.Event) {
			continue
		}
		if record.ConfirmationID != "" {
			seen[record.ConfirmationID] = true
		}
		records = append(records, record)
		if len(records) == maxRecentCalls {
			break
		}
	}
	return records, nil
}

// otherCalls describes the calls that otherCallRecords finds. Most of their requests are among the earlier or the open
// ones, which have been read already.
func (rd *reading) otherCalls(
	ctx context.Context, request *approval.Request, earlier []*approval.Request,
) ([]Call, error) {
	records, err := rd.otherCallRecords(ctx, request)
	if err != nil {
		return nil, err
	}
	requests, err := rd.requestsOf(ctx, records, slices.Concat(rd.knownOpen, earlier))
	if err != nil {
		return nil, err
	}
	if err := rd.prepareSummaries(ctx, slices.Collect(maps.Values(requests))); err != nil {
		return nil, err
	}
	var calls []Call
	for _, record := range records {
		call := Call{Server: record.Server, Tool: record.Tool, Result: record.Result, At: record.CreatedAt}
		if other := requests[record.ConfirmationID]; other != nil {
			call.Result = string(rd.state(other))
			if other.VisibleTo(rd.actor.User) {
				call.RequestID = other.ID
			}
			var row Row
			if err := rd.summarize(ctx, &row, other); err != nil {
				return nil, err
			}
			call.Summary = row.Summary
		}
		calls = append(calls, call)
	}
	return calls, nil
}
