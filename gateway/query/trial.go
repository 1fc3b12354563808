package query

import (
	"context"
	"fmt"
	"strings"

	"github.com/countersign-mcp/countersign/gateway"
	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin/check"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file offers "Try a call" to admins. The checks themselves are the call path's: see gateway.Try.

// A Trial is what would become of a call that is not made.
type Trial struct {
	Outcome TrialOutcome
	// Reason is set unless the call would be held or run.
	Reason string
	// Risk is the tool's risk.
	Risk config.Risk
	// Levels includes those after one that stops the call.
	Levels []gateway.Level
	// Changed is the arguments after guardrails, if any changed them.
	Changed wire.Raw
	Verdict policy.Verdict
	// Parts says what each policy of the tool added to the verdict.
	Parts []policy.Part
	// Demands names the people who could approve. It is set if the verdict holds the call.
	Demands []Demand
	// Requirement is who must approve, with all demands taken together.
	Requirement policy.Requirement
	// TestLine is the call as an entry of a file's tests.
	TestLine string
	// These say what observe mode means for the call: see gateway.Trial.
	Waived        bool
	IfEnforced    string
	ObservedParts []policy.Part
}

// A TrialOutcome is a snapshot.Outcome by name.
type TrialOutcome string

// The outcomes of a trial.
const (
	TrialHidden   TrialOutcome = "hidden"
	TrialWithheld TrialOutcome = "withheld"
	TrialRefused  TrialOutcome = "refused"
	TrialHeld     TrialOutcome = "held"
	TrialPassed   TrialOutcome = "passed"
)

var trialOutcomes = map[snapshot.Outcome]TrialOutcome{
	snapshot.Hidden:   TrialHidden,
	snapshot.Withheld: TrialWithheld,
	snapshot.Refused:  TrialRefused,
	snapshot.Held:     TrialHeld,
	snapshot.Passed:   TrialPassed,
}

// The names of the levels for which a Trial has more detail than the finding.
const (
	GuardrailLevel = gateway.GuardrailLevel
	PolicyLevel    = gateway.PolicyLevel
)

// Try tells an admin what the gateway would do with a call. The tool is named as on the endpoint of all servers,
// and the arguments are as the admin typed them.
func (s *Service) Try(ctx context.Context, actor access.Actor, agentName, toolName, typed string) (*Trial, error) {
	rd, err := s.open(ctx, actor, access.Administer)
	if err != nil {
		return nil, err
	}
	call := gateway.TrialCall{Snapshot: rd.snap, Tool: rd.snap.QualifiedTool(toolName), Now: rd.now}
	if agent := config.Find(rd.snap.Agents, agentName); agent != nil {
		call.Principal, _ = rd.snap.Requester(agent.ID)
	}
	if call.Principal.Agent == nil {
		return nil, fault.New(fault.Invalid, "Choose an agent.").On("agent")
	}
	if call.Tool == nil {
		return nil, fault.New(fault.Invalid, "Choose a tool.").On("tool")
	}
	call.Arguments, err = parseTrialArguments(typed)
	if err != nil {
		return nil, err
	}
	tenants, err := s.cache.All(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the tenants: %w", err)
	}
	call.SeveralTenants = len(tenants) > 1

	found, err := gateway.Try(ctx, call)
	if err != nil {
		return nil, err
	}
	trial := &Trial{
		Outcome:     trialOutcomes[found.Outcome],
		Reason:      found.Reason,
		Risk:        call.Tool.Risk,
		Levels:      found.Levels,
		Changed:     found.Changed,
		Verdict:     found.Verdict,
		Parts:       found.Parts,
		Requirement: found.Requirement(),

		Waived:        found.Waived,
		IfEnforced:    found.IfEnforced(),
		ObservedParts: found.ObservedParts,
	}
	trial.TestLine, err = check.TestLine(ctx, call)
	if err != nil {
		return nil, err
	}
	if found.Verdict.Holds() {
		for _, demand := range found.Verdict.Demands {
			people := displayNames(found.Quorum.Qualified(demand, rd.snap.Users))
			trial.Demands = append(trial.Demands, Demand{Demand: demand, People: people})
		}
	}
	return trial, nil
}

// parseTrialArguments requires a JSON object. It takes empty text for an empty object.
func parseTrialArguments(typed string) (wire.Raw, error) {
	const advice = `Write the arguments as a JSON object, such as {"amount": 1000}.`
	typed = strings.TrimSpace(strings.TrimPrefix(typed, "\uFEFF"))
	if typed == "" {
		typed = "{}"
	}
	if _, err := wire.Canonical([]byte(typed)); err != nil {
		cause := strings.TrimPrefix(err.Error(), "jsontext: ")
		return nil, fault.New(fault.Invalid, "%s Here: %s.", advice, cause).On("arguments")
	}
	if typed[0] != '{' {
		return nil, fault.New(fault.Invalid, advice).On("arguments")
	}
	return wire.Raw(typed), nil
}
