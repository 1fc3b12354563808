package query

import (
	"context"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/display"
	"github.com/countersign-mcp/countersign/gateway/fault"
)

// This file reads the arguments of a request, with likely secrets masked unless the person asks to see them.

// Revealed is the event of a person seeing a request's arguments without masks.
const Revealed = "approval.revealed"

// Secrets says whether values in the arguments that look like secrets are shown.
type Secrets bool

// Mask hides likely secrets. Reveal shows them, but only after that has been recorded in the log.
const (
	Mask   Secrets = false
	Reveal Secrets = true
)

// A HeldCall is a request's arguments as fields, with its preview.
type HeldCall struct {
	// Arguments are nil once they have been erased. Preview is nil then too, and if the tool had none.
	Arguments *display.Arguments
	Preview   *Preview
}

// Call returns what a request would run, and what that would change.
func (s *Service) Call(ctx context.Context, actor access.Actor, requestID string, secrets Secrets) (HeldCall, error) {
	rd, view, err := s.view(ctx, actor, requestID)
	if err != nil {
		return HeldCall{}, err
	}
	return rd.heldCall(ctx, view, secrets)
}

func (rd *reading) heldCall(ctx context.Context, view approval.View, secrets Secrets) (HeldCall, error) {
	raw, err := rd.rawArguments(ctx, view, secrets)
	if raw == nil {
		return HeldCall{}, err
	}
	stored, err := rd.storedPreview(ctx, view.Request)
	if err != nil {
		return HeldCall{}, err
	}
	call := approval.DisplayCall(rd.snap, view.Request, raw)
	call.Revealed = secrets == Reveal
	call.Preview = stored.presentText()
	arguments, err := display.Read(call)
	if err != nil {
		return HeldCall{}, err
	}
	preview, err := stored.layOut(secrets)
	return HeldCall{Arguments: &arguments, Preview: preview}, err
}

// ArgumentsJSON returns one part of a request's arguments as JSON.
func (s *Service) ArgumentsJSON(
	ctx context.Context,
	actor access.Actor,
	requestID string,
	number int,
	secrets Secrets,
) (display.Part, error) {
	rd, view, err := s.view(ctx, actor, requestID)
	if err != nil {
		return display.Part{}, err
	}
	raw, err := rd.rawArguments(ctx, view, secrets)
	if err != nil {
		return display.Part{}, err
	}
	if raw == nil {
		const message = "These arguments have been erased: their retention period is over."
		return display.Part{}, fault.New(fault.NotFound, message)
	}
	part, err := display.JSON(raw, number, secrets == Reveal)
	if err == nil && (number < 1 || number > part.Of) {
		return display.Part{}, fault.New(fault.NotFound, "There is no such part. The last is %d.", part.Of)
	}
	return part, err
}

// rawArguments returns a request's arguments as they are stored, or nil once they have been erased. With Reveal, it
// first records who saw them.
func (rd *reading) rawArguments(ctx context.Context, view approval.View, secrets Secrets) ([]byte, error) {
	raw, err := rd.approvals.Arguments(ctx, rd.actor, view.Request)
	if raw == nil || secrets == Mask {
		return raw, err
	}
	event := audit.ByActor(Revealed, rd.actor)
	event.AgentID = view.AgentID
	event.AgentName = agentName(rd.snap.Agent(view.AgentID))
	event.Server = view.Server
	event.Tool = view.Tool
	event.RiskLevel = view.Risk
	event.ConfirmationID = view.ID
	event.TraceID = view.TraceID
	event.InputHash = view.InputHash
	if err := rd.db.WriteTenant(ctx, event.TenantID, audit.Prepare(event)); err != nil {
		return nil, fmt.Errorf("recording that secrets are revealed: %w", err)
	}
	return raw, nil
}
