package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/audit/lookup"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file holds the audit commands that print something. The one that verifies is in audit_verify.go.

// A recordNumber is a flag that holds a seq, or 0 for the start of the log.
type recordNumber int64

func (n *recordNumber) UnmarshalText(text []byte) error {
	seq, err := audit.ParseSeq(string(text))
	*n = recordNumber(seq)
	return err
}

// auditExportCommand prints a tenant's log, or only its consents.
//
//nolint:lll // a struct tag cannot be wrapped
type auditExportCommand struct {
	Format proof.Format `default:"csv" enum:"csv,jsonl" help:"csv, or jsonl, which is signed and which audit verify can check."`
	Ledger bool         `help:"Only the consent ledger: one entry for each approval."`
	After  recordNumber `placeholder:"SEQ" help:"Resume after this record."`
	Follow bool         `help:"Keep running, and print each new record as it comes."`
	TZ     string       `name:"tz" placeholder:"ZONE" help:"The time zone of the CSV column localTime, such as Europe/Berlin (default: UTC)."`
	tenantFlag
}

func (c *auditExportCommand) Run(ctx context.Context, g *globals) error {
	zone, err := query.ParseZone(c.TZ)
	if err != nil {
		return err
	}
	return c.withTenant(ctx, g, func(in *installation, tenant *snapshot.Snapshot) error {
		export := proof.Export{
			TenantID: tenant.ID,
			Filter:   audit.Filter{After: int64(c.After)},
			Ledger:   c.Ledger,
			Format:   c.Format,
			Progress: g.progress,
		}
		if c.Ledger {
			export.Filter.Event = audit.Approved
		}
		if err := in.signer.CanResume(ctx, tenant.ID, export.Filter); err != nil {
			return err
		}
		if err := warnOfArchive(ctx, g, in, export); err != nil {
			return err
		}
		if c.Format == proof.CSV {
			export.Filter.Annotate = lookup.NewIndex(in.db).Annotator(in.cache, tenant.ID, zone.Location()).Annotate
		}
		if c.Follow {
			return follow(ctx, in.signer, g.stdout, export)
		}
		return in.signer.Export(ctx, g.stdout, export)
	})
}

// warnOfArchive says where an export begins, if it was asked for from the start and that is archived.
func warnOfArchive(ctx context.Context, g *globals, in *installation, export proof.Export) error {
	archive, err := audit.ArchiveOf(ctx, in.db.Read, export.TenantID)
	if archive.Seq > 0 && export.Filter.After == 0 && !export.Ledger {
		g.log.InfoContext(ctx, "the earlier records are archived, and are not in this export", "first", archive.Seq+1)
	}
	return err
}

// auditCheckpointCommand signs the end of a tenant's log, and prints the checkpoint.
type auditCheckpointCommand struct{ tenantFlag }

func (c *auditCheckpointCommand) Run(ctx context.Context, g *globals) error {
	return c.withTenant(ctx, g, func(in *installation, tenant *snapshot.Snapshot) error {
		checkpoint, err := in.signer.Sign(ctx, tenant.ID)
		if err != nil {
			return fmt.Errorf("the log cannot be signed: %w", err)
		}
		if checkpoint.Seq == 0 {
			return errors.New("the log is empty, so there is nothing to sign")
		}
		_, err = io.WriteString(g.stdout, checkpoint.Note)
		return err
	})
}

// auditKeyCommand prints the installation's public key.
type auditKeyCommand struct{}

func (auditKeyCommand) Run(ctx context.Context, g *globals) error {
	return g.withExisting(ctx, func(in *installation) error {
		_, err := fmt.Fprintln(g.stdout, in.signer.Key())
		return err
	})
}

// auditReceiptCommand prints the receipt for one consent.
type auditReceiptCommand struct {
	Consent string `arg:"" help:"The consent's id, or its record's seq."`
	tenantFlag
}

func (c *auditReceiptCommand) Run(ctx context.Context, g *globals) error {
	return c.withTenant(ctx, g, func(in *installation, tenant *snapshot.Snapshot) error {
		id, _ := audit.CellOf("consentId", strings.TrimSpace(c.Consent))
		filter := audit.Filter{Event: audit.Approved, Cells: []audit.Cell{id}}
		if seq, err := audit.ParseSeq(c.Consent); err == nil {
			filter = audit.Filter{Event: audit.Approved, After: seq - 1, Before: seq + 1}
		}
		for record, err := range audit.Search(ctx, in.db, tenant.ID, filter, audit.NewestFirst) {
			if err != nil {
				return err
			}
			return printReceipt(ctx, g.stdout, in.signer, record)
		}
		return fmt.Errorf("the ledger has no consent %q: give a consentId or seq from audit export --ledger", c.Consent)
	})
}

func printReceipt(ctx context.Context, w io.Writer, signer *proof.Signer, record audit.Record) error {
	receipt, err := signer.Receipt(ctx, record)
	if err != nil {
		return fmt.Errorf("there can be no receipt: %w", err)
	}
	file, err := receipt.File()
	if err != nil {
		return err
	}
	_, err = w.Write(file)
	return err
}
