package insight

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/search"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file has the gate review. For each tool whose calls can be held, it gathers the facts that answer seven
// questions about the tool's gates, and says which answers are weak.

const (
	// ReviewPage is how many tools one page of the review has.
	ReviewPage = 20
	// LongBox is the longest time box that is not weak for its length alone.
	LongBox = config.Validity(8 * time.Hour)
)

// A Review is a page of the tools whose calls can be held: those with a finding first, then the busiest.
type Review struct {
	Tools []*Gated
	search.Position
	// Trusting are the tools that have no gate only because their server's annotations are trusted.
	Trusting []*Tool
	// Unenforced are the tools that only an observed policy would hold.
	Unenforced []*Tool
}

// A Tool is what the review shows of a tool's configuration. It holds no secret.
type Tool struct {
	Name string
	config.Class
	Server ToolServer
	// Conditional is whether a policy with a condition selects the tool.
	Conditional bool
	// Waives is whether its calls pass without approval, because its server is observed.
	Waives bool
	// ObservedPolicies names the observed policies that select the tool. The review leaves them out.
	ObservedPolicies []string
}

// A ToolServer is what the review shows of a tool's server.
type ToolServer struct {
	Name string
	// TrustAnnotations is whether the server's own annotations classify the tools that no admin has.
	TrustAnnotations bool
}

func toolOf(tool *snapshot.Tool) *Tool {
	return &Tool{
		Name:        tool.Name,
		Class:       tool.Class,
		Server:      ToolServer{Name: tool.Server.Name, TrustAnnotations: tool.Server.TrustAnnotations},
		Conditional: tool.Rules().Conditional(),

		Waives:           tool.Waives,
		ObservedPolicies: tool.Rules().ObservedPolicies(),
	}
}

// Gated is a tool whose calls can be held: its configuration, and its figures for the last 30 days.
type Gated struct {
	*Tool
	Tally
	Findings []Finding
	// Validity is the longest time box that any of its calls can get.
	Validity config.Validity
	Callers  []Caller
	Deciders []Deciders
	// Requirements say who must approve at each of its gates.
	Requirements []GateRequirement
}

// A GateRequirement is who must approve the calls that one policy applies to, with every other demand on them.
type GateRequirement struct {
	// Policy is empty for the calls for which no condition holds.
	Policy string
	policy.Requirement
}

// A Caller is an agent that may use a tool.
type Caller struct {
	Agent, User string
	// Shared is whether its grants serve more than one person or client: it is a service agent, or has several tokens.
	Shared bool
}

// Weaknesses say which of the seven answers are weak.
type Weaknesses struct {
	// Why means that a rule could give the same answers, or that nothing shows what a person adds.
	Why bool
	// Validity means that grants last too long for what is at stake.
	Validity bool
	// Arguments means that grants have let every argument vary.
	Arguments bool
	// Identity means that a grant can serve more than one person or client.
	Identity bool
	// Approvers means that no approver is named, or that one absence would stop the calls.
	Approvers bool
	// Return means that agents often do not come back to use an approval.
	Return bool
	// Class means that the tool's risk rests on its server's own annotations.
	Class bool
}

// Len returns the number of weak answers.
func (w Weaknesses) Len() int {
	all := []bool{w.Why, w.Validity, w.Arguments, w.Identity, w.Approvers, w.Return, w.Class}
	return len(slices.DeleteFunc(all, func(weak bool) bool { return !weak }))
}

// Weak says which of the answers about the tool are weak.
func (g *Gated) Weak() Weaknesses {
	givesGrants := g.Validity != config.Once
	return Weaknesses{
		Why:       len(g.Findings) > 0 || !g.HasStakes() && g.Counts[Denied] == 0,
		Validity:  givesGrants && (g.Irreversible() || g.Risk == config.Critical || g.Validity > LongBox),
		Arguments: givesGrants && g.Counts[OpenGrants] > 0,
		Identity:  givesGrants && slices.ContainsFunc(g.Callers, func(c Caller) bool { return c.Shared }),
		Approvers: slices.ContainsFunc(g.Deciders, func(d Deciders) bool { return d.AdminFallback || d.Thin() }),
		Return:    g.AbandonedShare().AtLeast(10),
		Class:     restsOnAnnotations(g.Tool),
	}
}

// Irreversible reports whether an admin has said that its calls cannot be undone.
func (g *Gated) Irreversible() bool { return g.Reversible != nil && !*g.Reversible }

// HasStakes reports whether an admin has said what a call puts at stake.
func (g *Gated) HasStakes() bool { return g.Irreversible() || g.Effects != "" || g.Affects != "" }

// restsOnAnnotations reports whether a tool's risk comes from its server's annotations.
func restsOnAnnotations(tool *Tool) bool {
	return tool.Server.TrustAnnotations && !tool.Classified
}

