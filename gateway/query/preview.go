package query

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/display"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file reads what helps to judge a request's arguments: its preview, and the reason that its agent gave.
// Both are masked like the arguments, and are only for the people who may read those.

// A Preview is how a request's preview went, with its answer laid out for a page.
type Preview struct {
	approval.Preview
	// Parts are the texts of the answer, and NotText counts its other parts. Both are empty if Erased is set.
	Parts   []PreviewPart
	NotText int
	Erased  bool
	// Masked is whether any part has a mask.
	Masked bool
}

// A PreviewPart is one text of a preview's answer. One that is JSON has Fields, and any other has Text.
type PreviewPart struct {
	Text   display.Passage
	Fields []display.Field
	// Omitted counts the fields that do not fit.
	Omitted int
}

// A storedPreview is a preview as it is kept. Either part may be nil.
type storedPreview struct {
	state  *approval.Preview
	answer *approval.PreviewAnswer
}

func (rd *reading) storedPreview(ctx context.Context, request *approval.Request) (stored storedPreview, err error) {
	stored.state, err = rd.approvals.Preview(ctx, rd.actor, request)
	if err != nil || stored.state == nil || !stored.state.HasAnswer() {
		return stored, err
	}
	stored.answer, err = rd.approvals.PreviewAnswer(ctx, rd.actor, request)
	return stored, err
}

// presentText returns the text that the call may replace, or nil if the preview does not give it exactly.
// Text that a guardrail has changed does not: a call that wrote a mask over the real value would look like no change.
func (p storedPreview) presentText() *string {
	if p.answer == nil || p.state.State != approval.PreviewAnswered || p.state.Guardrails != "" {
		return nil
	}
	if len(p.answer.Texts) != 1 || p.answer.NotText > 0 {
		return nil
	}
	return &p.answer.Texts[0]
}

// layOut prepares the preview for a page. It returns nil if the request has none.
func (p storedPreview) layOut(secrets Secrets) (*Preview, error) {
	if p.state == nil {
		return nil, nil //nolint:nilnil // most tools have no preview
	}
	result := &Preview{Preview: *p.state}
	if p.answer == nil {
		result.Erased = p.state.HasAnswer()
		return result, nil
	}
	result.NotText = p.answer.NotText
	for _, text := range p.answer.Texts {
		part, masked, err := previewPart(text, secrets)
		if err != nil {
			return nil, fmt.Errorf("laying out the answer of a preview: %w", err)
		}
		result.Parts = append(result.Parts, part)
		result.Masked = result.Masked || masked
	}
	return result, nil
}

// previewPart lays out one text of an answer, and reports whether it has a mask.
func previewPart(text string, secrets Secrets) (part PreviewPart, masked bool, err error) {
	object := asObject(wire.Raw(text))
	if object == nil {
		part.Text, masked, err = maskedPassage(text, secrets)
		return part, masked, err
	}
	read, err := display.Read(display.Call{Arguments: object, Revealed: secrets == Reveal})
	return PreviewPart{Fields: read.Fields, Omitted: read.Omitted}, read.Masked, err
}

// maxListedItems is the length beyond which a list is shown as text. Few of its items would fit on a page as fields.
const maxListedItems = 1000

// asObject returns JSON that has at least one member or item as an object. The items of a list are named by their
// positions. For any other text it returns nil.
func asObject(text wire.Raw) wire.Raw {
	if !text.IsValid() {
		return nil
	}
	object, _ := wire.ParseObject(text)
	if text.Kind() == jsontext.KindBeginArray {
		items, _ := wire.ParseArray(text)
		if len(items) > maxListedItems {
			return nil
		}
		for i, item := range items {
			object = append(object, wire.Member{Name: strconv.Itoa(i + 1), Value: item})
		}
	}
	if len(object) == 0 {
		return nil
	}
	return object.Raw()
}

// maskedPassage prepares a text in the same way as an argument that is plain text.
func maskedPassage(text string, secrets Secrets) (_ display.Passage, masked bool, err error) {
	const name = "text"
	read, err := display.Read(display.Call{
		Arguments: wire.Object{{Name: name, Value: wire.String(text)}}.Raw(),
		Display:   map[string]config.DisplayType{name: config.DisplayText},
		Revealed:  secrets == Reveal,
	})
	if err != nil {
		return display.Passage{}, false, err
	}
	return read.Fields[0].Value, read.Masked, nil
}

// PreviewWaiting reports whether a request's preview is still under way.
func (s *Service) PreviewWaiting(ctx context.Context, actor access.Actor, requestID string) (bool, error) {
	_, view, err := s.view(ctx, actor, requestID)
	if err != nil {
		return false, err
	}
	preview, err := s.approvals.Preview(ctx, actor, view.Request)
	return preview != nil && preview.State == approval.PreviewWaiting, err
}

// A StatedReason is what an agent says of why it wants its call. Likely secrets in it are always masked.
type StatedReason struct {
	Text display.Passage
	At   time.Time
}

// statedReason returns the reason that a request's agent gave, or nil if there is none.
func (rd *reading) statedReason(ctx context.Context, request *approval.Request) (*StatedReason, error) {
	stated, err := rd.approvals.StatedReason(ctx, rd.actor, request)
	if stated == nil {
		return nil, err
	}
	text, _, err := maskedPassage(stated.Text, Mask)
	if err != nil {
		return nil, fmt.Errorf("laying out the agent's reason: %w", err)
	}
	return &StatedReason{Text: text, At: stated.At}, nil
}
