package query

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/capture"
	"github.com/countersign-mcp/countersign/gateway/display"
	"github.com/countersign-mcp/countersign/gateway/preview"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file records the reading of a transcript's values, reads them, and puts each on one line.

// The events of a person reading the values in a transcript: with likely secrets masked, and without masks.
const (
	TranscriptRead     = "transcript.read"
	TranscriptRevealed = "transcript.revealed"
)

// transcriptBudget is how many bytes of large values one page of a transcript may decrypt. It is below a list of
// requests' budget, because nobody decides by these lines.
const transcriptBudget = 512 << 10

// recordReading checks the step-up, and makes the record of a reading durable. No value may be read before it returns.
func (rd *reading) recordReading(ctx context.Context, agent TranscriptAgent, e audit.Event) error {
	if err := rd.actor.NeedFresh(access.OwnAgents, rd.now); err != nil {
		return err
	}
	e.AgentID = agent.ID
	e.AgentName = agent.Name
	if err := rd.db.WriteTenant(ctx, e.TenantID, audit.Prepare(e)); err != nil {
		return fmt.Errorf("recording that a transcript is read: %w", err)
	}
	return nil
}

// summarizeValues adds a line for each value of these calls that this person may read.
func (rd *reading) summarizeValues(ctx context.Context, agent TranscriptAgent, rows []TranscriptRow) error {
	var read []int64
	for _, row := range rows {
		if row.HasValues() {
			read = append(read, row.Seq)
		}
	}
	if len(read) == 0 {
		return nil
	}
	e := audit.ByActor(TranscriptRead, rd.actor)
	e.Subject = fmt.Sprintf("summaries of the calls from record %d to record %d", slices.Min(read), slices.Max(read))
	if err := rd.recordReading(ctx, agent, e); err != nil {
		return err
	}
	rd.bytesLeft = transcriptBudget
	for i := range rows {
		if err := rd.summarizeCall(ctx, &rows[i]); err != nil {
			return fmt.Errorf("summarizing the call of record %d: %w", rows[i].Seq, err)
		}
	}
	return nil
}

func (rd *reading) summarizeCall(ctx context.Context, row *TranscriptRow) error {
	for _, part := range []capture.Part{capture.Arguments, capture.Result} {
		kept := row.value(part)
		if !kept.Kept || !rd.canDecrypt(kept.Size) {
			continue
		}
		rd.bytesLeft -= kept.Size
		value, err := rd.readValue(ctx, row, part)
		if err != nil {
			return err
		}
		if value == nil {
			continue
		}
		summary, err := rd.summarizeValue(row, part, value)
		if err != nil {
			return err
		}
		kept.Summary = &summary
	}
	failure, err := rd.storedError(ctx, row.request)
	if failure == nil || failure.Text == "" {
		return err
	}
	summary, err := display.SummarizeText(failure.Text)
	row.Error = &summary
	return err
}

func (r *TranscriptRow) value(part capture.Part) *KeptValue {
	if part == capture.Result {
		return &r.Result
	}
	return &r.Arguments
}

// readValue returns one of a call's values as a JSON object. If it has just been erased, it returns nil and notes that
// in the row.
func (rd *reading) readValue(ctx context.Context, row *TranscriptRow, part capture.Part) (value []byte, err error) {
	kept := row.value(part)
	switch {
	case !kept.Kept:
		return nil, nil
	case kept.withRequest:
		value, err = rd.approvals.Arguments(ctx, rd.actor, row.request)
	default:
		value, err = capture.Read(ctx, rd.db, rd.snap.ID, row.id, part)
	}
	if value == nil {
		*kept = KeptValue{}
		return nil, err
	}
	// The gateway passes on a result that package display would refuse, such as one that has a name twice.
	if !jsontext.Value(value).IsValid() {
		return wire.Object{{Name: "text", Value: wire.String(strings.ToValidUTF8(string(value), "\uFFFD"))}}.Raw(), nil
	}
	return value, nil
}

// displayCall describes a call's arguments to package display.
func (rd *reading) displayCall(row *TranscriptRow, arguments []byte) display.Call {
	request := row.request
	if request == nil {
		request = &approval.Request{UserID: row.userID, Server: row.Server, Tool: row.Tool}
	}
	return approval.DisplayCall(rd.snap, request, arguments)
}

// summarizeValue puts a call's arguments, or the first text of its result, on one line.
func (rd *reading) summarizeValue(row *TranscriptRow, part capture.Part, value []byte) (display.Summary, error) {
	if part == capture.Arguments {
		return display.Summarize(rd.displayCall(row, value))
	}
	texts, _ := textsOf(value)
	if len(texts) == 0 {
		return display.Summary{}, nil
	}
	if object := asObject(wire.Raw(texts[0])); object != nil {
		return display.Summarize(display.Call{Arguments: object})
	}
	return display.SummarizeText(texts[0])
}

// textsOf returns the texts in the response of a tool, a resource or a prompt, and counts its other parts.
// A response of any other shape is one text.
func textsOf(response []byte) (texts []string, others int) {
	message, err := wire.Parse(response)
	if err != nil {
		return []string{string(response)}, 0
	}
	parts := message.Result.Get("contents") // of a resource
	if messages, _ := wire.ParseArray(message.Result.Get("messages")); messages != nil {
		for i, raw := range messages {
			promptMessage, _ := wire.ParseObject(raw)
			messages[i] = promptMessage.Object("content").Raw()
		}
		parts = wire.Array(messages...)
	}
	if parts != nil {
		message.Result = message.Result.With("content", parts)
	}
	if message.Error == nil && message.Result.Get("content") == nil {
		return []string{string(message.Result.Raw())}, 0
	}
	return preview.Texts(message)
}
