package approval

import (
	"context"
	"errors"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/preview"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store"
)

// This file keeps the server's error for a request that ran and failed. The reply has it too, but is erased after a
// day. The error is an attachment, so it stays as long as the arguments.

// maxErrorBytes is how much of an error's text is kept.
const maxErrorBytes = 8 << 10

// A ServerError is what the server said about a call that failed, after the guardrails.
type ServerError struct {
	Text string `json:"text"`
	// Cut is whether the text went on.
	Cut bool `json:"cut,omitzero"`
	// Code is set for a JSON-RPC error, and zero for a tool's result that has isError.
	Code int `json:"code,omitzero"`
}

// keepServerError stores the error that is in a failed call's reply.
func (c change) keepServerError(ctx context.Context, r *Request, reply *wire.Message) error {
	texts, _ := preview.Texts(reply)
	kept := ServerError{Text: strings.Join(texts, "\n")}
	if len(kept.Text) > maxErrorBytes {
		kept.Text = kept.Text[:maxErrorBytes]
		kept.Cut = true
	}
	kept.Text = strings.ToValidUTF8(kept.Text, "")
	if reply.Error != nil {
		kept.Code = reply.Error.Code
	}
	err := c.attach(ctx, r, errorPayload, kept)
	if errors.Is(err, store.ErrNotFound) {
		return nil // The arguments have been erased while the call ran.
	}
	return err
}

// ShowsErrorTo reports whether a person may read the server's error. Approvers may not: they are asked about the
// arguments, and an error can hold the server's data.
func (r *Request) ShowsErrorTo(user *config.User) bool { return access.ReadsValuesOf(user, r.UserID) }

// ServerError returns the error of a request that failed, or nil if none is kept.
func (s *Service) ServerError(ctx context.Context, actor access.Actor, r *Request) (*ServerError, error) {
	if !r.ShowsErrorTo(actor.User) {
		return nil, fault.New(fault.Forbidden, "Only the agent's user and admins may see the server's error.")
	}
	return attachment[ServerError](ctx, s, actor, r, errorPayload)
}
