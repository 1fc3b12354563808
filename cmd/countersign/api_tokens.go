package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file holds the commands for the tokens of the API.

type apiTokenCommands struct {
	Create apiTokenCreateCommand `cmd:"" help:"Print a new token for the API."`
	List   apiTokenListCommand   `cmd:"" help:"List the tokens of the API."`
	Revoke apiTokenRevokeCommand `cmd:"" help:"End a token of the API, and discard the changes that it asked for."`
}

// apiTokenCreateCommand prints a new API token, and nothing else.
//
//nolint:lll // a struct tag cannot be wrapped
type apiTokenCreateCommand struct {
	Name    string           `arg:"" help:"A name for the token, which the log shows."`
	Can     []string         `required:"" env:"-" placeholder:"SCOPE" help:"What it may do: any of read, stop and configure."`
	User    string           `env:"-" placeholder:"EMAIL" help:"The admin for whom it acts (default: the only admin)."`
	Expires *config.Duration `env:"-" placeholder:"DURATION" help:"How long it works, up to 366d (default: 90d)."`
	tenantFlag
}

func (c *apiTokenCreateCommand) Run(ctx context.Context, g *globals) error {
	wanted := admin.NewAPIToken{Name: c.Name, Admin: c.User, Life: config.DefaultAPITokenLife}
	if c.Expires != nil {
		wanted.Life = *c.Expires
	}
	for _, scope := range c.Can {
		wanted.Scopes = append(wanted.Scopes, config.APIScope(strings.ToLower(strings.TrimSpace(scope))))
	}
	return c.withTenant(ctx, g, func(in *installation, tenant *snapshot.Snapshot) error {
		bearer, err := in.admin.CreateAPIToken(ctx, operator(tenant.ID), wanted)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(g.stdout, bearer)
		return err
	})
}

type apiTokenListCommand struct{ tenantFlag }

func (c *apiTokenListCommand) Run(ctx context.Context, g *globals) error {
	return c.withTenant(ctx, g, func(in *installation, tenant *snapshot.Snapshot) error {
		if len(tenant.APITokens) == 0 {
			_, err := io.WriteString(g.stdout, "There are no API tokens.\n")
			return err
		}
		table := tabwriter.NewWriter(g.stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "ID\tNAME\tTOKEN\tADMIN\tCAN\tEXPIRES\tSTATE")
		for _, token := range tenant.APITokens {
			var scopes []string
			for _, scope := range token.Scopes {
				scopes = append(scopes, string(scope))
			}
			fmt.Fprintf(table, "%s\t%s\t%s…%s\t%s\t%s\t%s\t%s\n",
				token.ID, token.Name, config.APITokenPrefix, token.Hint, tenant.User(token.UserID).Email,
				strings.Join(scopes, ","), token.ExpiresAt.UTC().Format(time.RFC3339),
				stateOfAPIToken(tenant, token, in.db.Now()))
		}
		return table.Flush()
	})
}

func stateOfAPIToken(tenant *snapshot.Snapshot, token *config.APIToken, now time.Time) string {
	switch {
	case tenant.CheckAPIToken(token.ID, now) == nil:
		return "works"
	case token.Expired(now):
		return "expired"
	default:
		return "its admin must sign on"
	}
}

type apiTokenRevokeCommand struct {
	Token string `arg:"" name:"name" help:"The token's name or id."`
	tenantFlag
}

func (c *apiTokenRevokeCommand) Run(ctx context.Context, g *globals) error {
	return c.withTenant(ctx, g, func(in *installation, tenant *snapshot.Snapshot) error {
		if err := in.admin.RevokeAPIToken(ctx, operator(tenant.ID), strings.TrimSpace(c.Token)); err != nil {
			return err
		}
		_, err := io.WriteString(g.stdout, "The API token is revoked.\n")
		return err
	})
}
