package gateway

import (
	"context"
	"errors"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/guard"
	"github.com/countersign-mcp/countersign/gateway/inputschema"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file judges recorded calls again, for a replay, with the checks in checks.go.

// A Rejudger judges recorded calls to one tool. It runs no guardrails, because arguments are kept as those left them.
type Rejudger struct {
	tool   *snapshot.Tool
	schema *inputschema.Schema
}

// NewRejudger returns a Rejudger for a tool, which is nil if the configuration has no such tool.
func NewRejudger(tool *snapshot.Tool) Rejudger {
	if tool == nil {
		return Rejudger{}
	}
	return Rejudger{tool: tool, schema: compileSchema(tool)}
}

// NeedsArguments reports whether the judgement of this principal's calls depends on their arguments.
func (r Rejudger) NeedsArguments(principal access.Principal) bool {
	if !snapshot.JudgeInForce(principal, r.tool, nil, nil).Listed() {
		return false
	}
	return len(r.tool.Bind) > 0 || r.tool.Rules().NeedsArguments(principal)
}

// JudgeAny returns the judgement that all of a principal's calls get. Use it only if NeedsArguments is false.
func (r Rejudger) JudgeAny(principal access.Principal) snapshot.Judgement {
	return snapshot.JudgeInForce(principal, r.tool, []byte("{}"), nil)
}

// Judge returns the judgement of a call with these arguments, which are a JSON object.
func (r Rejudger) Judge(
	ctx context.Context, principal access.Principal, arguments wire.Raw,
) (snapshot.Judgement, error) {
	c := &call{tool: r.tool, arguments: arguments}
	err := checkAccess(principal, c)
	if err == nil {
		err = checker{guardCall: guard.Call{Principal: principal}, schema: r.schema}.checkPolicyAndSchema(ctx, c)
	}
	if _, refused := errors.AsType[*refusal](err); refused {
		return snapshot.Judgement{Outcome: snapshot.Refused}, nil
	}
	return c.Judgement, err
}
