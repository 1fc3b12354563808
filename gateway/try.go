package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/guard"
	"github.com/countersign-mcp/countersign/gateway/inputschema"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/toolresult"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file is "Try a call". It runs the checks in checks.go on a call that is not made, and explains each result.

// A TrialCall is a call to try.
type TrialCall struct {
	Snapshot  *snapshot.Snapshot
	Principal access.Principal
	Tool      *snapshot.Tool
	// Arguments are a JSON object.
	Arguments wire.Raw
	Now       time.Time
	// SeveralTenants is whether the installation has other tenants. If not, the tenant's level is usually left out.
	SeveralTenants bool
}

// A Trial is what would become of a call.
type Trial struct {
	Outcome snapshot.Outcome
	// Reason is set unless the call would be held or run.
	Reason string
	// Levels includes those after one that stops the call, so that an admin need not fix one to find the next.
	Levels []Level
	// Changed is the arguments after guardrails, if any changed them.
	Changed wire.Raw
	Verdict policy.Verdict
	// Parts says what each policy of the tool added to the verdict.
	Parts []policy.Part
	// Quorum is the rule for who would decide the call's request.
	Quorum policy.Quorum
	// Impossible is whether too few people could ever approve it.
	Impossible bool
	// Waived is whether the call runs without that approval, because its server is observed.
	Waived bool
	// ObservedParts says what each observed policy would add to the verdict, if it were enforced.
	ObservedParts []policy.Part

	// Saying who must approve takes a look at each of the people, so it is left until somebody asks.
	people []*config.User
	// enforced is how the call is judged if everything is enforced. It is nil if that changes nothing for the call.
	enforced *snapshot.Judgement
}

// Requirement returns who must approve, with all demands taken together.
func (t *Trial) Requirement() policy.Requirement { return t.Quorum.Requirement(t.people) }

// A Level is one thing that a call must satisfy, with what a trial found there.
type Level struct {
	Name    string
	Finding string
	Stops   bool
	// Warns is whether the call goes on in spite of the finding.
	Warns bool
}

// The names of the levels for which a Trial has more detail than the finding.
const (
	GuardrailLevel = "Guardrails"
	PolicyLevel    = "Confirmation policy"
)

// Try reports what the gateway would do with a call. It needs no Gateway, records nothing, and contacts neither the
// server nor a guardrail's service. It ignores grants, and the limits on rate and size. The caller must authorize it.
func Try(ctx context.Context, tried TrialCall) (*Trial, error) {
	canonical, err := wire.Canonical(tried.Arguments)
	if err != nil {
		return nil, fmt.Errorf("reading the arguments to try: %w", err)
	}
	principal, tool := tried.Principal, tried.Tool
	c := &call{name: tool.Name, tool: tool, arguments: tried.Arguments, canonical: canonical}
	refusals, err := runAllChecks(ctx, tried.Snapshot, principal, c)
	if err != nil {
		return nil, err
	}

	// A guardrail that was stopped has refused the call, which says nothing about the call.
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	rules := tool.Rules().Given(c.disagreement)
	trial := &Trial{
		Outcome: c.Outcome,
		Verdict: rules.Judge(principal, c.arguments),
		Parts:   rules.Trace(principal, c.arguments),
		Waived:  c.Waived,
		people:  tried.Snapshot.Users,
	}
	if c.sent != nil {
		trial.Changed = c.arguments
	}
	trial.Quorum = policy.Quorum{Demands: trial.Verdict.Demands, RequesterID: principal.User.ID, OpenedAt: tried.Now}
	trial.Impossible = !trial.Verdict.Refuses() && tried.Snapshot.Impossible(trial.Quorum)

	lapsed := principal.Lapse.Begun(tried.Now)
	if lapsed {
		trial.Levels = append(trial.Levels, Level{Name: "Sign-on", Finding: access.ErrLapsed.Error(), Stops: true})
	}
	trial.Levels = append(trial.Levels, accessLevels(principal, c, tried.SeveralTenants)...)
	pause := approval.PausedError{Pause: tried.Snapshot.PauseFor(tool.Server.Name)}
	if pause.Pause != nil {
		trial.Levels = append(trial.Levels, Level{Name: "Pause", Finding: toolresult.PauseText(pause), Stops: true})
	}
	trial.Levels = append(trial.Levels, riskLevel(tool), guardrailLevel(c, refusals))
	if i := slices.IndexFunc(refusals, func(r *refusal) bool { return r.invalid != nil }); i >= 0 {
		trial.Levels = append(trial.Levels, Level{Name: "Arguments", Finding: refusals[i].reasonForAdmin(), Stops: true})
	} else if c.disagreement != nil {
		trial.Levels = append(trial.Levels, Level{Name: "Arguments", Finding: c.disagreement.String(), Warns: true})
	}
	trial.Levels = append(trial.Levels, trial.policyLevel())

	// A real call meets a pause before the checks, and the lack of approvers after them.
	switch {
	case lapsed:
		trial.refuse(access.ErrLapsed.Error())
	case !c.Listed():
		trial.Reason = refusals[0].reasonForAdmin()
	case pause.Pause != nil:
		trial.refuse(pause.Error())
	case len(refusals) > 0:
		trial.refuse(refusals[0].reasonForAdmin())
	case trial.Impossible && !trial.Waived:
		trial.refuse(tooFewApprovers)
	}
	trial.explainObserved(tried, c)
	return trial, nil
}

const tooFewApprovers = "too few people could ever approve this call"

func (t *Trial) refuse(reason string) {
	t.Outcome = snapshot.Refused
	t.Reason = reason
}

