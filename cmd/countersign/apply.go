package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/admin/manifest"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/store"
)

// applyCommand makes the configuration match a YAML file.
//
//nolint:lll // a struct tag cannot be wrapped
type applyCommand struct {
	File        string   `arg:"" help:"The YAML file, a folder of them, or - for standard input."`
	DryRun      bool     `help:"Show what would change, and change nothing."`
	Prune       bool     `help:"Also remove what a file created and this one does not list."`
	Refresh     bool     `help:"Read every server's tools again, and show how they differ from the pinned ones."`
	Accept      []string `placeholder:"FINGERPRINT" help:"Admit a server's changed tools, by the fingerprint shown with their diff."`
	Tenant      string   `placeholder:"NAME" help:"Refuse a file that is for another tenant."`
	JSON        bool     `name:"json" help:"Print the report as JSON, and nothing else."`
	FailOnDrift bool     `help:"With --dry-run, exit with 3 if anything would change or --refresh finds changed tools."`
}

// errDrift ends a dry run that was asked to fail if the installation differs from the file.
var errDrift = errors.New("the installation differs from the file")

func (c *applyCommand) Validate() error {
	if c.FailOnDrift && !c.DryRun {
		return errors.New("--fail-on-drift needs --dry-run")
	}
	return nil
}

func (c *applyCommand) Run(ctx context.Context, g *globals) error {
	file, err := c.read(ctx, g.stdin)
	if err != nil {
		return err
	}
	if meant := strings.TrimSpace(c.Tenant); meant != "" && !strings.EqualFold(meant, file.Tenant) {
		return fmt.Errorf("the file is for the tenant %q, not %q: its tenant key decides", file.Tenant, meant)
	}
	locked, err := lockBeside(file)
	if err != nil {
		return err
	}
	proposal := &admin.Proposal{
		Edit: file.Edit(c.Prune), DryRun: c.DryRun, Refresh: c.Refresh, Accept: c.Accept,
		ObjectToPin: objectionOf(locked, file),
	}
	var report *admin.Report
	applyAndPrint := func(in *installation) error {
		result, err := in.apply(ctx, file, proposal, g.stderr)
		if err != nil {
			return err
		}
		report = admin.NewReport(proposal, result, file.Explain, in.db.Now())
		report.Warnings = append(report.Warnings, file.Explain(lockWarnings(locked, file, result.Snapshot))...)
		return c.print(ctx, g.stdout, in, result, report)
	}
	if err := c.onInstallation(ctx, g, file, proposal, applyAndPrint); err != nil {
		return err
	}
	if c.FailOnDrift && report.Drift {
		return errDrift
	}
	return nil
}

// print writes the report as JSON, or as text with hints for a person.
func (c *applyCommand) print(
	ctx context.Context, out io.Writer, in *installation, result *admin.Result, report *admin.Report,
) error {
	if c.JSON {
		return printJSON(out, report)
	}
	unconnected, err := in.describeUnconnected(ctx, result.Snapshot)
	if err != nil {
		return err
	}
	text := describeApplied(report, describeSuggestedPreviews(result), c.Refresh)
	_, err = io.WriteString(out, visible(text+unconnected))
	return err
}

// onInstallation runs applyAndPrint on the installation. If there is none yet, a dry run gets a scratch one.
func (c *applyCommand) onInstallation(
	ctx context.Context,
	g *globals,
	file *manifest.File,
	proposal *admin.Proposal,
	applyAndPrint func(*installation) error,
) error {
	at, err := g.location()
	if err != nil {
		return err
	}
	for _, missing := range slices.Backward(missingFolders(at.Dir)) {
		defer os.Remove(missing) // This fails, as it should, if the folder has come into use and is not empty.
	}
	unused, err := store.Unused(ctx, at)
	if err != nil {
		return err
	}
	if unused && c.DryRun {
		return g.withScratch(ctx, at.Dir, applyAndPrint)
	}
	if unused {
		// A first apply is tried on a scratch installation, so that one which fails leaves nothing behind.
		// The proposal keeps what the servers answered, so none is asked twice.
		err := g.withScratch(ctx, at.Dir, func(in *installation) error {
			_, err := in.apply(ctx, file, proposal, g.stderr)
			return err
		})
		if err != nil {
			return err
		}
	}
	return g.withInstallation(ctx, applyAndPrint)
}

// withScratch runs a job on an empty installation that is then deleted.
// It creates the data folder dir, since the commands of stdio servers are checked against it.
func (g *globals) withScratch(ctx context.Context, dir string, job func(*installation) error) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("data folder: %w", err)
	}
	scratch, err := os.MkdirTemp(dir, ".rehearsal-*")
	if err != nil {
		return fmt.Errorf("data folder: %w", err)
	}
	poolOptions := upstream.Options{DataDir: dir, Hidden: g.hiddenPaths()}
	in, err := openInstallation(ctx, store.Location{Dir: scratch}, clock, g.log, poolOptions)
	if err == nil {
		err = errors.Join(job(in), in.close())
	}
	return errors.Join(err, os.RemoveAll(scratch))
}

// missingFolders returns a folder and those above it, as far as they do not exist.
func missingFolders(dir string) (missing []string) {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, dir)
	}
	return missing
}

// read parses the command's file or folder, or standard input.
func (c *applyCommand) read(ctx context.Context, stdin io.Reader) (*manifest.File, error) {
	if c.File != "-" {
		return manifest.Read(c.File, os.Getenv)
	}
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(interruptible(ctx, stdin))
	if err != nil {
		return nil, err
	}
	return manifest.Parse(text, manifest.Source{Name: "standard input", Dir: dir, Getenv: os.Getenv})
}

// interruptible returns a reader that fails when ctx ends. Ctrl-C alone does not end a read from a terminal.
func interruptible(ctx context.Context, from io.Reader) io.ReadCloser {
	r, w := io.Pipe()
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(w, from)
		w.CloseWithError(err)
	}()
	return r
}

// apply carries out a file's proposal in the file's tenant, which it creates if need be. It tells progress of the
// servers that are slow to answer.
func (in *installation) apply(
	ctx context.Context,
	file *manifest.File,
	proposal *admin.Proposal,
	progress io.Writer,
) (*admin.Result, error) {
	var tenantID string
	tenant, err := in.cache.Named(ctx, file.Tenant)
	switch {
	case err == nil:
		tenantID = tenant.ID
	case fault.CodeOf(err) == fault.NotFound:
		proposal.NewTenant = file.Tenant
	default:
		return nil, err
	}
	actor := operator(tenantID)
	stop := reportSlowTests(ctx, progress, func() []admin.ServerTest { return in.admin.ServerTests(actor) })
	result, err := in.admin.Apply(ctx, actor, proposal)
	stop()
	if problems, ok := errors.AsType[admin.Problems](err); ok {
		lines := file.Explain(problems)
		return nil, fmt.Errorf("%s, so nothing was changed:\n%s", counted(len(lines), "problem"), strings.Join(lines, "\n"))
	}
	return result, err
}

// exportCommand prints a tenant's configuration as a file that apply takes.
type exportCommand struct{ tenantFlag }

func (c *exportCommand) Run(ctx context.Context, g *globals) error {
	return c.withTenant(ctx, g, func(_ *installation, tenant *snapshot.Snapshot) error {
		text, err := manifest.Export(tenant)
		if err != nil {
			return err
		}
		_, err = g.stdout.Write(text)
		return err
	})
}
