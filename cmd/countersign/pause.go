package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file holds the commands that start and end a pause.

// pauseTarget is the flags that say what to pause or unpause. The server is never read from a variable, because a
// forgotten one would narrow a pause without anybody noticing.
type pauseTarget struct {
	Server *string `env:"-" placeholder:"NAME" help:"One server (default: the whole tenant)."`
	tenantFlag
}

// Validate refuses an empty name, so that an unset variable in a script does not mean the whole tenant.
func (t pauseTarget) Validate() error {
	if t.Server != nil && *t.Server == "" {
		return errors.New("--server needs a server's name: leave it out for the whole tenant")
	}
	return nil
}

func (t pauseTarget) server() string {
	if t.Server == nil {
		return ""
	}
	return *t.Server
}

// pauseCommand stops new calls to the tenant's servers, or to one of them.
type pauseCommand struct {
	pauseTarget
	Reason string `required:"" env:"-" placeholder:"TEXT" help:"Why. Agents and people are shown it."`
}

func (c *pauseCommand) Run(ctx context.Context, g *globals) error {
	return c.withTenant(ctx, g, func(in *installation, tenant *snapshot.Snapshot) error {
		result, err := in.admin.Pause(ctx, operator(tenant.ID), c.server(), c.Reason)
		if err != nil {
			return err
		}
		summary := "Paused calls to " + subjectOf(result) + ". Running calls finish, and approvals are kept."
		if result.Before != nil {
			summary = "Calls to " + subjectOf(result) + " were paused already."
		}
		return printPauses(g, summary, result.Pauses)
	})
}

// unpauseCommand ends one pause.
type unpauseCommand struct{ pauseTarget }

func (c *unpauseCommand) Run(ctx context.Context, g *globals) error {
	return c.withTenant(ctx, g, func(in *installation, tenant *snapshot.Snapshot) error {
		result, err := in.admin.Unpause(ctx, operator(tenant.ID), c.server(), "")
		if err != nil {
			return err
		}
		summary := "Ended the pause of " + subjectOf(result) + "."
		if result.Before == nil {
			summary = "Nothing to change: there is no pause of " + subjectOf(result) + "."
		}
		if len(result.Pauses) > 0 {
			summary += " What follows still holds."
		}
		return printPauses(g, summary, result.Pauses)
	})
}

func subjectOf(result admin.PauseResult) string {
	return (&config.Pause{Server: result.Server}).Subject()
}

// printPauses prints a summary, and then the pauses that hold.
func printPauses(g *globals, summary string, pauses []*config.Pause) error {
	lines := []string{summary}
	for _, p := range pauses {
		since := p.Since.UTC().Format(time.RFC3339)
		lines = append(lines, fmt.Sprintf("paused: %s, since %s, by %s: %s", p.Subject(), since, p.By, p.Reason))
	}
	_, err := fmt.Fprintln(g.stdout, strings.Join(lines, "\n"))
	return err
}
