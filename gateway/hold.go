package gateway

import (
	"context"
	"errors"
	"regexp"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/outcome"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// hold takes a call that needs a person to its request. Approval records it, and runs it through connect when it may.
func (x *exchange) hold(ctx context.Context, c *call) (*wire.Message, error) {
	answer, err := x.opts.Approvals.Ask(ctx, approval.Caller{
		Principal: x.principal, ClientName: x.client.Name, SessionID: x.caller().Session,
		Continues: x.message.Params.Text("requestState"), Connect: x.connect,
	}, approval.Call{Snapshot: x.snap, Tool: c.tool, Verdict: c.Verdict, Arguments: c.canonical})
	if err == nil {
		x.undelivered = func(ctx context.Context) { x.opts.Approvals.Unheard(ctx, answer) }
	}
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		return nil, x.refuseHeld(c, err)
	case answer.Reply != nil && answer.Reply.Error != nil:
		return x.failure(answer.Reply.Error), nil
	}
	return x.result(outcome.Of(answer, outcome.Reader{
		Version: x.client.Version, PendingAsError: x.principal.Agent.PendingAsError, PublicURL: x.opts.PublicURL,
	})), nil
}

func (x *exchange) refuseHeld(c *call, err error) error {
	switch cause := err.Error(); fault.CodeOf(err) {
	case fault.Internal:
		return err
	case fault.Unauthenticated:
		return x.unauthenticated(cause)
	case fault.Unavailable:
		return x.refuseCall(c, "the server cannot be reached", outcome.ApprovedButUnreachable(x.server.Name, cause))
	case fault.Throttled:
		return x.refuseCall(c, cause, outcome.Crowded(cause))
	default:
		return x.refuseCall(c, cause, outcome.Forbidden(cause))
	}
}

// connect makes sure that the server is there before an approval is spent on it.
func (x *exchange) connect(ctx context.Context, tool *snapshot.Tool) (approval.Send, error) {
	caller := x.caller()
	caller.Info = nil // the approver did not see it
	conn, err := x.opts.Pool.Connect(ctx, tool.Server.Server, caller)
	if err == nil {
		err = conn.Check(ctx)
	}
	if err != nil {
		return nil, fault.New(fault.Unavailable, "%v", err)
	}
	return func(ctx context.Context, d approval.Dispatch) (*wire.Message, error) {
		response, err := conn.Call(ctx, x.rebuild(tool, d), func(m *wire.Message) { x.tellClient(ctx, m) })
		if errors.Is(err, upstream.ErrNotSent) {
			return nil, fault.New(fault.Unavailable, "%v", err)
		}
		return response, err
	}, nil
}

// rebuild makes the outgoing call from what was approved. Of the message that
// asked for it, only what the protocol needs goes along.
func (x *exchange) rebuild(tool *snapshot.Tool, d approval.Dispatch) *wire.Message {
	params := wire.Object{{Name: "name", Value: wire.String(tool.Name)}, {Name: "arguments", Value: d.Arguments}}
	if d.Continued {
		params = append(params, x.message.Params.Only("inputResponses")...)
	}
	if d.State != nil {
		params = params.With("requestState", d.State)
	}
	sent := x.message.Meta
	meta := sent.Filter(func(key string) bool {
		switch key {
		case wire.MetaVersion, wire.MetaCapabilities:
			return x.client.Version.Stateless()
		case wire.MetaLogLevel:
			return logLevel.MatchString(sent.Text(key))
		case wire.MetaProgressToken:
			return wire.ValidID(sent.Get(key))
		case wire.MetaTraceparent:
			return traceparent.MatchString(sent.Text(key)) && !noTrace.MatchString(sent.Text(key))
		default:
			return false
		}
	})
	if len(meta) > 0 {
		params = params.With(wire.Meta, meta.Raw())
	}
	return x.message.WithParams(params)
}

var (
	logLevel    = regexp.MustCompile(`^(debug|info|notice|warning|error|critical|alert|emergency)$`)
	traceparent = regexp.MustCompile(`^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`)
	noTrace     = regexp.MustCompile(`-0{16,}-`)
)
