package gateway_test

import (
	"slices"
	"time"
)

// This file is the model for the random walk in promises_test.go. It implements docs/requests.md and
// docs/grants.md a second time, in memory and with none of the product's code.
// It knows one tool, pay, whose large amounts take two people.

type modelTenant struct {
	// confirmation is what the tenant's policy asks of every payment.
	confirmation string
	requests     []*modelRequest
	grants       []*modelGrant
	consents     int
}

type modelPerson struct {
	tenant   *modelTenant
	approves bool
}

type modelAgent struct {
	tenant *modelTenant
	user   *modelPerson
	// peers are all the tenant's people.
	peers []*modelPerson
	// barred is whether the agent has lost its scopes.
	barred bool
	// lastRunUnknown has the amounts whose last run had an unknown outcome.
	lastRunUnknown map[int]bool
}

type modelRequest struct {
	id                           string
	agent                        *modelAgent
	amount                       int
	confirmation, state          string
	approvers                    []*modelPerson
	grant                        *modelGrant
	deadline, ended, deliveredAt time.Time
	// takenBack is whether a person revoked it, and decided is whether it was ever approved or denied.
	takenBack, decided bool
}

// A modelGrant covers its origin's agent until it ends or is revoked.
type modelGrant struct {
	origin  *modelRequest
	ends    time.Time
	revoked bool
	// like limits it to five later calls, each for no more than the origin's amount.
	like bool
	uses int
}

func (g *modelGrant) admits(r *modelRequest) bool {
	return !g.like || r.amount <= g.origin.amount && g.uses < 5
}

// A model is what the gateway's state should be.
type model struct {
	now     time.Time
	tenants []*modelTenant
	// runs are the amounts that the server must have been sent. If cut, it will not answer the next.
	runs []int
	cut  bool
}

const (
	needsNobody = "no_confirmation_required"
	needsOne    = "confirmation_required"
	needsStepUp = "step_up_auth_required"
	notAllowed  = "not_allowed_for_ai"
)

func (r *modelRequest) large() bool { return r.amount > 1000 }
func (r *modelRequest) open() bool  { return r.state == "pending" || r.state == "approved" }

func (r *modelRequest) qualifies(p *modelPerson) bool {
	return p.tenant == r.agent.tenant && p.approves && (!r.large() || p != r.agent.user)
}

// enough reports whether these people's approvals would let it run.
func (r *modelRequest) enough(people []*modelPerson) bool {
	count := len(slices.DeleteFunc(slices.Clone(people), func(p *modelPerson) bool { return !r.qualifies(p) }))
	return count >= 2 || count == 1 && !r.large()
}

// stillAllowed reports whether the configuration is still one under which it could run.
func (r *modelRequest) stillAllowed() bool {
	switch {
	case r.agent.barred || r.confirmation != r.agent.tenant.confirmation:
		return false
	case r.state == "pending":
		return r.enough(r.agent.peers)
	case r.grant != nil:
		return !r.grant.revoked && r.grant.origin.stillAllowed()
	default:
		return r.enough(r.approvers)
	}
}

func (m *model) end(r *modelRequest, state string) {
	r.state = state
	r.ended = m.now
}

func (m *model) live(g *modelGrant) bool { return !g.revoked && m.now.Before(g.ends) }

// grantOf returns the agent's live grant, or nil.
func (m *model) grantOf(a *modelAgent) *modelGrant {
	for _, g := range a.tenant.grants {
		if g.origin.agent == a && m.live(g) {
			return g
		}
	}
	return nil
}

// settle applies the clock and the configuration.
func (m *model) settle() {
	for _, t := range m.tenants {
		for _, g := range t.grants {
			if m.live(g) && !g.origin.stillAllowed() {
				m.revoke(g, false)
			}
		}
		for _, r := range t.requests {
			switch {
			case !r.open():
			case !m.now.Before(r.deadline):
				m.end(r, "expired")
			case !r.stillAllowed():
				m.end(r, "revoked")
			}
		}
	}
}

func (m *model) revoke(g *modelGrant, byPerson bool) {
	g.revoked = true
	for _, r := range g.origin.agent.tenant.requests {
		if r.open() && (r.grant == g || r == g.origin) {
			m.end(r, "revoked")
			r.takenBack = byPerson
		}
	}
}

