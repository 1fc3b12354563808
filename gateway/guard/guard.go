// Package guard runs guardrails: on a call's arguments before it is judged, and on its result before the agent sees it.
package guard

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/guard/detect"
	"github.com/countersign-mcp/countersign/gateway/guard/pattern"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file chooses the guardrails that apply, and has the entry points that run them.

// A Chain is the guardrails of one stage of one tool, in the order that they run.
type Chain []*compiledGuardrail

// A compiledGuardrail is a guardrail that is ready to run.
type compiledGuardrail struct {
	*config.Guardrail
	paths   [][]string // its fields, split at the dots; nil if it names none
	finders []finder   // its detectors, and last its pattern
	// fieldNames finds the names of its fields in prose.
	fieldNames *pattern.Pattern
}

// A finder is one detector or pattern, with the kind of finding that it makes.
type finder struct {
	find detect.Finder
	kind config.Detector
}

// These are the kinds of finding that no detector makes.
const (
	byPattern config.Detector = "pattern"
	byField   config.Detector = "field"
)

// ForReading gathers the guardrails for a server's prompts and resources. They are those that hide something in all of
// its results, since prompts and resources could reveal the same.
func (s *Set) ForReading(server string) Chain {
	return s.gather(func(g *config.Guardrail) bool { return ChecksReading(g, server) })
}

// ChecksReading reports whether a guardrail applies to a server's prompts and resources.
func ChecksReading(g *config.Guardrail, server string) bool {
	return g.Stage == config.After && len(g.Tools) == 0 && g.Selects(server, "") && g.Action != config.Keep
}

// ForMessages gathers the guardrails for a server's own requests and notifications. Such a message does not say which
// tool it comes from, so the guardrails of all tools apply.
func ForMessages(server string, all []*config.Guardrail) Chain {
	return NewSet(all).gather(func(g *config.Guardrail) bool {
		return g.Stage == config.After && (g.Server == "" || g.Server == server) && g.Action != config.Keep
	})
}

// compile prepares a guardrail's fields, detectors and pattern.
func compile(g *config.Guardrail) *compiledGuardrail {
	r := &compiledGuardrail{Guardrail: g}
	for _, field := range g.Fields {
		r.paths = append(r.paths, strings.Split(field, "."))
	}
	if r.paths != nil {
		r.fieldNames = compileFieldNames(r.paths)
	}
	for _, kind := range detect.Expand(g.Detect) {
		r.finders = append(r.finders, finder{detect.Finders[kind], kind})
	}
	if g.Pattern != "" {
		own := pattern.MustCompile(g.Pattern) // it compiled when it was saved
		find := func(_, text string) [][]int { return own.FindAll(text) }
		r.finders = append(r.finders, finder{find, byPattern})
	}
	return r
}

// Fingerprint differs when the chain would do something else. A guardrail's name is no part of it.
func (c Chain) Fingerprint() string {
	var settings []config.Guardrail
	for _, r := range c {
		g := *r.Guardrail
		g.Meta = config.Meta{}
		g.Name = ""
		g.Server = ""
		g.Tools = nil
		settings = append(settings, g)
	}
	return config.Fingerprint(settings)
}

// Reshapes reports whether a result may come out in another shape than its tool's output schema says.
func (c Chain) Reshapes() bool {
	return slices.ContainsFunc(c, func(r *compiledGuardrail) bool { return r.Action != config.Block })
}

// A Call is what a chain runs for.
type Call struct {
	Principal access.Principal
	Server    string
	// Tool is empty when a prompt or resource is read.
	Tool      string
	Arguments wire.Raw
	// DecodeBudget, if set, is the budget for decoding large JSON, counted in values. Its Largest is the most values
	// that one message may have, unless MaxValues is set.
	DecodeBudget *throttle.Budget
	MaxValues    int64
}

// A Stop is a guardrail's refusal.
type Stop struct {
	Guardrail string
	// Cause quotes nothing of the call, so it may go into the log.
	Cause string
	// Advice is the reason that an outside service gave. It is for the agent alone.
	Advice string
}

