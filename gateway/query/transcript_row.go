package query

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/capture"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/display"
	"github.com/countersign-mcp/countersign/gateway/guard"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file describes one call of a transcript, without reading its values.

// Refused is the outcome of a call that the gateway refused.
const Refused = "refused"

// A TranscriptRow is one call, with its repeats, its decision and its run.
type TranscriptRow struct {
	// Seq is the number of one of its records in the log.
	Seq int64
	At  time.Time
	// User is the name of the person for whom the agent acted then.
	User         string
	Server, Tool string
	// Subject takes the place of Tool for a resource or a prompt: the method, and the URI or name.
	Subject string
	// Count is set on a row that stands for a flood of like refusals.
	Count int64

	// RequestID is empty for a call that was passed or refused.
	RequestID string
	// Decisions are those on the request. If ByGrant is set, they are the approvals that made the grant.
	Decisions []Decision
	ByGrant   bool
	// Observed is what enforcing would have done, if the call passed only because of observe mode.
	Observed config.Observation

	// Outcome is a request's state, Refused or approval.NotSent. It is empty if the search for it stopped early.
	Outcome string
	Reason  string
	// Duration is how long the server took. It is nil if the call was not sent, or that is not known.
	Duration *time.Duration
	// Guardrails names those that changed or stopped the arguments or the result.
	Guardrails string

	// Readable is whether the agent acted for this person, or they are an admin. If not, the rest is empty.
	Readable          bool
	Arguments, Result KeptValue
	// Error is the start of the server's error for a request that failed. It is set only together with the summaries.
	Error *display.Summary

	// id is what its values are stored under. Request is nil if it has none.
	id, userID string
	request    *approval.Request
}

// A KeptValue says what has become of a call's arguments or result.
type KeptValue struct {
	// Kept is whether this person can read it.
	Kept bool
	Size int64
	// Omission and AdminsOnly say why a value that was to be captured is not Kept.
	Omission   capture.Omission
	AdminsOnly bool
	// EraseAt is zero for arguments that are stored with their request.
	EraseAt time.Time
	// Summary is set only if it was asked for, and the value is not too large to read for a list.
	Summary *display.Summary

	withRequest bool
}

// HasValues reports whether there is anything for this person to read.
func (r *TranscriptRow) HasValues() bool { return r.Arguments.Kept || r.Result.Kept }

// storedCalls is what the database has about some calls, besides their records. Each map is by the id of the call.
type storedCalls struct {
	requests  map[string]*approval.Request
	decisions map[string][]approval.Decision
	captured  map[string]map[capture.Part]capture.Description
	// withArguments are the requests that still have their arguments.
	withArguments []string
}

// readCalls reads what is stored about the calls that began with these records, in a fixed number of queries.
func (rd *reading) readCalls(ctx context.Context, firsts ...audit.Record) (stored storedCalls, err error) {
	var ids []string
	for _, first := range firsts {
		ids = append(ids, cmp.Or(first.ConfirmationID, first.CallID))
	}
	stored.captured, err = capture.Describe(ctx, rd.db, rd.snap.ID, ids...)
	if err != nil {
		return stored, err
	}
	stored.requests, err = rd.requestsOf(ctx, firsts, nil)
	if err != nil || len(stored.requests) == 0 {
		return stored, err
	}
	stored.decisions, err = rd.approvals.DecisionsBehind(ctx, rd.snap, slices.Collect(maps.Values(stored.requests)))
	if err != nil {
		return stored, err
	}
	stored.withArguments, err = rd.approvals.WithArguments(ctx, rd.snap.ID, ids...)
	return stored, err
}

