package query

import (
	"context"
	"time"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/display"
)

// This file makes the short form of a request that lists use, and limits how much a list may decrypt.

// A Row is the main facts about a request, as a list shows them.
type Row struct {
	ID           string
	State        approval.State
	Risk         config.Risk
	Server, Tool string
	AgentID      string
	// Agent and User are the names of the agent and of the person for whom it acts.
	Agent, User          string
	CreatedAt, ExpiresAt time.Time
	// Reason says why it was denied or revoked, or why its outcome is unknown.
	Reason string
	// AgentWaiting is whether a call is waiting for the decision at this moment.
	AgentWaiting bool
	// AskedAgain is whether the agent asks after a denial. ByGrant is whether a grant approved the request.
	AskedAgain, ByGrant bool
	// Sent is whether the call is known to have gone to its server.
	// After a restore from a backup, a request can have an unknown outcome and not be Sent.
	Sent bool
	// Summary is nil if the person may not see the arguments, or they are erased or too large to read for a list.
	Summary *display.Summary
	// Size is that of the arguments, in bytes. TooLarge is whether that is why there is no Summary.
	Size     int64
	TooLarge bool
}

const (
	// decryptBudget is how many bytes of arguments one reading may decrypt.
	decryptBudget = 8 << 20
	// smallArguments is the size up to which arguments are decrypted even when the budget is used up, so that large
	// requests cannot hide the summaries of small ones.
	smallArguments = 4 << 10
)

// state returns a request's state. One that is past its deadline has ended, even before the sweep has stored that.
func (rd *reading) state(request *approval.Request) approval.State {
	state, _ := request.StateAt(rd.now)
	return state
}

// row returns a request's row without a summary, which summarize adds.
func (rd *reading) row(request *approval.Request) Row {
	state := rd.state(request)
	return Row{
		ID:           request.ID,
		State:        state,
		Risk:         request.Risk,
		Server:       request.Server,
		Tool:         request.Tool,
		AgentID:      request.AgentID,
		Agent:        agentName(rd.snap.Agent(request.AgentID)),
		User:         personName(rd.snap.User(request.UserID)),
		CreatedAt:    request.CreatedAt,
		ExpiresAt:    request.ExpiresAt,
		Reason:       request.Reason,
		AgentWaiting: state == approval.Pending && rd.now.Before(request.WaitingUntil),
		AskedAgain:   request.AskedAgain,
		ByGrant:      request.GrantID != "",
		Sent:         !request.ClaimedAt.IsZero(),
	}
}

// canDecrypt reports whether arguments of this size fit into the budget. The caller then takes them from bytesLeft.
func (rd *reading) canDecrypt(size int64) bool {
	return size <= approval.SummaryLimit && size <= max(rd.bytesLeft, smallArguments)
}

// summarize adds the arguments' summary to a request's row, for a person who may see them.
func (rd *reading) summarize(ctx context.Context, row *Row, request *approval.Request) error {
	if !request.CanBeReviewedBy(rd.actor.User) {
		return nil
	}
	row.Size = request.InputSize
	if !request.Summarized(rd.snap) {
		if !rd.canDecrypt(request.InputSize) {
			row.TooLarge = true
			return nil
		}
		rd.bytesLeft -= request.InputSize
		rd.decrypted++
	}
	summary, err := rd.approvals.Summary(ctx, rd.actor, rd.snap, request, rd.sealed)
	row.Summary = summary
	return err
}
