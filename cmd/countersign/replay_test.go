package main

import (
	"log/slog"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests run replay.

// forgetOrigins leaves the people and policies as a release that stored no origins did.
func (sh shell) forgetOrigins() {
	sh.t.Helper()
	ctx := sh.t.Context()
	log := slog.New(slog.DiscardHandler)
	in := assert.Must(openInstallation(ctx, store.Location{Dir: sh.data}, clock, log, upstream.Options{}))
	tenant := assert.Must(in.tenant(ctx, config.DefaultTenant))
	assert.Must(in.admin.Apply(ctx, operator(tenant.ID), &admin.Proposal{Edit: func(d *admin.Draft) {
		for _, user := range d.Users {
			user.Origin = config.Origin{Source: config.FromUnknown}
		}
		for _, p := range d.Policies {
			p.Origin = config.Origin{Source: config.FromUnknown}
		}
	}}))
	assert.NoError(sh.t, in.close())
}

func TestReplayOfItemsStoredWithoutAnOrigin(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	c, _ := lockedCompany(t)
	sh.run("apply", c.dir)
	sh.forgetOrigins()
	assert.Contains(t, sh.run("replay", c.dir), "This affects no tool")

	shorter := c.edited(t, "  - {name: huge,", "# - {name: huge,")
	assert.Contains(t, sh.run("replay", shorter.dir), "This affects no tool")
	assert.Contains(t, sh.run("replay", shorter.dir, "--prune"), "This can affect 1 tool")
}
