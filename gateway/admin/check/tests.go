package check

import (
	"context"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/gateway"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/admin/manifest"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file runs a file's tests through gateway.Try.

// A Result is what became of one test's call if everything is enforced.
type Result struct {
	manifest.Test
	// Got is a confirmation policy's name, or manifest.Refused.
	Got string
	// Observed is what the call gets today, if observe mode makes that differ from Got.
	Observed string
	// Trial explains Got.
	Trial *gateway.Trial
	// Unasked names the guardrails that would ask a service, and so were not run.
	Unasked []string
}

// Passed reports whether the call got what the test expects. A test that expects not_allowed_for_ai asks for more
// than one that expects a refusal: the tool's policies or risk must refuse the call.
func (r Result) Passed() bool {
	if r.Expect == string(config.NotAllowed) {
		return r.Got == manifest.Refused && r.Trial.Verdict.Refuses()
	}
	return r.Got == r.Expect
}

// judge tries a call as a test does. The result lacks its Test.
func judge(ctx context.Context, call gateway.TrialCall) (Result, error) {
	tool := call.Tool
	call.Tool = tool.IfEnforced()
	enforced, err := gateway.Try(ctx, call)
	if err != nil {
		return Result{}, err
	}
	result := Result{Got: outcomeOf(enforced), Trial: enforced}
	for _, guardrail := range tool.Before() {
		if guardrail.Action == config.Ask {
			result.Unasked = append(result.Unasked, guardrail.Name)
		}
	}
	if !tool.Observed() {
		return result, nil
	}
	call.Tool = tool
	today, err := gateway.Try(ctx, call)
	if err != nil {
		return Result{}, err
	}
	if outcomeOf(today) != result.Got {
		result.Observed = outcomeOf(today)
	}
	return result, nil
}

// outcomeOf gives a trial's outcome in the words of a test's expect.
func outcomeOf(trial *gateway.Trial) string {
	switch trial.Outcome {
	case snapshot.Passed:
		return string(config.NoConfirmation)
	case snapshot.Held:
		return string(trial.Verdict.Confirmation())
	default:
		return manifest.Refused
	}
}

// A testRun collects what the tests of one file find.
type testRun struct {
	file   *manifest.File
	tenant *snapshot.Snapshot
	now    time.Time
	// agents has the tenant's agents by name.
	agents map[string]*config.Agent

	results  []Result
	mistakes []config.Problem
	warnings []impact.Warning
}

func newTestRun(file *manifest.File, tenant *snapshot.Snapshot, now time.Time) *testRun {
	r := &testRun{file: file, tenant: tenant, now: now, agents: map[string]*config.Agent{}}
	for _, agent := range tenant.Agents {
		r.agents[agent.Name] = agent
	}
	return r
}

// add runs one test. An agent or a tool that does not exist is a mistake. The gateway would refuse such a call, but
// then a misspelt name would pass every test that expects a refusal.
func (r *testRun) add(ctx context.Context, test manifest.Test) error {
	agent, tool := r.findAgent(test), r.findTool(test)
	if agent == nil || tool == nil {
		return nil
	}
	requester, _ := r.tenant.Requester(agent.ID) // A valid agent has a user.
	result, err := judge(ctx, gateway.TrialCall{
		Snapshot: r.tenant, Principal: requester, Tool: tool, Arguments: test.Arguments, Now: r.now,
	})
	if err != nil {
		return err
	}
	result.Test = test
	r.results = append(r.results, result)
	r.warnOfUndeclared(test, tool)
	return nil
}

func (r *testRun) refuse(at config.Path, format string, args ...any) {
	r.mistakes = append(r.mistakes, config.Problem{At: at, Message: fmt.Sprintf(format, args...)})
}

func (r *testRun) findAgent(test manifest.Test) *config.Agent {
	agent := r.agents[test.Agent]
	if agent == nil {
		agent = admin.Find(r.tenant.Agents, test.Agent) // which takes other spellings too
	}
	if agent == nil {
		r.refuse(test.At.To("agent"), "there is no agent %q to test%s",
			test.Agent, config.Suggest(test.Agent, config.Names(r.tenant.Agents)))
	}
	return agent
}

func (r *testRun) findTool(test manifest.Test) *snapshot.Tool {
	server := r.tenant.Server(test.Server)
	tool := server.Tool(test.Tool)
	switch {
	case server == nil:
		r.refuse(test.At.To("server"), "there is no server %q to test%s",
			test.Server, config.Suggest(test.Server, config.Names(r.tenant.Servers)))
	case server.AwaitsTools():
		r.refuse(test.At.To("server"), "the lock has no tools of %s to test: "+
			"once an admin has connected it, run countersign lock with --pinned", server.Name)
	case tool == nil:
		r.refuse(test.At.To("tool"), "%s has no tool %q to test%s",
			server.Name, test.Tool, config.Suggest(test.Tool, server.Catalog.Pinned.ToolNames()))
	}
	return tool
}

// warnOfUndeclared warns of an argument that the tool does not declare. If its name is misspelt, the call may be
// refused or held for the lack of the right one, and the test passes for the wrong reason.
func (r *testRun) warnOfUndeclared(test manifest.Test, tool *snapshot.Tool) {
	arguments, _ := wire.ParseObject(test.Arguments) // Try has read them.
	for _, argument := range arguments {
		if tool.Declares(argument.Name) {
			continue
		}
		declared := declaredArguments(tool)
		if len(declared) > 0 {
			problem := config.Problem{
				At: test.At.To("arguments"),
				Message: fmt.Sprintf("the test gives %s the argument %q, which it does not declare%s",
					tool.Name, argument.Name, config.Suggest(argument.Name, declared)),
			}
			r.warnings = append(r.warnings,
				impact.Warning{Problem: problem, Kind: problem.Message, Label: r.file.Locate(test.At)})
		}
	}
}

// declaredArguments returns the names of the properties of a tool's input schema.
func declaredArguments(tool *snapshot.Tool) (names []string) {
	// A part that is missing, or is no object, declares nothing.
	definition, _ := wire.ParseObject(tool.JSON)
	schema, _ := wire.ParseObject(definition.Get("inputSchema"))
	properties, _ := wire.ParseObject(schema.Get("properties"))
	for _, property := range properties {
		names = append(names, property.Name)
	}
	return names
}
