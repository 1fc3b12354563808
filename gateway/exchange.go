package gateway

import (
	"context"
	"errors"
	"net/http"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/listing"
	"github.com/countersign-mcp/countersign/gateway/mcpsession"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/gateway/toolresult"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file takes one HTTP request through the steps that all methods share, and turns the result into a response.

// An exchange is one HTTP request on its way through the gateway.
type exchange struct {
	*Gateway
	request  *http.Request
	reply    *wire.ReplyWriter
	endpoint string // the server's name in the URL; empty on the endpoint of all servers

	// Set by authenticate, and again by refresh. The server is nil if the endpoint names none,
	// until a call names its tool.
	snap      *snapshot.Snapshot
	principal access.Principal
	server    *snapshot.Server

	// usage is the memory that the exchange holds, from authentication until the reply has been written.
	usage *throttle.Usage
	// overloaded is set if there was not enough memory for the exchange.
	overloaded bool
	// bodyUnread is set if the body was refused before its end.
	bodyUnread bool

	// Set by parse. The session is nil in the stateless era, and before the handshake.
	message wire.FromClient
	client  mcpsession.Client
	session *mcpsession.Session
	method  method

	// onUndelivered, if set, is called when the response does not reach the client.
	onUndelivered func(context.Context)
}

// serve returns the response, if the request has one. A *refusal is an answer
// too; any other error is the gateway's own failure.
func (x *exchange) serve(ctx context.Context) (*wire.Message, error) {
	if err := x.checkOrigin(); err != nil {
		return nil, err
	}
	if x.request.Method == http.MethodOptions {
		return nil, nil
	}
	if err := x.authenticate(ctx); err != nil {
		return nil, err
	}
	ctx = x.openUsage(ctx)
	if err := x.parse(); err != nil {
		return nil, x.preferRevocation(ctx, err)
	}
	if err := x.checkMemory(); err != nil {
		return nil, err
	}
	if err := x.checkRate(); err != nil {
		return nil, err
	}
	if err := x.checkDiskSpace(); err != nil {
		return nil, err
	}
	if x.session == nil || !x.message.IsRequest() {
		return x.serveMethod(ctx)
	}
	ctx, done, err := x.session.Begin(ctx, x.message.ID)
	if err != nil {
		return nil, malformed(wire.Errorf(wire.CodeInvalidRequest, "%v", err))
	}
	defer done()
	response, err := x.serveMethod(ctx)
	if cause := context.Cause(ctx); cause != nil && response == nil {
		return nil, cause
	}
	return response, err
}

// serveMethod serves the message's method under the current configuration.
//
// The snapshot in memory may be out of date. A call that passes finds that out in the transaction that records it,
// and a call that is refused finds it out here. In both cases it is judged again.
func (x *exchange) serveMethod(ctx context.Context) (*wire.Message, error) {
	for {
		response, err := x.attemptMethod(ctx)
		if err == nil {
			return response, nil
		}
		if errors.Is(err, access.ErrLapsed) {
			err = x.refuseLapsed()
		}
		_, refused := errors.AsType[*refusal](err)
		if !refused && !errors.Is(err, snapshot.ErrStale) {
			return nil, err
		}
		changed, refreshErr := x.refresh(ctx)
		if refreshErr != nil {
			return nil, refreshErr
		}
		if refused && !changed {
			return nil, err
		}
	}
}

// attemptMethod serves the message's method once, under the snapshot that the exchange has now.
func (x *exchange) attemptMethod(ctx context.Context) (*wire.Message, error) {
	if x.server == nil && x.endpoint != "" {
		return nil, x.unknownServer()
	}
	if err := x.checkLapse(x.opts.DB.Now()); err != nil {
		return nil, err
	}
	return x.method.serve(x, ctx)
}

// httpResponse turns the result of serve into an HTTP status and a message, which is nil if none is due. It records
// a refusal.
func (x *exchange) httpResponse(ctx context.Context, response *wire.Message, err error) (int, *wire.Message) {
	refused, _ := errors.AsType[*refusal](err)
	switch {
	case refused != nil:
		x.recordRefusal(ctx, refused)
		if refused.result != nil {
			return http.StatusOK, x.result(x.notSentResult(refused.result))
		}
		return refused.status, x.failure(refused.rpc)
	case errors.Is(err, mcpsession.ErrCancelled), err != nil && ctx.Err() != nil:
		// A cancelled request gets no response, and an empty stream is how to send none.
		x.reply.KeepAlive()
		return http.StatusAccepted, nil
	case errors.Is(err, mcpsession.ErrEnded):
		return http.StatusNotFound, x.failure(wire.Errorf(wire.CodeInvalidRequest, "%v", err))
	case err != nil:
		return x.ownFailure(ctx, err)
	case response != nil:
		return x.statusOf(response), response
	case x.request.Method == http.MethodPost:
		return http.StatusAccepted, nil
	default:
		return http.StatusNoContent, nil
	}
}

// ownFailure logs an error of the gateway's own, and answers without its details.
func (x *exchange) ownFailure(ctx context.Context, err error) (int, *wire.Message) {
	x.opts.Log.ErrorContext(ctx, "cannot serve an MCP request", "server", x.endpoint, "error", err)
	failure := x.failure(
		wire.Errorf(wire.CodeInternal, "the gateway could not read or write its records; its own log has the cause"),
	)
	switch {
	case !x.message.IsRequest():
		return http.StatusServiceUnavailable, failure
	case x.message.Method == wire.MethodCallTool:
		return http.StatusOK, x.result(x.notSentResult(toolresult.Unrecorded()))
	default:
		return http.StatusOK, failure // some clients drop their session at a 5xx
	}
}

// statusOf returns the HTTP status for a response. The stateless era ties some errors to a status.
func (x *exchange) statusOf(response *wire.Message) int {
	if response.Error != nil && x.client.Version.Stateless() {
		switch response.Error.Code {
		case wire.CodeHeaderMismatch, wire.CodeMissingCapability, wire.CodeUnsupportedVersion:
			return http.StatusBadRequest
		case wire.CodeMethodNotFound:
			return http.StatusNotFound
		}
	}
	return http.StatusOK
}

// result returns a response of the gateway's own making, in the client's era.
func (x *exchange) result(result wire.Object) *wire.Message {
	if x.client.Version.Stateless() && result.Get(wire.ResultType) == nil {
		result = result.With(wire.ResultType, wire.String(wire.ResultComplete))
	}
	return &wire.Message{ID: x.message.ID, Result: result}
}

// failure returns an error response to the message.
func (x *exchange) failure(err *wire.Error) *wire.Message {
	if x.message.Result != nil || x.message.Error != nil {
		return &wire.Message{Error: err} // the id of a client's response is none that the client waits on
	}
	return &wire.Message{ID: x.message.ID, Error: err}
}

// view is what the caller may know of its endpoint.
func (x *exchange) view() listing.View {
	return listing.View{
		Principal: x.principal,
		Snapshot:  x.snap,
		Server:    x.snap.Server(x.endpoint),
		Version:   x.client.Version,
	}
}

// caller is who a connection to the server is for.
func (x *exchange) caller() upstream.Caller {
	c := upstream.Caller{
		Tenant: x.principal.TenantID, Requester: x.principal.Agent.ID, User: x.principal.User.ID,
		Version: x.client.Version, Capabilities: x.client.Capabilities, Info: x.client.Info, CallsOnly: x.endpoint == "",
	}
	if x.session != nil {
		c.Session = x.session.ID
	}
	return c
}
