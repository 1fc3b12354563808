package query

import (
	"context"
	"errors"
	"fmt"
	"iter"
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

// Context returns the context of a request. It is empty for a person who may know only its status.
func (s *Service) Context(ctx context.Context, actor access.Actor, requestID string) (Context, error) {
	rd, view, err := s.view(ctx, actor, requestID)
	if err != nil || rd.statusOnly(view.Request) {
		return Context{}, err
	}
	result := Context{InTranscript: actor.Can(access.ReadAudit) || access.ReadsValuesOf(actor.User, view.UserID)}
	result.Similar, err = rd.countSimilar(ctx, view.Request)
	if err != nil {
		return Context{}, fmt.Errorf("reading the agent's earlier requests: %w", err)
	}
	if view.State == approval.Pending {
		result.RevokedGrant, err = s.approvals.RevokedGrant(ctx, actor, view.Request)
		if err != nil {
			return Context{}, err
		}
	}
	result.Calls, err = rd.otherCalls(ctx, view.Request)
	if err != nil {
		return Context{}, fmt.Errorf("reading the agent's other calls: %w", err)
	}
	return result, nil
}

// countSimilar counts the earlier requests by the same requester for the same tool, by how they ended.
func (rd *reading) countSimilar(ctx context.Context, request *approval.Request) (map[approval.State]int, error) {
	rows, err := rd.db.Read.ListAgentRequests(ctx, request.TenantID, request.AgentID, store.Millis(request.CreatedAt))
	if err != nil {
		return nil, err
	}
	counts := map[approval.State]int{}
	for _, row := range rows {
		other, err := approval.FromRow(row)
		if err != nil {
			return nil, err
		}
		state := rd.state(other)
		if other.ID != request.ID && state.Ended() && sameRequesterAndTool(other, request) {
			counts[state]++
		}
	}
	return counts, nil
}

// recentEvents yields a requester's latest events since a request was opened, and then its latest ones before that.
// There are two searches because an agent that repeats its call for hours would fill a single one with repeats.
func (rd *reading) recentEvents(ctx context.Context, request *approval.Request) iter.Seq2[audit.Record, error] {
	return func(yield func(audit.Record, error) bool) {
		for _, period := range []struct{ from, to time.Time }{{from: request.CreatedAt}, {to: request.CreatedAt}} {
			// The filter has no From, since a search would then read all of a busy agent's records of that hour.
			filter := audit.Filter{AgentID: request.AgentID, UserID: request.UserID, To: period.to}
			scanned := 0
			for record, err := range audit.Skim(ctx, rd.db, rd.snap.ID, filter) {
				scanned++
				_, unfinished := errors.AsType[audit.UnfinishedError](err)
				isTooOld := err == nil && record.CreatedAt.Before(period.from)
				if unfinished || isTooOld || scanned > maxEventsScanned {
					break
				}
				if !yield(record, err) {
					return
				}
			}
		}
	}
}

// callEvents are the events that say what became of a call.
var callEvents = []string{audit.ToolExecuted, audit.ToolHeld, audit.ToolRefused}

// otherCalls returns the latest calls of a request's requester, apart from that request. A held call is listed once.
func (rd *reading) otherCalls(ctx context.Context, request *approval.Request) ([]Call, error) {
	var calls []Call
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
		call := Call{Server: record.Server, Tool: record.Tool, Result: record.Result, At: record.CreatedAt}
		if record.ConfirmationID != "" {
			seen[record.ConfirmationID] = true
			other, err := rd.request(ctx, record.ConfirmationID)
			if err != nil {
				return nil, err
			}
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
		if len(calls) == maxRecentCalls {
			break
		}
	}
	return calls, nil
}
