package admin

import (
	"context"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
)

// This file has the actions on one agent, and says who may take them.

// ErrNoAgent is the answer both for an agent that does not exist and for somebody else's, so that it reveals nothing.
var ErrNoAgent = fault.New(fault.NotFound, "There is no such agent. It may have been removed.")

// Manages reports whether the actor may see and change an agent, which may be nil.
func Manages(actor access.Actor, agent *config.Agent) bool {
	if agent == nil {
		return false
	}
	return actor.Can(access.Administer) || actor.Can(access.OwnAgents) && agent.UserID == actor.User.ID
}

// DisableAgent stops an agent's calls. It needs no step-up, since it only takes away.
func (s *Service) DisableAgent(ctx context.Context, actor access.Actor, agentID string) error {
	found := false
	_, err := s.Apply(ctx, actor, &Proposal{Own: true, urgent: true, Edit: func(d *Draft) {
		agent := byID(d.Agents)[agentID]
		found = Manages(d.Actor, agent)
		if found {
			agent.DisabledByUser = !d.Actor.Can(access.Administer) && (agent.DisabledByUser || !agent.Disabled)
			agent.Disabled = true
		}
	}})
	if err == nil && !found {
		return ErrNoAgent
	}
	return err
}