// A schemaKey is the key of a tool's compiled schema in snapshot.Memo.
type schemaKey struct{ server, tool string }

// runAllChecks runs every check of a call, and returns the refusals in order. A real call would get the first.
func runAllChecks(
	ctx context.Context, tenant *snapshot.Snapshot, principal access.Principal, c *call,
) ([]*refusal, error) {
	compile := func() *inputschema.Schema { return compileSchema(c.tool) }
	k := checker{
		guardCall:  guard.Call{Principal: principal, Server: c.tool.Server.Name, Tool: c.tool.Name},
		guardrails: localGuardrails(c.tool),
		schema:     snapshot.Memo(tenant, schemaKey{c.tool.Server.Name, c.tool.Name}, compile),
	}
	results := []error{checkAccess(principal, c)}
	for _, check := range argumentChecks {
		results = append(results, check(k, ctx, c))
	}

	var refusals []*refusal
	for _, err := range results {
		if refused, ok := errors.AsType[*refusal](err); ok {
			refusals = append(refusals, refused)
		} else if err != nil {
			return nil, err
		}
	}
	return refusals, nil
}

// localGuardrails returns the guardrails on a tool's arguments, without those that ask an outside service.
func localGuardrails(tool *snapshot.Tool) guard.Chain {
	var local guard.Chain
	for _, guardrail := range tool.Before() {
		if guardrail.Action != config.Ask {
			local = append(local, guardrail)
		}
	}
	return local
}

// accessLevels explains the access rules one at a time, where snapshot.Judge reports only the first that fails.
func accessLevels(p access.Principal, c *call, severalTenants bool) []Level {
	tool := c.tool
	arguments := c.disagreement.KeepAgreeing(c.arguments)
	risk := tool.Risk
	if risk == config.Forbidden {
		risk = config.Low // riskLevel reports a forbidden tool.
	}
	levels := []Level{accessLevel("Role", p.Reach(risk), fmt.Sprintf("the role %s may use it", p.Role()))}

	if bound := tool.Bind["tenant"]; severalTenants || bound != nil {
		denied := p.Bound(config.Class{Bind: map[string][]string{"tenant": bound}}, arguments)
		levels = append(levels, accessLevel("Tenant", denied, "the call stays within the tenant "+p.TenantName))
	}

	holds := "the agent and its user hold "
	if p.Agent.Role != "" {
		holds = "the agent holds "
	}
	denied := p.Reach(config.Low, tool.Scopes...)
	levels = append(levels, accessLevel("Tool scope", denied, holds+strings.Join(tool.Scopes, ", ")))

	needed := slices.Clone(tool.Resources)
	for _, names := range tool.Bind {
		for _, name := range names {
			needed = append(needed, "the ids in "+name)
		}
	}
	if len(needed) == 0 {
		return append(levels, Level{Name: "Resource scope", Finding: "the tool asks for none"})
	}
	slices.Sort(needed)
	denied = p.Bound(tool.Class, nil)
	if denied == nil {
		denied = p.Bound(tool.Class, arguments)
	}
	return append(levels, accessLevel("Resource scope", denied, holds+strings.Join(needed, ", ")))
}

// accessLevel returns a level that stops the call if access is denied, and otherwise has the given finding.
func accessLevel(name string, denied *access.Refusal, finding string) Level {
	if denied != nil {
		return Level{Name: name, Finding: denied.Reason, Stops: true}
	}
	return Level{Name: name, Finding: finding}
}

// riskLevel explains where the tool's risk comes from.
func riskLevel(tool *snapshot.Tool) Level {
	level := Level{Name: "Risk", Stops: tool.Risk == config.Forbidden || tool.Withheld}
	switch {
	case tool.Withheld:
		level.Finding = "the tool's definition has changed, and awaits an admin"
	case tool.Classified:
		level.Finding = string(tool.Risk) + ", as an admin classed it"
	case tool.Server.TrustAnnotations:
		level.Finding = string(tool.Risk) + ", by the server's own annotations"
	default:
		level.Finding = string(tool.Risk) + ", since no admin has classed it"
	}
	return level
}

// guardrailLevel says what the guardrails did to the call, and names those that a trial does not run.
func guardrailLevel(c *call, refusals []*refusal) Level {
	if i := slices.IndexFunc(refusals, func(r *refusal) bool { return r.byGuardrail }); i >= 0 {
		return Level{Name: GuardrailLevel, Finding: refusals[i].reasonForAdmin(), Stops: true}
	}
	var notRun []string
	for _, guardrail := range c.tool.Before() {
		if guardrail.Action == config.Ask {
			notRun = append(notRun, "“"+guardrail.Name+"” would ask its service, which may change or stop the call")
		}
	}
	for _, guardrail := range c.tool.After() {
		notRun = append(notRun, "“"+guardrail.Name+"” would check the result")
	}

	var findings []string
	switch {
	case c.guardrails != "":
		findings = []string{"the arguments are changed by " + c.guardrails}
	case len(localGuardrails(c.tool)) > 0 || len(notRun) == 0:
		findings = []string{"none changes or stops the call"}
	}
	return Level{Name: GuardrailLevel, Finding: strings.Join(append(findings, notRun...), "; ")}
}

// policyLevel usually has no finding, because Parts explains the verdict.
func (t *Trial) policyLevel() Level {
	if t.Waived {
		const finding = "its server is observed, so the call does not wait for approval"
		return Level{Name: PolicyLevel, Finding: finding, Warns: true}
	}
	if t.Impossible {
		return Level{Name: PolicyLevel, Finding: tooFewApprovers, Stops: true}
	}
	return Level{Name: PolicyLevel, Stops: t.Verdict.Refuses()}
}
