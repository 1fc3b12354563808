package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/admin/lock"
	"github.com/countersign-mcp/countersign/gateway/admin/manifest"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/upstream"
)

// lockCommand saves the tools of a file's servers beside it.
//
//nolint:lll // a struct tag cannot be wrapped
type lockCommand struct {
	Path   string `arg:"" help:"The YAML file, or a folder of them."`
	Pinned bool   `help:"Take the tools that the installation has pinned, and ask only the servers that it lacks. Servers behind OAuth need this."`
}

func (c *lockCommand) Run(ctx context.Context, g *globals) error {
	file, err := manifest.Read(c.Path, os.Getenv)
	if err != nil {
		return err
	}
	locked, err := lock.Read(file.Folder)
	if err != nil {
		return err
	}
	var installed *snapshot.Snapshot
	if c.Pinned {
		err := g.withExisting(ctx, func(in *installation) (err error) {
			installed, err = in.tenant(ctx, file.Tenant)
			return err
		})
		if err != nil {
			return err
		}
	}

	// This machine may have an installation, which a stdio server must not read here either.
	hidden := append(g.hiddenPaths(), g.existingDataFolder()...)
	pool := upstream.NewPool(upstream.Options{Hidden: hidden, Version: version(), Now: clock, Logger: g.log})
	defer pool.Close()
	reader := admin.NewServerReader(pool)
	stop := reportSlowTests(ctx, g.stderr, reader.Running)
	changes, err := locked.Update(ctx, file, reader, installed)
	stop()
	if err != nil {
		return err
	}
	if err := locked.Write(); err != nil {
		return err
	}

	var text strings.Builder
	var failures []string
	for _, change := range changes {
		text.WriteString(describeLockChange(change))
		if change.Verb == lock.Failed {
			failures = append(failures, file.Locate(change.Problem.At)+": "+change.Problem.String())
		}
	}
	fmt.Fprintf(&text, "%s has %s.\n", locked.Path, counted(len(locked.Servers), "server"))
	if _, err := io.WriteString(g.stdout, visible(text.String())); err != nil {
		return err
	}
	if len(failures) > 0 {
		return fmt.Errorf("%s could not be read:\n%s", counted(len(failures), "server"), strings.Join(failures, "\n"))
	}
	return nil
}

// describeLockChange says what became of one server's entry, with the diff of each part that changed.
func describeLockChange(change lock.Change) string {
	detail := counted(change.Tools, "tool")
	switch change.Verb {
	case lock.Removed:
		detail = "no file names it"
	case lock.Kept:
		detail = "this file does not name it. To remove the servers that no file names, lock the folder"
	case lock.Failed:
		detail = "what the lock had for it is unchanged"
	case lock.Skipped:
		detail += " in the lock. It is behind OAuth: once an admin has connected it, run lock with --pinned"
	case lock.Added, lock.Updated, lock.Unchanged:
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%-8s %s: %s\n", change.Verb, change.Server, detail)
	for _, d := range change.Differences {
		fmt.Fprintf(&text, "  %s (%s)\n", d.Part, d.How)
		for line := range strings.Lines(d.Diff) {
			text.WriteString("    " + line)
		}
	}
	return text.String()
}
