package approval

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/store"
)

// This file stores and reads attachments: the payloads that help to judge a request's arguments. The same people may
// read them, and they are erased together with the arguments.

// The kinds of attachment.
const (
	reasonPayload        = "reason"         // a StatedReason
	previewPayload       = "preview"        // a Preview
	previewAnswerPayload = "preview answer" // a PreviewAnswer
	boundsPayload        = "bounds"         // a ChosenBounds
	errorPayload         = "error"          // a ServerError
)

var attachmentKinds = []string{reasonPayload, previewPayload, previewAnswerPayload, boundsPayload, errorPayload}

// attach stores a value beside the arguments of an open request, and tells the pages that show the request.
func (c change) attach(ctx context.Context, r *Request, kind string, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encoding the %s of %s: %w", kind, r.ID, err)
	}
	eraseAt, err := c.GetPayloadEraseTime(ctx, r.TenantID, r.ID, argumentsPayload)
	if err != nil {
		return fmt.Errorf("reading when the arguments of %s are erased: %w", r.ID, err)
	}
	c.tx.Signal(store.InboxTopic(r.TenantID))
	// The revision is how other replicas learn that something has changed.
	if err := c.ReviseRequest(ctx, r.TenantID, r.ID); err != nil {
		return fmt.Errorf("marking %s as changed: %w", r.ID, err)
	}
	return c.putPayload(ctx, r, kind, encoded, eraseAt)
}

// eraseAttachments erases the attachments of a request whose arguments are erased early.
func (c change) eraseAttachments(ctx context.Context, requestID string) error {
	for _, kind := range attachmentKinds {
		if _, err := c.ErasePayload(ctx, c.snap.ID, requestID, kind); err != nil {
			return fmt.Errorf("erasing the %s of %s: %w", kind, requestID, err)
		}
	}
	return nil
}

// attachment returns one attachment to a person who may read the request's arguments, or nil if there is none.
func attachment[T any](ctx context.Context, s *Service, actor access.Actor, r *Request, kind string) (*T, error) {
	if err := r.showsArgumentsTo(actor); err != nil {
		return nil, err
	}
	encoded, err := records{Queries: s.db.Read, keys: s.db.Keys}.payload(ctx, r, kind)
	if encoded == nil {
		return nil, err
	}
	value := new(T)
	if err := json.Unmarshal(encoded, value); err != nil {
		return nil, fmt.Errorf("reading the %s of %s: %w", kind, r.ID, err)
	}
	return value, nil
}
