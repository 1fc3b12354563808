package gateway

import (
	"context"
	"errors"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/guard"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file sends an approved call to its server. Package approval decides when, and calls the functions made here.

// connect returns the function that reaches the server before an approval is spent on it. That function may outlive
// the exchange, so it copies now what it needs. onMessage gets what the server sends before its response.
func (x *exchange) connect(
	asked wire.FromClient,
	onMessage func(context.Context, *snapshot.Server, *wire.Message),
) approval.Connect {
	g := x.Gateway
	principal := x.principal
	caller := x.caller()
	caller.Info = nil // The approver did not see it.
	return func(ctx context.Context, tool *snapshot.Tool) (approval.Send, error) {
		checked := g.inputCall(principal, tool.Server.Name, tool.Name)
		input, report := tool.Before().InputResponses(ctx, checked, asked.Params)
		if report.Stop != nil {
			return nil, stoppedInputError{report.Stop}
		}
		asked := asked // This function may run again, and must then start from what the client sent.
		asked.Params = input

		conn, err := g.opts.Pool.Connect(ctx, tool.Server.Server, caller)
		if err != nil {
			return nil, unreachable(tool, err)
		}
		if err := conn.Check(ctx); err != nil {
			return nil, unreachable(tool, err)
		}
		return func(ctx context.Context, d approval.Dispatch) (approval.Response, error) {
			request := rebuild(asked, caller.Version, tool, d)
			response, err := conn.Call(ctx, request, func(m *wire.Message) { onMessage(ctx, tool.Server, m) })
			if errors.Is(err, upstream.ErrNotSent) {
				return approval.Response{}, unreachable(tool, err)
			}
			if err != nil {
				return approval.Response{}, err
			}
			r := approval.Response{Failed: response.Error != nil || response.Result.True("isError")}
			guards := g.responseGuardsOf(guard.Call{Principal: principal, Arguments: d.Arguments}, tool)
			r.Message, r.Guardrails = guards.check(ctx, response)
			r.Guardrails = guard.JoinNames(report.Acted(), r.Guardrails)
			if response.AwaitsInput() && !r.AwaitsInput() {
				r.Failed = true // A guardrail withheld the server's question, so the call can never be finished.
			}
			return r, nil
		}, nil
	}
}

// unreachable is the error that tells package approval that a call certainly was not sent.
func unreachable(tool *snapshot.Tool, cause error) error {
	return fault.New(fault.Unavailable, "the gateway could not reach the server %q: %v", tool.Server.Name, cause)
}

// rebuild makes the outgoing call from what was approved. From the client's message it takes only what the protocol
// needs, because no approver saw the rest.
func rebuild(asked wire.FromClient, version wire.Version, tool *snapshot.Tool, d approval.Dispatch) *wire.Message {
	params := wire.Object{{Name: "name", Value: wire.String(tool.Name)}, {Name: "arguments", Value: d.Arguments}}
	if d.Continued {
		params = append(params, asked.Params.Only("inputResponses")...)
	}
	if d.State != nil {
		params = params.With("requestState", d.State)
	}
	sent := asked.Meta
	meta := sent.Filter(func(key string) bool {
		switch key {
		case wire.MetaVersion, wire.MetaCapabilities:
			return version.Stateless()
		case wire.MetaLogLevel:
			return slices.Contains(wire.LogLevels, sent.Text(key))
		case wire.MetaProgressToken:
			return wire.ValidID(sent.Get(key))
		case wire.MetaTraceparent:
			return wire.IsPlainTraceparent(sent.Text(key))
		default:
			return false
		}
	})
	if len(meta) > 0 {
		params = params.With(wire.Meta, meta.Raw())
	}
	return &wire.Message{ID: asked.ID, Method: wire.MethodCallTool, Params: params}
}
