package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/guard"
	"github.com/countersign-mcp/countersign/gateway/listing"
	"github.com/countersign-mcp/countersign/gateway/outcome"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store"
)

// A serverError is a request that the server did not answer. Its text is safe to show.
type serverError struct{ error }

func (e serverError) Unwrap() error { return e.error }

// forward records the request, sends it, and records how it ended. Nothing is
// sent, and no server is started, before the first record is durable.
func (x *exchange) forward(ctx context.Context, e audit.Event, request *wire.Message, guards screen) (*wire.Message, error) {
	e.Event, e.Result, e.Authority, e.CallID = x.method.events.started, "running", audit.NoneNeeded, store.NewID("call")
	if err := x.record(ctx, e); err != nil {
		return nil, err
	}
	began := x.opts.DB.Now()

	var response *wire.Message
	conn, err := x.opts.Pool.Connect(ctx, x.server.Server, x.caller())
	if err == nil {
		response, err = conn.Call(ctx, request, func(m *wire.Message) { x.tellClient(ctx, x.server, m) })
	}

	e.Event, e.DurationMS = x.method.events.executed, x.opts.DB.Now().Sub(began).Milliseconds()
	e.Result, e.Reason = resultOf(response, err)
	if err == nil {
		if response.Result != nil {
			response.Result = listing.View{Principal: x.principal, Server: x.server}.Filter(request, response.Result)
		}
		response, e.Guardrails = guards.check(ctx, response)
	}
	// The call has run, so its caller gets the result even if this record fails.
	x.recordFact(ctx, e)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		return nil, serverError{err}
	case response.Result != nil:
		response = x.result(outcome.Clean(response.Result))
		if x.client.Version.Stateless() && (x.method.cacheable && !response.AwaitsInput() || response.Result.Get("cacheScope") != nil) {
			response.Result = private(response.Result)
		}
	}
	return response, nil
}

// resultOf words an outcome for the log. A server's own message may quote arguments, so only its code is kept.
func resultOf(response *wire.Message, err error) (result, reason string) {
	switch {
	case errors.Is(err, upstream.ErrNotSent):
		return approval.NotSent, err.Error()
	case errors.Is(err, context.Canceled):
		return "unknown", "the caller left"
	case err != nil:
		return "unknown", err.Error()
	case response.Error != nil:
		return "failed", fmt.Sprintf("the server answered with error %d", response.Error.Code)
	case response.Result.True("isError"):
		return "failed", "the tool reported an error"
	case response.AwaitsInput():
		return "awaiting_input", ""
	default:
		return "succeeded", ""
	}
}

// read serves prompts, resources and their completion. Those that a caller may not use do not exist for it.
func (x *exchange) read(ctx context.Context) (*wire.Message, error) {
	denied := x.view().Reading(&x.message.Message)
	if denied == nil {
		var guards screen
		switch x.message.Method {
		case wire.MethodReadResource, wire.MethodListResources, wire.MethodGetPrompt, wire.MethodComplete: // these carry the server's data
			guards = screen{x.server.ReadGuards(), guard.Call{Principal: x.principal, Server: x.server.Name, Room: &x.guarded}}
		}
		return x.relay(ctx, guards)
	}
	refused := &refusal{event: x.method.events.refused, cause: denied.Reason, status: http.StatusOK}
	switch {
	case x.method.lists != "":
		refused.result = x.listed(wire.Object{{Name: x.method.lists, Value: wire.Array()}}).Result
	case x.message.Params.Get("uri") != nil && !x.client.Version.Stateless():
		refused.rpc = wire.Errorf(wire.CodeResourceNotFound, "unknown resource")
	default:
		refused.rpc = wire.Errorf(wire.CodeInvalidParams, "unknown prompt or resource")
	}
	return nil, refused
}

func (x *exchange) setLevel(ctx context.Context) (*wire.Message, error) {
	if x.view().Shared() {
		return x.relay(ctx, screen{})
	}
	return nil, &refusal{event: x.method.events.refused, cause: notShared, result: wire.Object{}}
}

const notShared = "the caller may use nothing on this server"

// relay forwards a request other than a tool call.
func (x *exchange) relay(ctx context.Context, guards screen) (*wire.Message, error) {
	seat, err := x.takeSeat()
	if err != nil {
		return nil, err
	}
	defer seat.Leave()
	canonical, err := wire.Canonical(x.message.Params.Without(wire.Meta).Raw())
	if err != nil {
		return nil, err
	}
	e := x.event()
	e.Subject, e.InputHash = x.subject(), x.snap.Hash(canonical)
	response, err := x.forward(ctx, e, &x.message.Message, guards)
	if failed, ok := errors.AsType[serverError](err); ok {
		return x.unanswered(failed), nil
	}
	return response, err
}

func (x *exchange) unanswered(cause error) *wire.Message {
	return x.failure(wire.Errorf(wire.CodeInternal, "the server %q did not answer: %v", x.endpoint, cause))
}

// subject names a request's method and its prompt or resource. It leaves out the parts of a URI where secrets travel.
func (x *exchange) subject() string {
	params := x.message.Params
	if ref := params.Object("ref"); x.message.Method == wire.MethodComplete {
		params = ref
	}
	name := cmp.Or(params.Text("name"), params.Text("taskId"))
	if uri := params.Text("uri"); uri != "" && x.message.Method != wire.MethodGetPrompt {
		name = secretsInURI.ReplaceAllString(uri, "$1")
	}
	return strings.TrimSpace(x.message.Method + " " + name)
}

var secretsInURI = regexp.MustCompile(`(?s)(//)[^/?#]*@|[?#].*`)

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
