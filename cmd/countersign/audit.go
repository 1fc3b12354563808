package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

type auditExportCommand struct {
	Format string `default:"csv" enum:"csv,jsonl" help:"csv, or jsonl for each record exactly as it was hashed."`
	Ledger bool   `help:"Only the consent ledger: one entry for each approval."`
	tenantFlag
}

func (c *auditExportCommand) Run(ctx context.Context, g *globals) error {
	return c.withTenant(ctx, g, func(in *installation, tenant *snapshot.Snapshot) error {
		table, filter := audit.LogTable, audit.Filter{}
		if c.Ledger {
			table, filter.Event = audit.LedgerTable, audit.Approved
		}
		records := audit.Search(ctx, in.db, tenant.ID, filter, audit.OldestFirst)
		if c.Format == "jsonl" {
			return audit.WriteJSONL(g.stdout, records)
		}
		return table.WriteCSV(g.stdout, records)
	})
}

type auditVerifyCommand struct {
	Tenant string `placeholder:"NAME" help:"Check only this tenant's log."`
}

func (c *auditVerifyCommand) Run(ctx context.Context, g *globals) error {
	return g.withExisting(ctx, func(in *installation) error {
		tenants, err := in.cache.All(ctx)
		if err != nil {
			return err
		}
		several := len(tenants) > 1
		if c.Tenant != "" || len(tenants) == 0 {
			tenant, err := in.tenant(ctx, c.Tenant)
			if err != nil {
				return err
			}
			tenants = []*snapshot.Snapshot{tenant}
		}
		var failures []error
		for _, tenant := range tenants {
			log := "the log"
			if several {
				log += " of " + tenant.Name
			}
			if head, err := audit.Verify(ctx, in.db, tenant.ID, audit.Head{}); err != nil {
				failures = append(failures, fmt.Errorf("%s does not verify: %w", log, err))
			} else {
				fmt.Fprintf(g.stdout, "Verified %s: %s, ending in hash %x\n", log, counted(head.Seq, "record"), head.Hash)
			}
		}
		return errors.Join(failures...)
	})
}
