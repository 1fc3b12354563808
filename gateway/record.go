package gateway

import (
	"context"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store"
)

// This file writes the exchange's events to the audit log. A flood is many like events within a minute: the first
// ones are recorded, and the rest are only counted.

// The events that belong to no call.
const (
	eventConnected      = "mcp.client.connected"
	eventListed         = "mcp.tools.listed"
	eventStreamOpened   = "mcp.stream.opened"
	eventTaskPolled     = "mcp.task.polled"
	eventServerAsked    = "mcp.server.asked"
	eventClientTold     = "mcp.client.told"
	eventAuthRefused    = "mcp.auth.refused"
	eventRequestRefused = "mcp.request.refused"
)

// event starts a record of this exchange, with as much as is known of the caller.
func (x *exchange) event() audit.Event {
	var e audit.Event
	if x.snap != nil {
		e = audit.ByAgent("", x.principal)
		e.Server = x.endpoint
		e.ClientName = x.client.Name
		if x.server != nil {
			e.Server = x.server.Name
		}
	}
	e.TraceID = x.traceID()
	return e
}

// traceID returns the caller's trace id, or "" if it sent no valid one. A preview has no HTTP request.
func (x *exchange) traceID() string {
	if x.request == nil {
		return ""
	}
	return wire.CallerTraceID(x.message.Meta, x.request.Header)
}

// record makes an event durable. It fails if the configuration has changed since the exchange was judged.
func (x *exchange) record(ctx context.Context, e audit.Event) error {
	add := audit.Prepare(e)
	return x.opts.DB.WriteTenant(ctx, e.TenantID, func(tx *store.Tx) error {
		if err := x.checkJudgement(tx); err != nil {
			return err
		}
		return add(tx)
	})
}

// checkJudgement fails if the configuration has changed, or the sign-on has lapsed, since the exchange was judged.
func (x *exchange) checkJudgement(tx *store.Tx) error {
	if err := x.snap.Check(tx); err != nil {
		return err
	}
	return x.checkLapse(tx.Now)
}

// recordLocalAction records an action that reaches no server. The rate limit does not cover those, so a flood of
// them is only counted.
func (x *exchange) recordLocalAction(ctx context.Context, event string) error {
	if err := x.checkSnapshotCurrent(ctx); err != nil {
		return err
	}
	e := x.event()
	e.Event = event
	e.Subject = x.message.Method
	if !x.floods.Admit(kindOf(e), x.opts.DB.Now()) {
		return nil
	}
	return x.record(ctx, e)
}

// recordRefusal records a refusal, or only counts it if it is part of a flood.
func (x *exchange) recordRefusal(ctx context.Context, r *refusal) {
	e := x.event()
	switch {
	case r.call != nil:
		e = x.callEvent(r.call)
	case r.event == audit.ToolRefused:
		e.Tool = x.message.Params.Text("name")
	case x.method.events != nil:
		e.Subject = x.subject()
	}
	e.Event = r.event
	e.Result = "refused"
	e.Reason = r.cause

	// Names that the caller made up would each start a flood of their own.
	kind := kindOf(e)
	if x.server == nil {
		kind.server = ""
	}
	if x.server.Tool(e.Tool) == nil {
		kind.tool = ""
	}
	admit := x.floods.Admit
	if r.event == eventAuthRefused && x.snap == nil {
		admit = x.floods.AdmitAnonymous
	}
	if admit(kind, x.opts.DB.Now()) {
		x.recordPastEvent(ctx, e)
	}
}

// recordPastEvent records something that has already happened, even if the caller has left or the configuration has
// changed. It reports whether it could.
func (g *Gateway) recordPastEvent(ctx context.Context, e audit.Event) bool {
	ctx = context.WithoutCancel(ctx)
	if e.TenantID == "" {
		// An unauthenticated request has no tenant, so it is logged under the first.
		tenants, err := g.opts.Cache.All(ctx)
		if err != nil || len(tenants) == 0 {
			return false
		}
		e.TenantID = tenants[0].ID
	}
	err := g.opts.DB.WriteTenant(ctx, e.TenantID, audit.Prepare(e))
	if err != nil {
		g.opts.Log.Error("cannot write to the audit log", "event", e.Event, "result", e.Result, "error", err)
	}
	return err == nil
}

// A floodKind is what the events that one count stands for have in common.
type floodKind struct {
	event, tenantID, userID, userName, agentID, agentName, server, tool, result, reason string
}

func kindOf(e audit.Event) floodKind {
	return floodKind{
		event: e.Event, tenantID: e.TenantID,
		userID: e.UserID, userName: e.UserName, agentID: e.AgentID, agentName: e.AgentName,
		server: e.Server, tool: e.Tool, result: e.Result, reason: e.Reason,
	}
}

// recordFloods writes one event, with a count, for each flood that has ended by now. A count that cannot be written
// is kept for the next time.
func (g *Gateway) recordFloods(ctx context.Context, now time.Time) {
	for k, count := range g.floods.Collect(now) {
		e := audit.Event{
			Event:     k.event,
			TenantID:  k.tenantID,
			UserID:    k.userID,
			UserName:  k.userName,
			AgentID:   k.agentID,
			AgentName: k.agentName,
			Server:    k.server,
			Tool:      k.tool,
			Result:    k.result,
			Reason:    k.reason,
			Count:     count,
		}
		if !g.recordPastEvent(ctx, e) {
			g.floods.Restore(k, count, now)
		}
	}
}
