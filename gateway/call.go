package gateway

import (
	"context"
	"errors"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/guard"
	"github.com/countersign-mcp/countersign/gateway/inputschema"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/gateway/toolresult"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file serves tools/call. It runs the checks in checks.go, and then forwards the call or holds it for approval.

// A call is a tools/call as the gateway understands it.
type call struct {
	name      string         // the tool's name, as the client gave it
	tool      *snapshot.Tool // nil if there is none of that name
	arguments wire.Raw       // a JSON object
	canonical wire.Raw       // the arguments in canonical form
	// sent is the canonical form that the arguments had before guardrails changed them, or nil if none did.
	sent wire.Raw
	// guardrails names those that changed or stopped the call.
	guardrails string
	// valueCount is about how many names and values the arguments have. It is zero if they were not counted.
	valueCount int64
	// disagreement is nil if the arguments agree with the tool's schema, or were not compared with it.
	disagreement *inputschema.Disagreement
	snapshot.Judgement
}

// callTool decides what becomes of a tool call. By now the caller is authenticated and the message is parsed.
func (x *exchange) callTool(ctx context.Context) (*wire.Message, error) {
	if x.message.Params.Text("name") == toolresult.ResumeTool {
		return x.resume(ctx)
	}
	c, err := x.readCall()
	if err != nil {
		return nil, err
	}
	if err := checkAccess(x.principal, c); err != nil {
		return nil, err
	}
	if err := x.refuseNewCallIfPaused(ctx, c); err != nil {
		return nil, err
	}
	slot, err := x.takeSlot()
	if err != nil {
		return nil, err
	}
	defer slot.Release()
	if err := x.checkArguments(ctx, c); err != nil { // guardrails, then policy
		return nil, err
	}
	switch c.Outcome {
	case snapshot.Passed:
		if c.Waived {
			return x.passWaived(ctx, c)
		}
		return x.pass(ctx, c) // record, server, guardrails, record
	case snapshot.Held:
		return x.hold(ctx, c) // approval, then the same
	default:
		return nil, refuseByJudgement(c)
	}
}

// checkArguments runs argumentChecks until one fails.
func (x *exchange) checkArguments(ctx context.Context, c *call) error {
	k := checker{
		guardCall:  x.inputCall(x.principal, c.tool.Server.Name, c.tool.Name),
		guardrails: c.tool.Before(),
		schema:     x.schemaOf(c.tool),
		usage:      x.usage,
		envelope:   x,
	}
	return k.checkAll(ctx, c)
}

// checkEnvelope refuses a call whose HTTP headers disagree with its arguments, or whose arguments are not an object.
func (x *exchange) checkEnvelope(c *call, schema *inputschema.Schema) error {
	bad := wire.CheckParamHeaders(x.request.Header, &x.message.Message, schema.Headers, x.client.Version.Stateless())
	if bad != nil {
		// The error quotes the argument, so it stays out of the log.
		refused := refuseCall(c, "a header differs from the arguments", nil)
		refused.rpc = bad
		return refused.withStatus(http.StatusBadRequest)
	}
	sent := x.message.Params.Get("arguments")
	if sent != nil && sent.Kind() != jsontext.KindNull && sent.Kind() != jsontext.KindBeginObject {
		return refuseArguments(c, "the arguments are not an object", errors.New("they must be a JSON object"))
	}
	return nil
}

// schemaOf returns a tool's input schema, which it compiles only once for each definition.
func (g *Gateway) schemaOf(tool *snapshot.Tool) *inputschema.Schema {
	known, ok := g.schemas.Load(tool.Target())
	if !ok {
		known, _ = g.schemas.LoadOrStore(tool.Target(), compileSchema(tool))
	}
	return known.(*inputschema.Schema)
}

// readCall takes the call from the message. If its tool exists, that tool's server becomes the exchange's server.
func (x *exchange) readCall() (*call, error) {
	name := x.message.Params.Text("name")
	arguments := x.message.Params.Get("arguments")
	if name == "" {
		bad := wire.Errorf(wire.CodeInvalidParams, `tools/call needs the "name" of a tool`)
		return nil, malformed(bad).withStatus(http.StatusOK)
	}
	// Arguments of another type are refused once it is known that the caller may know of the tool.
	if arguments.Kind() != jsontext.KindBeginObject {
		arguments = wire.Raw("{}")
	}
	canonical, err := x.canonical(arguments)
	c := &call{name: name, tool: x.view().Tool(name), arguments: arguments, canonical: canonical}
	if c.tool != nil {
		x.server = c.tool.Server
	}
	return c, err
}

// pass forwards a call that needs no approval. If the server does not answer, the agent gets a result that says
// whether the call may have run.
func (x *exchange) pass(ctx context.Context, c *call) (*wire.Message, error) {
	if pause := x.serverPause(); pause != nil { // It repeats a call that was once held.
		return nil, x.refuseForPause(c, approval.PausedError{Pause: pause})
	}
	params, err := x.guardParams(ctx, c)
	if err != nil {
		return nil, err
	}
	request := x.message.WithParams(params)
	if x.endpoint == "" { // On the endpoint of all servers, the client's name for the tool has a prefix.
		request = request.WithParams(request.Params.With("name", wire.String(c.tool.Name)))
	}
	if c.sent != nil { // Guardrails have changed the arguments.
		request = request.WithParams(request.Params.With("arguments", c.arguments))
	}
	e := x.callEvent(c)
	e.Observed = c.Observed()
	if e.Observed != "" {
		e.SetObservedVerdict(c.IfEnforced().Verdict, x.principal.User)
	}
	// These copies of the arguments need not stay in memory while the server works.
	c.canonical = nil
	c.sent = nil
	guards := x.responseGuardsOf(guard.Call{Principal: x.principal, Arguments: c.arguments}, c.tool)
	response, err := x.forward(ctx, e, request, guards)
	failed, ok := errors.AsType[serverError](err)
	switch {
	case !ok:
		return response, err
	case !errors.Is(err, upstream.ErrNotSent):
		return x.result(toolresult.Lost(failed.Error())), nil
	case errors.Is(err, upstream.ErrUnconnected):
		return x.result(x.notSentResult(toolresult.Unconnected(failed.Error()))), nil
	default:
		return x.result(x.notSentResult(toolresult.Unreachable(x.server.Name, failed.Error()))), nil
	}
}

// callEvent describes a call by the shape and the hash of its arguments, never by their values.
func (x *exchange) callEvent(c *call) audit.Event {
	done := x.usage.Decode(throttle.MaxNames(c.canonical))
	defer done()
	e := x.event()
	e.Tool = c.name
	e.InputHash = x.snap.Hash(c.canonical)
	if c.tool != nil {
		e.Tool = c.tool.Name
		e.RiskLevel = c.tool.Risk
		e.InputSummary = audit.Summarize(c.canonical, c.tool.Declares)
		e.Guardrails = c.guardrails
		if !c.Waived {
			e.SetVerdict(c.Verdict)
		}
	}
	return e
}
