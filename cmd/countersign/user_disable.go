package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store"
)

// This file holds the command that ends a person's access.

// userDisableCommand disables a person, in whichever tenant has their address.
type userDisableCommand struct {
	Email string `arg:"" help:"The address of a person in the configuration."`
}

func (c *userDisableCommand) Run(ctx context.Context, g *globals) error {
	return g.withExisting(ctx, func(in *installation) error {
		email := config.NormalEmail(c.Email)
		errNobody := fmt.Errorf("nobody has the address %q, so nobody was disabled", email)
		tenantID, err := in.db.Read.FindUserTenant(ctx, email)
		if errors.Is(err, store.ErrNotFound) {
			return errNobody
		}
		if err != nil {
			return fmt.Errorf("looking up the address: %w", err)
		}
		tenant, err := in.cache.Current(ctx, tenantID)
		if err != nil {
			return err
		}
		user := tenant.UserByEmail(email)
		if user == nil {
			return errNobody
		}
		disabled, err := in.admin.DisableUser(ctx, operator(tenantID), user.ID)
		if err != nil {
			return err
		}
		_, err = io.WriteString(g.stdout, visible(describeDisabled(disabled)))
		return err
	})
}

// describeDisabled says what disabling a person has ended, and what is left to do.
func describeDisabled(d *admin.DisabledUser) string {
	var text strings.Builder
	if d.Already {
		fmt.Fprintf(&text, "%s was disabled already.\n", d.Email)
	} else {
		fmt.Fprintf(&text, "Disabled %s.\n", d.Email)
	}
	for _, ended := range []struct {
		count      int
		noun, rest string
	}{
		{d.Ended.Sessions, "browser session", ""},
		{d.Ended.Devices, "notified device", ""},
		{d.Ended.Links, "unused link", ""},
		{d.Ended.Tokens, "token", " of their agents"},
		{d.Ended.Authorizations, "OAuth authorization", ""},
		{d.Ended.APITokens, "API token", ""},
		{d.Ended.Connections, "connection", " of their own to a server"},
		{d.Ended.Requests, "open request", ""},
		{d.Ended.Grants, "grant", ""},
		{d.Ended.Referrals, "change", " that awaited a second admin"},
	} {
		if ended.count > 0 {
			fmt.Fprintf(&text, "  ended %s%s\n", counted(ended.count, ended.noun), ended.rest)
		}
	}
	if len(d.Agents) > 0 {
		fmt.Fprintf(&text, "Their agents are refused: %s.\n", strings.Join(d.Agents, ", "))
	}
	for _, server := range d.SharedConnections {
		fmt.Fprintf(&text, "warning: all agents still call %s with the account that this person connected: "+
			"connect another on the server's page\n", server)
	}
	for _, gate := range d.Unapprovable {
		fmt.Fprintf(&text, "warning: %s\n", gate)
	}
	text.WriteString("A file that lists them leaves them disabled, unless their entry says disabled: false.\n")
	return text.String()
}