// call returns what the agent is told: an approval_status, or "passed", "lost" or "refused" without a request.
func (m *model) call(a *modelAgent, amount int) (*modelRequest, string) {
	r := &modelRequest{
		agent:        a,
		amount:       amount,
		confirmation: a.tenant.confirmation,
		state:        "pending",
		deadline:     m.now.Add(24 * time.Hour),
	}
	switch {
	case a.barred || r.confirmation == notAllowed:
		return nil, "refused"
	case r.confirmation == needsNobody && !r.large():
		m.runs = append(m.runs, amount)
		if m.cut {
			return nil, "lost"
		}
		return nil, "passed"
	}
	if twin := m.twin(a, amount); twin != nil {
		return twin, m.answer(twin)
	}
	if !r.enough(a.peers) {
		return nil, "refused"
	}
	a.tenant.requests = append(a.tenant.requests, r)
	m.cover(r)
	return r, m.answer(r)
}

// twin returns the earlier request for an identical call that this call joins, or nil.
func (m *model) twin(a *modelAgent, amount int) *modelRequest {
	twins := slices.DeleteFunc(
		slices.Clone(a.tenant.requests), func(r *modelRequest) bool { return r.agent != a || r.amount != amount },
	)
	if n := len(twins); n > 0 && twins[n-1].state == "denied" && m.now.Before(twins[n-1].deliveredAt.Add(time.Minute)) {
		return twins[n-1]
	}
	for _, r := range twins {
		kept := r.open() || m.now.Before(r.ended.Add(time.Hour)) ||
			(r.state == "denied" || r.takenBack) && m.now.Before(r.deadline)
		if kept && r.deliveredAt.IsZero() && (r.state != "revoked" || r.takenBack) {
			return r
		}
	}
	return nil
}

// repeatsTakenBack reports whether the last decision on this same call was to take its approval back.
func (r *modelRequest) repeatsTakenBack() bool {
	for _, twin := range slices.Backward(r.agent.tenant.requests) {
		if twin.agent == r.agent && twin.amount == r.amount && twin.decided {
			return twin.takenBack
		}
	}
	return false
}

// cover approves a pending request if a live grant covers it.
func (m *model) cover(r *modelRequest) {
	if r.repeatsTakenBack() {
		return
	}
	g := m.grantOf(r.agent)
	if g != nil && g.admits(r) && r.state == "pending" && !r.large() && !r.agent.lastRunUnknown[r.amount] {
		g.uses++
		r.state = "approved"
		r.grant = g
		r.deadline = g.ends
		r.decided = true
	}
}

// answer runs the request if it is approved, and returns the status that its agent is told.
func (m *model) answer(r *modelRequest) string {
	if r.state == "approved" {
		m.runs = append(m.runs, r.amount)
		m.end(r, "succeeded")
		if m.cut {
			r.state = "unknown"
		}
		r.agent.lastRunUnknown[r.amount] = m.cut
	}
	if !r.open() && r.deliveredAt.IsZero() {
		r.deliveredAt = m.now
	}
	if r.state == "succeeded" {
		return "approved"
	}
	return r.state
}

func (m *model) withdraw(r *modelRequest) string {
	if r.open() {
		m.end(r, "withdrawn")
	}
	return m.answer(r)
}

// approve reports whether the approval is accepted. box is the length of its time box, or zero for a single run.
func (m *model) approve(p *modelPerson, r *modelRequest, box time.Duration, like, steppedUp bool) bool {
	// An approver whose own agent asked does not count toward four-eyes, but may meet the policy for every payment.
	own := p == r.agent.user && p.approves && r.confirmation != needsNobody
	switch {
	case r.state != "pending", !r.qualifies(p) && !own, slices.Contains(r.approvers, p):
		return false
	case !steppedUp && (r.large() && !own || r.confirmation == needsStepUp):
		return false
	case box > time.Hour, box > 0 && r.large():
		return false
	}
	t := r.agent.tenant
	t.consents++
	r.approvers = append(r.approvers, p)
	if !r.enough(r.approvers) {
		return true
	}
	r.state = "approved"
	r.decided = true
	if least := m.now.Add(time.Hour); least.After(r.deadline) {
		r.deadline = least
	}
	if box > 0 {
		t.grants = append(t.grants, &modelGrant{origin: r, ends: m.now.Add(box), like: like})
		for _, sibling := range t.requests {
			m.cover(sibling)
		}
	}
	return true
}

// concerns reports whether a person may deny the request, or revoke its grant.
func (r *modelRequest) concerns(p *modelPerson) bool {
	return p.tenant == r.agent.tenant && (p.approves || p == r.agent.user)
}

// deny reports whether the denial is accepted. On an approved request, it takes the approval back.
func (m *model) deny(p *modelPerson, r *modelRequest) bool {
	switch {
	case !r.open() || !r.concerns(p):
		return false
	case r.state == "pending":
		m.end(r, "denied")
		r.decided = true
	default:
		m.end(r, "revoked")
		r.takenBack = true
		if g := m.grantOf(r.agent); g != nil && g.origin == r {
			m.revoke(g, true)
		}
	}
	return true
}