// transcriptRow describes the call that began with a record. The outcome is the last record of a call without a
// request, or nil.
func (rd *reading) transcriptRow(first audit.Record, outcome *audit.Event, stored storedCalls) TranscriptRow {
	row := TranscriptRow{
		Seq: first.Seq, At: first.CreatedAt, User: first.UserName,
		Server: first.Server, Tool: first.Tool, Subject: cmp.Or(first.Subject, floodSubject(&first.Event)),
		Count: first.Count, RequestID: first.ConfirmationID, Observed: first.Observed,
		Outcome: first.Result, Guardrails: first.Guardrails,
		Readable: access.ReadsValuesOf(rd.actor.User, first.UserID),
		id:       cmp.Or(first.ConfirmationID, first.CallID), userID: first.UserID,
	}
	switch {
	case row.RequestID != "":
		rd.describeRequest(&row, stored)
	case outcome != nil:
		row.Outcome = outcome.Result
		row.Reason = outcome.Reason
		row.Guardrails = guard.JoinNames(row.Guardrails, outcome.Guardrails)
		if outcome.Result != approval.NotSent && outcome.Result != string(approval.Unknown) {
			row.Duration = new(time.Duration(outcome.DurationMS) * time.Millisecond)
		}
	case rd.explainsRefusal(&first.Event):
		row.Reason = first.Reason
	}
	if row.Readable && row.id != "" {
		rd.describeValues(&row, stored)
	}
	return row
}

// explainsRefusal reports whether this person may know why a call was refused. The reason can tell of a tool that is
// hidden from the agent, and its user may know no more of those than the agent does.
func (rd *reading) explainsRefusal(e *audit.Event) bool {
	if rd.actor.Can(access.ReadAudit) {
		return true
	}
	requester, exists := rd.snap.Requester(e.AgentID)
	tool := rd.snap.Server(e.Server).Tool(e.Tool)
	if e.Server == "" { // It was refused on the endpoint of all servers, before its tool was looked up.
		tool = rd.snap.QualifiedTool(e.Tool)
	}
	return exists && snapshot.Judge(requester, tool, nil).Listed()
}

// hidesCall reports whether the call that began with a record is kept from this person: a refused call to a tool that
// the agent cannot list. Even a row without a reason would tell whether the tool exists, because the log counts a
// flood of unknown names together, and each hidden tool by itself.
func (rd *reading) hidesCall(first *audit.Event) bool {
	return first.Event == audit.ToolRefused && first.ConfirmationID == "" && !rd.explainsRefusal(first)
}

// describeRequest fills in a call's decision and outcome from its request.
func (rd *reading) describeRequest(row *TranscriptRow, stored storedCalls) {
	request := stored.requests[row.RequestID]
	row.request = request
	row.Outcome = string(rd.state(request))
	row.Reason = request.Reason
	if request.State == approval.Succeeded || request.State == approval.Failed {
		row.Duration = new(max(0, request.EndedAt.Sub(request.ClaimedAt)))
	}
	row.ByGrant = request.GrantID != ""
	for _, decision := range stored.decisions[request.ID] {
		row.Decisions = append(row.Decisions, Decision{decision, personName(decision.User)})
	}
}

// describeValues fills in which of a call's values are kept.
func (rd *reading) describeValues(row *TranscriptRow, stored storedCalls) {
	row.Arguments = rd.keptValue(stored.captured[row.id], capture.Arguments)
	row.Result = rd.keptValue(stored.captured[row.id], capture.Result)
	if row.request != nil && slices.Contains(stored.withArguments, row.request.ID) {
		row.Arguments = KeptValue{Kept: true, Size: row.request.InputSize, withRequest: true}
	}
}

func (rd *reading) keptValue(captured map[capture.Part]capture.Description, part capture.Part) KeptValue {
	description, exists := captured[part]
	switch {
	case !exists:
		return KeptValue{}
	case !access.ReadsValuesOf(rd.actor.User, description.UserID):
		return KeptValue{AdminsOnly: true}
	default:
		return KeptValue{
			Kept: description.Omission == "", Size: description.Size,
			Omission: description.Omission, EraseAt: description.EraseAt,
		}
	}
}
