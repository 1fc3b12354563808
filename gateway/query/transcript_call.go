package query

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/capture"
	"github.com/countersign-mcp/countersign/gateway/display"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/preview"
)

// This file reads one call of a transcript, with its values in full.

// maxLaidOutResult is the size of the largest result that a call's page lays out. A larger one is read as raw JSON.
const maxLaidOutResult = 4 << 20

var errNoCall = fault.New(fault.NotFound, "There is no such call, or it is not one that you may see.")

// A CallRef names one call of an agent. Call is the id of its request, or the number of one of its records.
type CallRef struct{ AgentID, Call string }

// A TranscriptCall is one call with the values that this person may read. Each is nil if there is none.
type TranscriptCall struct {
	Agent TranscriptAgent
	TranscriptRow
	Fields      *display.Arguments
	Answer      *Answer
	ServerError *ServerError
}

// Masked reports whether any of its values has a mask.
func (c *TranscriptCall) Masked() bool {
	return c.Fields != nil && c.Fields.Masked ||
		c.Answer != nil && c.Answer.Masked ||
		c.ServerError != nil && c.ServerError.Masked
}

// An Answer is a result, laid out for a page.
type Answer struct {
	// Parts are its first texts. Others counts the further texts, and the parts that are not text.
	Parts  []PreviewPart
	Others int
	Masked bool
}

// TranscriptCall returns one call. If it has values that this person may read, it takes a step-up and is recorded.
func (s *Service) TranscriptCall(
	ctx context.Context, actor access.Actor, ref CallRef, secrets Secrets,
) (TranscriptCall, error) {
	rd, call, err := s.openCall(ctx, actor, ref)
	if err != nil || !call.HasValues() {
		return call, err
	}
	if err := rd.recordCallReading(ctx, &call, "the arguments and result", secrets); err != nil {
		return TranscriptCall{}, err
	}
	call.Fields, err = rd.layOutArguments(ctx, &call.TranscriptRow, secrets)
	if err != nil {
		return TranscriptCall{}, fmt.Errorf("laying out a call's arguments: %w", err)
	}
	call.Answer, err = rd.layOutResult(ctx, &call.TranscriptRow, secrets)
	if err != nil {
		return TranscriptCall{}, fmt.Errorf("laying out a call's result: %w", err)
	}
	call.ServerError, err = rd.serverError(ctx, call.request, secrets)
	return call, err
}

// TranscriptJSON returns one page of a call's arguments or result as JSON. It takes a step-up, and is recorded.
func (s *Service) TranscriptJSON(
	ctx context.Context, actor access.Actor, ref CallRef, part capture.Part, number int, secrets Secrets,
) (display.Part, error) {
	rd, call, err := s.openCall(ctx, actor, ref)
	if err != nil {
		return display.Part{}, err
	}
	if !call.Readable || call.value(part).AdminsOnly {
		return display.Part{}, fault.New(fault.Forbidden, "Only the agent's user and admins may read a call's values.")
	}
	notKept := fault.New(fault.NotFound, "This value is not kept.")
	if !call.value(part).Kept {
		return display.Part{}, notKept
	}
	if err := rd.recordCallReading(ctx, &call, fmt.Sprintf("the raw %s (part %d)", part, number), secrets); err != nil {
		return display.Part{}, err
	}
	value, err := rd.readValue(ctx, &call.TranscriptRow, part)
	if err != nil {
		return display.Part{}, err
	}
	if value == nil {
		return display.Part{}, notKept
	}
	page, err := display.JSON(value, number, secrets == Reveal)
	if err == nil && (number < 1 || number > page.Of) {
		return display.Part{}, fault.New(fault.NotFound, "There is no such part. The last is %d.", page.Of)
	}
	return page, err
}

