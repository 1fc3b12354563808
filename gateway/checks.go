package gateway

import (
	"bytes"
	"context"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/guard"
	"github.com/countersign-mcp/countersign/gateway/inputschema"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/gateway/toolresult"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file has the checks of a tool call, and their order. Both callTool and Try run them: first checkAccess, and
// then argumentChecks. callTool stops at the first refusal, and Try goes on to report the rest.

// argumentChecks are the checks that follow checkAccess, in order. Each returns a *refusal if it stops the call.
// The checker is passed by value, so that it stays on the stack.
var argumentChecks = [...]func(checker, context.Context, *call) error{
	checker.checkUnambiguous,
	checker.checkValueCount,
	checker.applyGuardrails,
	checker.checkPolicyAndSchema,
	checker.observePolicies,
}

// A checker is what argumentChecks need beside the call itself.
type checker struct {
	// guardCall names the principal and the tool. Its MaxValues is zero if there is no limit, as in a trial.
	guardCall  guard.Call
	guardrails guard.Chain
	schema     *inputschema.Schema
	// usage counts the memory for decoding. It is nil in a trial.
	usage *throttle.Usage
	// envelope checks the HTTP request and the message around the arguments. A trial and a preview have neither.
	envelope interface {
		checkEnvelope(*call, *inputschema.Schema) error
	}
}

// checkAll runs argumentChecks until one fails.
func (k checker) checkAll(ctx context.Context, c *call) error {
	for _, check := range argumentChecks {
		if err := check(k, ctx, c); err != nil {
			return err
		}
	}
	return nil
}

// checkAccess refuses a call to a tool that the principal may not know of. It does not read the arguments.
func checkAccess(principal access.Principal, c *call) error {
	c.Judgement = snapshot.JudgeInForce(principal, c.tool, nil, nil)
	if !c.Listed() {
		return refuseByJudgement(c)
	}
	return nil
}

// checkUnambiguous refuses arguments that the server might read differently from the gateway.
func (k checker) checkUnambiguous(_ context.Context, c *call) error {
	done := k.usage.Decode(throttle.MaxNames(c.arguments))
	defer done()
	if k.envelope != nil {
		if err := k.envelope.checkEnvelope(c, k.schema); err != nil {
			return err
		}
	}
	if err := k.schema.CheckNames(c.arguments); err != nil {
		return refuseArguments(c, "an argument's name differs only in case from one of the tool's", err)
	}
	return nil
}

// checkValueCount counts the names and values in arguments that will be decoded for a guardrail, a condition,
// a schema or an approver. It refuses the call if there are too many. Small arguments count as none.
func (k checker) checkValueCount(_ context.Context, c *call) error {
	limit := k.guardCall.MaxValues
	willBeDecoded := c.Gated() || c.tool.ReadsArguments() || len(k.guardrails) > 0
	if !willBeDecoded || limit == 0 || len(c.arguments) <= throttle.Small {
		return nil
	}
	// The arguments have been parsed before, so they have no duplicate names, and the only error is their end.
	tokens := jsontext.NewDecoder(bytes.NewBuffer(c.arguments), jsontext.AllowDuplicateNames(true))
	for c.valueCount <= limit {
		token, err := tokens.ReadToken()
		if err != nil {
			return nil //nolint:nilerr // see above
		}
		if kind := token.Kind(); kind != jsontext.KindEndArray && kind != jsontext.KindEndObject {
			c.valueCount++
		}
	}
	cause := fmt.Sprintf("the arguments have more than the limit of %d names and values", limit)
	return refuseCall(c, cause, toolresult.Forbidden(cause))
}

// applyGuardrails refuses the call if a guardrail stops it. If guardrails change the arguments, it replaces them,
// so that the later checks and the approvers see what will run.
func (k checker) applyGuardrails(ctx context.Context, c *call) error {
	k.guardCall.Arguments = c.arguments
	arguments, report := k.guardrails.Arguments(ctx, k.guardCall)
	c.guardrails = report.Acted()
	if report.Stop != nil {
		return refuseByGuardrail(c, report.Stop)
	}
	if c.guardrails == "" {
		return nil
	}
	canonical, err := wire.Canonical(arguments)
	if err != nil {
		return fmt.Errorf("reading the arguments that guardrails changed: %w", err)
	}
	c.sent = c.canonical
	c.arguments = arguments
	c.canonical = canonical
	return nil
}

// checkPolicyAndSchema judges the call by its bound arguments and the policies. If it returns nil, the call's
// outcome is Held or Passed.
//
// The arguments are compared with the tool's schema only if a person or the judgement will read them, since the server
// may take a value that it did not ask for to mean something else.
func (k checker) checkPolicyAndSchema(_ context.Context, c *call) error {
	done := k.usage.Decode(c.valueCount)
	defer done()
	var invalid error
	if c.Gated() || c.tool.ReadsArguments() {
		c.disagreement, invalid = k.schema.Check(c.arguments)
	}
	if c.disagreement != nil || c.tool.ReadsArguments() {
		c.Judgement = snapshot.JudgeInForce(k.guardCall.Principal, c.tool, c.arguments, c.disagreement)
	}
	if c.Outcome != snapshot.Held && c.Outcome != snapshot.Passed {
		return refuseByJudgement(c)
	}
	if invalid != nil {
		return refuseArguments(c, causeSchemaMismatch, invalid)
	}
	return nil
}

// compileSchema prepares a tool's input schema for checking arguments.
func compileSchema(tool *snapshot.Tool) *inputschema.Schema {
	definition, _ := wire.ParseObject(tool.JSON) // It was parsed when it was pinned.
	return inputschema.Compile(definition.Get("inputSchema"))
}