// Reason is the stop in words for the log.
func (s *Stop) Reason() string { return fmt.Sprintf("the guardrail %q %s", s.Guardrail, s.Cause) }

// Explain is the stop in words for the agent.
func (s *Stop) Explain() string {
	if s.Advice == "" {
		return s.Reason()
	}
	return fmt.Sprintf("%s, saying %.500q", s.Reason(), s.Advice)
}

// A Report is what a chain did.
type Report struct {
	acted []string
	// Stop is nil unless a guardrail refused.
	Stop *Stop
}

// Acted names the guardrails that changed or stopped something. It is empty if none did.
func (r Report) Acted() string { return strings.Join(r.acted, ", ") }

// JoinNames joins results of Acted, and leaves out those that are empty or repeated.
func JoinNames(acted ...string) string {
	return strings.Join(slices.Compact(slices.DeleteFunc(acted, func(names string) bool { return names == "" })), ", ")
}

// Arguments returns a call's arguments as they are to run.
func (c Chain) Arguments(ctx context.Context, call Call) (wire.Raw, Report) {
	changed, report := c.run(ctx, call, rawSubject(call.Arguments), (*pass).checkArguments)
	if report.acted == nil {
		return call.Arguments, report
	}
	return changed, report
}

// Response returns a server's response as the agent may see it, or nil if it may not.
func (c Chain) Response(ctx context.Context, call Call, response *wire.Message) (*wire.Message, Report) {
	return c.response(ctx, call, response, (*pass).checkResult)
}

// response runs check on a response's result, or on its error.
func (c Chain) response(
	ctx context.Context, call Call, response *wire.Message, check func(*pass, *node),
) (*wire.Message, Report) {
	if len(c) == 0 {
		return response, Report{}
	}
	subject := response.Result
	if response.Error != nil {
		subject = wire.Object{{Name: errorMember, Value: response.Error.Raw()}}
	}
	checked, report := c.run(ctx, call, objectSubject(subject), check)
	switch {
	case report.Stop != nil:
		return nil, report
	case report.acted == nil:
		return response, report
	}
	out := &wire.Message{ID: response.ID}
	subject, _ = wire.ParseObject(checked) // each guardrail returns an object
	if response.Error == nil {
		out.Result = subject
	} else {
		failure := subject.Object(errorMember)
		out.Error = &wire.Error{Code: response.Error.Code, Message: failure.Text("message"), Data: failure.Get("data")}
	}
	return out, report
}

// errorMember holds a JSON-RPC error while it is checked like a result.
const errorMember = "error"

// apply parses the subject and runs check on it. It returns the subject as that changed it, or nil if nothing changed.
func (p *pass) apply(subject wire.Raw, check func(*pass, *node)) (wire.Raw, *Stop) {
	maxValues := p.valuesLeft
	tree, err := parse(bytes.NewBuffer(subject), &p.valuesLeft)
	p.tooMany = errors.Is(err, errTooMany)
	if err == nil {
		check(p, tree)
	}
	stop := func(cause string) *Stop { return &Stop{Guardrail: p.Name, Cause: cause} }
	switch {
	case p.needsMemory:
		return nil, stop("had no room to unpack a file")
	case p.tooMany:
		return nil, stop(fmt.Sprintf("met JSON with more than the limit of %d values", maxValues))
	case err != nil:
		return nil, stop("could not read the JSON")
	case p.tooDeep:
		return nil, stop(fmt.Sprintf("met JSON in text that nests deeper than %d levels", maxDepth))
	case p.tooEncoded:
		return nil, stop(fmt.Sprintf("met a value that is encoded or packed more than %d times over", maxEncodings))
	case p.found == "":
		return nil, nil
	case p.Action == config.Block && !p.drops:
		return nil, stop("found " + p.found)
	default:
		return tree.encode(make([]byte, 0, len(subject))), nil
	}
}
