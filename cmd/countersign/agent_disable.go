package main

import (
	"context"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file holds the command that stops an agent.

// agentDisableCommand disables an agent, as an admin does on its page.
type agentDisableCommand struct {
	Agent string `arg:"" help:"The name of an agent in the configuration."`
	tenantFlag
}

func (c *agentDisableCommand) Run(ctx context.Context, g *globals) error {
	return c.withTenant(ctx, g, func(in *installation, tenant *snapshot.Snapshot) error {
		agent, err := agentNamed(tenant, c.Agent)
		if err != nil {
			return err
		}
		if err := in.admin.DisableAgent(ctx, operator(tenant.ID), agent.ID); err != nil {
			return err
		}
		_, err = fmt.Fprintf(g.stdout, "Disabled %s. Its calls are refused, and its open requests and grants have ended.\n"+
			"Its tokens work again if an admin enables it.\n", visible(agent.Name))
		return err
	})
}

// agentNamed returns the agent that a command names, or an error that suggests a similar name.
func agentNamed(tenant *snapshot.Snapshot, name string) (*config.Agent, error) {
	agent := admin.Find(tenant.Agents, name)
	if agent == nil {
		return nil, fmt.Errorf("there is no agent named %q%s", name, config.Suggest(name, config.Names(tenant.Agents)))
	}
	return agent, nil
}