// openCall starts a reading, and describes a call that this person may see in its agent's transcript.
func (s *Service) openCall(ctx context.Context, actor access.Actor, ref CallRef) (*reading, TranscriptCall, error) {
	rd, agent, err := s.openTranscript(ctx, actor, ref.AgentID)
	if err != nil {
		return nil, TranscriptCall{}, err
	}
	first, outcome, err := rd.callRecords(ctx, ref.Call)
	if err != nil && !errors.Is(err, errNoCall) {
		return nil, TranscriptCall{}, explainBreak(err)
	}
	isOthers := first.AgentID != agent.ID || agent.OnlyOwn && first.UserID != actor.User.ID
	if err != nil || isOthers || rd.hidesCall(&first.Event) {
		return nil, TranscriptCall{}, rd.noCall(ctx)
	}
	stored, err := rd.readCalls(ctx, first)
	if err != nil {
		return nil, TranscriptCall{}, err
	}
	return rd, TranscriptCall{Agent: agent, TranscriptRow: rd.transcriptRow(first, outcome, stored)}, nil
}

// callRecords returns what transcriptRow needs of the call that a CallRef names.
func (rd *reading) callRecords(ctx context.Context, call string) (audit.Record, *audit.Event, error) {
	if approval.IsRequestID(call) {
		opened, err := rd.oldestRecords(ctx, audit.Filter{ConfirmationID: call}, 1)
		if err != nil {
			return audit.Record{}, nil, err
		}
		if len(opened) == 0 || !beginsCall(&opened[0].Event) {
			return audit.Record{}, nil, errNoCall
		}
		return opened[0], nil, nil
	}
	seq, err := audit.ParseSeq(call)
	if err != nil {
		return audit.Record{}, nil, errNoCall
	}
	record, err := audit.Get(ctx, rd.db, rd.snap.ID, seq)
	switch {
	case fault.CodeOf(err) == fault.NotFound, err == nil && !InTranscript(&record.Event):
		return audit.Record{}, nil, errNoCall
	case err != nil:
		return audit.Record{}, nil, err
	case record.ConfirmationID != "":
		return rd.callRecords(ctx, record.ConfirmationID)
	case isOutcome(&record.Event):
		started, exists, err := audit.Start(ctx, rd.db, record)
		if !exists {
			return record, &record.Event, err // The commit of the start failed. The outcome says as much about the call.
		}
		record = started
	case !strings.HasSuffix(record.Event.Event, audit.StartedSuffix):
		return record, nil, nil
	}
	outcome, ended, err := audit.Outcome(ctx, rd.db, record)
	if !ended {
		return record, nil, err
	}
	return record, &outcome.Event, nil
}

// recordCallReading records that this person is about to read one call's values.
func (rd *reading) recordCallReading(ctx context.Context, call *TranscriptCall, what string, secrets Secrets) error {
	e := audit.ByActor(TranscriptRead, rd.actor)
	if secrets == Reveal {
		e.Event = TranscriptRevealed
	}
	e.Server = call.Server
	e.Tool = call.Tool
	e.Subject = fmt.Sprintf("%s of the call of record %d", what, call.Seq)
	if call.request != nil {
		e.ConfirmationID = call.id
	} else {
		e.CallID = call.id
	}
	return rd.recordReading(ctx, call.Agent, e)
}

func (rd *reading) layOutArguments(
	ctx context.Context, row *TranscriptRow, secrets Secrets,
) (*display.Arguments, error) {
	value, err := rd.readValue(ctx, row, capture.Arguments)
	if value == nil {
		return nil, err
	}
	call := rd.displayCall(row, value)
	call.Revealed = secrets == Reveal
	arguments, err := display.Read(call)
	return &arguments, err
}

func (rd *reading) layOutResult(ctx context.Context, row *TranscriptRow, secrets Secrets) (*Answer, error) {
	if row.Result.Size > maxLaidOutResult {
		return nil, nil //nolint:nilnil // the page then offers the raw JSON
	}
	value, err := rd.readValue(ctx, row, capture.Result)
	if value == nil {
		return nil, err
	}
	texts, others := textsOf(value)
	shown := min(len(texts), preview.MaxTexts)
	answer := &Answer{Others: others + len(texts) - shown}
	for _, text := range texts[:shown] {
		part, masked, err := previewPart(text, secrets)
		if err != nil {
			return nil, err
		}
		answer.Parts = append(answer.Parts, part)
		answer.Masked = answer.Masked || masked
	}
	return answer, nil
}
