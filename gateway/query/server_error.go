package query

import (
	"context"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/display"
)

// This file reads the server's error for a request that ran and failed.

// A ServerError is an approval.ServerError, laid out for a page.
type ServerError struct {
	Text        display.Passage
	Code        int
	Cut, Masked bool
}

// storedError returns nil unless there is a request that failed, and this person may read its error.
func (rd *reading) storedError(ctx context.Context, request *approval.Request) (*approval.ServerError, error) {
	if request == nil || request.State != approval.Failed || !request.ShowsErrorTo(rd.actor.User) {
		return nil, nil //nolint:nilnil // most calls have none
	}
	return rd.approvals.ServerError(ctx, rd.actor, request)
}

// serverError returns a request's error for a page, or nil if it has none that this person may read.
func (rd *reading) serverError(ctx context.Context, request *approval.Request, secrets Secrets) (*ServerError, error) {
	stored, err := rd.storedError(ctx, request)
	if stored == nil {
		return nil, err
	}
	text, masked, err := maskedPassage(stored.Text, secrets)
	if err != nil {
		return nil, fmt.Errorf("laying out the server's error: %w", err)
	}
	return &ServerError{Text: text, Code: stored.Code, Cut: stored.Cut, Masked: masked}, nil
}
