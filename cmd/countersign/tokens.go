package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/oauth"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file holds the commands that list and revoke an agent's tokens.

// tokenListCommand prints an agent's tokens, without their values.
type tokenListCommand struct {
	Agent string `arg:"" help:"The name of an agent in the configuration."`
	tenantFlag
}

func (c *tokenListCommand) Run(ctx context.Context, g *globals) error {
	return c.withTenant(ctx, g, func(in *installation, tenant *snapshot.Snapshot) error {
		agent, err := agentNamed(tenant, c.Agent)
		if err != nil {
			return err
		}
		queries := query.New(in.db, in.cache, nil, in.pool, in.signer) // Listing tokens reads no requests.
		tokens, err := queries.Tokens(ctx, operator(tenant.ID), agent.ID)
		if err != nil {
			return err
		}
		if len(tokens) == 0 {
			_, err := fmt.Fprintln(g.stderr, visible(agent.Name), "has no tokens.")
			return err
		}
		table := tabwriter.NewWriter(g.stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "ID\tCREATED\tEXPIRES\tLAST USED\tTOKEN")
		for _, token := range tokens {
			fmt.Fprintln(table, strings.Join(tokenCells(token), "\t"))
		}
		return table.Flush()
	})
}

// tokenCells returns a token's line in the list.
func tokenCells(token query.Token) []string {
	format := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	expires := "never"
	if token.Expired {
		expires = "expired " + format(token.ExpiresAt)
	} else if !token.ExpiresAt.IsZero() {
		expires = format(token.ExpiresAt)
	}
	used := "never"
	if !token.LastUse.IsZero() {
		used = format(token.LastUse)
	} else if !token.IdleSince.IsZero() {
		used = "not since " + format(token.IdleSince)
	}
	name := "cs_…" + token.Hint
	if token.OAuth != nil {
		name = fmt.Sprintf("OAuth client %q", token.OAuth.ClientName) // The client chose its name.
		expires = "when idle"
	}
	return []string{token.ID, format(token.CreatedAt), expires, used, visible(name)}
}

// tokenRevokeCommand ends one token, in whichever tenant has it.
type tokenRevokeCommand struct {
	ID string `arg:"" help:"The id that token list shows, or - to read the token itself from standard input."`
}

func (c *tokenRevokeCommand) Run(ctx context.Context, g *globals) error {
	return g.withExisting(ctx, func(in *installation) error {
		given := strings.TrimSpace(c.ID)
		if given == "-" {
			var err error
			given, err = readToken(ctx, g)
			if err != nil {
				return err
			}
		}
		tenantID, tokenID, err := in.findToken(ctx, given)
		if err != nil {
			return err
		}
		revoked, err := in.admin.RevokeToken(ctx, operator(tenantID), tokenID)
		if err != nil {
			return err
		}
		what := "the token " + revoked.ID
		if revoked.Client != "" {
			what = fmt.Sprintf("the authorization %s of the OAuth client %s,", revoked.ID, revoked.Client)
		}
		_, err = io.WriteString(g.stdout, visible(fmt.Sprintf("Revoked %s of the agent %s.\n", what, revoked.Agent))+
			"The agent's other tokens, open requests and grants stay. Disabling the agent ends its requests and grants.\n")
		return err
	})
}

// tokenValue matches a bearer token, and an OAuth access token, refresh token or code.
var tokenValue = regexp.MustCompile(`\bcs[acr]?_[A-Za-z0-9_-]{20,}`)

// readToken returns the one token in standard input, which may have other text around it, such as "Bearer".
func readToken(ctx context.Context, g *globals) (string, error) {
	const maxInput = 1 << 20
	input := bufio.NewReader(io.LimitReader(interruptible(ctx, g.stdin), maxInput))
	var text []byte
	var err error
	if file, ok := g.stdin.(*os.File); ok && isTerminal(file) {
		fmt.Fprint(g.stderr, "Paste the token, and press Enter: ")
		text, err = input.ReadBytes('\n')
	} else {
		text, err = io.ReadAll(input)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return "", fmt.Errorf("reading standard input: %w", err)
	}
	found := tokenValue.FindAllString(string(text), -1)
	slices.Sort(found)
	found = slices.Compact(found)
	switch len(found) {
	case 0:
		return "", errors.New("standard input holds no agent's token: one starts with cs_, csa_ or csr_")
	case 1:
		return found[0], nil
	default:
		return "", fmt.Errorf("standard input holds %d tokens, so none was revoked: give one at a time", len(found))
	}
}

// findToken finds a token by its id or by its value. Its errors do not repeat what was given, which may be a secret.
func (in *installation) findToken(ctx context.Context, given string) (tenantID, tokenID string, err error) {
	if tokenValue.MatchString(given) {
		tenantID, tokenID, err = oauth.Identify(ctx, in.db, in.cache, given)
		if fault.CodeOf(err) == fault.Unauthenticated {
			err = errors.New("this token does not work here: " +
				"it has been revoked already, is incomplete, or is from another installation")
		}
		return tenantID, tokenID, err
	}
	// A tenant that cannot be read must not keep another tenant's token from being revoked.
	tenants, err := in.cache.Readable(ctx)
	for _, tenant := range tenants {
		if config.ByID(tenant.Tokens, given) != nil {
			return tenant.ID, given, nil
		}
	}
	if err != nil {
		return "", "", err
	}
	return "", "", errors.New("no token has this id, so it may have been revoked already: " +
		"token list AGENT shows the ids, and token revoke - reads the token itself from standard input")
}