// Review returns a page of the gate review.
func (s *Service) Review(ctx context.Context, actor access.Actor, query search.Query) (*Review, error) {
	snap, err := s.authorize(ctx, actor, access.ReadAudit)
	if err != nil {
		return nil, err
	}
	since := month.start(s.db.Now())
	tools, err := s.rows(ctx, snap.ID, ByTool, since)
	if err != nil {
		return nil, err
	}
	gates, err := s.rows(ctx, snap.ID, ByGate, since)
	if err != nil {
		return nil, err
	}

	review := &Review{}
	gated := map[*snapshot.Tool]*Gated{}
	for _, server := range snap.Servers {
		for _, tool := range snap.Server(server.Name).Pinned() {
			shown := toolOf(tool)
			switch {
			case tool.Rules().Usual().Refuses(): // Nobody is ever asked about it.
			case tool.Rules().MayHold():
				gated[tool] = &Gated{Tool: shown}
				review.Tools = append(review.Tools, gated[tool])
			case tool.Rules().IfEnforced().MayHold():
				review.Unenforced = append(review.Unenforced, shown)
			case restsOnAnnotations(shown):
				review.Trusting = append(review.Trusting, shown)
			}
		}
	}
	for _, row := range tools {
		if g := gated[snap.Server(row.Server).Tool(row.Tool)]; g != nil {
			g.Tally = row.Tally
		}
	}
	for _, f := range findings(snap, gates) {
		if g := gated[snap.Server(f.Server).Tool(f.Tool)]; g != nil {
			g.Findings = append(g.Findings, f)
		}
	}
	slices.SortStableFunc(review.Tools, func(a, b *Gated) int {
		return cmp.Or(len(b.Findings)-len(a.Findings), cmp.Compare(b.Counts[Held], a.Counts[Held]))
	})

	query.Size = ReviewPage
	found := search.Find(review.Tools, query, func(g *Gated) []string {
		return []string{g.Name, g.Server.Name, string(g.Risk)}
	})
	review.Tools, review.Position = found.Rows, found.Position

	tokenCounts := map[string]int{}
	for _, token := range snap.Tokens {
		if !token.Expired(s.db.Now()) {
			tokenCounts[token.AgentID]++
		}
	}
	enrolled, err := s.db.Read.ListEnrolledUsers(ctx, snap.ID)
	if err != nil {
		return nil, fmt.Errorf("listing who has enrolled: %w", err)
	}
	people := approverPool{snap: snap, enrolled: map[string]bool{}, now: s.db.Now()}
	for _, id := range enrolled {
		people.enrolled[id] = true
	}
	callers := map[string][]access.Principal{} // by server
	for _, g := range review.Tools {
		// Each tool takes a look at every agent.
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		tool := snap.Server(g.Server.Name).Tool(g.Name)
		if _, known := callers[g.Server.Name]; !known {
			callers[g.Server.Name] = snap.CallersOf(g.Server.Name)
		}
		requesters := g.findCallers(callers[g.Server.Name], tool, tokenCounts)
		g.findDeciders(people, tool, requesters)
	}
	return review, nil
}

// findCallers fills in those of its server's callers that may use the tool, and returns their users, each once.
func (g *Gated) findCallers(
	callers []access.Principal, tool *snapshot.Tool, tokenCounts map[string]int,
) []*config.User {
	var users []*config.User
	seen := map[*config.User]bool{}
	for _, requester := range callers {
		agent := requester.Agent
		if !snapshot.Judge(requester, tool, nil).Listed() {
			continue
		}
		g.Callers = append(g.Callers, Caller{
			Agent:  agent.Name,
			User:   requester.User.DisplayName(),
			Shared: agent.Role != "" || tokenCounts[agent.ID] > 1,
		})
		if !seen[requester.User] {
			seen[requester.User] = true
			users = append(users, requester.User)
		}
	}
	return users
}

// findDeciders fills in the longest time box, and who must and who can approve at each gate.
func (g *Gated) findDeciders(people approverPool, tool *snapshot.Tool, requesters []*config.User) {
	for _, verdict := range tool.Rules().Gates() {
		g.Validity = max(g.Validity, verdict.Terms.Validity)
		gate := GateRequirement{Requirement: people.snap.Requirement(verdict)}
		for _, demand := range verdict.Demands {
			if demand.When != "" {
				gate.Policy = demand.Policy
			}
			if !slices.ContainsFunc(g.Deciders, func(d Deciders) bool { return d.Key() == demand.Key() }) {
				g.Deciders = append(g.Deciders, people.deciders(demand, requesters))
			}
		}
		g.Requirements = append(g.Requirements, gate)
	}
}
