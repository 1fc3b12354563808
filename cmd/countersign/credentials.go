package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file holds the commands that print a new credential.

// inviteCommand prints a one-time link with which a person enrols or recovers their account.
type inviteCommand struct {
	Email     string    `arg:"" help:"The address of a person in the configuration."`
	PublicURL webOrigin `placeholder:"URL" help:"Where the link points (default: where it was last served)."`
}

func (c *inviteCommand) Run(ctx context.Context, g *globals) error {
	return g.withExisting(ctx, func(in *installation) error {
		served, err := in.servedAt(ctx)
		if err != nil {
			return err
		}
		people, err := identity.New(in.db, in.cache, cmp.Or(c.PublicURL.url, served))
		if err != nil {
			return err
		}
		link, err := people.Invite(ctx, operator(""), c.Email) // the address tells the tenant
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(g.stdout, link)
		return err
	})
}

// tokenCommand prints a new bearer token for an agent.
type tokenCommand struct {
	Agent   string           `arg:"" help:"The name of an agent in the configuration."`
	Expires *config.Duration `placeholder:"DURATION" help:"How long it works, such as 90d (default: until it is revoked)."`
	tenantFlag
}

func (c *tokenCommand) Validate() error {
	if c.Expires != nil && *c.Expires == 0 {
		return errors.New("--expires must be longer than 0s: leave it out for a token that does not expire")
	}
	return nil
}

func (c *tokenCommand) Run(ctx context.Context, g *globals) error {
	return c.withTenant(ctx, g, func(in *installation, tenant *snapshot.Snapshot) error {
		var lifetime config.Duration
		if c.Expires != nil {
			lifetime = *c.Expires
		}
		token, err := in.admin.CreateExpiringToken(ctx, operator(tenant.ID), c.Agent, lifetime)
		if err != nil {
			return err
		}
		warnIfDisabled(g, tenant, c.Agent)
		_, err = fmt.Fprintln(g.stdout, token)
		return err
	})
}

// warnIfDisabled says why an agent's new token does not work yet, if the agent or its user is disabled.
func warnIfDisabled(g *globals, tenant *snapshot.Snapshot, agentName string) {
	agent := admin.Find(tenant.Agents, agentName)
	if agent == nil { // It was added after this snapshot was read.
		return
	}
	principal := access.Principal{Agent: agent, User: tenant.User(agent.UserID)}
	refusal := principal.Reach(config.Low)
	if refusal != nil {
		fmt.Fprintln(g.stderr, "warning: calls with this token are refused while", visible(refusal.Reason))
	}
}
