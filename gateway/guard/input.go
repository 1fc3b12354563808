package guard

import (
	"context"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file checks what a client sends to a server beside a call's arguments: its answers to the server's questions,
// and metadata. Only block and mask apply, since the other actions describe a tool's arguments.

// ForAnswers gathers the guardrails for a client's response to a server's own request. Such a response does not say
// which tool it is for, so the guardrails of all tools apply.
func ForAnswers(server string, all []*config.Guardrail) Chain {
	return NewSet(all).gather(func(g *config.Guardrail) bool {
		return g.Stage == config.Before && (g.Server == "" || g.Server == server) && searches(g)
	})
}

// searches reports whether a guardrail looks for something, as block and mask do.
func searches(g *config.Guardrail) bool { return g.Action == config.Block || g.Action == config.Mask }

// searching returns the chain's block and mask guardrails.
func (c Chain) searching() Chain {
	return slices.DeleteFunc(slices.Clone(c), func(r *compiledGuardrail) bool { return !searches(r.Guardrail) })
}

// Answer returns a client's response as its server may see it, or nil if it may not.
func (c Chain) Answer(ctx context.Context, call Call, response *wire.Message) (*wire.Message, Report) {
	return c.searching().response(ctx, call, response, (*pass).checkAnswer)
}

// InputResponses returns a call's params with its inputResponses as the server may see them.
func (c Chain) InputResponses(ctx context.Context, call Call, params wire.Object) (wire.Object, Report) {
	responses := params.Get("inputResponses")
	if responses == nil {
		return params, Report{}
	}
	changed, report := c.searching().run(ctx, call, rawSubject(responses), func(p *pass, n *node) {
		if !n.isContainer() {
			p.checkArguments(n)
		}
		for _, response := range n.items {
			p.checkAnswer(response)
		}
	})
	if changed != nil {
		params = params.With("inputResponses", changed)
	}
	return params, report
}

// checkAnswer checks what a person entered in a form as it would check arguments, and any other answer as a result.
func (p *pass) checkAnswer(n *node) {
	switch {
	case !n.isContainer():
		p.checkArguments(n)
	case slices.Contains([]string{"accept", "decline", "cancel"}, memberText(n, "action")):
		for _, m := range n.items {
			if m.name != "action" {
				p.checkArguments(m)
			}
		}
	default:
		p.checkResult(n)
	}
}

var (
	// callMembers are the params of a call that are checked in another way, or that the server itself has made.
	callMembers = []string{"name", "arguments", "inputResponses", "requestState", wire.Meta}
	// protocolMeta are the keys of _meta that the protocol needs.
	protocolMeta = []string{
		wire.MetaVersion, wire.MetaCapabilities, wire.MetaClientInfo, wire.MetaLogLevel, wire.MetaProgressToken,
		wire.MetaTraceparent,
	}
)

// Metadata returns a call's params without the keys of _meta, and the unknown members, that hold a finding.
// Even a block only drops them: a client adds them to every call, and its model cannot leave them out.
func (c Chain) Metadata(ctx context.Context, call Call, params wire.Object) (wire.Object, Report) {
	params, report := c.dropFindings(ctx, call, params, callMembers)
	meta, inMeta := c.dropFindings(ctx, call, params.Object(wire.Meta), protocolMeta)
	if inMeta.acted != nil {
		params = params.With(wire.Meta, meta.Raw())
	}
	return params, Report{acted: slices.Compact(slices.Concat(report.acted, inMeta.acted))}
}

// dropFindings drops the members of an object that hold a finding, apart from the exempt ones. If the members cannot be
// checked, it drops them all. Its report has no Stop.
func (c Chain) dropFindings(ctx context.Context, call Call, object wire.Object, exempt []string) (wire.Object, Report) {
	others := object.Without(exempt...)
	if len(others) == 0 {
		return object, Report{}
	}
	changed, report := c.searching().run(ctx, call, objectSubject(others), (*pass).dropMembers)
	if report.acted == nil {
		return object, report
	}
	kept, _ := wire.ParseObject(changed) // there is none after a stop
	return slices.Concat(object.Only(exempt...), kept), Report{acted: report.acted}
}

// dropMembers removes each member of an object in which the guardrail finds something.
func (p *pass) dropMembers(n *node) {
	p.drops = true
	n.items = slices.DeleteFunc(n.items, func(m *node) bool {
		before := p.edits
		p.searchMembers(&node{kind: '{', items: []*node{m}}, nil, p.paths == nil)
		return p.edits > before
	})
}
