package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/countersign-mcp/countersign/gateway/archive"
	"github.com/countersign-mcp/countersign/gateway/insight"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// A moment is a flag that holds a day or a time, as the log's filter "from" takes them.
type moment struct{ time.Time }

func (m *moment) UnmarshalText(text []byte) (err error) {
	m.Time, err = query.ParseMoment(string(text))
	return err
}

// auditArchiveCommand moves the oldest records of a tenant's log into files.
//
//nolint:lll // a struct tag cannot be wrapped
type auditArchiveCommand struct {
	Before moment `required:"" env:"-" placeholder:"DATE" help:"The first day that remains, such as 2026-12-31, or a time. It is in UTC unless it has an offset."`
	To     string `required:"" placeholder:"DIR" help:"The folder for the files. It is made if need be, and no file in it is overwritten."`
	tenantFlag
}

// Validate refuses what would put the only copy of the records in a folder that nobody meant.
func (c *auditArchiveCommand) Validate() error {
	switch {
	case strings.Contains(c.To, "://"):
		return errors.New("--to takes a folder, not a URL: mount the storage, or copy the files there afterwards")
	case c.To == "-":
		return errors.New("an archive cannot go to standard output: give --to a folder")
	default:
		return nil
	}
}

func (c *auditArchiveCommand) Run(ctx context.Context, g *globals) error {
	// Validate cannot tell this from a flag that was left out.
	if strings.TrimSpace(c.To) == "" {
		return errors.New("--to is empty: name the folder for the files")
	}
	return c.withTenant(ctx, g, func(in *installation, tenant *snapshot.Snapshot) error {
		folder := kong.ExpandPath(c.To)
		if err := in.admin.PrepareArchiveFolder(ctx, operator(""), folder); err != nil {
			return err
		}
		// Without a running gateway, nothing else would count the records, and none could be archived.
		if err := insight.New(in.db, in.cache, g.log).CatchUpTenant(ctx, tenant.ID); err != nil {
			return fmt.Errorf("updating the insights: %w", err)
		}
		options := archive.Options{Before: c.Before.Time, Folder: folder, Done: func(file archive.File) {
			fmt.Fprintf(g.stdout, "Wrote and verified records %d to %d in %s\n", file.First, file.Last, visible(file.Path))
		}}
		result, err := archive.Run(ctx, in.db, in.signer, operator(tenant.ID), options)
		if err == nil {
			c.printResult(g.stdout, result)
		}
		return err
	})
}

func (c *auditArchiveCommand) printResult(w io.Writer, result archive.Result) {
	before := c.Before.UTC().Format(time.RFC3339)
	first := result.New.Seq + 1
	switch {
	case result.New.Seq > result.Old.Seq:
		fmt.Fprintf(w, "Archived %s. The log now starts at record %d.\n",
			counted(result.New.Seq-result.Old.Seq, "record"), first)
		fmt.Fprintf(w, "Of those, the database keeps a copy of %d, such as consents and changes of configuration.\n",
			result.New.Kept.Count-result.Old.Kept.Count)
		fmt.Fprintln(w, "The files are now the only copy of the rest. Back them up, with the key that audit key prints.")
	case result.NextAt.IsZero():
		fmt.Fprintf(w, "Nothing was archived. The log starts at record %d.\n", first)
	default:
		fmt.Fprintf(w, "Nothing to archive from before %s: the log starts at record %d, which is from %s.\n",
			before, first, result.NextAt.Format(time.RFC3339))
	}
	if result.Obstacle != "" {
		fmt.Fprintf(w, "Record %d is from before %s, but remains with all later ones: %s. Run this again later.\n",
			first, before, result.Obstacle)
	}
}
