package insight

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

const (
	// ReviewPage is how many tools one page of the review has.
	ReviewPage = 20
	// LongBox is the longest time box that is not weak for its length alone.
	LongBox = config.Validity(8 * time.Hour)
)

// A Review is a page of the tools whose calls can be held: those with a finding first, then the busiest.
type Review struct {
	Tools []*Gated
	// Of is how many there are on all pages.
	Of int
	// Trusting are the tools that are not gated, on their server's word alone.
	Trusting []*snapshot.Tool
}

// Gated is one tool's configuration and last 30 days, as far as they bear on its gates.
type Gated struct {
	*snapshot.Tool
	Tally
	Findings []Finding
	// Validity is the longest time box that any of its calls can get.
	Validity config.Validity
	Callers  []Caller
	Deciders []Deciders
}

// A Caller is an agent that may use a tool.
type Caller struct {
	Agent, User string
	// Shared is whether its grants serve more than one person or client: it is a service agent, or has several tokens.
	Shared bool
}

// Deciders are the people behind one demand. A requester's own user, where that counts, is in neither list.
type Deciders struct {
	policy.Demand
	Named, StandIns []string
	// Own is whether the demand names the requester's user, and lets them approve.
	Own bool
}

// Thin reports whether one absence leaves too few people.
func (d Deciders) Thin() bool {
	people := len(d.Named) + len(d.StandIns)
	if d.Own {
		people++
	}
	return people <= d.People()
}

// Weaknesses say which of the seven answers are weak.
type Weaknesses struct{ Why, Validity, Arguments, Identity, Approvers, Return, Class bool }

// Len counts them.
func (w Weaknesses) Len() int {
	all := []bool{w.Why, w.Validity, w.Arguments, w.Identity, w.Approvers, w.Return, w.Class}
	return len(slices.DeleteFunc(all, func(weak bool) bool { return !weak }))
}

// Weak judges the answers.
func (g *Gated) Weak() Weaknesses {
	boxed := g.Validity != config.Once
	return Weaknesses{
		Why:       len(g.Findings) > 0 || !g.HasStakes() && g.Counts[Denied] == 0,
		Validity:  boxed && (g.Irreversible() || g.Risk == config.Critical || g.Validity > LongBox),
		Arguments: boxed && g.Counts[OpenGrants] > 0,
		Identity:  boxed && slices.ContainsFunc(g.Callers, func(c Caller) bool { return c.Shared }),
		Approvers: slices.ContainsFunc(g.Deciders, func(d Deciders) bool { return d.AdminFallback || d.Thin() }),
		Return:    g.AbandonedShare().AtLeast(10),
		Class:     restsOnAnnotations(g.Tool),
	}
}

// Irreversible reports whether an admin has said that its calls cannot be undone.
func (g *Gated) Irreversible() bool { return g.Reversible != nil && !*g.Reversible }

// HasStakes reports whether an admin has said what a call puts at stake.
func (g *Gated) HasStakes() bool { return g.Irreversible() || g.Effects != "" || g.Affects != "" }

func restsOnAnnotations(tool *snapshot.Tool) bool {
	return tool.Server.TrustAnnotations && !tool.Classified
}

// Review returns a page of the gate review, counted from 1.
func (s *Service) Review(ctx context.Context, actor access.Actor, page int) (*Review, error) {
	snap, err := s.open(ctx, actor, access.ReadAudit)
	if err != nil {
		return nil, err
	}
	since := month.start(s.db.Now())
	tools, toolsErr := s.rows(ctx, snap.ID, ByTool, since)
	gates, gatesErr := s.rows(ctx, snap.ID, ByGate, since)
	if err := errors.Join(toolsErr, gatesErr); err != nil {
		return nil, err
	}

	review, gated := &Review{}, map[*snapshot.Tool]*Gated{}
	for _, server := range snap.Servers {
		for _, tool := range snap.Server(server.Name).Pinned() {
			switch rules := tool.Rules(); {
			case rules.Usual().Refuses():
			case rules.MayHold():
				gated[tool] = &Gated{Tool: tool}
				review.Tools = append(review.Tools, gated[tool])
			case restsOnAnnotations(tool):
				review.Trusting = append(review.Trusting, tool)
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

	review.Of = len(review.Tools)
	first := (min(max(page, 1), review.Of/ReviewPage+2) - 1) * ReviewPage
	review.Tools = review.Tools[min(first, review.Of):min(first+ReviewPage, review.Of)]
	tokens := map[string]int{}
	for _, token := range snap.Tokens {
		tokens[token.AgentID]++
	}
	for _, g := range review.Tools {
		g.findDeciders(snap)
		g.findCallers(snap, tokens)
	}
	return review, nil
}

func (g *Gated) findCallers(snap *snapshot.Snapshot, tokens map[string]int) {
	for _, agent := range snap.Agents {
		if p, ok := snap.Requester(agent.ID); ok && snapshot.Judge(p, g.Tool, nil).Listed() {
			g.Callers = append(g.Callers, Caller{agent.Name, p.User.DisplayName(), agent.Role != "" || tokens[agent.ID] > 1})
		}
	}
}

func (g *Gated) findDeciders(snap *snapshot.Snapshot) {
	for _, verdict := range g.Rules().Gates() {
		g.Validity = max(g.Validity, verdict.Terms.Validity)
		for _, demand := range verdict.Demands {
			if slices.ContainsFunc(g.Deciders, func(d Deciders) bool { return d.PolicyID == demand.PolicyID }) {
				continue
			}
			d := Deciders{Demand: demand, Own: demand.SelfApproval && slices.Contains(demand.Approvers, config.Requester)}
			for _, user := range snap.Users {
				if q := (policy.Quorum{}); q.Names(demand, user) {
					d.Named = append(d.Named, user.DisplayName())
				} else if q.Eventually().Names(demand, user) {
					d.StandIns = append(d.StandIns, user.DisplayName())
				}
			}
			g.Deciders = append(g.Deciders, d)
		}
	}
}
