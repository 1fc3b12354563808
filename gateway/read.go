package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/guard"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file serves the methods that go to a server and are not tool calls: prompts, resources, completion and
// logging.

// read serves prompts, resources and their completion. Those that a caller may not use do not exist for it.
func (x *exchange) read(ctx context.Context) (*wire.Message, error) {
	denied := x.view().Reading(&x.message.Message)
	if denied == nil {
		// Lists and errors can carry the server's data too, so the answer to every method is checked.
		call := guard.Call{Principal: x.principal, Server: x.server.Name, DecodeBudget: &x.decodeBudget}
		return x.relay(ctx, responseGuards{x.server.ReadGuards(), call})
	}
	refused := &refusal{event: x.method.events.refused, cause: denied.Reason, status: http.StatusOK}
	switch {
	case x.method.lists != "":
		refused.result = x.privateResult(wire.Object{{Name: x.method.lists, Value: wire.Array()}}).Result
	case x.message.Params.Get("uri") != nil && !x.client.Version.Stateless():
		refused.rpc = wire.Errorf(wire.CodeResourceNotFound, "unknown resource")
	default:
		refused.rpc = wire.Errorf(wire.CodeInvalidParams, "unknown prompt or resource")
	}
	return nil, refused
}

// setLevel forwards the log level. A caller who may use nothing on the server gets an empty result instead.
func (x *exchange) setLevel(ctx context.Context) (*wire.Message, error) {
	if x.view().Shared() {
		return x.relay(ctx, responseGuards{})
	}
	return nil, &refusal{event: x.method.events.refused, cause: notShared, result: wire.Object{}}
}

const notShared = "the caller may use nothing on this server"

// relay forwards a request other than a tool call.
func (x *exchange) relay(ctx context.Context, guards responseGuards) (*wire.Message, error) {
	if err := x.refuseRelayIfPaused(); err != nil {
		return nil, err
	}
	slot, err := x.takeSlot()
	if err != nil {
		return nil, err
	}
	defer slot.Release()
	canonical, err := x.canonical(x.message.Params.Without(wire.Meta).Raw())
	if err != nil {
		return nil, err
	}
	e := x.event()
	e.Subject = x.subject()
	e.InputHash = x.snap.Hash(canonical)
	response, err := x.forward(ctx, e, &x.message.Message, guards)
	if failed, ok := errors.AsType[serverError](err); ok {
		return x.noAnswerError(failed), nil
	}
	return response, err
}

func (x *exchange) noAnswerError(cause error) *wire.Message {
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

// secretsInURI matches a URI's user and password, and its query and fragment.
var secretsInURI = regexp.MustCompile(`(?s)(//)[^/?#]*@|[?#].*`)
