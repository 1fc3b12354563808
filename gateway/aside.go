package gateway

import (
	"cmp"
	"context"
	"net/http"

	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file passes on what travels beside a call: notifications, and a server's own requests with their answers.

// tellClient passes on what a server sends ahead of its response.
func (x *exchange) tellClient(ctx context.Context, from *snapshot.Server, m *wire.Message) {
	switch m = hush(from, m); {
	case m == nil:
	case m.IsRequest():
		e := x.event()
		e.Event, e.Subject = eventServerAsked, m.Method
		x.recordFact(ctx, e)
		if !x.reply.Send(m) {
			// Left unanswered, the server would wait until the call times out.
			declined := &wire.Message{ID: m.ID, Error: wire.Errorf(wire.CodeInternal, "the client cannot be reached")}
			_ = x.opts.Pool.Answer(context.WithoutCancel(ctx), x.caller(), declined) // then it does time out
		}
	case aboutReading(m.Method) && x.view().Reading(m) != nil:
	default:
		x.reply.Send(m)
	}
}

func aboutReading(notification string) bool {
	return notification == wire.NotifyResourceUpdated || notification == wire.NotifyResourcesChanged || notification == wire.NotifyPromptsChanged
}

// tellServer passes on a client's response to a server's request, its progress towards one, or its news of changed roots.
func (x *exchange) tellServer(ctx context.Context) (*wire.Message, error) {
	if x.endpoint != "" && !x.view().Shared() {
		return nil, &refusal{event: eventRequestRefused, cause: notShared, status: http.StatusForbidden, rpc: wire.Errorf(wire.CodeInvalidRequest, notShared)}
	}
	e := x.event()
	e.Event, e.Subject = eventClientTold, cmp.Or(x.message.Method, "response")
	if err := x.record(ctx, e); err != nil {
		return nil, err
	}
	// Such a message has no answer, and one that comes too late must not break the client's session.
	if x.message.Method == wire.NotifyRootsChanged {
		x.opts.Pool.Notify(x.caller(), &x.message.Message)
	} else if err := x.opts.Pool.Answer(ctx, x.caller(), &x.message.Message); err != nil {
		x.opts.Log.WarnContext(ctx, "a client's response did not reach its server", "server", x.endpoint, "error", err)
	}
	return nil, nil
}
